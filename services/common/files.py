"""Reading files that people edit, and writing files that no one else may read."""

import codecs
import os
import tempfile
from pathlib import Path

from housekey.common.errors import FileError

MAX_EDITED_FILE_BYTES = 1 << 20
MAX_PERSONA_CHARACTERS = 16_000


def read_edited_file(path: Path, name: str, max_bytes: int = MAX_EDITED_FILE_BYTES) -> str:
    """Returns the text, whatever byte order mark and line ends the editor gave it. Errors call the file `name`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise FileError(name, 0, f"cannot be read ({error.strerror})") from None
    if len(data) > max_bytes:
        raise FileError(name, 0, f"is larger than the limit of {max_bytes >> 20} MiB")
    return decode_text(data, name)


def decode_text(data: bytes, name: str) -> str:
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        raise FileError(name, data.count(b"\n", 0, error.start) + 1, "is not UTF-8; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def encoding_of(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in data[:2]:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def write_private_file(path: Path, data: bytes) -> None:
    """Replaces the file in one step, so that a crash leaves the old content or the new."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
