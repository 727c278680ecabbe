"""What a message says, and the files that it carries."""

import mimetypes
from collections.abc import Iterable
from email.message import Message
from typing import NamedTuple

from housekey.formats.mail import mime
from housekey.formats.page_text import read_page

_STUB_CHARACTERS = 200


class File(NamedTuple):
    name: str
    kind: str
    data: bytes


def _content_of(part: Message) -> bytes:
    if part.is_multipart():
        return b"".join(each.as_bytes() for each in part.get_payload() if isinstance(each, Message))
    return data if isinstance(data := part.get_payload(decode=True), bytes) else b""


def _leaves(part: Message) -> Iterable[Message]:
    """An attached message is one leaf."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        return [part]
    return [leaf for each in part.get_payload() if isinstance(each, Message) for leaf in _leaves(each)]


def read_body(message: Message) -> tuple[str, list[File]]:
    texts: dict[str, list[str]] = {"text/plain": [], "text/html": []}
    files = []
    for part in _leaves(message):
        kind, name, content = part.get_content_type(), part.get_filename(), _content_of(part)
        if kind in texts and not name:
            texts[kind].append(mime.decode(content, part.get_content_charset())[0])
        else:
            files.append(File(name or f"unnamed{mimetypes.guess_extension(kind) or ''}", kind, content))
    text = "\n\n".join(texts["text/plain"]).replace("\r\n", "\n").strip()
    if len(text) < _STUB_CHARACTERS and texts["text/html"]:  # such as "View this mail in a browser"
        page = read_page("".join(texts["text/html"]), "")
        text = max(text, f"{page.content}\n\n{page.surroundings}".strip(), key=len)
    return text, files
