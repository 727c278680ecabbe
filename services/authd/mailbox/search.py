"""Searches a folder. The server proposes messages, and only their redacted text decides.

IMAP matches substrings, so its hits would spell out a code digit by digit. Nothing in a reply, not even a count or a
cursor, may depend on a hit that the redacted text does not bear out.
"""

import re
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import batched, islice
from typing import Any

from imapclient import IMAPClient

from housekey.authd.mailbox.folders import Folder
from housekey.authd.mailbox.problems import MailboxError
from housekey.authd.mailbox.reading import Letter
from housekey.formats.mail.mime import file_name

PARAMETERS = ("q", "from", "to", "subject", "since", "before", "unread", "limit", "before_id", "after_id")
MAX_RESULTS = 100
MAX_WORDS = 20
SEARCHED_BYTES = 256 << 10
SEARCH_SECONDS = 60
_BATCH = 25
# IMAPClient may send these bare, where they are syntax.
_SYNTAX = re.compile(r"[\0-\x1f\x7f(){}%*\]]+")


@dataclass(frozen=True)
class Query:
    # Each is an IMAP key, and the text that it must hold.
    texts: list[tuple[str, str]]
    # What the server may decide alone, since it tells nothing of a message's content.
    filters: list[str | date]
    limit: int
    before_id: int
    after_id: int

    @classmethod
    def parse(cls, given: dict[str, str]) -> "Query":
        texts = [("TEXT", word) for word in given.get("q", "").split()]
        if len(texts) > MAX_WORDS:
            raise MailboxError(400, f"q may hold {MAX_WORDS} words at most.")
        texts += [(name.upper(), given[name]) for name in ("from", "to", "subject") if given.get(name)]
        filters: list[str | date] = ["UNDELETED"]
        for name in ("since", "before"):
            try:
                filters += [name.upper(), date.fromisoformat(given[name])] if name in given else []
            except ValueError:
                raise MailboxError(400, f"{name} should be a date, like 2026-03-01.") from None
        if "unread" in given:
            filters.append("UNSEEN" if truth("unread", given["unread"]) else "SEEN")
        limit = number("limit", given.get("limit", "20"), MAX_RESULTS)
        bounds = {name: number(name, given[name]) for name in ("before_id", "after_id") if name in given}
        return cls(texts, filters, limit, bounds.get("before_id", 1 << 32), bounds.get("after_id", 0))


def truth(name: str, text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        raise MailboxError(400, f"{name} should be true or false.")
    return text.lower() in ("true", "1")


def number(name: str, text: str, most: int = (1 << 32) - 1) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 10 and 1 <= int(text) <= most):
        raise MailboxError(400, f"{name} should be a number from 1 to {most}.")
    return int(text)


def matching_ids(client: IMAPClient, texts: list[tuple[str, str]], filters: list[str | date]) -> list[int]:
    """A text with syntax in it is sought by its other pieces, so more messages may match than hold it."""
    pieces = [(key, piece) for key, text in texts for piece in _SYNTAX.split(text, MAX_WORDS)[:MAX_WORDS] if piece]
    criteria = [each for key, piece in pieces for each in (*key.split(), piece.encode())]
    charset = None if all(piece.isascii() for _, piece in pieces) else "UTF-8"
    return list(client.search([*filters, *criteria], charset))


def search(client: IMAPClient, folder: Folder, query: Query) -> dict[str, Any]:
    """Newest first."""
    client.select_folder(folder.name, readonly=True)
    hits = list(islice(_hits(client, query), query.limit + 1))
    page = {"folder": folder.name, "messages": hits[: query.limit]}
    return page | ({"next_before_id": hits[query.limit - 1]["id"]} if len(hits) > query.limit else {})


def list_ids(client: IMAPClient, folder: Folder, query: Query) -> dict[str, Any]:
    """It downloads no message. Under another `version`, the same ids stand for other messages."""
    version = client.select_folder(folder.name, readonly=True)[b"UIDVALIDITY"]
    return {"version": version, "ids": sorted(matching_ids(client, [], query.filters), reverse=True)}


def _hits(client: IMAPClient, query: Query) -> Iterator[dict[str, Any]]:
    deadline = time.monotonic() + SEARCH_SECONDS
    matching = matching_ids(client, query.texts, query.filters)
    proposed = [uid for uid in matching if query.after_id < uid < query.before_id]
    for batch in batched(sorted(proposed, reverse=True), min(_BATCH, query.limit + 1)):
        if time.monotonic() > deadline:
            raise MailboxError(504, "The search took too long; narrow it with since, from or subject.")
        fetched = client.fetch(batch, ["FLAGS", f"BODY.PEEK[]<0.{SEARCHED_BYTES}>"])
        for uid in sorted(fetched, reverse=True):
            try:
                letter = Letter(uid, fetched[uid])
            except ValueError:
                if not query.texts:
                    yield {"id": uid, "withheld": "It cannot be checked for one-time codes."}
                continue
            if all(_folded(text) in _folded(_searched(letter, key)) for key, text in query.texts):
                yield letter.summary()


def _searched(letter: Letter, key: str) -> str:
    if key != "TEXT":
        return letter.header(key)
    headers = map(letter.header, ("from", "to", "cc", "subject"))
    return "\n".join([*headers, letter.text, *map(file_name, letter.attachments)])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
