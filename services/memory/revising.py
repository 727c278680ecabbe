"""What the owner does to a record: corrects it, says who may use it, answers for it, or restores it."""

from typing import Any

from housekey.common.database.engine import Row
from housekey.common.errors import StateError
from housekey.common.times import now
from housekey.memory.store import RecordStore
from housekey.memory.tables import CORE_KINDS, memories
from housekey.memory.withdrawal import derived_from, echoes_of, retract, supersede, withdraw

AWAITS_REVIEW = (
    (memories.c.state == "proposed")
    | (memories.c.conflicts_with != "")
    | ((memories.c.state == "current") & memories.c.kind.in_(CORE_KINDS) & ~memories.c.confirmed)
)
_NOT_COPIED = ("position", "id", "import_key")
# The strictest last.
_USES = ("automatic", "on-request", "owner-only")


def _is_inferred(record: Row) -> bool:
    return bool(record.kind == "principle" and record.origin == "upkeep")


def _vouched_for(record: Row) -> dict[str, Any]:
    """The owner has seen the whole text and stands by it, which clears `untrusted`."""
    values = {"state": "current", "untrusted": False, "confirmed": True, "confidence": 1.0, "upkeep": "due"}
    lapse = {"expire_time": None} if record.state == "proposed" else {}
    if _is_inferred(record):
        values |= {"origin": "owner", "source": "owner", "time": now(), "use": "automatic"}
    return values | lapse | {"superseded_by": "", "conflicts_with": ""}


def correct(record_store: RecordStore, record: Row, text: str) -> tuple[Row, list[Row]]:
    """Returns the record, and what was withdrawn. The old text moves to a record of its own, in the history."""
    if record.state == "superseded":
        successor = f"; correct {record.superseded_by} instead" if record.superseded_by else ""
        raise StateError(f"{record.id} is history{successor}.")
    if text == record.text:
        return record_store.update(record, **_vouched_for(record)), []
    copied = {name: value for name, value in record._asdict().items() if name not in _NOT_COPIED}
    history = {"state": "superseded", "superseded_by": record.id, "conflicts_with": "", "retract_time": now()}
    (earlier,) = record_store.add(copied | history)
    record_store.tie(earlier, record_store.sources_of([record])[record.position])
    # A wrong guess says nothing against the notes that it was drawn from.
    withdrawn = [] if _is_inferred(record) else retract(record_store, record, text, earlier.id)
    if record.kind != "principle":
        record_store.tie(record, [])
    record_store.mark((row.position for row in record_store.having("conflicts_with", [record.id])), conflicts_with="")
    # A turn keeps its place in its conversation.
    time = record.time if record.kind == "episode" else now()
    source = record.source if record.origin == "import" else "owner"
    values = _vouched_for(record) | {"text": text, "origin": "owner", "source": source, "time": time}
    return record_store.update(record, **values), withdrawn


def set_use(record_store: RecordStore, record: Row, use: str, scope: str) -> tuple[Row, int]:
    """Returns the record, and how many others were restricted with it."""
    if record.state == "superseded":
        raise StateError(f"{record.id} is history, which no model gets.")
    if scope == "shared" and record.state == "proposed":
        raise StateError(f"{record.id} waits for your review, so it cannot be shared yet.")
    others = []
    if _USES.index(use) > _USES.index(record.use):
        echoes, _ = echoes_of(record_store, record)
        others = [*echoes, *derived_from(record_store, [record, *echoes])]
        others = [row for row in others if _USES.index(use) > _USES.index(row.use)]
    for row in others:
        record_store.update(row, use=use)
    return record_store.update(record, use=use, scope=scope), len(others)


def review(record_store: RecordStore, record: Row, answer: str) -> None:
    rivals = record_store.having("id", [record.conflicts_with]) if record.conflicts_with else []
    if answer != "reject":
        record_store.update(
            restore(record_store, record) if record.state == "superseded" else record, **_vouched_for(record)
        )
        for rival in rivals if answer == "accept" else ():
            supersede(record_store, rival, record)
    elif _is_inferred(record):  # it is kept, so that the owner is not asked again
        record_store.update(record, state="superseded", expire_time=None)
    elif rivals and record.state != "proposed":
        supersede(record_store, record, rivals[0])
    elif record_store.where(memories.c.id == record.id, AWAITS_REVIEW):
        withdraw(record_store, [record])
        record_store.erase([record])
    else:
        raise StateError(f"{record.id} does not wait for review; `housekey memory forget` erases it.")


def restore(record_store: RecordStore, record: Row) -> Row:
    """It is trusted no more than it was."""
    if record.state != "superseded":
        raise StateError(f"{record.id} is not superseded, so there is nothing to restore.")
    turns = [
        row for row in record_store.having("superseded_by", [record.id]) if row.origin in ("conversation", "upkeep")
    ]
    withdraw(record_store, turns, rebuild=False)
    for turn in record_store.having("id", (row.id for row in turns)):
        record_store.update(turn, state="current", superseded_by="")
    # A proposal that the owner never accepted may have been superseded too.
    state = "proposed" if _is_inferred(record) or (record.origin == "agent" and record.untrusted) else "current"
    return record_store.update(record, state=state, superseded_by="", upkeep="due")
