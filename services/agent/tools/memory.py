"""One run's use of memory. Its labels and whose words it saves are worked out here, never taken from the sandbox."""

import asyncio
import json
import re
from collections.abc import Sequence
from functools import partial
from zoneinfo import ZoneInfo

import grpc
import sqlalchemy as sa

from housekey.agent.memory.briefing import BRIEF_CHARACTERS, compose, line_of, listing_of
from housekey.agent.memory.corrections import corrected_history
from housekey.agent.memory.own_words import as_the_owner_said, rests_on, tells_to_forget, told_to_remember
from housekey.agent.runs.journal import Journal
from housekey.agent.tables import runs
from housekey.agent.tools.permissions import Permissions
from housekey.common.database.engine import Row
from housekey.common.errors import FileError, RefusedError
from housekey.common.files import MAX_PERSONA_CHARACTERS, read_edited_file
from housekey.common.rpc.clients import explain
from housekey.common.rpc.messages import build, checked_text
from housekey.common.service import Service
from housekey.user_data.zones import zone_of
from housekey.v1 import run_memory_pb2 as pb
from housekey.v1.harness_pb2 import BrowseMemoryRequest, RememberRequest, RememberResponse, ReviseMemoryRequest
from housekey.v1.memory_pb2 import MEMORY_SCOPE_SHARED, MEMORY_STATE_PROPOSED, Memory
from housekey.v1.run_memory_pb2_grpc import RunMemoryServiceStub

PERSONA_FILE = "persona.md"
_MAX_TEXT = 10_000
_RECALLED_CHARACTERS = 1200
_MAX_FORGOTTEN_UNASKED = 5
# A search for these words would find nothing, or records that happen to hold them.
_ASKS_FOR_ALL = re.compile(
    r"(?:(?:what|who|do|does|you|i|we|know|known|remember|everything|anything|all|about|of|on|the|me|my|myself|am|is"
    r"|user|owner|profile|memory|memories|facts|info|information|personal|details|\*)(?:\W{1,3}|$))*",
    re.IGNORECASE,
)
_SIMILAR = "These similar ones still hold. If it makes one outdated, remember the same text with that id as `replaces`:"


def _cause(error: Exception) -> str:
    return explain(error) if isinstance(error, grpc.aio.AioRpcError) else str(error)


class RunMemory:
    def __init__(self, service: Service, journal: Journal, run: Row) -> None:
        self._journal, self._run, self._permissions = journal, run, Permissions(service, run)
        self._persona_file, self._tokens = service.home.path / PERSONA_FILE, service.settings.memory.context_tokens
        self._service = RunMemoryServiceStub(service.peers.to("memory"))
        self._options = service.peers.as_owner(run.owner)
        # The prompt of a routine or a child may be a run's writing, and a forward is someone else's.
        is_owners = run.kind == "chat" and not (run.parent_id or run.in_group or "untrusted" in run.labels)
        self._owners_message = run.prompt if is_owners else ""
        self.given_ids: list[str] = []
        self._successor_ids: list[str] = []
        self._forgetting = asyncio.Lock()

    async def corrected(self, history: Sequence[Row]) -> list[str]:
        """The messages as the model is given them, without what the owner has corrected since."""
        if history and not self._run.no_memory:
            since = build(pb.ListCorrectionsRequest, {"since": min(row.create_time for row in history)})
            try:
                corrections = (await self._service.ListCorrections(since, **self._options)).corrections
            except grpc.aio.AioRpcError as error:
                await self._tell(f"Corrections to memory could not be applied to earlier messages. {_cause(error)}")
            else:
                if corrections:
                    bodies, self._successor_ids = await asyncio.to_thread(
                        corrected_history, self._run, history, corrections
                    )
                    return bodies
        return [row.body for row in history]

    async def brief(self, history: str) -> str:
        """What goes with the prompt. A run goes on without memory rather than fail for want of it."""
        if self._run.no_memory:
            return ""
        notes = [await self._obey(words) for words in told_to_remember(self._owners_message)]
        try:
            notes.append(await self._recall_unasked(history + json.dumps(notes, ensure_ascii=False)))
        except (RefusedError, grpc.aio.AioRpcError) as error:
            notes.append(await self._tell(f"This run starts without memory. {_cause(error)}"))
        return "\n".join(filter(None, notes))

    async def remember(self, request: RememberRequest) -> RememberResponse:
        self._require_memory()
        text = checked_text(request.text, "memory", _MAX_TEXT)
        own_words = as_the_owner_said(text, self._owners_message)
        decision = await self._permissions.require("memory.write", [], own_words or text)
        save = pb.SaveFromRunRequest(
            run=self._source(decision.labels),
            text=own_words or text,
            owner_words=bool(own_words),
            rests_on_owner=rests_on(text, self._owners_message),
            kind=request.kind,
            replaces=request.replaces,
            conversation_only=request.conversation_only,
        )
        saved = await self._service.SaveFromRun(save, **self._options)
        if saved.superseded_ids:
            (older,) = saved.superseded_ids
            await self._tell(f"{saved.id} supersedes {older}. To undo that: housekey memory restore {older}")
            remark = f"It supersedes {older}."
        elif request.replaces:
            remark = f"{request.replaces} holds too, until the owner reviews the two."
        else:
            remark = await self._show_similar(saved.similar)
        return RememberResponse(id=saved.id, proposed=saved.state == MEMORY_STATE_PROPOSED, remark=remark)

    async def recall(self, query: str) -> list[str]:
        self._require_memory()
        if not self._run.in_group and _ASKS_FOR_ALL.fullmatch(query[:200].strip(" .?!")):
            return await self.browse(BrowseMemoryRequest())
        await self._permissions.require("memory.read", [], query)
        found = await self._find(query, automatic=False)
        await self._hand_over(found.matches)
        return await self._lines_of(found.matches, _RECALLED_CHARACTERS)

    async def browse(self, request: BrowseMemoryRequest) -> list[str]:
        listed = await self._list(pb.ListForRunRequest(topic=request.topic, page=request.page, id=request.id))
        await self._hand_over([each.memory for each in listed.records])
        return listing_of(listed, _RECALLED_CHARACTERS if request.id else BRIEF_CHARACTERS, await self._zone())

    async def revise(self, request: ReviseMemoryRequest) -> None:
        """It asks, each time, unless the owner has just said so in a chat that has read nobody else's words."""
        [found] = (await self._list(pb.ListForRunRequest(id=request.id.strip() or "?"))).records
        is_clean = "untrusted" not in await self._permissions.add_labels(())
        # What is shared is other users' to rely on.
        said = self._owners_message if is_clean and found.memory.scope != MEMORY_SCOPE_SHARED else ""
        await (self._forget(found.memory, said) if request.forget else self._correct(found.memory, request.text, said))

    async def _correct(self, memory: Memory, text: str, said: str) -> None:
        text = checked_text(text, "memory", _MAX_TEXT)
        text, is_reworded = (own := as_the_owner_said(text, said)) or text, not own and rests_on(text, said)
        preview = f"From:\n{memory.text}\n\nTo:\n{text}"
        await self._permissions.require("memory.correct", [memory.id], preview, gives_rights=not (own or is_reworded))
        correction = pb.CorrectFromRunRequest(id=memory.id, old_text=memory.text, text=text, is_reworded=is_reworded)
        correction.run.CopyFrom(self._source())
        await self._service.CorrectFromRun(correction, **self._options)
        await self._tell(f"Corrected {memory.id}. Its history has the old text.")

    async def _forget(self, memory: Memory, said: str) -> None:
        """The gateway does it once the run has ended, so that it reaches this run's own transcript too."""
        async with self._forgetting:
            if memory.id in (earlier := await self._forgotten_ids()):
                return
            is_told = tells_to_forget(said) and len(earlier) < _MAX_FORGOTTEN_UNASKED
            await self._permissions.require("memory.forget", [memory.id], memory.text, gives_rights=not is_told)
            await self._journal.update(self._run, forgotten_ids=[*earlier, memory.id])
        await self._tell(f"{memory.id} is forgotten when this task ends, unless you stop it.")

    async def _forgotten_ids(self) -> list[str]:
        [row] = await self._journal.database.all(sa.select(runs.c.forgotten_ids).filter_by(id=self._run.id))
        return list(row.forgotten_ids)

    async def _list(self, request: pb.ListForRunRequest) -> pb.ListForRunResponse:
        self._require_memory()
        self._permissions.require_privacy()
        await self._permissions.require("memory.read", [], request.id[:100] or "What memory holds, by topic.")
        request.run.CopyFrom(self._source())
        return await self._service.ListForRun(request, **self._options)

    async def record_turns(self, reply: str) -> None:
        # The words that had something forgotten would keep it.
        if self._owners_message and not self._run.no_memory and not await self._forgotten_ids():
            turns = {"prompt": self._owners_message, "reply": reply, "time": self._run.create_time}
            source = self._source(await self._permissions.add_labels(()))
            await self._service.RecordTurns(build(pb.RecordTurnsRequest, turns, run=source), **self._options)

    async def _obey(self, words: str) -> str:
        try:
            saved = await self.remember(RememberRequest(text=words))
        except (RefusedError, grpc.aio.AioRpcError) as error:
            return await self._tell(f"What the owner said to remember was not saved. {_cause(error)}")
        await self._tell(f"Remembered as {saved.id}.")
        return f"What the owner said to remember is saved already, as {saved.id}. {saved.remark}".strip()

    async def _show_similar(self, similar: Sequence[Memory]) -> str:
        if not similar:
            return ""
        try:
            await self._permissions.require("memory.read", [], "The memories that resemble the one just saved.")
        except RefusedError:
            return ""
        await self._hand_over(similar)
        return "\n".join([_SIMILAR, *await self._lines_of(similar, BRIEF_CHARACTERS)])

    async def _lines_of(self, memories: Sequence[Memory], characters: int) -> list[str]:
        zone = await self._zone()
        return [line_of(memory, characters, zone) for memory in memories]

    async def _zone(self) -> ZoneInfo:
        return await self._journal.database.look_up(partial(zone_of, owner=self._run.owner))

    async def _recall_unasked(self, history: str) -> str:
        if not self._tokens:
            return ""
        found = await self._find(self._run.prompt, automatic=True)
        persona = "" if self._run.persona or self._run.in_group else await self._persona()
        text, given = compose(persona, found.core, found.matches, history, self._tokens, await self._zone())
        if text:
            await self._permissions.require("memory.read", [], "Your profile, and what memory holds for this task.")
            await self._hand_over(given)
            self.given_ids = [memory.id for memory in given]
        return text

    async def _find(self, query: str, automatic: bool) -> pb.FindForRunResponse:
        request = pb.FindForRunRequest(run=self._source(), query=query, automatic=automatic)
        request.shared_only = self._run.in_group
        request.memory_ids.extend(self._successor_ids if automatic else ())
        return await self._service.FindForRun(request, **self._options)

    async def _persona(self) -> str:
        try:
            is_there = await asyncio.to_thread(self._persona_file.exists)
            text = await asyncio.to_thread(read_edited_file, self._persona_file, PERSONA_FILE) if is_there else ""
        except FileError as error:
            await self._tell(f"The persona is left out: {error}.")
            return ""
        if len(text) > MAX_PERSONA_CHARACTERS:
            await self._tell(f"Only the first {MAX_PERSONA_CHARACTERS:,} characters of {PERSONA_FILE} are used.")
        return text[:MAX_PERSONA_CHARACTERS]

    async def _hand_over(self, memories: Sequence[Memory]) -> None:
        """The labels are committed before the text enters the sandbox."""
        await self._permissions.add_labels({label for memory in memories for label in memory.labels})
        trusted = (each.text for each in memories if "untrusted" not in each.labels and "://" in each.text)
        await self._permissions.offer_links(owner_text="\n".join(trusted))
        reads = pb.RecordReadsRequest(run=self._source(), memory_ids=[memory.id for memory in memories])
        await self._service.RecordReads(reads, **self._options)

    async def _tell(self, note: str) -> str:
        await self._journal.add_event(self._run, progress=note)
        return note

    def _source(self, labels: Sequence[str] = ()) -> pb.RunSource:
        return pb.RunSource(run_id=self._run.id, conversation_id=self._run.conversation_id, labels=labels)

    def _require_memory(self) -> None:
        if self._run.no_memory:
            raise RefusedError("The owner turned memory off for this conversation.")
