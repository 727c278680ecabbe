"""Signs checkpoints and receipts, and verifies a chain against them.

The key and each chain's latest checkpoint are kept outside the database, so someone who can write only to it can
neither rebuild a chain nor cut it short.
"""

import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Database, Row, rows_of
from housekey.common.errors import NotFoundError, StateError
from housekey.common.files import write_private_file
from housekey.formats.receipts import RECEIPT_FORMAT, checkpoint_text, details_hash, is_signed, link_hash
from housekey.sentinel.audit.anchors import Anchors, FileAnchors, name_of
from housekey.sentinel.audit.chain import ENTRIES_WITH_DETAILS, FILTERS, head_of, link_of
from housekey.sentinel.tables import audit_checkpoints, audit_entries

_BATCH = 2000


class Checkpoint(NamedTuple):
    sequence: int
    hash: str
    signature: str


class _BrokenChainError(Exception):
    pass


class Notary:
    """Its methods block, so call them in a thread."""

    def __init__(
        self, folder: Path, database: Database, given_key: Path | None = None, anchors: Anchors | None = None
    ) -> None:
        self._database, self._anchors = database, anchors or FileAnchors(folder)
        folder.mkdir(mode=0o700, exist_ok=True)
        if not (key_file := given_key or folder / "signing.key").exists() and not given_key:
            write_private_file(key_file, Ed25519PrivateKey.generate().private_bytes_raw())
        try:
            self._key = Ed25519PrivateKey.from_private_bytes(key_file.read_bytes())
        except (ValueError, OSError):
            raise StateError(
                f"The audit log's key {key_file} is damaged or missing; restore it from a backup."
            ) from None
        self._signing = threading.Lock()

    @property
    def public_key(self) -> str:
        return self._key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()

    def sign_head(self, owner: str) -> str:
        """Signs what was added since the last checkpoint, if it is sound. Returns the fault if it is not."""
        with self._signing, self._database.engine.connect() as connection:
            try:
                anchor = self._anchor(owner)
                sequence, entry_hash = self._walk(connection, owner, anchor, [anchor] if anchor else [])
            except _BrokenChainError as error:
                return str(error)
            if sequence > (anchor.sequence if anchor else 0):
                checkpoint = Checkpoint(sequence, entry_hash, self._sign(owner, sequence, entry_hash))
                self._database.write_blocking(owner, lambda writer: _store(writer, owner, checkpoint))
                self._anchors.store(owner, json.dumps(checkpoint).encode())
            return ""

    def unsigned_among(self, heads: Iterable[Row]) -> list[str]:
        """The owners of those that are not their chain's latest checkpoint."""

        def is_signed_head(head: Row) -> bool:
            with suppress(_BrokenChainError):
                return (self._anchor(head.owner) or ())[:2] == (head.sequence, head.hash)
            return False

        return [head.owner for head in heads if not is_signed_head(head)]

    def forget(self, owner: str) -> None:
        with self._signing:
            self._anchors.remove(owner)

    def verify(self, owner: str) -> tuple[int, str]:
        """Returns the number of entries, and the first fault."""
        with self._database.engine.connect() as connection:
            try:
                anchor = self._anchor(owner)
                stored = connection.execute(rows_of(audit_checkpoints, owner))
                checkpoints = [Checkpoint(row.sequence, row.hash, row.signature) for row in stored]
                count, _ = self._walk(connection, owner, None, [*checkpoints, anchor] if anchor else checkpoints)
            except _BrokenChainError as error:
                return 0, str(error)
        return count, self.sign_head(owner)

    def receipt(self, owner: str, sequence: int) -> str:
        fault = self.sign_head(owner)
        with self._database.engine.connect() as connection:
            try:
                if not fault:
                    return json.dumps(self._receipt(connection, owner, sequence), indent=2)
            except _BrokenChainError as error:
                fault = str(error)
        raise StateError(f"The audit chain is broken. {fault}")

    def _receipt(self, connection: Connection, owner: str, sequence: int) -> dict[str, object]:
        pair = ENTRIES_WITH_DETAILS.where(audit_entries.c.owner == owner)
        pair = pair.where(audit_entries.c.sequence.between(sequence - 1, sequence))
        rows = {row.sequence: row for row in connection.execute(pair)}
        if (entry := rows.get(sequence)) is None or entry.details is None:
            raise NotFoundError(f"There is no audit entry {sequence}, or its details have been erased.")
        link = link_of(entry._mapping, rows[sequence - 1].hash if sequence - 1 in rows else "")
        claim = Checkpoint(sequence, link_hash(link), self._sign(owner, sequence, link_hash(link)))
        # The signature is given out only if the very link that it covers leads to the latest checkpoint.
        earlier = rows_of(audit_checkpoints, owner).where(audit_checkpoints.c.sequence < sequence)
        row = connection.execute(earlier.order_by(audit_checkpoints.c.sequence.desc()).limit(1)).first()
        start = Checkpoint(row.sequence, row.hash, row.signature) if row else None
        self._walk(connection, owner, start, [each for each in (start, claim, self._anchor(owner)) if each])
        receipt = {"format": RECEIPT_FORMAT, "entry": link, "salt": entry.salt, "details": entry.details}
        return receipt | {"signature": claim.signature}

    def _walk(
        self, connection: Connection, owner: str, start: Checkpoint | None, checkpoints: list[Checkpoint]
    ) -> tuple[int, str]:
        """Checks the chain from a checkpoint, or from its beginning, to its head. Returns the head."""
        signed: dict[int, str] = {}
        for each in checkpoints:
            if signed.setdefault(each.sequence, each.hash) != each.hash:
                raise _BrokenChainError(f"Entry {each.sequence} was changed or moved.")
            if not is_signed(self._key.public_key(), owner, *each):
                raise _BrokenChainError(f"The checkpoint at entry {each.sequence} was not signed by this installation.")
        head = head_of(connection, owner)
        sequence, previous_hash = (start.sequence, start.hash) if start else (0, "")
        last_without_details = erased_through = 0
        for row in _entries(connection, owner, after=sequence):
            sequence += 1
            if row.sequence != sequence:
                raise _BrokenChainError(f"Entry {sequence} is missing.")
            if (
                link_hash(link_of(row._mapping, previous_hash)) != row.hash
                or signed.get(sequence, row.hash) != row.hash
            ):
                raise _BrokenChainError(
                    f"Entry {sequence}, or one since the checkpoint before it, was changed or moved."
                )
            if row.details is None:
                last_without_details = sequence
            elif not _details_are_whole(row):
                raise _BrokenChainError(f"The details of entry {sequence} were changed.")
            if sequence == head[0] and row.hash != head[1]:
                raise _BrokenChainError(f"Entry {sequence} is not the one that was recorded last.")
            previous_hash, erased_through = row.hash, max(erased_through, row.erases_through)
        if sequence < (expected := max(head[0], 0, *signed)) or head[0] < max(signed, default=0):
            raise _BrokenChainError(f"The log was cut off: it once had {expected} entries.")
        if sequence > head_of(connection, owner)[0]:
            raise _BrokenChainError(f"Entry {sequence} was not added by Sentinel.")
        if last_without_details > erased_through:
            raise _BrokenChainError(f"The details of entry {last_without_details} were removed.")
        return sequence, previous_hash

    def _sign(self, owner: str, sequence: int, entry_hash: str) -> str:
        return self._key.sign(checkpoint_text(owner, sequence, entry_hash)).hex()

    def _anchor(self, owner: str) -> Checkpoint | None:
        try:
            return None if (stored := self._anchors.load(owner)) is None else Checkpoint(*json.loads(stored))
        except (ValueError, TypeError):
            raise _BrokenChainError(f"The checkpoint file {name_of(owner)} is damaged.") from None


def _entries(connection: Connection, owner: str, after: int) -> Iterator[Row]:
    query = ENTRIES_WITH_DETAILS.where(audit_entries.c.owner == owner).order_by(audit_entries.c.sequence).limit(_BATCH)
    while True:
        try:
            rows = connection.execute(query.where(audit_entries.c.sequence > after)).all()
        except (ValueError, TypeError):
            raise _BrokenChainError(f"An entry after {after} holds a time that cannot be read.") from None
        yield from rows
        if len(rows) < _BATCH:
            return
        after = rows[-1].sequence


def _details_are_whole(row: Row) -> bool:
    # SQLite lets a column hold a value of any type.
    if not (isinstance(row.salt, str) and isinstance(row.details, str) and len(row.salt) == 32):
        return False
    if details_hash(row.salt, row.details) != row.details_hash:
        return False
    details = json.loads(row.details)
    return all(details.get(name, "") == row._mapping[name] for name in FILTERS)


def _store(connection: Connection, owner: str, checkpoint: Checkpoint) -> None:
    # A crash may have come between this row and the file.
    connection.execute(audit_checkpoints.delete().filter_by(owner=owner, sequence=checkpoint.sequence))
    connection.execute(audit_checkpoints.insert(), {"owner": owner, **checkpoint._asdict()})
