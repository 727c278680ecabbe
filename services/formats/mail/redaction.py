"""Removes one-time codes, sign-in links, passwords and keys from a reply that holds mail, in any form."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.header import Header
from email.message import Message
from functools import partial
from typing import Any

from housekey.formats.mail import mime
from housekey.formats.mail.markup import Page, apply, looks_like_html
from housekey.formats.mail.one_time import Secrets

MAX_CHECKED_CHARACTERS = 5_000_000  # of one message
_TOO_LARGE = "[Housekey withheld this part: it is too large to check for one-time codes.]"
_TEXT_TYPES = ("text/plain", "text/html", "text/csv", "text/calendar", "text/markdown")
_FILE_TYPES = ("application/octet-stream", "application/pdf", "image/", "audio/", "video/")
_MESSAGE_KEYS = {"payload", "snippet", "subject", "bodyPreview"}
_BODY_KEYS = ("snippet", "text", "body", "html", "bodyPreview", "content")
_MAIL_HEADERS = re.compile(rb"(?im)^(?:mime-version|content-transfer-encoding|received|message-id):")


@dataclass(frozen=True)
class _Text:
    """One of a message's texts, and how to put a changed one in its place."""

    value: str
    put: Callable[[str], None]
    is_body: bool = False
    is_subject: bool = False
    is_html: bool = False
    # It stands for an encoded message, which is written again once its own texts have been.
    is_wrapper: bool = False


def redact_reply(content_type: str, body: bytes) -> bytes:
    """Raises ValueError if it cannot read the body. A picture, a PDF or an archive comes back as it is."""
    media_type, charset = _parse_type(content_type)
    try:
        if not body:
            return body
        if media_type == "application/json" or media_type.endswith("+json"):
            return _redact_json(body)
        # Graph calls a whole message plain text.
        if media_type == "message/rfc822" or (media_type == "text/plain" and _looks_like_mail(body)):
            return redact_message(body)
        if media_type in _TEXT_TYPES or media_type.startswith(_FILE_TYPES):
            return _redact_file(body, media_type, charset)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    # Google's APIs can also answer in protobuf, JSONP or multipart, where the mail is encoded once more.
    raise ValueError(f"mail cannot be checked in a reply of type {media_type[:60] or 'unknown'}")


def redact_message(data: bytes) -> bytes:
    message = mime.parse(data)
    return message.as_bytes() if redact_in_place(message) else data


def redact_in_place(message: Message) -> bool:
    """Says whether anything was removed."""
    return _redact(list(_texts_of_message(message)))


def _within_limit(texts: list[_Text]) -> tuple[list[_Text], bool]:
    """Withholds the largest texts until the rest can be checked, and says whether it had to."""
    excess, withheld = sum(len(text.value) for text in texts) - MAX_CHECKED_CHARACTERS, set()
    for text in sorted(texts, key=lambda each: -len(each.value)):
        if excess <= 0:
            break
        if not text.is_body:
            raise ValueError(f"it holds more than {MAX_CHECKED_CHARACTERS:,} characters of text")
        text.put(_TOO_LARGE)
        excess -= len(text.value)
        withheld.add(id(text))
    return [text for text in texts if id(text) not in withheld], bool(withheld)


def _redact(texts: list[_Text]) -> bool:
    texts, has_withheld = _within_limit(texts)
    secrets = Secrets(" ".join(text.value for text in texts if text.is_subject))
    pages = [Page(text.value) if text.is_html else None for text in texts]
    for text, page in zip(texts, pages, strict=True):
        secrets.learn(page.text if page else text.value, text.is_body)
    if not secrets and not has_withheld:
        return False
    for text, page in zip(texts, pages, strict=True):
        # After the page's text, its source: a secret may also stand in a comment or an attribute.
        value = page.edited(secrets.edits(page.text)) if page else text.value
        if (value := apply(value, secrets.edits(value))) != text.value or text.is_wrapper:
            text.put(value)
    return True


def _parse_type(content_type: str) -> tuple[str, str | None]:
    charset = re.search(r'charset="?([\w-]+)', content_type, re.I)
    return content_type.partition(";")[0].strip().lower(), charset[1] if charset else None


def _looks_like_mail(data: bytes) -> bool:
    return bool(re.match(rb"[\w-]+:", data) and _MAIL_HEADERS.search(data, 0, 1 << 20))


def _texts_of_file(data: bytes, media_type: str, charset: str | None, put: Callable[[bytes], None]) -> Iterator[_Text]:
    """Its content counts for more than its type, which the sender chose."""
    is_text = media_type.startswith("text/")
    if not is_text and mime.is_binary(data):
        return
    if not is_text and _looks_like_mail(data):
        message = mime.parse(data)
        yield from _texts_of_message(message)
        yield _Text("", lambda _: put(message.as_bytes()), is_wrapper=True)
        return
    text, charset = mime.decode(data, charset)
    is_html = media_type == "text/html" or (not is_text and looks_like_html(text))
    yield _Text(text, lambda new: put(new.encode(charset, "replace")), is_body=True, is_html=is_html)


def _redact_file(data: bytes, media_type: str, charset: str | None) -> bytes:
    versions = [data]
    _redact(list(_texts_of_file(data, media_type, charset, versions.append)))
    return versions[-1]


def _texts_of_message(message: Message) -> Iterator[_Text]:
    for part in message.walk():
        yield from _texts_of_part(part)


def _texts_of_part(part: Message) -> Iterator[_Text]:
    def put_header(name: str, value: str) -> None:
        del part[name]
        line = " ".join(value.split())
        part[name] = line if line.isascii() else Header(line, "utf-8").encode()

    def put_content(data: bytes) -> None:
        put_header("Content-Transfer-Encoding", "base64")
        part.set_payload(base64.encodebytes(data).decode())

    for name, value in part.items():
        if not name.lower().startswith("content-"):
            yield _Text(mime.header_text(value), partial(put_header, name), is_subject=name.lower() == "subject")
    for margin in ("preamble", "epilogue"):
        yield _Text(getattr(part, margin) or "", partial(setattr, part, margin))
    if not part.is_multipart():
        yield from _texts_of_file(
            mime.content_of(part), part.get_content_type(), part.get_content_charset(), put_content
        )


def _redact_json(body: bytes) -> bytes:
    root = [json.loads(body)]
    before = json.dumps(root)
    _redact(list(_texts_of_json(root, "")))
    return body if json.dumps(root) == before else json.dumps(root[0]).encode()


def _texts_of_json(node: Any, content_type: str) -> Iterator[_Text]:
    """`content_type` is that of the nearest part, in Gmail's form, that holds the node."""
    is_object = isinstance(node, dict)
    if is_object and isinstance(node.get("mimeType"), str):
        headers = node["headers"] if isinstance(node.get("headers"), list) else []
        declared = [str(each.get("value")) for each in headers if _is_header(each, "content-type")]
        content_type = ";".join([node["mimeType"], *declared])
    for key, value in list(node.items() if is_object else enumerate(node)):
        if isinstance(value, dict) and value.keys() & _MESSAGE_KEYS:
            _redact(list(_texts_of_json(value, "")))
        elif isinstance(value, dict | list):
            yield from _texts_of_json(value, content_type)
        elif isinstance(value, str) and key == "contentBytes":
            kind = _parse_type(str(node.get("contentType")))
            yield from _texts_of_file(_from_base64(value), *kind, partial(_put_base64, node, key))
        elif isinstance(value, str) and key in ("raw", "data"):
            data, put = _from_base64(value), partial(_put_base64, node, key)
            if key == "data":
                yield from _texts_of_file(data, *_parse_type(content_type), put)
            elif (redacted := redact_message(data)) != data:
                put(redacted)
        elif isinstance(value, str):
            is_subject = key == "subject" or (key == "value" and _is_header(node, "subject"))
            yield _Text(value, partial(node.__setitem__, key), key in _BODY_KEYS, is_subject, looks_like_html(value))


def _is_header(node: Any, name: str) -> bool:
    return isinstance(node, dict) and str(node.get("name")).lower() == name


def _from_base64(text: str) -> bytes:
    compact = text.rstrip("=")
    return base64.b64decode(compact + "=" * (-len(compact) % 4), altchars=b"-_", validate=True)


def _put_base64(node: dict[str, Any], key: str, data: bytes) -> None:
    node[key] = (base64.b64encode if key == "contentBytes" else base64.urlsafe_b64encode)(data).decode()
    if "size" in node:
        node["size"] = len(data)
