"""Collects a command's output through a pipe, so that it needs no room on any disk."""

import asyncio
import fcntl
import os
from contextlib import suppress

_KEPT_AT_EACH_END = 4 << 20


class ShellOutput:
    """It goes on reading after `take`, so a process left in the background neither blocks nor dies when it prints."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self._kept, self._dropped, self._is_taken, self._has_ended = bytearray(), 0, False, False
        asyncio.get_running_loop().add_reader(self._reader, self._read)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._reader, fcntl.fcntl(self._reader, fcntl.F_GETPIPE_SZ))
            if not data:
                self._has_ended = True
                asyncio.get_running_loop().remove_reader(self._reader)
                os.close(self._reader)
            elif not self._is_taken:
                self._kept += data
                self._drop_middle(beyond=_KEPT_AT_EACH_END)

    def _drop_middle(self, beyond: int) -> None:
        if (excess := len(self._kept) - 2 * _KEPT_AT_EACH_END) > beyond:
            del self._kept[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
            self._dropped += excess

    def take(self) -> str:
        if not self._has_ended:
            self._read()
        self._drop_middle(beyond=0)
        if self._dropped:
            self._kept[_KEPT_AT_EACH_END:_KEPT_AT_EACH_END] = f"\n({self._dropped:,} bytes were not kept)\n".encode()
        text, self._kept, self._is_taken = self._kept.decode(errors="replace"), bytearray(), True
        return text
