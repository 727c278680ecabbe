"""Repeated polls and a page's own requests are counted, and each day's count joins the chain as one entry."""

import hashlib
import json
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy.engine import Connection

from housekey.common.times import now
from housekey.sentinel.audit import chain
from housekey.sentinel.tables import poll_counts

PERIOD = timedelta(days=1)


def _key_of(details: dict[str, Any]) -> str:
    """Covers all that the entry would say, but for the time, the run, a cursor, and the digest of headers and body."""
    judged = details["input"]
    run, request = judged["run"] | {"id": "", "conversation": ""}, judged["request"] | {"digest": ""}
    request["query"] = {name: values for name, values in request["query"].items() if name != "since"}
    alike = details | {"run_id": "", "input": judged | {"time_ms": 0, "run": run, "request": request}}
    return hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest()


def record(connection: Connection, owner: str, details: dict[str, Any]) -> None:
    _count(connection, owner, _key_of(details), details)


def record_for_page(connection: Connection, owner: str, details: dict[str, Any], page: str) -> None:
    """By run, page, host, action and verdict."""
    alike = [details["run_id"], page, details["input"]["request"]["host"], details["action"]]
    key = f"{details['verdict']}:{hashlib.sha256(json.dumps(alike).encode()).hexdigest()}"
    _count(connection, owner, key, details | {"page": page})


def _count(connection: Connection, owner: str, key: str, details: dict[str, Any]) -> None:
    """The first of its kind is a decision like any other."""
    counting = poll_counts.update().filter_by(owner=owner, key=key)
    if not connection.execute(counting.values(repeats=poll_counts.c.repeats + 1, last_time=now())).rowcount:
        row = {"owner": owner, "key": key, "action": details["action"], "targets": list(details["targets"])}
        row["first_entry"] = chain.append(connection, owner, "decision", details)
        connection.execute(poll_counts.insert(), row)


def close(connection: Connection, owner: str, begun_before: datetime) -> None:
    ending = poll_counts.delete().where(poll_counts.c.owner == owner, poll_counts.c.create_time < begun_before)
    for row in sorted(connection.execute(ending.returning(poll_counts)), key=lambda row: row.position):
        if row.repeats:
            verdict = row.key.rpartition(":")[0] or "allow"
            details = {"action": row.action, "targets": row.targets, "verdict": verdict, "count": row.repeats}
            details |= {"first_entry": row.first_entry, "last_time": row.last_time.isoformat()}
            chain.append(connection, owner, "polls", details)
