"""Spoken replies. Each follows its text as a message of its own, so that a failure loses nothing."""

import re
from typing import Any

from sqlalchemy.engine import Connection

from housekey.chat_apps.kinds import app_of
from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError
from housekey.common.service import Service
from housekey.formats.recordings import MAX_SPOKEN_CHARACTERS
from housekey.gateway.channels.outgoing import MAX_CHARACTERS, queue
from housekey.gateway.tables import pairings
from housekey.v1.files_pb2 import SpeakRequest
from housekey.v1.files_pb2_grpc import FileServiceStub

_LINK = re.compile(r"\(?https?://\S+")
_SENTENCES = re.compile(r".*[.!?。\n]", re.S)


async def spoken(service: Service, owner: str, text: str, seconds: float | None) -> bytes:
    agent = FileServiceStub(service.peers.to("agent"))
    return (await agent.Speak(SpeakRequest(text=text), **service.peers.as_owner(owner, seconds))).data


async def set_spoken_replies(service: Service, pairing: Row, is_on: bool) -> None:
    if is_on and not app_of(pairing.kind).HAS_BUTTONS:
        raise HousekeyError("Mail has no voice notes, so it gets no spoken replies.")
    if is_on:  # so that it is known to work, and no reply waits for Piper to be fetched
        await spoken(service, pairing.owner, "Hello.", None)
    await service.database.execute(
        pairing.owner, pairings.update().filter_by(id=pairing.id).values(spoken_replies=is_on)
    )


def words_to_speak(markdown: str) -> str:
    """Its first sentences, without code, tables and addresses."""
    from housekey.chat_apps.formatting import from_markdown

    text = "".join(text for text, styles in from_markdown(markdown[:MAX_CHARACTERS]) if "p" not in styles)
    if len(text := _LINK.sub("", text).strip()) > MAX_SPOKEN_CHARACTERS:
        whole = _SENTENCES.match(text := text[:MAX_SPOKEN_CHARACTERS])
        text = whole[0] if whole else text
    return text if any(map(str.isalnum, text)) else ""


def speak(connection: Connection, pairing: Row, markdown: str, **place: Any) -> None:
    if words := words_to_speak(markdown):
        queue(connection, pairing, [(words, "")], is_voice=True, **place)


def without_voice(message: Row, cause: str) -> dict[str, Any]:
    """The changes to a queued message that could not be spoken or sent."""
    told = [(f"I could not speak that reply. {cause}", "i")]
    return {"parts": [*message.parts[: message.sent_count], told], "is_voice": False}
