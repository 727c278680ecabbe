"""Notes the links that a reply brings, and the addresses that a request carries out so that no echo counts."""

from mitmproxy import http

from housekey.authd.links.acting import acting_links
from housekey.authd.links.mail_text import mail_texts_in
from housekey.authd.links.scanning import addresses_in, feed_items, links_in, links_of, readings_of, resolve
from housekey.authd.proxy.codings import CodingError, decode_start
from housekey.authd.proxy.passage import Passage, passage_of

MAX_SEARCHED_BYTES = 1 << 20
# A browser names the page that it came from, which would make every link below that page count as sent out.
_BROWSERS_OWN_HEADERS = (b"referer", b"origin")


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
    """Create it before the swap, so that it never holds a secret."""

    def __init__(self, flow: http.HTTPFlow) -> None:
        request, passage = flow.request, passage_of(flow)
        self._links, self._host = passage.carrier.session.links, request.host
        self._may_be_stored = passage.is_owners_service and request.method not in ("GET", "HEAD")
        self._coding = request.headers.get("content-encoding", "")
        skipped = (b"host", *(() if passage.is_connected else _BROWSERS_OWN_HEADERS))
        values = [value for name, value in request.headers.fields if name.lower() not in skipped]
        self._head, self._body = b"\n\n".join([request.data.path, *values]), bytearray()
        self._began: int | None = self._links.begin_upload()
        passage.at_end.append(self._end_stream)

    def feed(self, chunk: bytes) -> list[bytes]:
        """mitmproxy's stream callback, which ends with an empty chunk."""
        room = MAX_SEARCHED_BYTES - len(self._body)
        self._body += chunk[:room]
        if len(chunk) > room:
            self._links.note_unsearchable(self._host)
        if not chunk:
            self._end_stream()
        return [chunk] if chunk else []

    def finish(self, in_body: set[tuple[str, str]] | None) -> None:
        assert self._began is not None
        in_head = addresses_in(self._head.decode(errors="replace"))
        if in_head is None or in_body is None:
            self._links.note_unsearchable(self._host)
        addresses = dict.fromkeys([*(in_body or ()), *(in_head or ())])
        self._links.end_upload(self._began, self._host, addresses, self._may_be_stored)
        self._began, self._body = None, bytearray()

    def _end_stream(self) -> None:
        if self._began is None:
            return
        try:
            self.finish(addresses_in_body(*decode_start(self._coding, [bytes(self._body)], MAX_SEARCHED_BYTES)))
        except CodingError:
            self.finish(None)


def note_headers(passage: Passage, host: str, headers: http.Headers) -> None:
    links, link = passage.carrier.session.links, passage.link
    # The owner has said yes to where a link that acts leads.
    marks = [] if link.acts else _marks_from(passage)
    links.note_reply(host, links_in(headers.get("link", "")), marks)
    targets = [resolve(passage.url, each) for each in headers.get_all("location")[:1]]
    for digest in links.note_reply(host, targets, marks + ["named"] * link.is_named):
        if passage.is_charged:
            links.choices.add_redirect(digest)


def note_body(passage: Passage, host: str, text: str, media_type: str) -> None:
    links, link, readings = passage.carrier.session.links, passage.link, readings_of(text)
    base_url = passage.url if "html" in media_type or "xml" in media_type else ""
    acting = acting_links(readings) if passage.holds_mail or link.is_personal else ()
    digests = links.note_reply(host, links_of(readings, base_url), _marks_from(passage), acting)
    if link.is_named and digests:
        links.choices.add_from_named_page(digests)
        links.note_list(feed_items(text, passage.url))


def _marks_from(passage: Passage) -> list[str]:
    return ["personal"] if passage.is_owners_service or passage.link.is_personal else []
