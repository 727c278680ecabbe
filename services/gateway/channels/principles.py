"""Asks the owner, in their chat, about a belief that memory has inferred."""

import grpc
from sqlalchemy.engine import Connection

from housekey.chat_apps.kinds import app_of
from housekey.common.bus.outbox import handle_once
from housekey.common.database.engine import insert_row
from housekey.common.rpc.clients import ignoring
from housekey.common.rpc.messages import build
from housekey.common.service import Service
from housekey.formats.disguises import spelt_out
from housekey.gateway.channels.outgoing import private_pairing, queue
from housekey.gateway.tables import notices
from housekey.v1 import memory_pb2 as pb
from housekey.v1.events_pb2 import Event
from housekey.v1.memory_pb2_grpc import MemoryServiceStub

_QUESTION = "Is this a principle of yours? "


async def ask(service: Service, origin: str, event: Event) -> None:
    memory, memory_id = MemoryServiceStub(service.peers.to("memory")), event.principle_proposed.memory_id

    def store(connection: Connection) -> None:
        how = f"\nSee why, reword it or answer at {origin}/principles"
        text = f"{_QUESTION}{belief.text}{how}"
        insert_row(
            connection, notices, owner=event.owner, kind="principle", text=text, subject_id=belief.id, read=False
        )
        if pairing := private_pairing(connection, event.owner):
            buttons = [("Yes", f"accept/{belief.id}"), ("No", f"reject/{belief.id}")]
            # As code, so that a model's words cannot pass for ours or be a link.
            spans = [(_QUESTION, "b"), (spelt_out(belief.text), "c"), (how, "")]
            queue(connection, pairing, spans, buttons=buttons if app_of(pairing.kind).HAS_BUTTONS else [])

    with ignoring(grpc.StatusCode.NOT_FOUND):  # a source of it was forgotten
        request = pb.GetMemoryRequest(id=memory_id)
        belief = (await memory.GetMemory(request, **service.peers.as_owner(event.owner))).memory
        if belief.state == pb.MEMORY_STATE_PROPOSED:
            await handle_once(service.database, event, store)


async def answer(service: Service, owner: str, pressed: str) -> str:
    word, _, memory_id = pressed.partition("/")
    request = build(pb.ReviewMemoryRequest, {"id": memory_id, "answer": word})
    await MemoryServiceStub(service.peers.to("memory")).ReviewMemory(request, **service.peers.as_owner(owner))
    return "It now guides drafts." if word == "accept" else "You will not be asked that again."
