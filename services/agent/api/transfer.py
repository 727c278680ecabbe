"""Personas, skills, conversations, files and spaces, in an import or an export."""

from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import count

from sqlalchemy.engine import Connection

from housekey.agent.conversations.listing import MAX_TITLE
from housekey.agent.conversations.removal import is_deleted
from housekey.agent.files.store import FileStore
from housekey.agent.files.transfer import FileTransfer
from housekey.agent.runs.journal import ENDED, run_message, thread_of
from housekey.agent.setup.home_files import persona_files
from housekey.agent.setup.own_personas import add_persona, checked_persona
from housekey.agent.setup.personas import USUAL
from housekey.agent.skills.revisions import MAX_SKILLS, Revisions
from housekey.agent.skills.store import SkillStore
from housekey.agent.spaces.store import SpaceStore
from housekey.agent.spaces.transfer import SpaceTransfer
from housekey.agent.tables import conversations, messages, personas, run_events, runs, skill_contents, skills
from housekey.agent.tools.memory import PERSONA_FILE
from housekey.common.database.engine import Database, Row, get_row, insert_row, rows_of
from housekey.common.errors import FileError, StateError
from housekey.common.files import read_edited_file
from housekey.common.home import FIRST_USER, Home
from housekey.common.rpc.messages import build, storable, to_word
from housekey.common.rpc.server import Call, current_owner
from housekey.common.times import now
from housekey.formats.labels import checked_labels
from housekey.formats.skill_files import describe_skill
from housekey.user_data.transfer import Kind, Transfer, as_exported, checked_id
from housekey.v1.imports_pb2 import ITEM_OUTCOME_REFUSED, Conversation, Item, SkillRevision, Transcript
from housekey.v1.personas_pb2 import OwnPersona
from housekey.v1.runs_pb2 import RunEvent, RunState
from housekey.v1.skills_pb2 import Skill, SkillFile, SkillState
from housekey.v1.transfer_pb2 import AddItemsRequest, AddItemsResponse, DumpItemsRequest, DumpItemsResponse
from housekey.v1.vocabulary_pb2 import RunKind


class AgentTransfer(Transfer):
    def __init__(
        self, database: Database, home: Home, skill_store: SkillStore, file_store: FileStore, space_store: SpaceStore
    ) -> None:
        # These come in parts.
        self._large: dict[str, FileTransfer | SpaceTransfer] = {
            "file_part": FileTransfer(file_store),
            "space_part": SpaceTransfer(space_store),
        }
        self._home, self._skill_store = home, skill_store
        kinds = {
            "persona": Kind(personas, "psn", self._add_persona, lambda _, row: None),
            "skill": Kind(skills, "skl", _add_skill, _show_skill, _remove_skill),
            "conversation": Kind(conversations, "cnv", _add_conversation, _show_conversation, _remove_conversation),
            "transcript": Kind(runs, "run", _add_run, _show_run, _remove_run),
            **{name: each.kind for name, each in self._large.items()},
        }
        super().__init__(database, kinds, file_store.needs_sweep.set)

    async def AddItems(self, request: AddItemsRequest, context: Call) -> AddItemsResponse:
        response = await super().AddItems(request, context)
        for item, result in zip(request.items, response.results, strict=True):
            kind = str(item.WhichOneof("kind"))
            if kind in self._large and result.outcome != ITEM_OUTCOME_REFUSED and not request.validate_only:
                result.CopyFrom(await self._large[kind].fill(current_owner(), getattr(item, kind)))
        return response

    async def DumpItems(self, request: DumpItemsRequest, context: Call) -> AsyncIterator[DumpItemsResponse]:
        await self._skill_store.refresh(owner := current_owner())
        texts = await self._database.read(lambda connection: self._personas_of(connection, owner))
        yield DumpItemsResponse(items=[Item(persona=OwnPersona(name=name, text=texts[name])) for name in sorted(texts)])
        async for response in super().DumpItems(request, context):
            yield response
        for each in self._large.values():
            async for item in each.dump(owner):
                yield DumpItemsResponse(items=[item])

    def _personas_of(self, connection: Connection, owner: str) -> dict[str, str]:
        """The files of the home are the operator's."""
        texts = {row.name: row.text for row in connection.execute(rows_of(personas, owner))}
        if owner == FIRST_USER:
            texts |= self._personas_of_home()
            with suppress(FileError):
                if usual := read_edited_file(self._home.path / PERSONA_FILE, PERSONA_FILE).strip():
                    texts[USUAL] = f"{texts.get(USUAL, '')}\n{usual}\n".lstrip()
        return texts

    def _personas_of_home(self) -> dict[str, str]:
        texts = {}
        for path in persona_files(self._home):
            with suppress(FileError):
                texts[path.stem.lower()] = read_edited_file(path, path.name)
        return texts

    def _add_persona(self, connection: Connection, owner: str, persona: OwnPersona) -> Row | None:
        name, text = checked_persona(persona)
        taken = self._personas_of_home() | self._personas_of(connection, owner)
        for each in (name if number == 1 else f"{name[:60]}-{number}" for number in count(1)):
            if taken.get(each, text).strip() == text.strip():
                break
        return None if each in taken else add_persona(connection, owner, each, text)


def _add_skill(connection: Connection, owner: str, given: SkillRevision) -> Row | None:
    revisions, skill, files = (
        Revisions(connection, owner),
        given.skill,
        {each.path: each.content for each in given.files},
    )
    name, description = describe_skill(files, skill.name, skill.name[:100] or "skill")
    state, labels = to_word(SkillState, skill.state), set(checked_labels(skill.labels))
    if (not skill.id or state == "in-use") and revisions.equal_to(name, files, "in-use", "proposed"):
        return None
    if not (skill.id and state) or (state == "in-use" and revisions.in_use(name)):
        state, labels = "proposed", labels | {"untrusted"}
    if state in ("in-use", "proposed") and len(revisions.where(skills.c.state == state)) >= MAX_SKILLS:
        raise StateError(f"{MAX_SKILLS} skills are {state.replace('-', ' ')} already.")
    values = {"name": name, "description": description, "labels": sorted(labels), "state": state, "source": "import"}
    values |= as_exported(skill, "source") | {"replaced_id": storable(given.replaced_id[:100])} if skill.id else {}
    return revisions.store(files, **values)


def _show_skill(connection: Connection, row: Row) -> SkillRevision:
    files = [
        SkillFile(path=path, content=each)
        for path, each in sorted(Revisions(connection, row.owner).files_of(row).items())
    ]
    return SkillRevision(skill=build(Skill, row._mapping), files=files, replaced_id=row.replaced_id)


def _remove_skill(connection: Connection, row: Row) -> None:
    if row.state == "in-use":
        Revisions(connection, row.owner).undo(row.name)
    connection.execute(skill_contents.delete().filter_by(owner=row.owner, revision_id=row.id))
    connection.execute(skills.delete().where(skills.c.position == row.position))


def _refuse_deleted(connection: Connection, owner: str, conversation_id: str) -> None:
    if is_deleted(connection, owner, storable(conversation_id)):
        raise StateError("You deleted that conversation, so it stays deleted.")


def _add_conversation(connection: Connection, owner: str, given: Conversation) -> Row:
    _refuse_deleted(connection, owner, given.id)
    title = storable(given.title[:MAX_TITLE])
    return insert_row(connection, conversations, owner=owner, title=title, **as_exported(given, "routine_key"))


def _show_conversation(connection: Connection, row: Row) -> Conversation:
    return build(Conversation, row._mapping)


def _remove_conversation(connection: Connection, row: Row) -> None:
    """One that was continued here stays, with its later runs."""
    if not connection.execute(rows_of(runs, row.owner).filter_by(conversation_id=row.id).limit(1)).first():
        connection.execute(conversations.delete().where(conversations.c.position == row.position))


def _add_run(connection: Connection, owner: str, transcript: Transcript) -> Row:
    given, state = transcript.run, to_word(RunState, transcript.run.state)
    _refuse_deleted(connection, owner, given.conversation_id)
    get_row(connection, conversations, owner, checked_id(given.conversation_id, "cnv"), "conversation")
    texts = ("conversation_id", "prompt", "result", "error", "routine_id", "sandbox", "persona", "parent_id")
    values = {"end_time": now()} | as_exported(given, *texts) | {"routine_name": storable(transcript.routine_name)}
    copied = ("attempt", "routine_revision", "no_memory", "cheap_model", "in_group", "in_clean_room")
    values |= {name: getattr(given, name) for name in copied}
    values |= {"kind": to_word(RunKind, given.kind) or "chat", "folders": list(map(storable, given.folders))}
    values |= {"sources": list(map(storable, given.sources))}
    run = insert_row(
        connection, runs, owner=owner, state=state if state in ENDED else "cancelled", released=True, **values
    )

    of_run = {"owner": owner, "run_id": run.id}
    said = [{"body": storable(each.body), "is_summary": each.is_summary} for each in transcript.messages]
    events = [_event_row(each, run) for each in transcript.events]
    for table, rows, shared in ((messages, said, of_run | {"thread_id": thread_of(run)}), (run_events, events, of_run)):
        if rows:
            connection.execute(table.insert().values(shared), rows)
    return run


def _event_row(given: RunEvent, run: Row) -> dict[str, object]:
    event = RunEvent.FromString(given.SerializeToString())
    event.ClearField("sequence")
    event.ClearField("create_time")
    return {"create_time": run.create_time} | as_exported(given) | {"payload": event.SerializeToString()}


def _show_run(connection: Connection, run: Row) -> Transcript:
    transcript = Transcript(run=run_message(run), routine_name=run.routine_name)
    for row in connection.execute(rows_of(messages, run.owner).filter_by(run_id=run.id).order_by(messages.c.position)):
        transcript.messages.add(body=row.body, is_summary=row.is_summary)
    for row in connection.execute(
        rows_of(run_events, run.owner).filter_by(run_id=run.id).order_by(run_events.c.position)
    ):
        # Its number would mean other events after an import.
        if not RunEvent.FromString(row.payload).withdrawn_from:
            transcript.events.add(create_time=row.create_time).MergeFromString(row.payload)
    return transcript


def _remove_run(connection: Connection, run: Row) -> None:
    for table in (messages, run_events):
        connection.execute(table.delete().filter_by(owner=run.owner, run_id=run.id))
    connection.execute(runs.delete().where(runs.c.position == run.position))
