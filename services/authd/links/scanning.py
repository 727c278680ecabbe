"""Finds URLs in what passes the proxy."""

import base64
import html
import quopri
import re
import string
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote, urljoin, urlsplit

from housekey.authd.network.urls import origin_of

_URL_CHARACTER = r"[^\s\"<>\\`\x00-\x1f]"
_URL_TAIL = rf"{_URL_CHARACTER}{{0,4000}}"
_ABSOLUTE = re.compile(rf"[hH][tT][tT][pP][sS]?://{_URL_TAIL}")
# Mail and chat programs show these as links. Each ends where another begins, so what stands before it changes nothing.
_AFTER_WWW = rf"(?:(?!www\.|(?i:https?)://){_URL_CHARACTER}){{1,4000}}"
_ANY_WWW = re.compile(rf"www\.{_AFTER_WWW}")
WRITTEN = re.compile(rf"{_ABSOLUTE.pattern}|www\.(?<![\w/.@-]www\.){_AFTER_WWW}")
# A service may make a link out of text that has no scheme, so on the way out any dotted name counts.
_ANY_ADDRESS = re.compile(rf"(?<![\w.-])(?:[\w-]{{1,63}}\.){{1,40}}[\w-]{{1,63}}\.?(?::\d*)?(?:[/?]{_URL_TAIL})?")
_ANY_AUTHORITY = re.compile(rf"(?<=//){_URL_TAIL}")
_ATTRIBUTE = re.compile(
    r"""\b(?:href|src)\s{0,9}=\s{0,9}(?:"([^"]{1,4000})"|'([^']{1,4000})'|([^\s>"']{1,4000}))""", re.I
)
_SITE = re.compile(r"(?:[\w-]+\.)+(?:[^\W\d_]{2,}|xn--[\w-]+)(?:[:/?]|$)")
_FEED = re.compile(r"<(?:rss|feed|rdf:RDF)\b")
_FEED_LINK = re.compile(r"<link\b([^<>]{0,4000})>\s{0,99}(?:<!\[CDATA\[)?([^<>\]]{0,4000})")
_OTHER_RELATION = re.compile(r"""\brel=["'](?!alternate)""")
# What a service drops when it shows a text, so that the pieces on either side become one address.
_UNSHOWN = re.compile(r"<[^<>]{0,2000}>|\?=\s{0,9}|=\?[\w*-]{1,40}\?[qQ]\?| \r?\n|[\x00\xad\u200b-\u200f\u2060\ufeff]")
_FORM = re.compile(r'[^\s"=]{1,4000}=')
_JSON_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{16,}(?:\r?\n[A-Za-z0-9+/_-]{4,})*")
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_UNRESERVED = string.ascii_letters + string.digits + "-._~"
_UNESCAPED = "%/:=&?+!$,;'@()*[]"
_READABLE = re.compile(r"[^\ufffd\x00-\x08]{8,}")
# Of all the readings of one text. They multiply with each layer of encoding, and the event loop waits meanwhile.
_MAX_SCANNED_CHARACTERS = 4 << 20
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": " ", "f": " "}


def link_key(url: str) -> tuple[str, str] | None:
    """The host, and all else that a request would carry, in one spelling. None if it is no HTTP URL."""
    try:
        parts, origin = urlsplit(url), origin_of(url)
    except ValueError:
        return None
    port = "" if origin.port == (443 if origin.scheme == "https" else 80) else f":{origin.port}"
    return origin.host, port + plain_target(f"{parts.path or '/'}?{parts.query}")


def plain_target(target: str) -> str:
    """The spelling in which a given link is fetched. A choice of spellings would be a way to send data."""
    path, _, query = quote(target, safe=_UNESCAPED, errors="replace").partition("?")
    return _ESCAPE.sub(lambda found: _plain_escape(found[0]), f"{path}?{query}" if query else path)


def _plain_escape(escape: str) -> str:
    character = chr(int(escape[1:], 16))
    return character if character in _UNRESERVED else escape.upper()


def _unescape_json(text: str) -> str:
    return _JSON_ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)) if len(m[1]) == 5 else _ESCAPED.get(m[1], m[1]), text)


def _readings(text: str, depth: int, outgoing: bool) -> Iterator[str]:
    """The text, and what it says once JSON, HTML, quoted-printable, base64 and percent signs are undone."""
    text = _unescape_json(text) if "\\" in text else text
    yield text
    if not depth:
        return
    decoded = []
    if "&" in text:
        decoded.append(re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), text))
    if outgoing and "%" in text:
        decoded.append(unquote(text))
    if outgoing:
        decoded.append(_UNSHOWN.sub("", text))
    if outgoing and _FORM.match(text):  # its fields come back apart
        yield unquote(text.replace("&", " ").replace("+", " "))
    if re.search(r"=(\r?\n|[0-9A-F]{2})", text):
        decoded.append(quopri.decodestring(text.encode(errors="replace")).decode(errors="replace"))
    # On the way out, the sandbox chooses what stands before the base64, and so where its groups of four begin.
    runs = [run[offset:] for run in _BASE64.findall(text) for offset in range(4 if outgoing else 1)]
    decoded.append("\n\n".join(_READABLE.findall(b"\0".join(map(from_base64, runs)).decode(errors="replace"))))
    for each in decoded:
        if each and each != text:
            yield from _readings(each, depth - 1, outgoing)


def from_base64(run: str) -> bytes:
    compact = "".join(run.split()).replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(compact[: len(compact) - (len(compact) % 4 == 1)] + "==")
    except ValueError:
        return b""


def with_and_without_punctuation(found: str) -> set[str]:
    """Prose and Markdown put punctuation after a link, and a link may end in it too."""
    return {found, found.rstrip(".,;:!?)]}'*"), re.split(r"[)\]']", found)[0], found.rstrip(".,;:!?")}


def as_links(written: Iterable[str]) -> set[str]:
    urls = {f"https://{each}" if each.startswith("www.") else each for each in written}
    return {link for url in urls for link in with_and_without_punctuation(url)}


def readings_of(text: str) -> list[str]:
    """What a reader could see in it, beginning with the text itself."""
    readings, scanned = [], 0
    for reading in _readings(text, 2, outgoing=False):
        readings.append(reading)
        if (scanned := scanned + len(reading)) > _MAX_SCANNED_CHARACTERS + len(text):
            break
    return readings


def links_in(text: str) -> set[str]:
    return links_of(readings_of(text))


def links_of(readings: list[str], base_url: str = "") -> set[str]:
    """With a base, the text is a page, and relative links count."""
    links = as_links(url for each in readings for url in WRITTEN.findall(each))
    if base_url:
        for quoted in set(_ATTRIBUTE.findall(readings[0])):
            links.add(resolve(base_url, html.unescape("".join(quoted)).strip()))
    return links


def links_in_order(text: str) -> list[str]:
    return [url.rstrip(".,;:!?)") for url in _ABSOLUTE.findall(text)]


def sites_named_in(text: str) -> set[str]:
    """People leave out the scheme, and the `www.` too. The domain of a mail address is no site."""
    named = (found[0] for found in _ANY_ADDRESS.finditer(text) if not _is_inside_address(text, *found.span()))
    sites = {each for found in named for each in with_and_without_punctuation(found) if _SITE.match(each)}
    return {f"https://{start}{site.removeprefix('www.')}" for site in sites for start in ("", "www.")}


def _is_inside_address(text: str, start: int, end: int) -> bool:
    return text[start - 1 : start] in ("@", "/") or text[end : end + 1] == "@"


def feed_items(text: str, base_url: str) -> list[str]:
    """The links of an RSS or Atom feed, in its order."""
    if not _FEED.search(text[:2000]):
        return []
    links = []
    for attributes, content in _FEED_LINK.findall(text):
        if not _OTHER_RELATION.search(attributes):
            href = _ATTRIBUTE.search(attributes)
            links.append(resolve(base_url, html.unescape("".join(href.groups("")) if href else content).strip()))
    return links


def resolve(base_url: str, reference: str) -> str:
    try:
        return urljoin(base_url, reference)
    except ValueError:
        return ""


def addresses_in(text: str) -> set[tuple[str, str]] | None:
    """The keys of all that a service could echo as a link, or None if there is too much to search."""
    found: set[str] = set()
    scanned = 0
    for reading in _readings(text, 3, outgoing=True):
        if (scanned := scanned + len(reading)) > _MAX_SCANNED_CHARACTERS:
            return None
        found.update(_ANY_ADDRESS.findall(reading), _ANY_AUTHORITY.findall(reading))
        # Also as `links_in` would read its echo, so that no spelling can come back that did not count going out.
        written = [*_ABSOLUTE.findall(reading), *_ANY_WWW.findall(reading)]
        found.update(each.partition("//")[2] for each in as_links(written))
    schemes = {each: ("http", "https") if ":" in each else ("https",) for each in found}
    return {key for each in found for scheme in schemes[each] if (key := link_key(f"{scheme}://{each}"))}
