"""Sends one message. A pairing that was made under encryption gets nothing in the clear, whatever the room says."""

import html
import json
import re
from collections.abc import Sequence
from typing import Any

from housekey.chat_apps.formatting import plain
from housekey.chat_apps.interface import Bot, Document, OpenRun, Outgoing, Paired, SendError, Span, Store
from housekey.chat_apps.matrix import answers, attachments, server
from housekey.chat_apps.matrix.devices import Device, listed_devices, pin_of, trusted_keys, user_of
from housekey.chat_apps.matrix.encryption import OwnDevice
from housekey.common.proxy_client.system_runs import SystemRun

_TAGS = {"b": "strong", "i": "em", "s": "del", "c": "code"}
# An event may have 64 KiB. Encryption adds a third, and an edit has its text twice.
_MAX_CONTENT_BYTES = 22_000
_MAX_READERS = 500
_WORD = re.compile(r"\S+")


def _written(text: str, styles: str) -> str:
    text = html.escape(text, quote=False)
    if styles == "p":
        return f"<pre><code>{text}</code></pre>"
    for tag in map(_TAGS.get, styles):
        text = f"<{tag}>{text}</{tag}>"
    return text.replace("\n", "<br>")


def text_content(spans: Sequence[Span], is_encrypted: bool) -> dict[str, Any]:
    written = [(_written if is_encrypted else _without_links)(*each) for each in spans]
    content: dict[str, Any] = {"msgtype": "m.text", "body": plain(spans)}
    if not is_encrypted:  # a bridge makes previews of its own, unless it is given a list of them
        content["com.beeper.linkpreviews"] = []
    formatted = content | {"format": "org.matrix.custom.html", "formatted_body": "".join(written)}
    size = len(json.dumps(formatted, ensure_ascii=False).encode(errors="replace"))
    if size <= _MAX_CONTENT_BYTES * (1 if is_encrypted else 2):
        return formatted
    # As plain text, its links would be previewed.
    return content if is_encrypted else formatted | {"formatted_body": _written(content["body"], "p")}


def _without_links(text: str, styles: str) -> str:
    """In a room without encryption, a client has the homeserver fetch a preview of each link that is not code."""
    pieces, done = [], 0
    for word in _WORD.finditer(text) if styles not in ("c", "p") else ():
        if "://" in word[0] or ("." in word[0].strip(".") and "/" in word[0]):
            pieces += [_written(text[done : word.start()], styles), _written(word[0], "c")]
            done = word.end()
    return "".join([*pieces, _written(text[done:], styles)])


def file_content(file: Document, is_voice: bool) -> dict[str, Any]:
    about: dict[str, Any] = {"mimetype": file.media_type, "size": len(file.content)}
    kind = file.media_type.partition("/")[0]
    content = {
        "msgtype": f"m.{kind if kind in ('image', 'audio', 'video') else 'file'}",
        "body": file.name,
        "info": about,
    }
    if is_voice:
        # The last page of an Ogg file counts its samples, of which Opus has 48 a millisecond.
        last = file.content.rfind(b"OggS\0\4")
        about["duration"] = int.from_bytes(file.content[last + 6 : last + 14], "little") // 48 if last >= 0 else 0
        content |= {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}}
        content["org.matrix.msc1767.audio"] = {"duration": about["duration"], "waveform": []}
    return content


def _placed(content: dict[str, Any], message: Outgoing) -> dict[str, Any]:
    """With an empty list of mentions, so that no word in it rings anyone."""
    content, relation = content | {"m.mentions": {}}, dict[str, Any]()
    thread, answered = message.reply.get("thread"), message.reply.get("message")
    if message.replaces:
        relation = {"rel_type": "m.replace", "event_id": message.replaces}
        content = {"msgtype": "m.text", "body": f"* {content['body']}", "m.mentions": {}, "m.new_content": content}
    elif thread:
        relation = {"rel_type": "m.thread", "event_id": thread, "is_falling_back": True}
        relation["m.in_reply_to"] = {"event_id": answered or thread}
    elif answered:
        relation = {"m.in_reply_to": {"event_id": answered}}
    return content | ({"m.relates_to": relation} if relation else {})


async def _readers(run: SystemRun, bot: Bot, store: Store, to: Paired) -> list[Device] | None:
    """Nothing, if the room is not encrypted."""
    if pin_of(to) and not to.is_group:
        trusted = await trusted_keys(store, to)
        if devices := [each for each in await listed_devices(run, [user_of(to)]) if each.identity_key in trusted]:
            return devices
        raise SendError(
            "None of your paired sessions is signed in; `housekey channels pair matrix` pairs one.", "failed"
        )
    if not (to.is_group or await server.is_private(run, to.address, bot.id, user_of(to))):
        raise SendError("Someone else is in your private chat now.", "failed")
    if not (pin_of(to) or await server.look_up(run, "rooms", to.address, "state", "m.room.encryption")):
        return None
    members = [each for each in await server.members_of(run, to.address) if each != bot.id]
    if len(members) > _MAX_READERS or len(devices := await listed_devices(run, members)) > _MAX_READERS:
        raise SendError(f"The group has more than {_MAX_READERS} sessions to encrypt for.", "failed")
    return devices


async def _event_for(
    run: SystemRun, bot: Bot, message: Outgoing, open_run: OpenRun, store: Store, to: Paired
) -> tuple[str, dict[str, Any]]:
    # Only a fixed warning, for a session that could not read it otherwise.
    if message.reply.get("in_the_clear"):
        return "m.room.message", _placed({"msgtype": "m.notice", "body": plain(message.spans)}, message)
    readers = await _readers(run, bot, store, to)
    if file := next(iter(message.files), None):
        content = file_content(file, message.is_voice)
        content |= await attachments.upload(open_run, file.content, file.media_type, readers is not None)
    else:
        choices = await answers.offer(store, message.buttons, not pin_of(to)) if message.buttons else []
        content = text_content([*message.spans, *choices], readers is not None)
    content = _placed(content, message)
    if readers is None:
        return "m.room.message", content
    sealed = await (await OwnDevice.load(store, bot.id)).encrypt(open_run, to.address, readers, content)
    return "m.room.encrypted", sealed | {name: content[name] for name in content.keys() & {"m.relates_to"}}


async def send(run: SystemRun, bot: Bot, message: Outgoing, open_run: OpenRun) -> str:
    assert message.store
    assert message.pairing
    try:
        kind, content = await _event_for(run, bot, message, open_run, message.store, message.pairing)
    # The message itself has not left, so it may be tried again.
    except SendError as error:
        raise SendError(str(error), error.outcome.replace("unknown", "queued"), error.quiet_seconds) from None
    except OSError:
        raise SendError("The homeserver did not answer in time, or the connection broke.", "queued") from None
    # The homeserver takes one event for each transaction id, even if something on the way repeats the request.
    sent = await server.call(run, "PUT", "rooms", message.address, "send", kind, message.key, body=content)
    if (event_id := server.id_or_nothing(sent.get("event_id"), "$")) and message.buttons:
        await answers.note_message(message.store, event_id, message.buttons)
    return event_id
