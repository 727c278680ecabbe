"""Email, through authd's mailbox. Anyone can write any From, so a mail counts only as a reply to one of ours."""

import asyncio
import hashlib
import re
import secrets
import time
from datetime import timedelta
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import getaddresses
from typing import Any
from urllib.parse import urlencode

from housekey.chat_apps import replies
from housekey.chat_apps.formatting import plain
from housekey.chat_apps.interface import (
    Access,
    Bot,
    Credential,
    Incoming,
    OpenRun,
    Outgoing,
    Receiver,
    SendError,
    Setup,
)
from housekey.common.proxy_client.system_runs import Reply, SystemRun
from housekey.common.times import now

SETUP = Setup(
    title="Email",
    instructions="Use a mailbox of the agent's own, not yours, with an app password.",
    credentials=[Credential("mailbox", "App password")],
    pairing_hint="as a mail's subject",
)
SENDING = Access("mailbox", ("mailbox.send",))
READING = Access("mailbox", ("mailbox.search", "mailbox.read"))
HAS_BUTTONS, MAX_LENGTH = False, 100_000
# Encoded, that is just under the 20 MB which most servers take.
HAS_ATTACHMENTS, MAX_SENT_BYTES = True, 13 << 20
PAUSE_SECONDS, TYPING_SECONDS = (2.0, 2.0), 0
CAN_FOLLOW = False

_RUN_SECONDS = 3600
_LOOK_BACK = timedelta(days=7)
_MAX_QUOTED = 4000
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
_QUOTATION = re.compile(r"(?m)^(?:.{0,200}:\s*\n>|>|-{3,} ?Original Message|_{20,})")


async def _request(run: SystemRun, method: str, path: str, body: bytes | None = None) -> Reply:
    headers = {"Authorization": f"Bearer {replies.placeholder_of(run)}"}
    headers |= {"Content-Type": "message/rfc822"} if body else {}
    reply = await run.send(
        method, f"https://mailbox.housekey.internal{path}", headers, body, 150, replies.MAX_FILE_BYTES
    )
    if reply.status in (502, 503) and not reply.refusal:  # the mailbox says so only if nothing left
        raise SendError(str(replies.document_of(reply).get("detail", "The mail server failed.")), "queued")
    if reply.status != 200:
        raise replies.failure_of(reply, "The mailbox")
    return reply


async def _get(run: SystemRun, path: str, **query: object) -> dict[str, Any]:
    return replies.document_of(await _request(run, "GET", f"{path}?{urlencode(query)}".removesuffix("?")))


async def identify(open_run: OpenRun) -> Bot:
    async with open_run(READING) as run:
        address = (await _get(run, "/folders"))["address"]
    return Bot(address.lower(), address)


verify = identify


async def listen(open_run: OpenRun, receiver: Receiver) -> None:
    async with open_run(READING) as run:
        end = time.monotonic() + _RUN_SECONDS
        while time.monotonic() < end:
            listed, newest = await _newer_than(run, int(receiver.cursor or 0))
            for summary in reversed(listed):
                await _receive(run, receiver, summary)
            await receiver.note_poll(str(newest))
            await asyncio.sleep(receiver.mail_seconds)


async def _newer_than(run: SystemRun, cursor: int) -> tuple[list[dict[str, Any]], int]:
    query: dict[str, object] = {"since": (now() - _LOOK_BACK).date()}
    newest = max((each["id"] for each in (await _get(run, "/messages", limit=1, **query))["messages"]), default=0)
    if newest == cursor:
        return [], newest
    # The server may have numbered them afresh. What comes again is known by its Message-ID.
    cursor, listed = 0 if newest < cursor else cursor, []
    query["before_id"] = newest + 1
    while query["before_id"]:
        page = await _get(run, "/messages", limit=min(max(newest - cursor, 1), 100), **query)
        listed += [each for each in page["messages"] if each["id"] > cursor]
        query["before_id"] = last if (last := page.get("next_before_id", 0)) > cursor + 1 else 0
    return listed, newest


async def _receive(run: SystemRun, receiver: Receiver, summary: dict[str, Any]) -> None:
    senders = [address.lower() for _, address in getaddresses([summary.get("from", "")]) if address]
    if len(senders) != 1 or senders[0] == receiver.bot.id:
        return
    if not await receiver.is_expected(senders[0], f"{summary['subject']} {summary['snippet']}"):
        return
    try:
        mail = await _get(run, f"/messages/{summary['id']}")
    except SendError as error:
        if error.outcome == "failed":  # it is gone, too large or unreadable, and must not hold up the rest
            return
        raise
    # An absence notice answers every mail, and the two would go on for ever.
    is_automatic = mail.get("auto_submitted", "no").lower() != "no" or "precedence" in mail
    if not is_automatic and "dmarc=fail" not in mail.get("authentication_results", "").lower():
        await receiver.take(_read(mail, senders[0]))


def _read(mail: dict[str, Any], sender: str) -> Incoming:
    text, subject = mail["text"], " ".join(mail["subject"].split())[:200]
    cut = found.start() if (found := _QUOTATION.search(text)) else len(text)
    own_id = "".join(_MESSAGE_ID.findall(mail["message_id"])[:1])
    proofs = _MESSAGE_ID.findall(f"{mail['references']} {mail['in_reply_to']}")[-50:]
    return Incoming(
        key=hashlib.sha256(f"{sender} {own_id or mail['date'] + text}".encode(errors="replace")).hexdigest(),
        sender=sender,
        address=sender,
        name=sender,
        # A mail that answers nothing can only bring a pairing code, which may stand in its subject.
        text=text[:cut].strip() if proofs else f"{subject}\n{text[:cut]}",
        quoted=text[cut : cut + _MAX_QUOTED].strip(),
        is_untrusted=True,
        reply={"subject": subject, "message": own_id},
        files=[(each["name"], f"/messages/{mail['id']}/attachments/{each['number']}") for each in mail["attachments"]],
        proofs=proofs,
    )


async def send(run: SystemRun, bot: Bot, message: Outgoing, open_run: OpenRun) -> str:
    text, mail = plain(message.spans), EmailMessage(SMTP)
    message_id = f"<{secrets.token_hex(16)}@{bot.name.rpartition('@')[2]}>"
    if subject := message.reply.get("subject"):
        subject = subject if subject.lower().startswith("re:") else f"Re: {subject}"
    subject = subject or f"Housekey: {text.strip().partition('\n')[0][:70]}"
    # An encoded word in a subject could hide a line break.
    mail["Subject"] = " ".join(subject.replace("=?", "= ?").split())
    mail["To"], mail["Message-ID"], mail["Auto-Submitted"] = message.address, message_id, "auto-generated"
    if answered := message.reply.get("message"):
        mail["In-Reply-To"] = mail["References"] = answered.replace("=?", "")
    mail.set_content(text)
    for file in message.files:
        maintype, _, subtype = file.media_type.partition("/")
        mail.add_attachment(file.content, maintype, subtype, filename=file.name.replace("=?", "= ?"))
    await _request(run, "POST", "/send", await asyncio.to_thread(mail.as_bytes))
    return message_id


async def download(run: SystemRun, reference: str) -> bytes:
    return (await _request(run, "GET", reference)).body
