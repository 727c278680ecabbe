"""The objects of a JSON array that is too large to hold, one at a time."""

import codecs
import re
from collections.abc import Callable, Iterator

from housekey.common.errors import FileError
from housekey.common.files import encoding_of

MAX_OBJECT_MIB = 24
_CHUNK = 1 << 20
# All up to the next bracket that is outside a string.
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])', re.DOTALL)
_WRAPPED = re.compile(rb'\s*\{[^\[{]{0,1000}"conversations"\s*:\s*(?=\[)')


def _as_utf8(read: Callable[[int], bytes]) -> Iterator[bytes]:
    chunk = read(_CHUNK)
    decoder = codecs.getincrementaldecoder(encoding := encoding_of(chunk))(errors="replace")
    while chunk:
        yield chunk.removeprefix(codecs.BOM_UTF8) if encoding == "utf-8-sig" else decoder.decode(chunk).encode()
        chunk = read(_CHUNK)


def objects_in(read: Callable[[int], bytes], name: str) -> Iterator[bytes | None]:
    """Yields each one's bytes, or None for one that is too large. Objects that stand in no array count too."""
    chunks = _as_utf8(read)
    buffer = bytearray(next(chunks, b""))
    del buffer[: wrapped.end() if (wrapped := _WRAPPED.match(bytes(buffer[:2000]))) else 0]
    if (first := bytes(buffer[:4096].lstrip()[:1])) not in (b"[", b"{"):
        raise FileError(name, 0, "It is empty." if not first else "It is not JSON.")
    outer, depth, place = int(first == b"["), 0, 0
    start: int | None = None
    while True:
        while found := _TO_BRACKET.match(buffer, place):
            place, opens = found.end(), found[1] in b"[{"
            if opens and depth == outer:
                start = place - 1
            depth += 1 if opens else -1
            if depth < outer:
                return
            if not opens and depth == outer:
                yield None if start is None or place - start > MAX_OBJECT_MIB << 20 else bytes(buffer[start:place])
                start = None
        if start is not None and len(buffer) - start > MAX_OBJECT_MIB << 20:
            start = None
        done = place if start is None else start
        del buffer[:done]
        place, start = place - done, None if start is None else 0
        if (pending := len(buffer) - place) > 2 * MAX_OBJECT_MIB << 20:
            raise FileError(
                name, 0, f"It holds one text of more than {2 * MAX_OBJECT_MIB} MiB, and is read no further."
            )
        # At least as much again, so that a long text is not searched over and over.
        size = len(buffer)
        while len(buffer) - size <= min(pending, 8 * _CHUNK) and (chunk := next(chunks, None)) is not None:
            buffer += chunk
        if len(buffer) == size:
            if depth:
                raise FileError(name, 0, "It is cut off; what stands before the cut is read.")
            return
