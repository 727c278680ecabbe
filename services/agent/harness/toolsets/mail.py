"""Tools for mail. They are listed when the model loads an account that has mail."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import date
from pathlib import PurePath

from housekey.agent.harness.accounts.access import Accounts, opened
from housekey.agent.harness.accounts.mail.gmail import Gmail
from housekey.agent.harness.accounts.mail.imap import Imap
from housekey.agent.harness.accounts.mail.interface import Found, Mailbox, Search, Source
from housekey.agent.harness.accounts.mail.letters import Letter, address_list, compose, read_files
from housekey.agent.harness.accounts.mail.outlook import Outlook
from housekey.agent.harness.outputs import ToolError, as_data, write_bytes

PROVIDERS: dict[str, type[Mailbox]] = {"gmail": Gmail, "outlook": Outlook, "mailbox": Imap}
_MAX_MAILS = 100
_USUAL_FOLDERS = ("inbox", "archive", "sent", "drafts", "trash", "junk", "all")
_SHOWN = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")


def _open(accounts: Accounts, account: str) -> AbstractAsyncContextManager[Mailbox]:
    return opened(accounts, account, "mail account", PROVIDERS)


def _folder(name: str) -> str:
    word = {"spam": "junk", "bin": "trash"}.get(name.strip().lower(), name.strip().lower())
    return word if word in _USUAL_FOLDERS else name.strip()


def _line(found: Found) -> str:
    marks = ", ".join(["unread"] * found.is_unread + ["starred"] * found.is_starred)
    parts = (f"id {found.id}", found.date, f"from {found.sender}", f"to {found.to[:200]}", marks, found.subject)
    return " ".join(" | ".join(filter(None, [*parts, found.snippet])).split())


async def search_mail(
    accounts: Accounts,
    words: str = "",
    sender: str = "",
    folder: str = "inbox",
    unread_only: bool = False,
    since: str = "",
    limit: int = 20,
    account: str = "",
) -> str:
    """List mail, newest first. `words` are plain words. `folder` is inbox, archive, sent, drafts, trash, junk, all or
    a name. `since` is like 2026-03-01. In every tool, `account` is needed only if there are several."""
    if not 1 <= limit <= _MAX_MAILS:
        raise ToolError(f"`limit` is from 1 to {_MAX_MAILS}.")
    day = date.fromisoformat(since) if since else None
    async with _open(accounts, account) as mailbox:
        found = await mailbox.search(Search(words.split(), sender, _folder(folder), unread_only, day, limit))
    if not found:
        return f"Nothing found in {folder}."
    return as_data("mail", "\n".join(map(_line, found))) + "\n(There may be more.)" * (len(found) >= limit)


async def read_mail(accounts: Accounts, mail_id: str, account: str = "") -> str:
    """Read one as text, and save its attachments for read_file. It stays unread."""
    async with _open(accounts, account) as mailbox:
        letter = Letter((await mailbox.source(mail_id)).data)
    lines = [letter.heading(*_SHOWN)]
    for file in letter.files:
        name = "".join(filter(str.isprintable, PurePath(file.name).name)).lstrip(".")[-60:] or "unnamed"
        path = write_bytes(f"~/mail/{hashlib.sha256(file.data).hexdigest()[:8]}/{name}", file.data)
        lines.append(f"Attachment: {path} ({len(file.data):,} bytes)")
    return as_data("mail", "\n".join([*lines, "", letter.text]))


async def write_mail(
    accounts: Accounts,
    text: str,
    send: bool,
    to: Sequence[str] = (),
    cc: Sequence[str] = (),
    bcc: Sequence[str] = (),
    subject: str = "",
    attach: Sequence[str] = (),
    reply_to_id: str = "",
    reply_all: bool = False,
    forward_id: str = "",
    draft_id: str = "",
    account: str = "",
) -> str:
    """Send a mail, or with send=false save a draft. `attach` takes paths. With `reply_to_id` it joins that mail's
    thread, and needs no `to` or `subject`. With `draft_id` it replaces that draft, and keeps what you leave out.
    To send several, make all the calls in one turn."""
    if len(ids := list(filter(None, (reply_to_id, forward_id, draft_id)))) > 1 or (draft_id and send):
        raise ToolError("Give one id at most. To send a changed draft, save it, and then use send_draft.")
    headers = {"To": address_list(to), "Cc": address_list(cc), "Bcc": address_list(bcc), "Subject": subject}
    files, thread, usual = read_files(attach), "", dict[str, str]()
    async with _open(accounts, account) as mailbox:
        if ids:
            earlier = Letter((stored := await mailbox.source(ids[0])).data)
            if forward_id:
                text += (
                    f"\n\n---------- Forwarded message ----------\n{earlier.heading('From', 'To', 'Date', 'Subject')}"
                )
                text, usual = f"{text}\n\n{earlier.text}", {"Subject": earlier.subject_with("Fwd:")}
            else:
                thread, usual = stored.thread, earlier.thread_headers(is_answered=bool(reply_to_id))
            if reply_to_id:
                first, others = earlier.reply_recipients(await mailbox.address(), reply_all)
                usual |= {"To": "" if to else address_list(first), "Cc": address_list(others)}
                usual |= {"Subject": earlier.subject_with("Re:")}
            else:
                files = earlier.files + files
            if draft_id:
                usual |= {name: address_list(earlier.addresses(name)) for name in ("To", "Cc", "Bcc")}
                usual |= {"Subject": earlier.header("Subject")}
        headers = usual | {name: value for name, value in headers.items() if value}
        people = "; ".join(f"{name}: {headers[name]}" for name in ("To", "Cc", "Bcc") if headers.get(name))
        if send and not people:
            raise ToolError("Give `to`, or `reply_to_id`.")
        source = Source(compose(headers, text, files), thread)
        if send:
            await mailbox.send(source)
            return f"Sent. {people}"
        saved = await (mailbox.replace_draft(draft_id, source) if draft_id else mailbox.save_draft(source))
    return f"Saved as a draft, with the id {saved}. {people}".strip()


async def send_draft(accounts: Accounts, draft_id: str, account: str = "") -> str:
    """Send a stored draft as it is."""
    async with _open(accounts, account) as mailbox:
        await mailbox.send_draft(draft_id)
    return "Sent."


async def _each(ids: Sequence[str], change: Callable[[str], Awaitable[None]]) -> None:
    if not 1 <= len(ids) <= _MAX_MAILS:
        raise ToolError(f"Give 1 to {_MAX_MAILS} ids.")
    faults = []
    for mail_id in dict.fromkeys(ids):
        try:
            await change(mail_id)
        except ToolError as error:
            faults.append(f"Not done for {mail_id}: {error}")
    if faults:
        raise ToolError("\n".join(faults + ["The others are done; leave them out."] * (len(faults) < len(set(ids)))))


async def mark_mail(accounts: Accounts, ids: list[str], mark: str, account: str = "") -> str:
    """`mark` is read, unread, starred or unstarred."""
    if mark not in ("read", "unread", "starred", "unstarred"):
        raise ToolError("`mark` is read, unread, starred or unstarred.")
    async with _open(accounts, account) as mailbox:
        change = mailbox.set_read if mark.endswith("read") else mailbox.set_starred
        await _each(ids, lambda mail_id: change(mail_id, not mark.startswith("un")))
    return f"Marked as {mark}."


async def move_mail(accounts: Accounts, ids: list[str], folder: str, account: str = "") -> str:
    """`folder` is archive, inbox, trash, junk or a name. A mail that has moved may have a new id."""
    async with _open(accounts, account) as mailbox:
        await _each(ids, lambda mail_id: mailbox.move(mail_id, _folder(folder)))
    return f"Moved to {folder}."


TOOLS = (search_mail, read_mail, write_mail, send_draft, mark_mail, move_mail)
