"""Where the bytes of files lie: in a folder, in the database, or in an S3 bucket.

Each keeps a file as numbered parts, so that none holds a connection or a transaction for as long as a client takes.
All calls block, and are safe to repeat.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent.tables import file_parts
from housekey.common.database.engine import Database
from housekey.common.errors import StateError
from housekey.common.files import has_room, sync_folder
from housekey.common.home import SYSTEM_OWNER
from housekey.common.settings import Files

FOLDER = "files"


class Content(NamedTuple):
    """A file's bytes, as they are stored."""

    name: str
    owner: str
    parts: range
    part_bytes: int


class Contents(Protocol):
    def put(self, content: Content, number: int, data: bytes) -> None: ...

    def get(self, content: Content, number: int) -> bytes:
        """Empty if the part is missing."""

    def remove(self, content: Content) -> None: ...


class InFolder:
    """A file is whole there, under its name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, content: Content, number: int, data: bytes) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if not has_room(self._folder, (len(content.parts) - number - 1) * content.part_bytes + len(data)):
            raise StateError("Housekey's disk has too little room for the file; free some space.")
        with open(os.open(self._folder / content.name, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as opened:
            opened.seek(number * content.part_bytes)
            opened.write(data)
            if number == content.parts[-1]:
                opened.flush()
                os.fsync(opened.fileno())
                sync_folder(self._folder)

    def get(self, content: Content, number: int) -> bytes:
        with suppress(FileNotFoundError), (self._folder / content.name).open("rb") as opened:
            opened.seek(number * content.part_bytes)
            return bytes(opened.read(content.part_bytes))
        return b""

    def remove(self, content: Content) -> None:
        (self._folder / content.name).unlink(missing_ok=True)


class InDatabase:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, content: Content, number: int, data: bytes) -> None:
        def put(connection: Connection) -> None:
            connection.execute(file_parts.delete().filter_by(file_id=content.name, number=number))
            connection.execute(
                file_parts.insert(), {"owner": content.owner, "file_id": content.name, "number": number, "data": data}
            )

        self._database.write_blocking(content.owner, put)

    def get(self, content: Content, number: int) -> bytes:
        with self._database.engine.connect() as connection:
            return connection.scalar(sa.select(file_parts.c.data).filter_by(file_id=content.name, number=number)) or b""

    def remove(self, content: Content) -> None:
        removing = file_parts.delete().filter_by(file_id=content.name)
        # Not as its owner, who may have been deleted since.
        self._database.write_blocking(SYSTEM_OWNER, lambda connection: connection.execute(removing))


class InBucket:
    """Each part is an object, so a broken upload leaves nothing that only a lifecycle rule would remove."""

    def __init__(self, settings: Files) -> None:
        self._settings = settings

    @cached_property
    def _client(self) -> Any:
        from botocore.config import Config
        from botocore.session import get_session

        settings, url = self._settings, self._settings.s3_url
        # Not every store takes the checksums that Amazon added. A file has a digest of its own.
        checksums = dict.fromkeys(("request_checksum_calculation", "response_checksum_validation"), "when_required")
        style = {"addressing_style": "path" if url else "auto"}
        config = Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"}, s3=style, **checksums)
        keys = {"aws_access_key_id": settings.s3_key_id or None, "aws_secret_access_key": settings.s3_secret or None}
        return get_session().create_client("s3", settings.s3_region, endpoint_url=url or None, config=config, **keys)

    @contextmanager
    def _object(self, content: Content, number: int) -> Iterator[dict[str, str]]:
        from botocore.exceptions import BotoCoreError, ClientError

        if not self._settings.s3_bucket:
            raise StateError("The file is in an S3 bucket, and files.s3_bucket is no longer set.")
        try:
            yield {"Bucket": self._settings.s3_bucket, "Key": f"{FOLDER}/{content.name}/{number:04}"}
        except (BotoCoreError, ClientError) as error:
            raise StateError(f"The bucket that holds files failed ({error}).") from None

    def put(self, content: Content, number: int, data: bytes) -> None:
        with self._object(content, number) as named:
            self._client.put_object(Body=data, **named)

    def get(self, content: Content, number: int) -> bytes:
        with self._object(content, number) as named, suppress(self._client.exceptions.NoSuchKey):
            return bytes(self._client.get_object(**named)["Body"].read(content.part_bytes))
        return b""

    def remove(self, content: Content) -> None:
        for number in content.parts:
            with self._object(content, number) as named:
                self._client.delete_object(**named)
