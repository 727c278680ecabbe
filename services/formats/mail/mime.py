"""Reads mail as it really comes: with wrong charsets, raw UTF-8 in headers, and messages inside messages."""

import base64
import quopri
import re
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32

from housekey.common.charsets import codec_for

_MAX_PARTS = 500
_MAX_HEADERS = 1000
# The standard library's header parsers take quadratic time.
_MAX_HEADER_CHARACTERS = 8192
_ENCODED_WORD = r"=\?[!->@-~]{1,60}\?[bBqQ]\?[ ->@-~]*+\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*+{_ENCODED_WORD})*+")
_CONTROL = re.compile(rb"[\0-\x08\x10-\x19]")


class _Lenient(Compat32):
    def header_fetch_parse(self, name: str, value: str) -> str:
        unfolded = re.sub(r"\r?\n", "", value[:_MAX_HEADER_CHARACTERS])
        return decode(unfolded.encode(errors="surrogateescape"), None)[0]

    def fold_binary(self, name: str, value: str) -> bytes:
        """As it came. To fold it anew takes quadratic time."""
        return (re.sub(r"\r\n?|\n", "\r\n", f"{name}: {value}") + "\r\n").encode(errors="surrogateescape")


_POLICY = _Lenient(linesep="\r\n", max_line_length=None, mangle_from_=False)


def parse(data: bytes) -> Message:
    """Raises ValueError if some of the message could not be looked into."""
    if len(re.findall(rb"(?im)^content-type:", data)) > _MAX_PARTS:
        raise ValueError(f"it has more than {_MAX_PARTS} parts")
    try:
        message = BytesParser(policy=_POLICY).parsebytes(data)
        for part in message.walk():
            if len(part) > _MAX_HEADERS:
                raise ValueError(f"it has more than {_MAX_HEADERS} headers")
            if part.get_content_maintype() == "multipart" and not part.is_multipart():
                raise ValueError("its parts cannot be told apart")
            if part.get_content_maintype() == "message":
                _unwrap(part)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return message


def _unwrap(part: Message) -> None:
    """Some programs encode an attached message, which MIME forbids and the parser does not expect."""
    coding = part.get("content-transfer-encoding", "").strip().lower()
    if coding in ("base64", "quoted-printable"):
        encoded = b"".join(inner.as_bytes() for inner in part.get_payload() if isinstance(inner, Message))
        part.set_payload([parse((base64.b64decode if coding == "base64" else quopri.decodestring)(encoded))])
        del part["content-transfer-encoding"]


def header_text(value: str) -> str:
    return _ENCODED_WORDS.sub(_decode_words, value[:_MAX_HEADER_CHARACTERS]) if "=?" in value else value


def _decode_words(words: re.Match[str]) -> str:
    """Neighbours are joined before they are read, since some programs fold within a character."""
    try:
        return "".join(decode(data, (label or "").partition("*")[0])[0] for data, label in decode_header(words[0]))
    except HeaderParseError:
        return words[0]


def file_name(part: Message) -> str:
    name = part.get_param("filename", header="content-disposition") or part.get_param("name", "")
    if isinstance(name, tuple):
        return decode(name[2].encode("raw-unicode-escape"), name[0])[0].strip()
    return header_text(name.strip())


def content_of(part: Message) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def is_binary(data: bytes) -> bool:
    return not _has_utf16_mark(data) and (data.startswith(b"%PDF") or bool(_CONTROL.search(data, 0, 4096)))


def _has_utf16_mark(data: bytes) -> bool:
    return data.startswith((b"\xff\xfe", b"\xfe\xff"))


def decode(data: bytes, charset: str | None) -> tuple[str, str]:
    """Returns the text, and the charset that read it."""
    # Eight-bit text that is valid UTF-8 is UTF-8, whatever it claims. Gmail converts text and keeps the old claim.
    guesses = ["utf-16"] if _has_utf16_mark(data) else [] if data.isascii() else ["utf-8"]
    declared = codec_for(charset or "") or "utf-8"
    # Nearly any bytes decode as UTF-16, where a real text's digits and spaces each have a zero byte.
    guesses.append("utf-8" if declared.startswith("utf-16") and b"\0" not in data else declared)
    for guess in guesses:
        try:
            return data.decode(guess).encode().decode(), guess
        except ValueError:
            continue
    # A stray byte, or a cut in mid-character, must not garble the words that give a code away.
    for guess in guesses[::-1]:
        try:
            text = data.decode(guess, "replace").encode(errors="replace").decode()
        except ValueError:
            continue
        if 2 * text.count("\ufffd") < len(text) - len(text.encode("ascii", "ignore")):
            return text, guess
    return data.decode("latin-1"), "latin-1"
