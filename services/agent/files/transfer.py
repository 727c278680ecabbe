"""Files in an import or an export, where each part of one is an item."""

import re
from collections.abc import AsyncIterator
from functools import partial

from sqlalchemy.engine import Connection

from housekey.agent.conversations.removal import is_deleted
from housekey.agent.files.store import FileStore, file_message, keep, kept_files, mark_removed
from housekey.agent.tables import files
from housekey.common.database.engine import Row, rows_of
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.messages import to_word
from housekey.formats.labels import checked_labels
from housekey.formats.stored_files import PART_BYTES, count_parts
from housekey.user_data.transfer import Kind, as_exported, checked_id
from housekey.v1 import imports_pb2 as pb
from housekey.v1.files_pb2 import FileOrigin


class FileTransfer:
    def __init__(self, store: FileStore) -> None:
        self._store, self._database = store, store.database
        self.kind = Kind(files, "fil", self._reserve, lambda _, row: None, _remove)

    def _reserve(self, connection: Connection, owner: str, part: pb.FilePart) -> Row:
        file, origin = part.file, to_word(FileOrigin, part.file.origin) or "upload"
        if not re.fullmatch("[0-9a-f]{64}", file.sha256):
            raise HousekeyError("A file needs the SHA-256 of its content.")
        if origin == "attachment" and is_deleted(connection, owner, file.conversation_id):
            raise StateError("Its conversation was deleted.")
        values = as_exported(file, "run_id", "conversation_id", "sha256") | {"id": checked_id(file.id, "fil")}
        values |= {"labels": checked_labels(file.labels), "origin": origin, "no_memory": file.no_memory}
        return self._store.reserve(connection, owner, file.name, file.size_bytes, **values)

    async def fill(self, owner: str, part: pb.FilePart) -> pb.ItemResult:
        """Stores the data, once the row is there. A file counts as added with its last part."""
        file = await self._database.first(rows_of(files, owner).filter_by(id=part.file.id, state="arriving"))
        try:
            is_added = file is not None and await self._put(file, part)
        except HousekeyError as error:
            await self._store.remove(owner, files.c.id == part.file.id)
            return pb.ItemResult(outcome=pb.ITEM_OUTCOME_REFUSED, reason=str(error))
        return pb.ItemResult(outcome=pb.ITEM_OUTCOME_ADDED if is_added else pb.ITEM_OUTCOME_UNCHANGED)

    async def _put(self, file: Row, part: pb.FilePart) -> bool:
        if part.number < 0 or len(part.data) != min(PART_BYTES, file.size_bytes - part.number * PART_BYTES):
            raise HousekeyError("Its content has another size than it had.")
        if part.data:
            await self._store.in_thread(self._store.places.put, file, part.number, part.data)
        if part.number < count_parts(file.size_bytes) - 1:
            return False
        async for _ in self._store.read(file):
            """It checks the digest."""
        await self._database.write(file.owner, partial(keep, arrived=file_message(file)))
        return True

    async def dump(self, owner: str) -> AsyncIterator[pb.Item]:
        token = "0"
        while token:
            rows, token = await self._database.page(kept_files(owner), 0, token)
            for file in rows:
                number = 0
                async for data in self._store.read(file):
                    yield pb.Item(file_part=pb.FilePart(file=file_message(file), number=number, data=data))
                    number += 1
                if not number:
                    yield pb.Item(file_part=pb.FilePart(file=file_message(file)))


def _remove(connection: Connection, file: Row) -> None:
    mark_removed(connection, file.owner, files.c.id == file.id)
