"""Notices a SQLite file that is lost or damaged. Left to itself, SQLite takes an empty file for a new database."""

from contextlib import closing
from pathlib import Path

from sqlcipher3 import dbapi2 as sqlcipher

from housekey.common.database.sqlite_files import Keys, connect
from housekey.common.errors import StateError

# In the state folder. It holds the path of the latest backup.
LAST_BACKUP_FILE = "last-backup"
_SMALLEST_PAGE = 512


class DamageError(Exception):
    """It is no HousekeyError, which callers would take for a refusal of their input."""


def is_damage(error: BaseException | None) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlcipher.SQLITE_CORRUPT, sqlcipher.SQLITE_NOTADB)


def advice_for(file: Path, fault: str = "is damaged") -> str:
    last = file.with_name(LAST_BACKUP_FILE)
    where = f" The latest was written to {last.read_text(errors='replace')}." if last.exists() else ""
    return (
        f"{file} {fault}. Run `housekey down`, and bring back a backup with `housekey restore FILE --replace`.{where}"
    )


def _record_of(file: Path) -> Path:
    """It says that the database has existed."""
    return file.with_suffix(".db-made")


def loss_of(file: Path) -> str:
    """Quick, and it does not open the file."""
    if file.exists():
        fault = "is empty" if file.stat().st_size < _SMALLEST_PAGE else ""
    else:
        fault = "is missing" if _record_of(file).exists() or file.with_suffix(".db-wal").exists() else ""
    return fault and f"{advice_for(file, fault)} To go on without its data, delete {file.name}* in that folder."


def damage_of(file: Path, keys: Keys) -> str:
    """Reads all of it. Others may write meanwhile."""
    if (loss := loss_of(file)) or not file.exists():
        return loss
    try:
        with closing(connect(file, keys)) as connection:
            return "" if connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",) else advice_for(file)
    except sqlcipher.Error as error:
        return advice_for(file) if is_damage(error) else f"{file} cannot be read ({error})."


def create_unless_lost(file: Path, keys: Keys) -> None:
    """A new file gets its name only once it has a header, so no crash leaves an empty one."""
    if loss := loss_of(file):
        raise StateError(loss)
    if not file.exists():
        (draft := file.with_suffix(".new")).unlink(missing_ok=True)
        with closing(connect(draft, keys)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
        draft.rename(file)
    _record_of(file).touch()
