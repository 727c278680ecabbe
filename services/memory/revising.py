"""What the owner does to a record: corrects it, answers for it, or forgets it."""

from dataclasses import dataclass
from typing import Any

from housekey.common.database import Row
from housekey.common.errors import StateError
from housekey.common.times import now
from housekey.memory.forgettings import Forgettings
from housekey.memory.ledger import Ledger
from housekey.memory.withdrawal import containing, echoes_of, history_of, retract, supersede, withdraw

_MAX_SIMILAR = 20
_NOT_COPIED = ("position", "id", "import_key")


@dataclass(frozen=True)
class Forgotten:
    texts: list[str]
    erased_ids: list[str]
    similar_ids: list[str]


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
    withdrawn = retract(ledger, record)
    copied = {name: value for name, value in record._asdict().items() if name not in _NOT_COPIED}
    (earlier,) = ledger.add(copied | {"state": "superseded", "superseded_by": record.id, "conflicts_with": ""})
    ledger.tie(earlier, ledger.sources_of([record])[record.position])
    ledger.tie(record, [])
    ledger.mark((row.position for row in ledger.having("conflicts_with", [record.id])), conflicts_with="")
    # A turn keeps its place in its conversation.
    time = record.time if record.kind == "episode" else now()
    source = record.source if record.origin == "import" else "owner"
    return ledger.update(record, **_vouched_for(record), text=text, origin="owner", source=source, time=time), withdrawn


def review(ledger: Ledger, record: Row, answer: str) -> None:
    rivals = ledger.having("id", [record.conflicts_with]) if record.conflicts_with else []
    if answer != "reject":
        ledger.update(record, **_vouched_for(record))
        for rival in rivals if answer == "accept" else ():
            supersede(ledger, rival, record.id)
    elif record.state == "proposed":
        withdraw(ledger, [record])
        ledger.erase([record])
    elif rivals:
        supersede(ledger, record, rivals[0].id)
    else:
        raise StateError(f"{record.id} is no proposal and in no conflict; `housekey memory forget` erases it.")


def forget(ledger: Ledger, record: Row) -> Forgotten:
    versions = [record, *history_of(ledger, record)]
    # Turns that were set aside with an earlier version go too, but they are no versions of the text.
    own = [row for row in versions if row is record or row.origin not in ("conversation", "upkeep")]
    gone = {row.id: row for row in versions}
    for version in own:
        gone |= {row.id: row for row in echoes_of(ledger, version)}
        if version.origin in ("owner", "agent"):  # the exchange that it came from says the same in other words
            gone |= {row.id: row for row in ledger.having("source", [version.source]) if row.origin == "conversation"}
    withdrawn = withdraw(ledger, list(gone.values()))
    ledger.erase(gone.values())
    Forgettings(ledger).add([*gone.values(), *withdrawn], [(row.id, row.text) for row in own])
    similar = [row.id for row in containing(ledger, record.text)][:_MAX_SIMILAR]
    return Forgotten(list(dict.fromkeys(row.text for row in own)), [*gone, *(row.id for row in withdrawn)], similar)
