"""Telegram's Bot API, by long polling."""

import asyncio
import json
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx2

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
)
from housekey.common.proxy_client.system_runs import SystemRun

SETUP = Setup(
    title="Telegram",
    instructions="In Telegram, send /newbot to @BotFather and copy the token. Use that bot for nothing else.",
    credentials=[Credential("telegram", "The bot's token")],
    pairing_hint="in a private chat",
    pairing_url=lambda bot, code: f"https://t.me/{quote(bot[1:])}?start={code}",
)
SENDING = Access("telegram", ("telegram.send", "telegram.edit", "telegram.typing"))
READING = Access("telegram", ("telegram.read",))
HAS_BUTTONS, MAX_LENGTH = True, 4096
HAS_ATTACHMENTS, MAX_SENT_BYTES = False, replies.MAX_FILE_BYTES
# Telegram asks for at most one a second in a chat, and twenty a minute in a group.
PAUSE_SECONDS, TYPING_SECONDS = (1.0, 3.0), 4
CAN_FOLLOW = False

_HOST = "api.telegram.org"
_LISTENING = Access(
    "telegram",
    ("telegram.read", "telegram.discard", "telegram.answer"),
    [f"{_HOST}/bothk_ph/{method}" for method in ("getUpdates", "answerCallbackQuery")],
)
_POLL_SECONDS, _ALBUM_SECONDS = 50, 5
_RUN_SECONDS = 3600
_ENTITIES = {"b": "bold", "i": "italic", "s": "strikethrough", "c": "code", "p": "pre"}
_NAMES = {"photo": "photo.jpg", "voice": "voice.ogg", "audio": "audio.mp3"}
_FILES = ("document", "photo", "voice", "audio", "video")


async def _call(run: SystemRun, method: str, **arguments: Any) -> Any:
    return await _post(
        run, method, "application/json", json.dumps(arguments).encode(), arguments.get("timeout", 0) + 30
    )


async def _post(run: SystemRun, method: str, content_type: str, body: bytes, seconds: float) -> Any:
    url = f"https://{_HOST}/bot{replies.placeholder_of(run)}/{method}"
    reply = await run.send("POST", url, {"Content-Type": content_type}, body, seconds, replies.MAX_REPLY_BYTES)
    if not (document := replies.document_of(reply)).get("ok"):
        wait = document.get("parameters", {}).get("retry_after")
        raise replies.failure_of(reply, "Telegram", document.get("description"), wait)
    return document["result"]


async def identify(open_run: OpenRun) -> Bot:
    async with open_run(READING) as run:
        me = await _call(run, "getMe")
    return Bot(str(me["id"]), f"@{me['username']}")


verify = identify


async def listen(open_run: OpenRun, receiver: Receiver) -> None:
    """It keeps no offset: after a quiet week Telegram numbers afresh, and an old offset would discard what is new."""
    async with open_run(_LISTENING) as run, run.polling() as polling:
        end, seconds = time.monotonic() + _RUN_SECONDS, 0
        while time.monotonic() < end:
            updates = await _call(polling, "getUpdates", timeout=seconds)
            for group in _albums_in(updates := await _with_rest_of_album(run, updates)):
                await _receive(run, receiver, group)
            if updates:
                await _call(run, "getUpdates", offset=updates[-1]["update_id"] + 1, limit=1)
            await receiver.note_poll()
            seconds = _POLL_SECONDS


def _album_of(update: dict[str, Any]) -> tuple[object, ...]:
    message = update.get("message", {})
    album = message.get("media_group_id")
    return (message["chat"]["id"], message.get("from", {}).get("id"), album) if album else ()


async def _with_rest_of_album(run: SystemRun, updates: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Files that were sent together come one by one. Nothing is confirmed yet, so a new poll has them all again."""
    for _ in range(_ALBUM_SECONDS if updates and _album_of(updates[-1]) else 0):
        await asyncio.sleep(1)
        count, updates = len(updates), await _call(run, "getUpdates", timeout=0)
        if len(updates) == count:
            break
    return updates


def _albums_in(updates: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    together: dict[object, list[dict[str, Any]]] = {}
    for update in updates:
        together.setdefault(_album_of(update) or update["update_id"], []).append(update)
    return list(together.values())


async def _receive(run: SystemRun, receiver: Receiver, updates: list[dict[str, Any]]) -> None:
    if press := updates[0].get("callback_query"):
        if said := await receiver.press(str(press["from"]["id"]), press.get("data", "")):
            with suppress(SendError):  # a press can be answered only for a short while
                await _call(run, "answerCallbackQuery", callback_query_id=press["id"], text=said[:200])
    elif message := _read([update.get("message", {}) for update in updates], receiver.bot):
        await receiver.take(message)


def _words(message: dict[str, Any]) -> str:
    """With the address of each link that stands behind words. Telegram counts in UTF-16."""
    text = str(message.get("text") or message.get("caption") or "").encode("utf-16-le", "replace")
    links = [each for each in message.get("entities", message.get("caption_entities", [])) if "url" in each]
    for end, url in sorted(((2 * (each["offset"] + each["length"]), each["url"]) for each in links), reverse=True):
        text = text[:end] + f" ({url})".encode("utf-16-le", "replace") + text[end:]
    return text.decode("utf-16-le", "replace") or _shared_in(message)


def _shared_in(message: dict[str, Any]) -> str:
    if place := message.get("location"):
        names = "".join(f"{name}, " for name in map(message.get("venue", {}).get, ("title", "address")) if name)
        return f"Location: {names}latitude {place['latitude']}, longitude {place['longitude']}"
    if contact := message.get("contact"):
        name = " ".join(filter(None, map(contact.get, ("first_name", "last_name"))))
        return f"Contact: {name}, {contact['phone_number']}"
    return ""


def _file_in(message: dict[str, Any]) -> tuple[str, str] | None:
    if not (kind := next((each for each in _FILES if each in message), "")):
        return None
    # A photo comes in several sizes, the largest last.
    file = message[kind][-1] if kind == "photo" else message[kind]
    return file.get("file_name", _NAMES.get(kind, kind)), file["file_id"]


def _read(album: list[dict[str, Any]], bot: Bot) -> Incoming | None:
    """Most albums are one message."""
    message: dict[str, Any] = album[0] | {"text": "\n".join(filter(None, map(_words, album))), "entities": []}
    sender, answered = message.get("from"), message.get("reply_to_message", {})
    # With `sender_chat`, the sender is a stand-in that all anonymous writers share.
    if not sender or sender.get("is_bot") or "sender_chat" in message:
        return None
    chat, is_forward = message["chat"], "forward_origin" in message
    text, mentions = re.subn(rf"{re.escape(bot.name)}\b", "", "" if is_forward else _words(message), flags=re.I)
    is_group = chat["type"] != "private"
    is_answer_to_bot = str(answered.get("from", {}).get("id")) == bot.id
    if is_group and not (mentions or is_answer_to_bot or re.match(r"/\w+(\s|$)", text)):
        return None
    # A place or a person is named by someone else.
    is_of_another = is_forward or not {"via_bot", "venue", "contact"}.isdisjoint(message)
    entities = {each["type"] for one in album for each in one.get("entities", one.get("caption_entities", []))}
    thread = str(message["message_thread_id"]) if message.get("is_topic_message") else ""
    return Incoming(
        key=f"{chat['id']}/{message['message_id']}",
        sender=str(sender["id"]),
        address=str(chat["id"]),
        name=chat.get("title") or sender.get("username") or sender.get("first_name", ""),
        text=text.strip(),
        quoted=_words(message) if is_forward else message.get("quote", {}).get("text") or _words(answered),
        answers=str(answered.get("message_id", "")),
        is_untrusted=is_of_another or any("blockquote" in each for each in entities),
        is_group=is_group,
        thread=thread,
        reply={"thread": thread, "message": str(message["message_id"]) if is_group else ""},
        files=list(filter(None, map(_file_in, album))),
        voice_seconds=message.get("voice", {}).get("duration"),
    )


def arguments_for(message: Outgoing) -> dict[str, Any]:
    entities, offset = [], 0
    for text, styles in message.spans:
        entities += [{"type": _ENTITIES[style], "offset": offset, "length": units(text)} for style in styles]
        offset += units(text)
    arguments: dict[str, Any] = {"chat_id": message.address, "text": plain(message.spans), "entities": entities}
    arguments["link_preview_options"] = {"is_disabled": True}
    if message.replaces:
        return arguments | {"message_id": int(message.replaces)}
    if message.buttons:
        rows = [[{"text": label, "callback_data": data}] for label, data in message.buttons]
        arguments["reply_markup"] = {"inline_keyboard": rows}
    if thread := message.reply.get("thread"):
        arguments["message_thread_id"] = int(thread)
    if answered := message.reply.get("message"):
        arguments["reply_parameters"] = {"message_id": int(answered), "allow_sending_without_reply": True}
    return arguments


async def _send_document(run: SystemRun, message: Outgoing) -> Any:
    arguments = arguments_for(message)
    place = [name for name in ("message_thread_id", "reply_parameters") if name in arguments]
    fields = {"chat_id": message.address} | {name: json.dumps(arguments[name]) for name in place}
    kind = "voice" if message.is_voice else "document"
    form = httpx2.Request("POST", f"https://{_HOST}", data=fields, files={kind: message.files[0]})
    return await _post(run, f"send{kind.title()}", form.headers["Content-Type"], form.read(), replies.UPLOAD_SECONDS)


async def send(run: SystemRun, bot: Bot, message: Outgoing, open_run: OpenRun) -> str:
    if message.files:
        return str((await _send_document(run, message))["message_id"])
    method = "editMessageText" if message.replaces else "sendMessage"
    return str((await _call(run, method, **arguments_for(message)))["message_id"])


async def show_typing(run: SystemRun, address: str, reply: dict[str, str]) -> None:
    place = {"message_thread_id": int(thread)} if (thread := reply.get("thread")) else {}
    await _call(run, "sendChatAction", chat_id=address, action="typing", **place)


async def download(run: SystemRun, reference: str) -> bytes:
    path = quote((await _call(run, "getFile", file_id=reference))["file_path"])
    url = f"https://{_HOST}/file/bot{replies.placeholder_of(run)}/{path}"
    return replies.file_in(await run.send("GET", url, {}, None, 120, replies.MAX_FILE_BYTES), "Telegram")
