"""Which links a conversation was given, as opposed to those it made up.

Following a given link leaks nothing but the choice. A link does not count if the conversation sent it out before it
came back, since a draft that is saved and read again would otherwise launder any URL.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

from housekey.authd.link_scanning import link_key
from housekey.authd.tables import link_batches
from housekey.common.database import Database, insert_row, rows_of
from housekey.common.times import now

MAX_SEEN = 100_000
MAX_SENT = 20_000
MAX_PACKAGE_FILES = 500_000
# A routine's conversation never ends, and would otherwise fill up for good.
LIFETIME = timedelta(days=30)
_TYPED = 0  # the moment of what the owner typed: before anything was sent


def _digest(key: tuple[str, str]) -> str:
    """Links in mail carry tokens, so those that came in are kept only as hashes."""
    return hashlib.blake2b(" ".join(key).encode(errors="replace"), digest_size=12).hexdigest()


class Links:
    def __init__(self, database: Database, owner: str, conversation_id: str) -> None:
        self._database, self._owner, self._conversation_id = database, owner, conversation_id
        self._seen: dict[str, int] = {}
        self._requested: set[str] = set()
        self._sent: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._sent_count = 0
        # Hosts that were sent something that could not be searched. Their replies count no longer.
        self._opaque: set[str] = set()
        self._uploads: set[int] = set()
        self._unsaved: list[list[Any]] = []
        self._moment = 0
        self.load_time = now()
        self._package_files: dict[str, bool] = {}

    async def load(self) -> None:
        batches = rows_of(link_batches, self._owner).where(link_batches.c.conversation_id == self._conversation_id)
        for batch in await self._database.all(batches.order_by(link_batches.c.position)):
            for entry in batch.entries:
                self._apply(*entry)

    async def save(self) -> None:
        """What came in during an upload waits for it, so that a crash never keeps an echo and loses its cause."""
        entries = [entry for entry in self._unsaved if entry[0] != "seen" or self._is_settled(entry[2])]
        if not entries:
            return
        self._unsaved = [entry for entry in self._unsaved if entry[0] == "seen" and not self._is_settled(entry[2])]
        row = {"owner": self._owner, "conversation_id": self._conversation_id, "entries": entries}
        await self._database.write(self._owner, lambda connection: insert_row(connection, link_batches, **row))

    def is_known(self, url: str) -> bool:
        if (key := link_key(url)) is None or (seen := self._seen.get(_digest(key))) is None:
            return False
        host, rest = key
        sent_before = (sent for sent, moment in self._sent.get(host, {}).items() if moment < seen)
        return self._is_settled(seen) and not any(_overlap(rest, sent) for sent in sent_before)

    def note_typed(self, urls: Iterable[str]) -> None:
        for key in filter(None, map(link_key, urls)):
            if self._seen.get(_digest(key)) != _TYPED:
                self._add("seen", _digest(key), _TYPED)

    def note_reply(self, host: str, urls: Iterable[str]) -> None:
        if host in self._opaque:
            return
        moment = self._next_moment()
        for digest in map(_digest, filter(None, map(link_key, urls))):
            if digest not in self._seen and digest not in self._requested:
                self._add("seen", digest, moment)

    def note_request(self, url: str) -> None:
        if (key := link_key(url)) and (digest := _digest(key)) not in self._seen and digest not in self._requested:
            if len(self._requested) < MAX_SEEN:
                self._add("requested", digest, 0)
            else:
                self.note_unsearchable(key[0])

    def begin_upload(self) -> int:
        self._uploads.add(moment := self._next_moment())
        return moment

    def end_upload(self, began: int, host: str, addresses: Iterable[tuple[str, str]]) -> None:
        for key in addresses:
            if self._sent_count >= MAX_SENT:
                self.note_unsearchable(host)
            elif began < self._sent.get(key[0], {}).get(key[1], began + 1):
                self._add("sent", list(key), began)
        self._uploads.discard(began)

    def note_unsearchable(self, host: str) -> None:
        if host not in self._opaque:
            self._add("opaque", host, 0)

    def note_package_files(self, urls: Iterable[str], from_private_index: bool) -> None:
        if len(self._package_files) > MAX_PACKAGE_FILES:
            self._package_files.clear()
        self._package_files.update({_digest(key): from_private_index for key in map(link_key, urls) if key})

    def package_file(self, url: str) -> bool | None:
        """None if no index listed it, and otherwise whether that index has a private address."""
        key = link_key(url.removesuffix(".metadata")) if self._package_files else None
        return self._package_files.get(_digest(key)) if key else None

    def _is_settled(self, moment: int) -> bool:
        return all(moment < began for began in self._uploads)

    def _next_moment(self) -> int:
        self._moment = max(self._moment + 1, time.time_ns() // 1000)
        return self._moment

    def _add(self, kind: str, value: Any, moment: int) -> None:
        self._apply(kind, value, moment)
        self._unsaved.append([kind, value, moment])

    def _apply(self, kind: str, value: Any, moment: int) -> None:
        self._moment = max(self._moment, moment)
        if kind == "seen":
            self._seen[value] = moment
            if len(self._seen) > MAX_SEEN:
                self._seen = dict(list(self._seen.items())[MAX_SEEN // 10 :])
        elif kind == "requested":
            self._requested.add(value)
        elif kind == "sent":
            self._sent[value[0]][value[1]] = moment
            self._sent_count += 1
        else:
            self._opaque.add(value)


def _overlap(seen: str, sent: str) -> bool:
    """An echo may be cut short, as in a snippet, or run on into the text after it. A bare host matches only itself."""
    seen, sent = unquote(seen), unquote(sent)
    return seen == sent or ("/" not in (seen, sent) and (seen.startswith(sent) or sent.startswith(seen)))
