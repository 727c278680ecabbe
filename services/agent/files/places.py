"""Encrypts files on their way to where they lie, and decrypts them on the way back.

Each file has a key of its own, in its row. So the content is as safe as the database, wherever it is.
"""

import os
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from housekey.agent.files.contents import FOLDER, Content, Contents, InBucket, InDatabase, InFolder
from housekey.common.database.engine import Database, Row
from housekey.common.settings import Files
from housekey.formats.stored_files import PART_BYTES, count_parts

# A part is stored as a nonce, then AES-256-GCM's output.
_NONCE_BYTES, _TAG_BYTES = 12, 16


def parts_of(file: Row) -> range:
    return range(count_parts(file.size_bytes))


def sealed_content(file: Row) -> Content:
    return Content(f"{file.id}.sealed", file.owner, parts_of(file), _NONCE_BYTES + PART_BYTES + _TAG_BYTES)


def plain_content(file: Row) -> Content:
    return Content(file.id, file.owner, parts_of(file), PART_BYTES)


class Places:
    """A file's row names its place, so that older files still open after the settings have changed."""

    def __init__(self, state: Path, database: Database, settings: Files) -> None:
        self.for_new_files = "s3" if settings.s3_bucket else "database" if database.is_postgres else "folder"
        self._by_name: dict[str, Contents] = {
            "folder": InFolder(state / FOLDER),
            "database": InDatabase(database),
            "s3": InBucket(settings),
        }

    def __getitem__(self, name: str) -> Contents:
        return self._by_name[name]

    def put(self, file: Row, number: int, data: bytes, place: Contents | None = None, key: str = "") -> None:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = AESGCM(bytes.fromhex(key or file.key)).encrypt(nonce, data, str(number).encode())
        (place or self[file.place]).put(sealed_content(file), number, nonce + sealed)

    def get(self, file: Row, number: int) -> bytes:
        """Empty if the part is missing or was changed."""
        # The row may have been read just before the plain content was erased.
        if file.plain == "only" and (part := self[file.place].get(plain_content(file), number)):
            return part
        part, cipher = self[file.place].get(sealed_content(file), number), AESGCM(bytes.fromhex(file.key))
        try:
            return cipher.decrypt(part[:_NONCE_BYTES], part[_NONCE_BYTES:], str(number).encode())
        except (InvalidTag, ValueError):
            return b""

    def copy(self, file: Row, destination: Contents, key: str = "") -> bool:
        """The copy is encrypted, with the file's key unless another is given. Says whether all of it was there."""
        for number in parts_of(file):
            if not (part := self.get(file, number)):
                return False
            self.put(file, number, part, destination, key)
        return True

    def remove(self, file: Row) -> None:
        self[file.place].remove(sealed_content(file))
        if file.plain:
            self[file.place].remove(plain_content(file))
