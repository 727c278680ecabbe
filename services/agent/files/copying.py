"""Files in a backup, which has them in a folder wherever they lay. These are system queries."""

from collections import Counter

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.files.contents import FOLDER, InFolder
from housekey.agent.files.places import Places, sealed_content
from housekey.agent.tables import file_parts, files
from housekey.common.database.engine import Database, Row
from housekey.common.home import SYSTEM_OWNER, Home
from housekey.common.settings import Files


def _rows(database: Database, *conditions: sa.ColumnElement[bool]) -> list[Row]:
    with database.engine.connect() as connection:
        return list(connection.execute(files.select().where(*conditions)))


def back_up_files(home: Home, settings: Files, source: Database, copy: Database) -> Counter[str]:
    """Puts the content beside the database's copy, and returns what it left out."""
    left_out, folder = Counter[str](), InFolder(copy.file.parent / FOLDER)
    places, lost = Places(home.state, source, settings), []
    for file in _rows(copy, files.c.state == "kept"):
        if not places.copy(file, folder):
            folder.remove(sealed_content(file))
            lost.append(file.id)
            with source.engine.connect() as reader:
                if reader.scalar(sa.select(files.c.state).filter_by(id=file.id)) == "kept":
                    left_out["a stored file whose content is missing"] += 1

    def note(connection: Connection) -> None:
        for file_id in lost:
            connection.execute(files.delete().filter_by(id=file_id))
        connection.execute(files.delete().where(files.c.state != "kept"))
        connection.execute(file_parts.delete())
        connection.execute(files.update().values(place="folder", plain=""))

    copy.write_blocking(SYSTEM_OWNER, note)
    return left_out


def carry_removed_files(present: Connection, copy: Connection) -> None:
    kept = set(present.scalars(sa.select(files.c.id).filter_by(state="kept")))
    for file_id in set(copy.scalars(sa.select(files.c.id))) - kept:
        copy.execute(files.update().filter_by(id=file_id).values(state="removed", name="", folded_name=""))


def restore_files(home: Home, settings: Files, copy: Database, destination: Database, present: Database | None) -> None:
    """Moves the content to where new files go. The service later erases what only the replaced data had."""
    unpacked, places = Places(copy.file.parent, copy, Files()), Places(home.state, destination, settings)
    place, kept = places.for_new_files, set[str]()
    replaced = _rows(present, files.c.place != "folder") if present else []
    # A backup from before encryption has other keys. What it writes over must still open if the restore then fails.
    keys = {file.id: file.key for file in replaced if file.place == place}
    for file in _rows(copy):
        if file.state == "kept":
            kept.add(file.id)
            if place == "folder":
                continue
            unpacked.copy(file, places[place], keys.get(file.id, ""))
        unpacked.remove(file)

    def note(connection: Connection) -> None:
        connection.execute(files.delete().where(files.c.state != "kept"))
        if place != "folder":
            connection.execute(files.update().values(place=place, plain=""))
            # The replaced data may have had the same file there, perhaps not yet encrypted.
            for file in (each for each in replaced if each.place == place):
                same = files.update().filter_by(id=file.id)
                connection.execute(same.values(key=file.key, plain=file.plain and "copy"))
        for file in (each for each in replaced if each.id not in kept):
            values = {"id": file.id, "size_bytes": file.size_bytes, "place": file.place, "plain": file.plain}
            connection.execute(files.insert().values(owner=SYSTEM_OWNER, state="removed", **values))

    copy.write_blocking(SYSTEM_OWNER, note)
