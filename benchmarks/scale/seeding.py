"""One user is made through the RPCs, and the others are copies of that user's rows, sealed and signed afresh."""

import asyncio
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import nats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from psycopg.rows import dict_row
from psycopg.types.json import set_json_loads

from benchmarks.scale.cluster import Cluster
from benchmarks.scale.outside import ACME, SHARED_BOT
from housekey.agent.tables import runs
from housekey.authd.vault.sealing import Secret, VaultKey
from housekey.authd.vault.store import Account, _name
from housekey.common.bus.connection import ANCHOR_BUCKET
from housekey.formats.receipts import checkpoint_text, details_hash, link_hash
from housekey.gateway.users.accounts import digest
from housekey.memory.retrieval.word_index import tags_of
from housekey.sentinel.audit.anchors import name_of
from housekey.sentinel.audit.chain import link_of
from housekey.sentinel.permissions.grants import _key
from housekey.v1.channels_pb2 import CreatePairingCodeRequest, SetChannelRequest
from housekey.v1.connections_pb2 import SetConnectionRequest
from housekey.v1.grants_pb2 import CreateGrantRequest
from housekey.v1.memory_pb2 import CreateMemoryRequest
from housekey.v1.routines_pb2 import CreateRoutineRequest, RoutineSpec, Schedule
from housekey.v1.runs_pb2 import RUN_STATE_SUCCEEDED
from housekey.v1.tokens_pb2 import CreateTokenRequest, CreateUserRequest
from housekey.v1.vocabulary_pb2 import SCOPE_ALWAYS
from tests.support.stack import eventually

type Rows = dict[str, list[dict[str, Any]]]

FIRST, FIRST_SENDER, REMINDER = "user0", 1000, "Water the plants."
_TOPICS = ("tea", "trains", "gardens", "chess", "rowing", "poems", "bread", "maps", "jazz", "owls")
_TARGETS = [f"{ACME}/{path}" for path in ("messages", "messages/a", "messages/b")]
_POSITIONS, _ROWS_EACH = ("position", "record", "rowid", "grant_position"), 1000
# In the order in which they were made, so that a row comes after those that it names.
_TABLES = """SELECT attrelid::regclass::text FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
    WHERE attname = 'owner' AND relkind = 'r' AND relname NOT IN ('outbox', 'inbox') ORDER BY pg_class.oid"""


def token_of(number: int) -> str:
    return f"hk_user_{number:043}"


def add_bot(cluster: Cluster, token: str, bot: int, is_shared: bool = False) -> None:
    request = SetChannelRequest(kind="telegram", shared=is_shared)
    request.credentials.add(connector="telegram", secret=f"{bot}:made-up-token-of-a-bot-{bot:012}")
    with cluster.client(token, bot) as client:
        client.channels.SetChannel(request)


def make_first_user(cluster: Cluster) -> None:
    """With a connection, three routines, three grants, ten memories, a chat with the operator's bot and one run."""
    add_bot(cluster, "", int(SHARED_BOT), is_shared=True)
    with cluster.client() as operator:
        operator.users.CreateUser(CreateUserRequest(id=FIRST))
        token = operator.tokens.CreateToken(CreateTokenRequest(name="own", scopes=["all"], user=FIRST)).secret
    with cluster.client(token) as client:
        client.connections.SetConnection(SetConnectionRequest(connector="acme", secret="made-up-token-for-acme"))
        for number, target in enumerate(_TARGETS):
            client.grants.CreateGrant(CreateGrantRequest(action="acme.send", targets=[target], scope=SCOPE_ALWAYS))
            schedule = Schedule(cron=f"0 {8 + number} * * {(datetime.now(UTC).isoweekday() + 3) % 7}")
            work = {"prompt": "Send the news about trains."} if number else {"reminder": REMINDER}
            spec = RoutineSpec(name=f"routine{number}", schedule=schedule, **work)
            client.routines.CreateRoutine(CreateRoutineRequest(spec=spec))
        for topic in _TOPICS:
            client.memory.CreateMemory(CreateMemoryRequest(text=f"I have long been fond of {topic}."))
        code = client.channels.CreatePairingCode(CreatePairingCodeRequest(channel="telegram")).code
        cluster.outside.write_to_bot(FIRST_SENDER, code)
        run = client.wait(client.start("Send the news about tea.").id)
        assert run.state == RUN_STATE_SUCCEEDED, (run.error, cluster.outside.last_failure)
    for condition in (
        "SELECT count(*) FROM gateway.outgoing WHERE state = 'sent'",
        "SELECT count(*) FROM sentinel.audit_heads JOIN sentinel.audit_checkpoints USING (owner, sequence)"
        f" WHERE owner = '{FIRST}'",
        "SELECT bool_and(released) FROM agent.runs",
        "SELECT bool_and(embedded_with <> '') FROM memory.memories",
    ):
        eventually(lambda: cluster.ask(condition), 120)  # noqa: B023


def copy_users(cluster: Cluster, numbers: range) -> None:
    """While the services are stopped."""
    set_json_loads(bytes.decode, reader := cluster.database.cursor(row_factory=dict_row))
    tables = [name for (name,) in cluster.database.execute(_TABLES)]
    first = {name: reader.execute(f"SELECT * FROM {name} WHERE owner = '{FIRST}'").fetchall() for name in tables}
    first = {name: rows for name, rows in first.items() if rows}
    own_id = re.compile("|".join({row["id"] for rows in first.values() for row in rows if "id" in row}))
    copies = [_copy_of(cluster, first, own_id, number) for number in numbers]
    for table, rows in first.items():
        with cluster.database.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in (row for each in copies for row in each[table]):
                copy.write_row(list(row.values()))
        if "position" in rows[0]:
            cluster.ask(f"SELECT setval(pg_get_serial_sequence('{table}', 'position'), {numbers.stop * _ROWS_EACH})")
    # The first user's token is not kept.
    cluster.database.execute("UPDATE gateway.tokens SET digest = %s WHERE owner = %s", [digest(token_of(0)), FIRST])
    cluster.database.execute("UPDATE gateway.channels SET holder = ''")
    cluster.database.execute("VACUUM ANALYZE")
    asyncio.run(_anchor(cluster.bus_url, (each["sentinel.audit_checkpoints"][0] for each in copies)))


def queue_a_run_for_each(cluster: Cluster) -> None:
    """A second one in each user's first conversation."""
    changes = {"id": "id || 'x'", "state": "'queued'", "attempt": "0", "released": "false", "end_time": "NULL"}
    names = [column.name for column in runs.c if column.name != "position"]
    columns, values = ", ".join(names), ", ".join(changes.get(name, name) for name in names)
    firsts = "SELECT DISTINCT ON (owner) * FROM agent.runs ORDER BY owner, position"
    cluster.database.execute(f"INSERT INTO agent.runs ({columns}) SELECT {values} FROM ({firsts}) AS firsts")


def _copy_of(cluster: Cluster, first: Rows, own_id: re.Pattern[str], number: int) -> Rows:
    owner = f"user{number}"

    def changed(name: str, value: Any) -> Any:
        if name in _POSITIONS:
            return value + number * _ROWS_EACH
        if isinstance(value, str) and "_" in value:
            return own_id.sub(rf"\g<0>{number}", value)
        return owner if name == "owner" else value

    rows = {table: [{name: changed(name, row[name]) for name in row} for row in its] for table, its in first.items()}
    rows["gateway.tokens"][0]["digest"] = digest(token_of(number))
    rows["gateway.pairings"][0] |= dict.fromkeys(("sender", "address"), str(FIRST_SENDER + number))
    for row in rows.get("gateway.incoming", ()):
        row["key"] += f"/{number}"
    for row in rows["memory.word_index"]:
        row["words"] = row["words"].replace(tags_of(FIRST)[0], tags_of(owner)[0])
    for row, target in zip(rows["sentinel.grant_keys"], _TARGETS, strict=True):
        row["key"] = _key(owner, "acme.send", f"={target}")
    for row in rows["authd.connections"]:
        name = _name(owner, Account(row["connector"], row["account"]), row["kind"], json.loads(row["settings"]))
        row["sealed"] = VaultKey([cluster.vault_key]).seal(Secret(f"made-up-token-of-{owner}".encode()), *name)
    previous, details = "", {row["sequence"]: row for row in rows["sentinel.audit_details"]}
    for row in sorted(rows["sentinel.audit_entries"], key=lambda row: row["sequence"]):
        row["details_hash"] = details_hash(details[row["sequence"]]["salt"], details[row["sequence"]]["details"])
        link = link_of(row | {"create_time": row["create_time"].replace(tzinfo=UTC)}, previous)
        row["hash"] = previous = link_hash(link)
    (head := rows["sentinel.audit_heads"][0])["hash"] = previous
    signed = checkpoint_text(owner, head["sequence"], previous)
    signature = Ed25519PrivateKey.from_private_bytes(cluster.audit_key).sign(signed).hex()
    checkpoint = {"owner": owner, "sequence": head["sequence"], "hash": previous, "signature": signature}
    return rows | {"sentinel.audit_checkpoints": [checkpoint]}


async def _anchor(bus_url: str, checkpoints: Iterator[dict[str, Any]]) -> None:
    async with await nats.connect(bus_url) as client:
        bucket = await client.jetstream().key_value(ANCHOR_BUCKET)
        for each in checkpoints:
            await bucket.put(name_of(each["owner"]), json.dumps(list(each.values())[1:]).encode())
