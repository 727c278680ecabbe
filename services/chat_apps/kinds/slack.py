"""Slack: events over Socket Mode, and answers through the Web API."""

import asyncio
import html
import json
import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from websockets.asyncio.client import ClientConnection

from housekey.chat_apps import replies
from housekey.chat_apps.formatting import plain
from housekey.chat_apps.interface import (
    Access,
    Bot,
    Credential,
    Document,
    Incoming,
    OpenRun,
    Outgoing,
    Receiver,
    SendError,
    Setup,
)
from housekey.chat_apps.sockets import open_socket
from housekey.common.errors import StateError
from housekey.common.proxy_client.system_runs import SystemRun

SETUP = Setup(
    title="Slack",
    instructions="Install an app, made at https://api.slack.com/apps from the manifest in docs/guides/channels.md.",
    credentials=[Credential("slack", "Bot token", "xoxb-"), Credential("slack-socket", "App-level token", "xapp-")],
    pairing_hint="in a direct message",
)
SENDING = Access("slack", ("slack.send", "slack.edit"))
READING = Access("slack", ("slack.read",))
HAS_BUTTONS, MAX_LENGTH = True, 3000
HAS_ATTACHMENTS, MAX_SENT_BYTES = False, replies.MAX_FILE_BYTES
PAUSE_SECONDS, TYPING_SECONDS = (1.0, 1.0), 0
CAN_FOLLOW = True

_OPEN, _UPLOAD = "apps.connections.open", "files.getUploadURLExternal"
_LISTENING = Access("slack-socket", ("slack-socket.open", "slack-socket.listen"), [f"slack.com/api/{_OPEN}"])
_PING_SECONDS = 30
_STYLES = {"b": "bold", "i": "italic", "s": "strike", "c": "code"}
_URL = re.compile(r"(https?://[^\s<>]*[^\s<>.,;:!?)'\"])")
# Slack answers 200 with the name of an error. After the last two, it says, the call may have worked.
_OUTCOMES = dict.fromkeys(("invalid_auth", "token_revoked", "token_expired", "service_unavailable"), "queued")
_OUTCOMES |= dict.fromkeys(("fatal_error", "internal_error"), "unknown")


def _authorized(run: SystemRun) -> dict[str, str]:
    return {"Authorization": f"Bearer {replies.placeholder_of(run)}"}


async def _call(run: SystemRun, method: str, **arguments: Any) -> dict[str, Any]:
    return await _post(run, method, "application/json; charset=utf-8", json.dumps(arguments).encode())


async def _post(run: SystemRun, method: str, content_type: str, body: bytes) -> dict[str, Any]:
    url, headers = f"https://slack.com/api/{method}", _authorized(run) | {"Content-Type": content_type}
    document = replies.document_of(reply := await run.send("POST", url, headers, body, 30, replies.MAX_REPLY_BYTES))
    if document.get("ok"):
        return document
    error = str(document.get("error", ""))[:100]
    if reply.status != 200 or not error:
        raise replies.failure_of(reply, "Slack", error)
    raise SendError(f"Slack answered {method} with {error}.", _OUTCOMES.get(error, "failed"))


async def identify(open_run: OpenRun) -> Bot:
    async with open_run(READING) as run:
        me = await _call(run, "auth.test")
    if "bot_id" not in me:
        raise StateError("That is a user's token; give the bot's, which starts with xoxb-.")
    return Bot(me["user_id"], f"@{me['user']}")


async def verify(open_run: OpenRun) -> Bot:
    bot = await identify(open_run)
    async with open_run(_LISTENING) as run:
        await _call(run, _OPEN)
    return bot


async def listen(open_run: OpenRun, receiver: Receiver) -> None:
    async with open_run(_LISTENING) as run:
        url = (await _call(run, _OPEN))["url"]
        async with open_socket(run, url, "Slack") as events:
            await _follow(events, receiver)


async def _follow(events: ClientConnection, receiver: Receiver) -> None:
    next_ping = 0.0
    while True:
        if time.monotonic() >= next_ping:
            await asyncio.wait_for(await events.ping(), _PING_SECONDS)
            await receiver.note_poll()
            next_ping = time.monotonic() + _PING_SECONDS
        try:
            envelope = json.loads(await asyncio.wait_for(events.recv(), next_ping - time.monotonic()))
        except TimeoutError:
            continue
        kind, payload = envelope.get("type"), envelope.get("payload", {})
        if kind == "disconnect":  # Slack renews each connection every few hours
            return
        if kind == "events_api" and (message := _read(payload.get("event", {}), receiver.bot)):
            await receiver.take(message)
        elif kind == "interactive" and payload.get("type") == "block_actions":
            await receiver.press(payload["user"]["id"], payload["actions"][0].get("value", ""))
        if "envelope_id" in envelope:
            await events.send(json.dumps({"envelope_id": envelope["envelope_id"]}))


def _as_typed(text: str) -> str:
    def link(found: re.Match[str]) -> str:
        url, label = found[1].removeprefix("mailto:"), found[2]
        return f"{label} ({url})" if label and label not in url else url

    return html.unescape(re.sub(r"<((?:https?|mailto):[^|<>]*)(?:\|([^<>]*))?>", link, text)).strip()


def _read(event: dict[str, Any], bot: Bot) -> Incoming | None:
    place = event.get("channel_type") if event.get("type") == "message" else event.get("type")
    is_group, is_overheard = place != "im", place in ("channel", "group")
    if not (is_overheard or place in ("im", "app_mention")):
        return None
    is_new = event.get("subtype") in (None, "file_share", "thread_broadcast") and "edited" not in event
    if not is_new or "bot_id" in event or event.get("user", bot.id) == bot.id:
        return None
    text = _as_typed(event.get("text", "").replace(f"<@{bot.id}>", ""))
    thread = event.get("thread_ts", event["ts"] if is_group else "")
    # Shared messages and the previews of links.
    attached = (each.get("text") or each.get("fallback", "") for each in event.get("attachments", []))
    files = [each for each in event.get("files", []) if "url_private" in each]
    is_voice = [each.get("subtype") for each in files] == ["slack_audio"]
    return Incoming(
        key=f"{event['channel']}/{event['ts']}",
        sender=event["user"],
        address=event["channel"],
        name=event["channel"] if is_group else event["user"],
        text=text,
        quoted="\n\n".join(map(_as_typed, attached)),
        is_untrusted=bool(re.search(r"(?m)^>", text)) or any(each.get("user") != event["user"] for each in files),
        is_group=is_group,
        is_overheard=is_overheard,
        thread=thread,
        reply={"thread": thread},
        files=[(each.get("name", "file"), each["url_private"]) for each in files],
        voice_seconds=files[0].get("duration_ms", 0) / 1000 if is_voice else None,
    )


def _elements(text: str, styles: str) -> Iterator[dict[str, Any]]:
    style = {"style": {_STYLES[each]: True for each in styles}} if styles else {}
    for index, piece in enumerate([text] if "c" in styles else _URL.split(text)):
        if piece:
            yield ({"type": "link", "url": piece} if index % 2 else {"type": "text", "text": piece}) | style


def _blocks(message: Outgoing) -> list[dict[str, Any]]:
    """Rich text is taken literally, so nothing in it can mention a user or a whole channel."""
    sections: list[dict[str, Any]] = []
    for text, styles in message.spans:
        if styles == "p":
            sections.append({"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]})
            continue
        if not sections or sections[-1]["type"] != "rich_text_section":
            sections.append({"type": "rich_text_section", "elements": []})
        sections[-1]["elements"] += _elements(text, styles)
    buttons = [
        {"type": "button", "text": {"type": "plain_text", "text": label}, "action_id": data, "value": data}
        for label, data in message.buttons
    ]
    return [{"type": "rich_text", "elements": sections}, *[{"type": "actions", "elements": buttons}] * bool(buttons)]


def arguments_for(message: Outgoing) -> dict[str, Any]:
    # For notifications. It holds no link, since an edit has no way to turn previews off.
    text = html.escape(_URL.sub("(link)", plain(message.spans))[:300], quote=False)
    arguments: dict[str, Any] = {"channel": message.address, "text": text, "blocks": _blocks(message), "parse": "none"}
    if message.replaces:
        return arguments | {"ts": message.replaces}
    arguments |= {"unfurl_links": False, "unfurl_media": False, "mrkdwn": False}
    return arguments | ({"thread_ts": thread} if (thread := message.reply.get("thread")) else {})


async def _upload(open_run: OpenRun, file: Document) -> str:
    """Returns the file's id. Nobody sees it yet, so this is safe to repeat."""
    # In one run, since authd lets a file go only to an address that Slack gave to that run.
    async with open_run(Access("slack", ("slack.upload",))) as run:
        # As a form, which is how Slack's own clients send it.
        fields = urlencode({"filename": file.name, "length": len(file.content)}).encode()
        place = await _post(run, _UPLOAD, "application/x-www-form-urlencoded", fields)
        if not (url := str(place["upload_url"])).startswith("https://files.slack.com/upload/"):
            raise SendError("Slack named an unknown place for the file.", "failed")
        headers = {"Content-Type": "application/octet-stream"}
        reply = await run.send("POST", url, headers, file.content, replies.UPLOAD_SECONDS, replies.MAX_REPLY_BYTES)
    if reply.status != 200:
        raise replies.failure_of(reply, "Slack")
    return str(place["file_id"])


async def _send_file(run: SystemRun, message: Outgoing, open_run: OpenRun) -> str:
    try:
        file_id = await _upload(open_run, message.files[0])
    except OSError:
        raise SendError("The upload to Slack broke off.", "queued") from None
    except SendError as error:
        raise SendError(str(error), error.outcome.replace("unknown", "queued"), error.quiet_seconds) from None
    place = {"thread_ts": thread} if (thread := message.reply.get("thread")) else {}
    await _call(run, "files.completeUploadExternal", files=[{"id": file_id}], channel_id=message.address, **place)
    return file_id


async def send(run: SystemRun, bot: Bot, message: Outgoing, open_run: OpenRun) -> str:
    if message.files:
        return await _send_file(run, message, open_run)
    method = "chat.update" if message.replaces else "chat.postMessage"
    return str((await _call(run, method, **arguments_for(message)))["ts"])


async def download(run: SystemRun, reference: str) -> bytes:
    if not reference.startswith("https://files.slack.com/"):
        raise StateError("Slack does not hold it.")
    return replies.file_in(
        await run.send("GET", reference, _authorized(run), None, 120, replies.MAX_FILE_BYTES), "Slack"
    )
