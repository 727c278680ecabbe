"""Spaces in an import or an export. Each is an archive of its data and all revisions, which travels as a file does.

Snapshots and shares stay behind, and so does the owner's acceptance of an untrusted app.
"""

import asyncio
import hashlib
import shutil
import zipfile
from collections.abc import AsyncIterator
from functools import partial
from itertools import count
from pathlib import Path

from google.protobuf import json_format
from sqlalchemy.engine import Connection

from housekey.agent.spaces import catalog, code
from housekey.agent.spaces.pages import all_pages, store_pages
from housekey.agent.spaces.sql_worker import MAX_DATA_BYTES
from housekey.agent.spaces.store import SpaceStore
from housekey.agent.spaces.workers import LONG_SECONDS
from housekey.agent.tables import space_contents, space_revisions, spaces
from housekey.common.database.engine import Row, get_row, rows_of, update_row
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import build
from housekey.formats.labels import checked_labels
from housekey.formats.stored_files import PART_BYTES, count_parts
from housekey.user_data.transfer import Kind, as_exported, checked_id
from housekey.v1 import imports_pb2 as pb
from housekey.v1.files_pb2 import File
from housekey.v1.spaces_pb2 import SpaceManifest, SpaceRevision

_MANIFEST, _DATA = "space.json", "data.sqlite"
_MAX_MANIFEST_BYTES = 64 << 20


def _members(manifest: SpaceManifest) -> dict[str, str]:
    """Where the archive has each content, by digest: in the latest revision that has it."""
    return {
        digest: f"revisions/{revision.number}/{path}"
        for revision in manifest.revisions
        for path, digest in sorted(revision.files.items())
    }


def _write_archive(connection: Connection, space: Row, data: Path, to: Path) -> str:
    """Returns its digest. The same space gives the same bytes."""
    rows = connection.execute(catalog.parts_of(space_revisions, space).order_by(space_revisions.c.number)).all()
    revisions = [build(SpaceRevision, row._mapping) for row in rows if row.number <= space.revision]
    manifest = SpaceManifest(revisions=revisions, migrations=space.migrations)
    with zipfile.ZipFile(to, "w") as archive, data.open("rb") as source:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json_format.MessageToJson(manifest, sort_keys=True))
        for digest, member in _members(manifest).items():
            archive.writestr(zipfile.ZipInfo(member), catalog.get_content(connection, space, digest))
        with archive.open(zipfile.ZipInfo(_DATA), "w") as target:
            shutil.copyfileobj(source, target)
    return _digest_of(to)


def _digest_of(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _member(archive: zipfile.ZipFile, name: str, limit: int) -> zipfile.ZipInfo:
    # Nothing is compressed, so an archive holds no more than it seems to.
    if (info := archive.getinfo(name)).file_size > limit or info.compress_type != zipfile.ZIP_STORED:
        raise HousekeyError(f"{name[:200]} in its archive is compressed, or too large.")
    return info


def _join_parts(connection: Connection, space: Row, file: File, to: Path, data: Path) -> None:
    with to.open("wb") as opened:
        for number in range(count_parts(file.size_bytes)):
            opened.write(catalog.get_content(connection, space, str(number)))
    if _digest_of(to) != file.sha256:
        raise HousekeyError("Its archive was changed.")
    with zipfile.ZipFile(to) as archive:
        shutil.move(archive.extract(_member(archive, _DATA, MAX_DATA_BYTES), data.parent), data)


def _begin(connection: Connection, owner: str, part: pb.FilePart) -> Row:
    """The space stays at revision 0, where nobody sees it, until its last part has come."""
    wanted = code.checked_name(part.file.name.removesuffix(".zip"))
    names = (f"{wanted[:36]}-{number}" if number > 1 else wanted for number in count(1))
    name = next(each for each in names if not catalog.space_named(connection, owner, each))
    values = as_exported(part.file) | {"id": checked_id(part.file.id, "spc")}
    return catalog.create_space(connection, owner, name, checked_labels(part.file.labels), **values)


class SpaceTransfer:
    def __init__(self, store: SpaceStore) -> None:
        self._store, self._database = store, store.database
        self.kind = Kind(spaces, "spc", _begin, lambda _, row: None, catalog.delete_space)

    async def dump(self, owner: str) -> AsyncIterator[pb.Item]:
        own = catalog.visible_spaces(owner).where(spaces.c.owner == owner).order_by(spaces.c.position)
        for listed in await self._database.all(own):
            async with self._store.written_out(owner, space := await self._store.find(owner, listed.id)) as data:
                archive = data.with_suffix(".zip")
                digest = await self._database.read(partial(_write_archive, space=space, data=data, to=archive))
                # Only now, since someone may have written meanwhile.
                labels = (await self._store.find(owner, space.id)).labels
                described = {"name": f"{space.name}.zip", "size_bytes": archive.stat().st_size, "sha256": digest}
                file = build(File, space._mapping, labels=labels, **described)
                with archive.open("rb") as opened:
                    for number in range(count_parts(file.size_bytes)):
                        part = await asyncio.to_thread(opened.read, PART_BYTES)
                        yield pb.Item(space_part=pb.FilePart(file=file, number=number, data=part))

    async def fill(self, owner: str, part: pb.FilePart) -> pb.ItemResult:
        """Stores a part, once the row is there. A space counts as added with its last."""
        space = await self._database.first(rows_of(spaces, owner).filter_by(id=part.file.id, revision=0))
        if space is None:
            return pb.ItemResult(outcome=pb.ITEM_OUTCOME_UNCHANGED)
        try:
            is_added = await self._put(space, part)
        except HousekeyError as error:
            await self._database.write(owner, partial(catalog.delete_space, space=space))
            return pb.ItemResult(outcome=pb.ITEM_OUTCOME_REFUSED, reason=str(error))
        return pb.ItemResult(outcome=pb.ITEM_OUTCOME_ADDED if is_added else pb.ITEM_OUTCOME_UNCHANGED)

    async def _put(self, space: Row, part: pb.FilePart) -> bool:
        def put(connection: Connection) -> None:
            place = {"owner": space.owner, "space_id": space.id, "key": str(part.number)}
            connection.execute(space_contents.delete().filter_by(**place))
            connection.execute(space_contents.insert(), place | {"content": part.data})
            catalog.require_quota(connection, space.owner, self._store.quota_bytes)

        await self._database.write(space.owner, put)
        if part.number < count_parts(part.file.size_bytes) - 1:
            return False
        with self._store.copies.scratch() as data:
            archive = data.with_suffix(".zip")
            try:
                await self._database.read(partial(_join_parts, space=space, file=part.file, to=archive, data=data))
                await self._store.workers.run(space.owner, space.name, "check", LONG_SECONDS, data)
                await self._database.write(space.owner, partial(self._finish, space=space, file=archive, data=data))
            except (zipfile.BadZipFile, json_format.ParseError, KeyError, ValueError, EOFError, RuntimeError):
                raise HousekeyError("Its archive is damaged.") from None
        return True

    def _finish(self, connection: Connection, space: Row, file: Path, data: Path) -> None:
        if (space := get_row(connection, spaces, space.owner, space.id, "space")).revision:
            return  # another import of it came first
        connection.execute(space_contents.delete().filter_by(space_id=space.id))
        with zipfile.ZipFile(file) as archive:
            manifest = json_format.Parse(
                archive.read(_member(archive, _MANIFEST, _MAX_MANIFEST_BYTES)), SpaceManifest()
            )
            members, stored = _members(manifest), set[str]()
            if not manifest.revisions:
                raise HousekeyError("It has no revision.")
            for revision in manifest.revisions:
                code.check_paths(revision.files)
                sizes = [archive.getinfo(members[digest]).file_size for digest in revision.files.values()]
                code.require_room(len(sizes), sum(sizes))
                new = {
                    each: archive.read(_member(archive, members[each], max(sizes)))
                    for each in {*revision.files.values()} - stored
                }
                if any(code.digest_of(content) != digest for digest, content in new.items()):
                    raise HousekeyError("Its code was changed.")
                stored.update(new)
                values = as_exported(revision, "run_id") | {"reverted_to": revision.reverted_to}
                labels = checked_labels(revision.labels)
                space = catalog.add_revision(connection, space, dict(revision.files), new, labels, **values)
        migrations = {str(int(number)): digest for number, digest in manifest.migrations.items()}
        space = store_pages(connection, update_row(connection, spaces, space, migrations=migrations), all_pages(data))
        catalog.announce(connection, space)
