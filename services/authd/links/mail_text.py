"""What a mail in a request will say once a service has decoded it, which no search of its raw bytes can tell."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from housekey.authd.links.scanning import from_base64
from housekey.authd.mailbox import mime

_IS_ENCODED = re.compile(rb"(?i)content-t(?:ype|ransfer-encoding)\s{0,99}:|=\?")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_HIDDEN_MARKUP = re.compile(r"(?is)<(style|title)\b.*?(?:</\1[^>]*+>?|\Z)|<[^<>]*+>")


def mail_texts_in(body: bytes) -> Iterator[str]:
    """The body may be a message, or JSON with messages in base64. Raises ValueError if one cannot be read."""
    strings = list(_strings_in(body))
    yield from (mime.header_text(each) for each in strings if "=?" in each)  # it may become a subject
    for source in filter(_IS_ENCODED.search, [body, *map(from_base64, strings)]):
        for part in mime.parse(source).walk():
            yield from map(mime.header_text, part.values())
            if not part.is_multipart():
                text = mime.decode(mime.content_of(part), part.get_content_charset())[0]
                yield from (text, _HIDDEN_MARKUP.sub("", text)) if part.get_content_subtype() == "html" else (text,)


def _strings_in(body: bytes) -> Iterator[str]:
    with suppress(ValueError):
        yield from map(json.loads, _JSON_STRING.findall(body.decode(json.detect_encoding(body))))
