"""Notes the links that a reply brings, and the addresses that a request carries out so that no echo counts."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from mitmproxy import http

from housekey.authd.links.acting import acting_links
from housekey.authd.links.given import Link, Links
from housekey.authd.links.packages import listed_files
from housekey.authd.links.scanning import (
    addresses_in,
    feed_items,
    from_base64,
    links_in,
    links_of,
    readings_of,
    resolve,
)
from housekey.authd.proxy.codings import CodingError, decode_start
from housekey.formats.mail import mime
from housekey.v1.decisions_pb2 import Decision

MAX_SEARCHED_BYTES = 1 << 20
_MAX_SEARCHED_REPLY_BYTES = 2 << 20
_MAX_INDEX_PAGE_BYTES = 48 << 20
# A browser names the page that it came from, which would make every link below that page count as sent out.
_BROWSERS_OWN_HEADERS = (b"referer", b"origin")
_IS_ENCODED = re.compile(rb"(?i)content-t(?:ype|ransfer-encoding)\s{0,99}:|=\?")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_HIDDEN_MARKUP = re.compile(r"(?is)<(style|title)\b.*?(?:</\1[^>]*+>?|\Z)|<[^<>]*+>")


def addresses_in_body(body: bytes, is_whole: bool) -> set[tuple[str, str]] | None:
    """None if it cannot be searched."""
    if not is_whole or len(body) > MAX_SEARCHED_BYTES:
        return None
    try:
        found = [addresses_in(text) for text in (body.decode(errors="replace"), "\n\n".join(mail_texts_in(body)))]
    except Exception:  # the parser of mail raises errors of many kinds on hostile input
        return None
    return None if None in found else {address for each in found for address in each or ()}


class OutgoingLinks:
    def __init__(self, links: Links, request: http.Request, decision: Decision) -> None:
        self._links, self._host = links, request.host
        self._may_be_stored = decision.is_owners_service and request.method not in ("GET", "HEAD")
        self._coding = request.headers.get("content-encoding", "")
        skipped = (b"host", *(() if decision.connector else _BROWSERS_OWN_HEADERS))
        values = [value for name, value in request.headers.fields if name.lower() not in skipped]
        self._head, self._body = b"\n\n".join([request.data.path, *values]), bytearray()
        self._began: int | None = self._links.begin_upload()

    def feed(self, chunk: bytes) -> None:
        """An empty chunk ends the body."""
        room = MAX_SEARCHED_BYTES - len(self._body)
        self._body += chunk[:room]
        if len(chunk) > room:
            self._links.note_unsearchable(self._host)
        if not chunk:
            self.end_stream()

    def finish(self, in_body: set[tuple[str, str]] | None) -> None:
        assert self._began is not None
        in_head = addresses_in(self._head.decode(errors="replace"))
        if in_head is None or in_body is None:
            self._links.note_unsearchable(self._host)
        addresses = dict.fromkeys([*(in_body or ()), *(in_head or ())])
        self._links.end_upload(self._began, self._host, addresses, self._may_be_stored)
        self._began, self._body = None, bytearray()

    def end_stream(self) -> None:
        if self._began is None:
            return
        try:
            self.finish(addresses_in_body(*decode_start(self._coding, [bytes(self._body)], MAX_SEARCHED_BYTES)))
        except CodingError:
            self.finish(None)


@dataclass(frozen=True)
class IncomingLinks:
    """Those in the reply to one request."""

    links: Links
    host: str
    url: str
    link: Link
    decision: Decision
    is_pip_page: bool
    is_private_index: bool

    @property
    def searched_bytes(self) -> int:
        return _MAX_INDEX_PAGE_BYTES if self.is_pip_page else _MAX_SEARCHED_REPLY_BYTES

    @property
    def _marks(self) -> list[str]:
        return ["personal"] if self.decision.is_owners_service or self.link.is_personal else []

    def note_head(self, response: http.Response) -> None:
        # The owner has said yes to where a link that acts leads.
        marks = [] if self.link.acts else self._marks
        self.links.note_reply(self.host, links_in(response.headers.get("link", "")), marks)
        targets = [resolve(self.url, each) for each in response.headers.get_all("location")[:1]]
        for digest in self.links.note_reply(self.host, targets, marks + ["named"] * self.link.is_named):
            if self.decision.charges_link:
                self.links.choices.add_redirect(digest)
        if response.status_code == 101:  # a WebSocket's messages are not searched
            self.links.note_unsearchable(self.host)

    def note_body(self, text: str, media_type: str) -> None:
        if self.is_pip_page:
            self.links.note_package_files(listed_files(text, self.url), self.is_private_index)
            return
        readings, base_url = readings_of(text), self.url if "html" in media_type or "xml" in media_type else ""
        acting = acting_links(readings) if self.decision.holds_mail or self.link.is_personal else ()
        digests = self.links.note_reply(self.host, links_of(readings, base_url), self._marks, acting)
        if self.link.is_named and digests:
            self.links.choices.add_from_named_page(digests)
            self.links.note_list(feed_items(text, self.url))


def mail_texts_in(body: bytes) -> Iterator[str]:
    """What a mail in a request will say once a service has decoded it, which no search of its raw bytes can tell.

    The body may be a message, plain or in base64, or JSON with such. Raises ValueError if one cannot be read.
    """
    strings = list(_strings_in(body))
    yield from (mime.header_text(each) for each in strings if "=?" in each)  # it may become a subject
    for source in filter(_IS_ENCODED.search, [body, *map(from_base64, strings or [body.decode("latin-1")])]):
        for part in mime.parse(source).walk():
            yield from map(mime.header_text, part.values())
            if not part.is_multipart():
                text = mime.decode(mime.content_of(part), part.get_content_charset())[0]
                yield from (text, _HIDDEN_MARKUP.sub("", text)) if part.get_content_subtype() == "html" else (text,)


def _strings_in(body: bytes) -> Iterator[str]:
    with suppress(ValueError):
        yield from map(json.loads, _JSON_STRING.findall(body.decode(json.detect_encoding(body))))
