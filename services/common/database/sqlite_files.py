"""Opens and copies SQLite files, which SQLCipher encrypts."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlcipher3 import dbapi2 as sqlcipher

from housekey.common.files import sync_folder

# A new file gets the first. The others only open, so that a change of key can stop halfway.
type Keys = Sequence[bytes]
NO_KEY = b""
DRAFT_SUFFIX = ".db-rewriting"


def _literal(key: bytes) -> str:
    """In this form a key is used as it is, and not stretched like a passphrase."""
    return f"\"x'{key.hex()}'\"" if key else "''"


def _connect_with(file: Path, key: bytes) -> Any:
    # The driver's own transaction handling is off, so that a write takes its lock before it reads.
    connection = sqlcipher.connect(str(file), timeout=30, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA cipher_log_level=NONE")  # it would write to standard error
    if key:
        connection.execute(f"PRAGMA key={_literal(key)}")
    return connection


def key_of(file: Path, keys: Keys) -> bytes | None:
    """The one that opens it, which is NO_KEY for a plain file. None if it is damaged or has another key."""
    for key in (*keys, NO_KEY):
        with closing(_connect_with(file, key)) as connection:
            try:
                connection.execute("PRAGMA schema_version")
            except sqlcipher.DatabaseError as error:
                if error.sqlite_errorcode == sqlcipher.SQLITE_NOTADB:
                    continue
                # A full disk, for one, fails with every key, and so tells nothing of this one.
                if error.sqlite_errorcode & 0xFF != sqlcipher.SQLITE_CORRUPT:
                    raise
            return key
    return None


def connect(file: Path, keys: Keys) -> Any:
    return _connect_with(file, (key_of(file, keys) or NO_KEY) if keys else NO_KEY)


def copy_sqlite(source: Path, destination: Path, keys: Keys) -> None:
    """A consistent copy of what is committed, even while others write. It has the same key."""
    destination.unlink(missing_ok=True)
    destination.touch(mode=0o600)
    with closing(connect(source, keys)) as reader:
        reader.execute("VACUUM INTO ?", (str(destination),))


def rewrite(file: Path, key: bytes, new_key: bytes) -> None:
    """A crash leaves the file whole, under the one key or the other."""
    draft = file.with_suffix(DRAFT_SUFFIX)
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with closing(_connect_with(file, key)) as connection:
            # This empties the log into the file, and fails if anyone else has it open.
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
            connection.execute("PRAGMA journal_mode=DELETE")
            connection.execute(f"ATTACH ? AS draft KEY {_literal(new_key)}", (str(draft),))
            connection.execute("PRAGMA draft.journal_mode=OFF")
            connection.execute("SELECT sqlcipher_export('draft')")
            connection.execute("DETACH draft")
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            file.with_suffix(".db-shm").unlink(missing_ok=True)
            draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(file.parent)
