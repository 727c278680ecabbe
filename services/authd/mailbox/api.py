"""The mailbox's routes. authd calls `answer` once Sentinel has allowed the request."""

import json
import re
import ssl
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from imapclient import IMAPClient

from housekey.authd.mailbox import folders, search
from housekey.authd.mailbox.account import LoginRejectedError, MailAccount
from housekey.authd.mailbox.imap import imap_session
from housekey.authd.mailbox.outgoing import Outgoing, prepare
from housekey.authd.mailbox.problems import MailboxError
from housekey.authd.mailbox.reading import Letter, bytes_of, fetch_whole, read
from housekey.authd.mailbox.smtp import smtp_session, submit
from housekey.authd.network.dialling import Dial

MAX_PARAMETER_CHARACTERS = 500
_FLAGS = {"read": rb"\Seen", "flagged": rb"\Flagged"}


class Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


@dataclass(frozen=True)
class _Call:
    account: MailAccount
    dial: Dial
    tls: ssl.SSLContext
    # From the query and the path.
    given: dict[str, str]
    content_type: str
    body: bytes

    def imap(self) -> AbstractContextManager[IMAPClient]:
        return imap_session(self.account, self.dial, self.tls)

    def folder(self, client: IMAPClient) -> folders.Folder:
        return folders.find_folder(client, self.given.get("folder", "inbox"))

    @property
    def uid(self) -> int:
        return search.number("A message's id", self.given["id"])


def answer(
    account: MailAccount, dial: Dial, tls: ssl.SSLContext, method: str, target: str, content_type: str, body: bytes
) -> Answer:
    """Blocks. Raises LoginRejectedError for a dead password, and answers any other failure as RFC 9457 has it."""
    path, _, query = target.partition("?")
    try:
        for route, (handler, parameters) in _ROUTES.items():
            if found := re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[0-9]+)", route) + "/?", f"{method} {path}"):
                given = _parse_query(query, parameters) | found.groupdict()
                return handler(_Call(account, dial, tls, given, content_type, body))
        raise MailboxError(404, f"The mailbox's routes are {', '.join(_ROUTES)}.")
    except MailboxError as error:
        problem = {"title": HTTPStatus(error.status).phrase, "status": error.status, "detail": str(error)}
        return _json(problem, error.status)._replace(content_type="application/problem+json")


def check_login(account: MailAccount, dial: Dial, tls: ssl.SSLContext) -> None:
    """Signs in to both servers. Raises LoginRejectedError, or another HousekeyError if one cannot be reached."""
    with imap_session(account, dial, tls), smtp_session(account, dial, tls):
        pass


def _parse_query(query: str, known: tuple[str, ...]) -> dict[str, str]:
    try:
        pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
    except ValueError:
        raise MailboxError(400, "The query is not UTF-8.") from None
    given: dict[str, str] = {}
    for name, value in pairs:
        if name not in known:
            raise MailboxError(
                400, f"{name[:40]!r} is no parameter of this route; it takes {', '.join(known) or 'none'}."
            )
        if name in given:
            raise MailboxError(400, f"{name} is given twice.")
        if len(value) > MAX_PARAMETER_CHARACTERS or re.search(r"[\0-\x1f\x7f]", value):
            raise MailboxError(400, f"{name} should be one line of {MAX_PARAMETER_CHARACTERS} characters at most.")
        given[name] = value
    return given


def _json(document: dict[str, Any], status: int = 200) -> Answer:
    return Answer(status, "application/json", json.dumps(document, ensure_ascii=False).encode(errors="replace"))


def _list_folders(call: _Call) -> Answer:
    with call.imap() as client:
        return _json(
            {"address": call.account.address, "folders": [asdict(each) for each in folders.list_folders(client)]}
        )


def _search(call: _Call) -> Answer:
    query = search.Query.parse(call.given)
    with call.imap() as client:
        return _json(search.search(client, call.folder(client), query))


def _list_ids(call: _Call) -> Answer:
    query = search.Query.parse(call.given)
    with call.imap() as client:
        return _json(search.list_ids(client, call.folder(client), query))


def _read_source(call: _Call) -> Answer:
    """The proxy removes its secrets, as from any reply that holds mail."""
    uid = call.uid
    with call.imap() as client:
        return Answer(200, "message/rfc822", fetch_whole(client, call.folder(client), uid).get(b"BODY[]", b""))


def _mark(call: _Call) -> Answer:
    uid, marks = call.uid, {name: search.truth(name, call.given[name]) for name in _FLAGS if name in call.given}
    if not marks:
        raise MailboxError(400, "Say what to mark, as in ?read=true or ?flagged=false.")
    with call.imap() as client:
        folders.set_flags(client, call.folder(client), uid, {_FLAGS[name]: value for name, value in marks.items()})
    return _json(marks)


def _letter(call: _Call) -> Letter:
    uid = call.uid
    with call.imap() as client:
        return read(client, call.folder(client), uid)


def _read(call: _Call) -> Answer:
    return _json(_letter(call).in_full())


def _read_attachment(call: _Call) -> Answer:
    wanted, attachments = search.number("An attachment's number", call.given["number"]), _letter(call).attachments
    if wanted > len(attachments):
        raise MailboxError(404, f"The message has no attachment {wanted}; it has {len(attachments)}.")
    part = attachments[wanted - 1]
    is_message = part.get_content_type() == "message/rfc822"
    return Answer(200, "message/rfc822" if is_message else "application/octet-stream", bytes_of(part))


def _move(call: _Call) -> Answer:
    if not call.given.get("to"):
        raise MailboxError(400, "Name the folder to move it to, as in ?to=Archive.")
    return _move_to(call, call.given["to"], may_discard=False)


def _move_to(call: _Call, wanted: str, may_discard: bool = True) -> Answer:
    uid = call.uid
    with call.imap() as client:
        destination = folders.find_folder(client, wanted)
        # Servers empty these two by themselves, so they have routes, and a verdict, of their own.
        if destination.role in ("trash", "junk") and not may_discard:
            raise MailboxError(400, f"To move a message there, use POST /messages/{uid}/{destination.role}.")
        folders.move(client, call.folder(client), uid, destination)
    return _json({"moved_to": destination.name})


def _draft(call: _Call) -> Answer:
    outgoing = prepare(call.content_type, call.body, call.account.address)
    with call.imap() as client:
        folder, uid = folders.save_draft(client, outgoing.with_bcc)
    return _json({"id": uid, "folder": folder.name, "message_id": outgoing.message_id}, 201)


def _send(call: _Call) -> Answer:
    return _submit(call, prepare(call.content_type, call.body, call.account.address))


def _send_draft(call: _Call) -> Answer:
    uid = call.uid
    with call.imap() as client:
        folder = folders.find_folder(client, "drafts")
        stored = fetch_whole(client, folder, uid)
    if rb"\Deleted" in stored.get(b"FLAGS", ()):
        raise MailboxError(404, f"The draft {uid} has been sent or deleted.")
    sent = _submit(call, prepare("message/rfc822", stored.get(b"BODY[]", b""), call.account.address))
    # It has left, so a failure here must not look like a reason to send it again.
    with suppress(MailboxError, LoginRejectedError), call.imap() as client:
        client.select_folder(folder.name)
        folders.erase(client, uid)
    return sent


def _submit(call: _Call, outgoing: Outgoing) -> Answer:
    if not outgoing.recipients:
        raise MailboxError(400, "The message has no recipient; give it a To header.")
    with smtp_session(call.account, call.dial, call.tls) as client:
        submit(client, call.account, outgoing.recipients, outgoing.without_bcc)
    return _json({"sent_to": outgoing.recipients, "message_id": outgoing.message_id, "copy_in": _keep(call, outgoing)})


def _keep(call: _Call, sent: Outgoing) -> str | None:
    """The message has left, so a failure here must not look like a reason to send it again."""
    try:
        with call.imap() as client:
            folder = folders.find_folder(client, "sent")
            client.select_folder(folder.name, readonly=True)
            # Some providers file a copy themselves.
            if not search.matching_ids(client, [("HEADER Message-ID", sent.message_id)], ["ALL"]):
                client.append(folder.name, sent.with_bcc, [rb"\Seen"])
            return folder.name
    except (MailboxError, LoginRejectedError):
        return None


_ROUTES: dict[str, tuple[Callable[[_Call], Answer], tuple[str, ...]]] = {
    "GET /folders": (_list_folders, ()),
    "GET /messages": (_search, ("folder", *search.PARAMETERS)),
    "GET /ids": (_list_ids, ("folder", "since")),
    "GET /messages/{id}": (_read, ("folder",)),
    "GET /messages/{id}/source": (_read_source, ("folder",)),
    "GET /messages/{id}/attachments/{number}": (_read_attachment, ("folder",)),
    "POST /messages/{id}/mark": (_mark, ("folder", *_FLAGS)),
    "POST /messages/{id}/move": (_move, ("folder", "to")),
    "POST /messages/{id}/trash": (lambda call: _move_to(call, "trash"), ("folder",)),
    "POST /messages/{id}/junk": (lambda call: _move_to(call, "junk"), ("folder",)),
    "POST /drafts": (_draft, ()),
    "POST /drafts/{id}/send": (_send_draft, ()),
    "POST /send": (_send, ()),
}
