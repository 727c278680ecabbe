"""Reads a home's encrypted files as someone with its key could."""

from contextlib import closing, contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from housekey.common.database.engine import Database
from housekey.common.database.sqlite_files import connect

# SQLCipher 4: a page ends in its IV and its HMAC, and the first begins with the salt.
PAGE, RESERVED, SALT = 4096, 80, 16
LOG_HEADER, FRAME_HEADER = 32, 24
SEALED_PART = 12 + (1 << 20) + 16


def keys_of(home):
    file = home.state / "data.key"
    return [bytes.fromhex(each) for each in file.read_text().split(",")] if file.exists() else []


@contextmanager
def stored(home, service, isolation_level=""):
    with closing(connect(home.state / f"{service}.db", keys_of(home))) as connection:
        connection.isolation_level = isolation_level
        yield connection


def database_of(home, service, url=""):
    return Database(service, home.state, url, keys_of(home))


def _page(key, page, is_first):
    if len(page) < PAGE:
        return b""
    cipher = Cipher(algorithms.AES(key), modes.CBC(page[-RESERVED:][:16]))
    return cipher.decryptor().update(page[SALT * is_first : -RESERVED])


def _pages(key, data):
    return b"".join(_page(key, data[start : start + PAGE], not start) for start in range(0, len(data), PAGE))


def _frames(key, data):
    frames = (data[start : start + FRAME_HEADER + PAGE] for start in range(LOG_HEADER, len(data), FRAME_HEADER + PAGE))
    return b"".join(_page(key, each[FRAME_HEADER:], int.from_bytes(each[:4]) == 1) for each in frames)


def _parts(home, file_id, data):
    with stored(home, "agent") as database:
        row = database.execute("SELECT key FROM files WHERE id = ?", [file_id]).fetchone()
    parts = enumerate(data[start : start + SEALED_PART] for start in range(0, len(data), SEALED_PART))
    cipher = row and row[0] and AESGCM(bytes.fromhex(row[0]))
    return b"".join(cipher.decrypt(part[:12], part[12:], b"%d" % number) for number, part in parts) if cipher else b""


class Decrypted(Path):
    """Its bytes are followed by their plain text, free pages and old frames too. So a search of them can fail."""

    home = None

    def read_bytes(self):
        data = super().read_bytes()
        if self.suffix == ".sealed":
            return data + _parts(self.home, self.stem, data)
        decrypt = {".db": _pages, ".db-wal": _frames}.get(self.suffix)
        return data + b"".join(decrypt(key, data) for key in keys_of(self.home) if decrypt)


def decrypted(home, path):
    file = Decrypted(path)
    file.home = home
    return file


def holders_of(home, text):
    """The files in which someone without a key finds it."""
    return [path.name for path in home.path.rglob("*") if path.is_file() and text in path.read_bytes()]
