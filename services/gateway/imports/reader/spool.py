"""Asks the client for a file when it is first needed, and keeps it under its number. No name becomes a path."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from housekey.gateway.imports.reader.pipe import Pipe
from housekey.v1.imports_pb2 import ImportSourceRequest, ImportSourceResponse, WantedFiles

MAX_BYTES = 32 << 30
# The services' databases are on the same disk.
_SPARED_BYTES = 512 << 20


class UploadError(Exception):
    """It ends the import, where a HousekeyError would keep out only the file that is being read."""


class Spool:
    def __init__(self, pipe: Pipe, folder: Path) -> None:
        self._pipe, self.folder, self.received = pipe, folder, 0
        # Of each file that was asked for, why it did not come. Empty if it did.
        self._errors: dict[int, str] = {}

    def fetch(self, numbers: Iterable[int], is_database: bool = False) -> None:
        if not (wanted := {each: "it was not sent" for each in numbers if each not in self._errors}):
            return
        self._pipe.send(response=ImportSourceResponse(wanted=WantedFiles(numbers=wanted, is_database=is_database)))
        while (request := self._pipe.receive(ImportSourceRequest)).HasField("chunk"):
            if (chunk := request.chunk).number not in wanted:
                raise UploadError(f"The file with the number {chunk.number} was not asked for.")
            self.received += len(chunk.data)
            if self.received > MAX_BYTES:
                raise UploadError(f"The files are larger than the limit of {MAX_BYTES >> 30} GiB in all.")
            self.require_room(len(chunk.data))
            with (self.folder / str(chunk.number)).open("wb" if chunk.is_first else "ab") as file:
                file.write(chunk.data)
            wanted[chunk.number] = chunk.error
        self._errors |= wanted

    def has_failed(self, number: int) -> bool:
        return bool(self._errors.get(number))

    def open(self, number: int) -> IO[bytes]:
        self.fetch([number])
        if error := self._errors[number]:
            raise OSError(0, error)
        return (self.folder / str(number)).open("rb")

    def require_room(self, size: int) -> None:
        if shutil.disk_usage(self.folder).free - size < _SPARED_BYTES:
            raise UploadError("Housekey's disk has too little room for the source; free some space.")
