"""Reads and writes whole messages."""

import hashlib
import mimetypes
import re
from collections.abc import Sequence
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import formataddr, getaddresses
from pathlib import Path

from housekey.agent.harness.outputs import ToolError
from housekey.formats.mail.body import File, read_body

MAX_ATTACHED_BYTES = 18 << 20
# At the usual width, the library would encode a long message id, and no mail program would know the thread.
_WIDE = policy.SMTP.clone(max_line_length=998)
_MESSAGE_ID, _MAX_REFERENCES = re.compile(r"<[!-;=?-~]{1,400}>"), 20


class Letter:
    def __init__(self, data: bytes) -> None:
        try:
            self._message = message_from_bytes(data, policy=policy.default)
            self.text, self.files = read_body(self._message)
        except Exception:  # the header parser raises errors of many kinds on hostile input
            raise ToolError("The mail is malformed, and cannot be read.") from None

    def _raw(self, name: str) -> list[str]:
        return [value for found, value in self._message.raw_items() if found.lower() == name.lower()]

    def header(self, name: str) -> str:
        """Decoded as plain text, since the parser of addresses can fail."""
        values = (str(policy.default.header_fetch_parse("subject", value)) for value in self._raw(name))
        return " ".join(", ".join(values).split())

    def heading(self, *names: str) -> str:
        return "\n".join(f"{name}: {value}" for name in names if (value := self.header(name)))

    def addresses(self, *names: str) -> list[str]:
        values = [" ".join(value.split()) for name in names for value in self._raw(name)]
        return [address for value in values for _, address in getaddresses([value]) if "@" in address]

    def thread_headers(self, is_answered: bool) -> dict[str, str]:
        """Those of a reply to it, or else its own."""
        references, parents, own = (
            _MESSAGE_ID.findall(" ".join(self._raw(name))) for name in ("References", "In-Reply-To", "Message-ID")
        )
        chain = (references or parents) + own[:1] * is_answered
        chain = chain[:1] + chain[1:][-_MAX_REFERENCES:]
        return {"In-Reply-To": chain[-1], "References": " ".join(chain)} if chain else {}

    def reply_recipients(self, own: str, to_all: bool) -> tuple[list[str], list[str]]:
        """To and Cc. A reply to the owner's own mail goes to those who got it."""
        is_own = own.lower() in map(str.lower, self.addresses("From"))
        to = self.addresses("To") if is_own else self.addresses("Reply-To") or self.addresses("From")
        known = {own.lower(), *map(str.lower, to)}
        return to, [each for each in self.addresses("To", "Cc") if to_all and each.lower() not in known]

    def subject_with(self, prefix: str) -> str:
        subject = self.header("Subject")
        return subject if subject.lower().startswith(prefix.lower()) else f"{prefix} {subject}".strip()


def read_files(paths: Sequence[str]) -> list[File]:
    files = [Path(path).expanduser() for path in paths]
    if sum(file.stat().st_size for file in files) > MAX_ATTACHED_BYTES:
        raise ToolError(f"A mail's attachments may have {MAX_ATTACHED_BYTES >> 20} MiB in all.")
    return [File(each.name, mimetypes.guess_type(each.name)[0] or "", each.read_bytes()) for each in files]


def address_list(people: Sequence[str]) -> str:
    parsed = [each for person in people for each in getaddresses([person]) or [("", "")]]
    if not all(re.fullmatch(r"[!-?A-~]+@[!-?A-~]+", address) for _, address in parsed):
        raise ToolError("Give each recipient as an address in ASCII, like ana@example.com.")
    return ", ".join(dict.fromkeys(map(formataddr, parsed)))


def compose(headers: dict[str, str], text: str, files: Sequence[File]) -> bytes:
    """The same arguments give the same bytes, since an approval holds only for the very request that it showed."""
    message = EmailMessage()
    for name, value in headers.items():
        if value:
            message[name] = value
    message.set_content(text, cte="quoted-printable")
    for file in files:
        is_plain = "/" in file.kind and not file.kind.startswith(("message/", "multipart/"))
        kind, subtype = file.kind.split("/") if is_plain else ("application", "octet-stream")
        message.add_attachment(file.data, kind, subtype, filename=file.name)
    if files:
        message.set_boundary(f"=_{hashlib.sha256(text.encode()).hexdigest()[:24]}")
    return message.as_bytes(policy=_WIDE)
