"""Discord: events over its gateway, and answers through its HTTP API."""

import asyncio
import json
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import batched
from typing import Any
from urllib.parse import urlsplit

import httpx2
from websockets.asyncio.client import ClientConnection

from housekey.chat_apps import replies
from housekey.chat_apps.formatting import plain, units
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
    Span,
)
from housekey.chat_apps.sockets import open_socket
from housekey.common.errors import StateError
from housekey.common.proxy_client.system_runs import SystemRun

SETUP = Setup(
    title="Discord",
    instructions="Make an application at https://discord.com/developers/applications, copy its bot's token, "
    "and add the bot to a server that you are in.",
    credentials=[Credential("discord", "The Discord bot's token")],
    pairing_hint="in a direct message",
)
SENDING = Access("discord", ("discord.send", "discord.edit", "discord.typing"))
READING = Access("discord", ("discord.read",))
# Discord takes 2,000, and each character may need another before it, so that it is not read as Markdown.
HAS_BUTTONS, MAX_LENGTH = True, 990
HAS_ATTACHMENTS, MAX_SENT_BYTES = False, 10 << 20
PAUSE_SECONDS, TYPING_SECONDS = (1.0, 1.0), 8
CAN_FOLLOW = True

_API, _GATEWAY, _MAX_CONTENT = "discord.com/api/v10", "wss://gateway.discord.gg", 2000
_DISPATCH, _HEARTBEAT, _IDENTIFY, _RESUME, _RECONNECT, _INVALID_SESSION, _HEARTBEAT_ACK = 0, 1, 2, 6, 7, 9, 11
_SERVERS_MESSAGES, _DIRECT_MESSAGES, _MESSAGE_CONTENT = 1 << 9, 1 << 12, 1 << 15
# An application's flags. To ask for all messages' text without one of them closes the connection.
_MAY_READ_CONTENT = 1 << 18 | 1 << 19
_NO_EMBEDS, _ONLY_FOR_THEM = 1 << 2, 1 << 6
# A normal close would end the session.
_KEEP_SESSION = 4000
_VOICE_MESSAGE = 1 << 13
_PUBLIC_THREADS, _FORUMS, _TYPED_MESSAGES = (10, 11), (15, 16), (0, 19)
_MAX_RESUMES = 5
_MARKS = {"b": "**", "i": "*", "s": "~~"}
_SIGN_OR_URL = re.compile(r"(https?://[^\s<>]*[^\s<>.,;:!?)'\"])|[\\*_~`|<>\[\]#]")


def _headers(run: SystemRun) -> dict[str, str]:
    # Discord blocks a client that does not name itself in this form.
    agent = "DiscordBot (https://housekey.invalid, 1)"
    return {"Authorization": f"Bot {replies.placeholder_of(run)}", "User-Agent": agent}


async def _call(run: SystemRun, method: str, path: str, **content: Any) -> dict[str, Any]:
    request = httpx2.Request(method, url := f"https://{_API}{path}", **content)
    headers = _headers(run) | {name: value for name, value in request.headers.items() if name == "content-type"}
    seconds = replies.UPLOAD_SECONDS if "files" in content else 30
    reply = await run.send(method, url, headers, request.read() or None, seconds, replies.MAX_REPLY_BYTES)
    if reply.status >= 300:
        raise replies.failure_of(reply, "Discord", replies.document_of(reply).get("message"))
    return replies.document_of(reply)


async def identify(open_run: OpenRun) -> Bot:
    async with open_run(READING) as run:
        me = await _call(run, "GET", "/users/@me")
    return Bot(me["id"], f"@{me['username']}")


verify = identify


@dataclass
class _Session:
    """With it, Discord sends again what came during a short break. It is the channel's cursor."""

    id: str = ""
    url: str = _GATEWAY
    sequence: int | None = None
    # Only a new session takes other intents.
    intents: int = 0
    # Since it last worked.
    resumes: int = 0


async def listen(open_run: OpenRun, receiver: Receiver) -> None:
    session = _Session(**json.loads(receiver.cursor or "{}"))
    gateways = {f"{urlsplit(each).netloc}/" for each in (session.url, _GATEWAY)}
    async with open_run(Access("discord", ("discord.listen", "discord.read"), sorted(gateways))) as run:
        flags = (await _call(run, "GET", "/applications/@me")).get("flags", 0)
        intents = _SERVERS_MESSAGES | _DIRECT_MESSAGES | (_MESSAGE_CONTENT if flags & _MAY_READ_CONTENT else 0)
        if session.intents == intents and session.resumes < _MAX_RESUMES:
            session.resumes += 1
            await receiver.note_poll(json.dumps(asdict(session)))
        else:
            session = _Session(intents=intents)
        async with open_socket(run, f"{session.url}/?v=10&encoding=json", "Discord", _headers(run)) as events:
            try:
                await _Listener(run, open_run, receiver, session).follow(events)
            finally:
                await events.close(_KEEP_SESSION)


class _Listener:
    def __init__(self, run: SystemRun, open_run: OpenRun, receiver: Receiver, session: _Session) -> None:
        self._run, self._open_run, self._receiver, self._session = run, open_run, receiver, session
        self._known: dict[str, dict[str, Any]] = {}

    async def follow(self, events: ClientConnection) -> None:
        session, token = self._session, replies.placeholder_of(self._run)
        interval = json.loads(await asyncio.wait_for(events.recv(), 30))["d"]["heartbeat_interval"] / 1000
        about = {"os": "linux", "browser": "Housekey", "device": "Housekey"}
        resuming = {"op": _RESUME, "d": {"token": token, "session_id": session.id, "seq": session.sequence}}
        starting = {"op": _IDENTIFY, "d": {"token": token, "intents": session.intents, "properties": about}}
        await events.send(json.dumps(resuming if session.id else starting))
        next_beat, is_answered = time.monotonic() + interval / 2, True
        while True:
            try:
                event = json.loads(await asyncio.wait_for(events.recv(), max(next_beat - time.monotonic(), 0.01)))
            except TimeoutError:
                if not is_answered:
                    raise
                event, is_answered = {"op": _HEARTBEAT}, False
            if event["op"] == _RECONNECT or (event["op"] == _INVALID_SESSION and event["d"]):
                return await self._save()
            if event["op"] == _INVALID_SESSION:
                return await self._receiver.note_poll()
            if event["op"] == _DISPATCH:
                await self._receive(event["t"], event["d"])
                session.sequence = event["s"]
            if event["op"] == _HEARTBEAT or time.monotonic() > next_beat:
                await events.send(json.dumps({"op": _HEARTBEAT, "d": session.sequence}))
                next_beat = time.monotonic() + interval
            if event["op"] == _HEARTBEAT_ACK or event.get("t") in ("READY", "RESUMED"):
                is_answered, session.resumes = True, 0
                await self._save()

    async def _save(self) -> None:
        await self._receiver.note_poll(json.dumps(asdict(self._session)))

    async def _receive(self, kind: str, data: dict[str, Any]) -> None:
        if kind == "READY":
            self._session.id, self._session.url = data["session_id"], data["resume_gateway_url"].rstrip("/")
        elif kind == "MESSAGE_CREATE" and data["type"] in _TYPED_MESSAGES and not data["author"].get("bot"):
            try:
                channel, roles = await self._channel_of(data), await self._own_roles_in(data)
                await self._receiver.take(_read(data, channel, roles, self._receiver.bot))
            except SendError as error:
                if error.outcome != "failed":  # otherwise its channel has gone, or is closed to the bot
                    raise
        elif kind == "INTERACTION_CREATE" and "custom_id" in data.get("data", {}):
            sender = data.get("member", data)["user"]["id"]
            if said := await self._receiver.press(sender, data["data"]["custom_id"]):
                await self._answer_press(f"/interactions/{data['id']}/{data['token']}/callback", said)

    async def _look_up(self, path: str) -> dict[str, Any]:
        if path not in self._known:
            self._known[path] = await _call(self._run, "GET", path)
        return self._known[path]

    async def _channel_of(self, message: dict[str, Any]) -> dict[str, Any]:
        """A private thread or a forum's post is a group of its own, so it is given no `parent_id`."""
        if "guild_id" not in message:
            return {"id": message["channel_id"]}
        channel = await self._look_up(f"/channels/{message['channel_id']}")
        if channel["type"] in _PUBLIC_THREADS:
            parent = await self._look_up(f"/channels/{channel['parent_id']}")
            if parent["type"] not in _FORUMS:
                return channel
        return channel | {"parent_id": None}

    async def _own_roles_in(self, message: dict[str, Any]) -> list[str]:
        """Discord makes a role of the bot's name, and often offers it in the bot's place."""
        if not message.get("mention_roles"):
            return []
        roles = (await self._look_up(f"/guilds/{message['guild_id']}")).get("roles", [])
        return [each["id"] for each in roles if each.get("tags", {}).get("bot_id") == self._receiver.bot.id]

    async def _answer_press(self, path: str, said: str) -> None:
        answer = {"type": 4, "data": {"content": said[:200], "flags": _ONLY_FOR_THEM}}
        async with self._open_run(Access("discord", ("discord.answer",), [path.split("/")[2]])) as run:
            with suppress(SendError, OSError):  # a press can be answered only for three seconds
                await _call(run, "POST", path, json=answer)


def _read(message: dict[str, Any], channel: dict[str, Any], own_roles: list[str], bot: Bot) -> Incoming:
    author, answered, is_group = message["author"], message.get("referenced_message") or {}, "guild_id" in message
    forwards = [each["message"] for each in message.get("message_snapshots", [])]
    names = "|".join([f"!?{bot.id}", *(f"&{each}" for each in own_roles)])
    text, mentions = re.subn(f"<@(?:{names})>", "", message["content"])
    thread = channel["id"] if channel.get("parent_id") else ""
    files = [file for each in (message, *forwards) for file in each["attachments"]]
    is_voice = len(files) == 1 and any(each.get("flags", 0) & _VOICE_MESSAGE for each in (message, *forwards))
    return Incoming(
        key=f"{channel['id']}/{message['id']}",
        sender=author["id"],
        sender_name=author["username"],
        address=channel["parent_id"] if thread else channel["id"],
        name=channel.get("name", author["username"]),
        text=text.strip(),
        quoted="\n\n".join(each["content"] for each in forwards) or answered.get("content", ""),
        answers=answered.get("id", ""),
        is_untrusted=bool(forwards or re.search(r"(?m)^>", text)),
        is_group=is_group,
        is_overheard=is_group and not (mentions or answered.get("author", {}).get("id") == bot.id),
        thread=thread,
        reply={"channel": channel["id"], "message": message["id"] if is_group else ""},
        files=[(file["filename"], file["url"]) for file in files],
        voice_seconds=files[0].get("duration_secs", 0) if is_voice else None,
    )


def _as_code(text: str, fence: str) -> str:
    """Nothing escapes a backtick there, so an invisible sign keeps two from ending the code."""
    gap = "\n" if fence == "```" else " " * (fence == "``")
    return f"{fence}{gap}{re.sub(r'`(?=`)', '`\u200b', text)}{gap}{fence}"


def _written(text: str, styles: str) -> str:
    if styles == "p" or (styles == "c" and "\n" in text):
        return _as_code(text, "```")
    if styles == "c":
        return _as_code(text, "``" if "`" in text else "`")
    escaped = _SIGN_OR_URL.sub(lambda found: f"<{found[1]}>" if found[1] else f"\\{found[0]}", text)
    marks, words = "".join(_MARKS[each] for each in styles), escaped.strip()
    return escaped.replace(words, f"{marks}{words}{marks[::-1]}", 1) if words else escaped


def content_of(spans: list[Span]) -> str:
    """Discord takes only Markdown, so each sign is escaped. No text can then hide a link or a part of itself."""
    content = "".join(_written(*each) for each in spans)
    return content if units(content) <= _MAX_CONTENT else _as_code(plain(spans), "```")


def arguments_for(message: Outgoing) -> dict[str, Any]:
    buttons = [{"type": 2, "style": 2, "label": label, "custom_id": data} for label, data in message.buttons]
    rows = [{"type": 1, "components": row} for row in batched(buttons, 2)]
    arguments: dict[str, Any] = {"content": content_of(list(message.spans)), "components": rows, "flags": _NO_EMBEDS}
    if (answered := message.reply.get("message")) and not message.replaces:
        arguments["message_reference"] = {"message_id": answered, "fail_if_not_exists": False}
    return arguments | {"allowed_mentions": {"parse": []}}


async def send(run: SystemRun, bot: Bot, message: Outgoing, open_run: OpenRun) -> str:
    path, arguments = f"/channels/{message.reply.get('channel', message.address)}/messages", arguments_for(message)
    if message.files:
        fields = {"payload_json": json.dumps(arguments | {"content": ""})}
        return str((await _call(run, "POST", path, data=fields, files={"files[0]": message.files[0]}))["id"])
    method, path = ("PATCH", f"{path}/{message.replaces}") if message.replaces else ("POST", path)
    return str((await _call(run, method, path, json=arguments))["id"])


async def show_typing(run: SystemRun, address: str, reply: dict[str, str]) -> None:
    await _call(run, "POST", f"/channels/{reply.get('channel', address)}/typing")


async def download(run: SystemRun, reference: str) -> bytes:
    if not reference.startswith("https://cdn.discordapp.com/"):
        raise StateError("Discord does not hold it.")
    return replies.file_in(await run.send("GET", reference, {}, None, 120, replies.MAX_FILE_BYTES), "Discord")
