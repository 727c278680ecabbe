"""An mbox is a part for each message, without the codes and sign-in links that the proxy would take out too."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from email.message import Message
from email.utils import parseaddr, parsedate_to_datetime
from typing import IO

from housekey.common.errors import FileError
from housekey.formats.mail import mime
from housekey.formats.mail.body import read_body
from housekey.formats.mail.redaction import redact_in_place
from housekey.gateway.imports.reader.parts import Part
from housekey.gateway.imports.reader.source import Source
from housekey.gateway.imports.reader.tree import File

MAX_MESSAGE_MIB = 64
# Not every program escapes a line of text that begins with "From", so the time must follow.
_ENVELOPE = re.compile(rb"From (?:\S{1,300} .{0,100}\d:\d\d.{0,100}|-? ?\r?)\n")
_ESCAPED = re.compile(rb">+From ")
_HEADER = re.compile(rb"[!-9;-~]{1,100}:")
_MARK = b"\xef\xbb\xbf"


def parts_of(source: Source, file: File) -> Iterator[Part]:
    left_out = Counter[str]()
    with file.open() as opened:
        for number, data in enumerate(messages_in(opened), 1):
            source.bytes_read += len(data)
            problem = f"The message is larger than {MAX_MESSAGE_MIB} MiB."
            if len(data) <= MAX_MESSAGE_MIB << 20:
                try:
                    yield _part_of(mime.parse(data), f"message {number}", left_out)
                    continue
                except Exception:  # the parsers raise errors of many kinds on hostile input
                    problem = "The message is malformed."
            yield Part("", f"message {number}", problem=problem, is_damage=True)
    for what, count in (+left_out).items():
        source.skip(f"{file.name} ({count:,})", f"A mailbox's {what} are left out.")


def messages_in(opened: IO[bytes]) -> Iterator[bytes]:
    """One that is too large is cut just past the limit. A file without an envelope is one message."""
    message, is_first = bytearray(), True
    while line := opened.readline(1 << 20):
        if is_first:
            if not (line := line.removeprefix(_MARK)).strip():
                continue
            if not (_ENVELOPE.match(line) or _HEADER.match(line)):
                raise FileError("", 0, "is no mailbox: it begins neither with a line `From ...` nor with a header")
            is_first = False
        if line.startswith(b"From ") and _ENVELOPE.match(line):
            yield from [bytes(message)] if message else []
            message.clear()
        elif len(message) <= MAX_MESSAGE_MIB << 20:
            message += line[1:] if line.startswith(b">") and _ESCAPED.match(line) else line
    yield from [bytes(message)] if message else []


def _is_discarded(message: Message) -> bool:
    """As Gmail and Thunderbird mark it."""
    labels = {each.strip() for each in message.get("X-Gmail-Labels", "").split(",")}
    with suppress(ValueError):
        if int(message.get("X-Mozilla-Status", "0"), 16) & 8:
            return True
    return bool(labels & {"Spam", "Trash"})


def _part_of(message: Message, place: str, left_out: Counter[str]) -> Part:
    if _is_discarded(message):
        left_out["spam and deleted messages"] += 1
        return Part("")
    redact_in_place(message)
    text, files = read_body(message)
    left_out["attachments"] += len(files)
    fields = {name: mime.header_text(message.get(name, "")) for name in ("From", "To", "Cc", "Subject")}
    fields["Attachments"] = ", ".join(mime.header_text(each.name) for each in files)
    heading = "".join(f"{name}: {' '.join(value.split())[:300]}\n" for name, value in fields.items() if value.strip())
    seconds = None
    with suppress(ValueError, OverflowError):
        time = parsedate_to_datetime(message.get("Date", ""))
        seconds = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    # Only an address, so that no sender can go by the name "owner".
    sender = address if "@" in (address := parseaddr(message.get("From", ""))[1]) else ""
    return Part(f"{heading}{text}", place, fields["Subject"], seconds, sender, is_foreign=True)
