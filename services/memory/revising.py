"""What the owner does to a record: corrects it, answers for it, or restores it."""

from typing import Any

from housekey.common.database import Row
from housekey.common.errors import StateError
from housekey.common.times import now
from housekey.memory.ledger import Ledger
from housekey.memory.tables import memories
from housekey.memory.withdrawal import retract, supersede, withdraw

AWAITS_REVIEW = (
    (memories.c.state == "proposed")
    | (memories.c.conflicts_with != "")
    | ((memories.c.state == "current") & (memories.c.kind == "profile") & ~memories.c.confirmed)
)
_NOT_COPIED = ("position", "id", "import_key")


def _vouched_for(record: Row) -> dict[str, Any]:
    """The owner has seen the whole text and stands by it, which clears `untrusted`."""
    values = {"state": "current", "untrusted": False, "confirmed": True, "confidence": 1.0, "upkeep": "due"}
    lapse = {"expire_time": None} if record.state == "proposed" else {}
    return values | lapse | {"superseded_by": "", "conflicts_with": ""}


def correct(ledger: Ledger, record: Row, text: str) -> tuple[Row, list[Row]]:
    """Returns the record, and what was withdrawn. The old text moves to a record of its own, in the history."""
    if record.state == "superseded":
        successor = f"; correct {record.superseded_by} instead" if record.superseded_by else ""
        raise StateError(f"{record.id} is history{successor}.")
    if text == record.text:
        return ledger.update(record, **_vouched_for(record)), []
    copied = {name: value for name, value in record._asdict().items() if name not in _NOT_COPIED}
    history = {"state": "superseded", "superseded_by": record.id, "conflicts_with": "", "retract_time": now()}
    (earlier,) = ledger.add(copied | history)
    ledger.tie(earlier, ledger.sources_of([record])[record.position])
    withdrawn = retract(ledger, record, text, earlier.id)
    ledger.tie(record, [])
    ledger.mark((row.position for row in ledger.having("conflicts_with", [record.id])), conflicts_with="")
    # A turn keeps its place in its conversation.
    time = record.time if record.kind == "episode" else now()
    source = record.source if record.origin == "import" else "owner"
    return ledger.update(record, **_vouched_for(record), text=text, origin="owner", source=source, time=time), withdrawn


def review(ledger: Ledger, record: Row, answer: str) -> None:
    rivals = ledger.having("id", [record.conflicts_with]) if record.conflicts_with else []
    if answer != "reject":
        ledger.update(restore(ledger, record) if record.state == "superseded" else record, **_vouched_for(record))
        for rival in rivals if answer == "accept" else ():
            supersede(ledger, rival, record)
    elif rivals and record.state != "proposed":
        supersede(ledger, record, rivals[0])
    elif ledger.where(memories.c.id == record.id, AWAITS_REVIEW):
        withdraw(ledger, [record])
        ledger.erase([record])
    else:
        raise StateError(f"{record.id} does not wait for review; `housekey memory forget` erases it.")


def restore(ledger: Ledger, record: Row) -> Row:
    """It is trusted no more than it was."""
    if record.state != "superseded":
        raise StateError(f"{record.id} is not superseded, so there is nothing to restore.")
    turns = [row for row in ledger.having("superseded_by", [record.id]) if row.origin in ("conversation", "upkeep")]
    withdraw(ledger, turns, rebuild=False)
    for turn in ledger.having("id", (row.id for row in turns)):
        ledger.update(turn, state="current", superseded_by="")
    # A proposal that the owner never accepted may have been superseded too.
    state = "proposed" if record.origin == "agent" and record.untrusted else "current"
    return ledger.update(record, state=state, superseded_by="", upkeep="due")
