"""Between a record's row and its message, and the limits on what it may hold."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import build, checked_text, storable, to_word
from housekey.formats.secret_shapes import refuse_secret
from housekey.memory.store import RecordStore
from housekey.v1 import memory_pb2 as pb

MAX_TEXT = 20_000
MAX_NAME = 1000
KEPT_READS = 20
PROPOSAL_LIFE = timedelta(days=30)
CONFIDENCE = {"owner": 1.0, "import": 1.0, "conversation": 0.9, "agent": 0.8, "upkeep": 0.7}
UNTRUSTED_CONFIDENCE = 0.4
_ENUMS = {"kind": pb.MemoryKind, "scope": pb.MemoryScope, "use": pb.MemoryUse}
_YEARS = range(1000, 9000)
_REASONS = {
    "owner": "You said it yourself.",
    "agent": "The agent chose to save it.",
    "conversation": "It was said in a chat, and stays for as long as memory.keep_conversations says.",
    "import": "You imported it.",
    "upkeep": "The nightly pass wrote it from its sources.",
}


def checked_memory(text: str) -> str:
    return refuse_secret(checked_text(text, "memory", MAX_TEXT))


def checked_name(text: str, name: str) -> str:
    return refuse_secret(checked_text(text, name, MAX_NAME)) if text.strip() else storable(text[:MAX_NAME])


def checked_time(time: Timestamp) -> datetime:
    try:
        if (moment := time.ToDatetime(UTC)).year in _YEARS:
            return moment
    except (ValueError, OverflowError):
        pass
    raise HousekeyError(f"A time must lie between the years {_YEARS.start} and {_YEARS.stop}.")


def chosen_options(message: pb.CreateMemoryRequest | pb.Memory) -> dict[str, Any]:
    """The kind, scope, use and expiry, where they are set."""
    options: dict[str, Any] = {}
    for name, enum in _ENUMS.items():
        if number := getattr(message, name):
            # An unknown value may be a restriction, so it is not passed over.
            if not (word := to_word(enum, number)):
                raise HousekeyError(f"The {name} {number} is not one that this Housekey knows.")
            options[name] = word
    if options.get("scope") == "conversation" and not message.conversation.strip():
        raise HousekeyError("A memory for one conversation needs that conversation's id.")
    if message.HasField("expire_time"):
        options["expire_time"] = checked_time(message.expire_time)
    return options


def brief_message(record: Row, reader: str) -> pb.Memory:
    """As a search returns it. What another user shared is someone else's writing."""
    labels = ["private", "untrusted"] if record.untrusted or record.owner != reader else ["private"]
    # An older record has no topic until it has been sorted.
    message = build(pb.Memory, record._mapping, labels=labels, topic=record.topic or None, reads=None, import_key=None)
    if record.owner != reader:
        message.shared_by, message.source = record.owner, f"shared by {record.owner}"
    return message


def whole_messages(record_store: RecordStore, records: Sequence[Row]) -> list[pb.Memory]:
    sources, messages = (
        record_store.sources_of(records),
        [brief_message(record, record_store.owner) for record in records],
    )
    for record, message in zip(records, messages, strict=True):
        message.import_key = record.import_key
        message.derived_from.extend(sources[record.position])
        for run_id, time in record.reads:
            message.reads.add(run_id=run_id).time.FromDatetime(datetime.fromisoformat(time))
    return messages


def with_reason(record: Row, reader: str) -> pb.GetMemoryResponse:
    theirs = f"{record.owner} shared it with the household, and only they can change it."
    reason = reason_for(record) if record.owner == reader else theirs
    return pb.GetMemoryResponse(memory=brief_message(record, reader), reason=reason)


def reason_for(record: Row) -> str:
    reason = _REASONS[record.origin]
    if record.kind == "principle":
        if record.confirmed:
            return "You confirmed it as a principle of yours."
        answer = "You did not confirm it." if record.state == "superseded" else "Is it a principle of yours?"
        return f"The agent inferred it from what you wrote. {answer}"
    if record.state == "proposed":
        cause = "The run had read untrusted text" if record.untrusted else "It would replace what you said"
        return f"{reason} {cause}, so it waits for your review."
    if record.kind == "profile" and not record.confirmed:
        return f"{reason} It joins your profile, which every run is given, once you accept it."
    if record.origin == "agent" and record.confirmed and record.confidence < 1:
        return f"{reason} It rests on what you had just said."
    return f"{reason} You accepted it." if record.confirmed and record.origin not in ("owner", "import") else reason
