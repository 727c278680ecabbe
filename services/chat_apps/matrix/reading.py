"""What a message says, whoever sent it."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import dropwhile
from typing import Any
from urllib.parse import unquote

from housekey.chat_apps.matrix.attachments import reference_to
from housekey.chat_apps.matrix.server import object_at, text_at

_FILES = ("m.file", "m.image", "m.audio", "m.video")
_PLACE = re.compile(r"geo:(-?[\d.]{1,30}),(-?[\d.]{1,30})", re.A)
_VOICE = "org.matrix.msc3245.voice"
_PILL = "https://matrix.to/#/"
_MAX_LINKS = 100


@dataclass
class Said:
    text: str
    is_mention: bool = False
    is_untrusted: bool = False
    files: list[tuple[str, str]] = field(default_factory=list)
    voice_seconds: float | None = None


class _Markup(HTMLParser):
    """Finds the links, each a label and an address, and whether anything is quoted."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.links: list[tuple[list[str], str]] = []
        self.has_quotation = self._is_in_link = False
        self.feed(text.rpartition("</mx-reply>")[2])

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.has_quotation |= tag == "blockquote"
        if tag == "a" and (url := dict(attrs).get("href")) and len(self.links) < _MAX_LINKS:
            self.links.append(([], url))
            self._is_in_link = True

    def handle_endtag(self, tag: str) -> None:
        self._is_in_link &= tag != "a"

    def handle_data(self, data: str) -> None:
        if self._is_in_link:
            self.links[-1][0].append(data)


def _words(content: dict[str, Any], bot: str) -> Said:
    text = text_at(content, "body")
    if text.startswith(("> <@", "> * <@")):  # an older client repeats the message that it answers
        text = "\n".join(dropwhile(lambda line: line.startswith(">"), text.split("\n")))
    try:
        markup = _Markup(text_at(content, "formatted_body"))
    except (AssertionError, ValueError):  # how the library refuses a broken declaration, and a huge number
        markup = _Markup("<blockquote>")
    mentioned = object_at(content, "m.mentions").get("user_ids")
    names = [bot] if bot in text else []
    for pieces, url in markup.links:
        label = "".join(pieces)
        if unquote(url) == _PILL + bot:
            names += [f"[{label}]({url})", label]
        elif not (url in text or url.startswith(_PILL)):
            text = text.replace(label, f"{label} ({url})", 1) if label and label in text else f"{text} ({url})"
    if name := next((each for each in names if each and each in text), ""):
        before, _, after = text.partition(name)
        text = before + after.removeprefix(":")
    is_mention = bool(names) or (isinstance(mentioned, list) and bot in mentioned)
    return Said(text.strip(), is_mention, markup.has_quotation or "\n>" in f"\n{text}")


def is_attachment(content: dict[str, Any]) -> bool:
    """Neither a voice note nor an edit of a caption."""
    return content.get("msgtype") in _FILES and not content.keys() & {_VOICE, "m.new_content"}


def read(content: dict[str, Any], bot: str, is_encrypted: bool) -> Said:
    kind, said = content.get("msgtype"), _words(content, bot)
    if kind == "m.location" and (place := _PLACE.match(text_at(content, "geo_uri"))):
        said.text = f"Location: latitude {place[1]}, longitude {place[2]}"
    elif kind in _FILES:
        name = text_at(content, "filename") or text_at(content, "body")
        said.files = [(name or "file", reference_to(content))]
        # The body is a caption only if the name stands apart from it.
        said.text = "" if name == text_at(content, "body") else said.text
        if _VOICE in content:
            length = object_at(content, "info").get("duration")
            said.voice_seconds = min(length, 10**9) / 1000 if isinstance(length, int) and length > 0 else 0
            # The homeserver could put other words in the place of a recording that is not encrypted.
            said.text, said.is_untrusted = "", is_encrypted and "file" not in content
    return said
