"""Fetches a URL as text that a model can read."""

import re
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import quote, urljoin
from urllib.response import addinfourl

from housekey.common.charsets import codec_for

_MAX_BYTES = 4 << 20
_HIDDEN = {"script", "style", "noscript", "template", "svg"}
_BLOCKS = {"p", "div", "br", "li", "tr", "h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "pre", "title"}


class _TextOfPage(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._url, self._hidden_depth, self._link = url, 0, ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden_depth += tag in _HIDDEN
        self.pieces.append("\n" if tag in _BLOCKS else " " if tag in ("td", "th") else "")
        if tag == "a":
            self._link = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        self._hidden_depth = max(self._hidden_depth - (tag in _HIDDEN), 0)
        if tag == "a" and self._link and not self._link.startswith(("#", "javascript:")):
            with suppress(ValueError):
                self.pieces.append(f" <{urljoin(self._url, self._link)}>")
        self.pieces.append("\n" if tag in _BLOCKS else "")

    def handle_data(self, data: str) -> None:
        if not self._hidden_depth:
            self.pieces.append(re.sub(r"\s+", " ", data))


def fetch(url: str, headers: Mapping[str, str]) -> tuple[addinfourl, bytes]:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("the URL must start with https:// or http://")
    address = quote(url, safe="%/:=&?~#+!$,;'@()*[]")
    request = urllib.request.Request(address, headers={"User-Agent": "Housekey", **headers})
    try:
        response = urllib.request.urlopen(request, timeout=3700)  # longer than an approval can be held
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response, response.read(_MAX_BYTES)


def fetch_text(url: str) -> tuple[int, str, bool]:
    """Returns the status, the text, and whether the guard gave them."""
    response, data = fetch(url, {})
    status, kind = response.status or 0, response.headers.get_content_type()
    if b"\0" in data[:1000]:
        return status, f"({kind}, not text; download it with the shell)", False
    text = data.decode(codec_for(response.headers.get_content_charset("")) or "utf-8", "replace")
    if "html" in kind:
        page = _TextOfPage(response.url)
        page.feed(text)
        text = re.sub(r"\s*\n\s*", "\n", "".join(page.pieces)).strip()
    return status, text, "Housekey-Verdict" in response.headers
