"""Gives a member one of everything, and reads back their rows from every table of every service."""

import base64
import importlib

import sqlalchemy as sa
import sqlcipher3
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.json_format import ParseDict

from housekey.common.database.engine import Time
from housekey.common.home import SERVICES
from housekey.common.times import now
from tests.support.at_rest import stored
from tests.support.model import call, shell
from tests.support.spaces import publish
from tests.support.stack import eventually
from tests.support.world import API

# Every text of theirs holds the first. The second names those of their things that have a name.
SECRET, NAME = "zebrafinch", "theirs"
SKILL = f"---\nname: {NAME}\ndescription: About the {SECRET}.\n---\nFeed the {SECRET}."
SUBSCRIPTION = {"endpoint": "https://web.test/push", "auth": "A" * 22}
SUBSCRIPTION["p256dh"] = "BOAEDBrq7RHq7AtMu_kW6oFLPkMsEuDUHaVHmwC2qBChg1KgG7vP6H2lAzut21d7D4HG3HGODV78tD0gx8DXuXM"


def metadata_of(service):
    return importlib.import_module(f"housekey.{service}.tables").metadata


def method_named(name):
    service, _, method = name.partition("/")
    return descriptor_pool.Default().FindServiceByName(f"housekey.v1.{service}Service").methods_by_name[method]


def ask(client, name, /, **fields):
    """Calls any RPC, such as `Goal/CreateGoal`. A stream is read to its end."""
    method = method_named(name)
    kind = f".{method.containing_service.name}Stub"
    stub = next(getattr(client, each) for each, named in type(client).__annotations__.items() if named.endswith(kind))
    request = ParseDict(fields, message_factory.GetMessageClass(method.input_type)())
    response = getattr(stub, method.name)(iter([request]) if method.client_streaming else request)
    return list(response) if method.server_streaming else response


def rows_of(stack, owner):
    """By service and table. The tables are those in the files, so one that the metadata lacks counts too."""
    found = {}
    for service in SERVICES:
        with stored(stack.home, service) as database:
            database.row_factory = sqlcipher3.Row
            owned = "SELECT m.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE c.name = 'owner'"
            for (table,) in database.execute(owned).fetchall():
                if rows := database.execute(f'SELECT * FROM "{table}" WHERE owner = ?', [owner]).fetchall():
                    found[f"{service}.{table}"] = list(map(dict, rows))
    return found


def furnish(member, world, telegram):
    """It ends with a run that waits for an approval and for an answer."""
    client, model = member.gateway, member.stack.model
    member.connect("acme", f"{SECRET}-{world.token}")
    member.add_telegram(telegram)
    member.pair_telegram(telegram, 7)
    ask(client, "Channel/CreatePairingCode", channel="telegram")
    ask(client, "Token/CreateToken", name=NAME, scopes=["read"])
    ask(client, "Memory/CreateMemory", text=f"My bird is a {SECRET}.")
    ask(client, "Grant/CreateGrant", action="web.write", targets=[f"web.test/{SECRET}"])
    ask(client, "Grant/SetMark", target=NAME, kind="MARK_KIND_OWN")
    ask(
        client,
        "Delegation/CreateDelegation",
        borrower="owner",
        connector="acme",
        actions=["acme.read"],
        duration="900s",
    )
    (file := member.stack.folder / f"{SECRET}.txt").write_text(SECRET)
    client.upload(file)
    publish(client, NAME, {"index.html": SECRET, "migrations/001.sql": f"CREATE TABLE birds AS SELECT '{SECRET}'"})
    ask(client, "Import/CreateImport", kind="notes", source=SECRET)
    ask(client, "Persona/PutPersona", persona={"name": NAME, "text": SECRET})
    ask(client, "User/CreateSignInLink")
    ask(client, "User/SetZone", zone="Europe/Berlin")
    ask(client, "Goal/CreateGoal", title=NAME, purpose=SECRET)
    ask(client, "Idea/CreateIdea", idea={"title": SECRET, "reason": SECRET, "prompt": SECRET})
    ask(client, "Feed/CreateFeedItem", item={"kind": "FEED_KIND_NOTE", "title": SECRET, "text": SECRET})
    files = [{"path": "SKILL.md", "content": base64.b64encode(SKILL.encode()).decode()}]
    ask(client, "Skill/PutSkill", files=files)
    ask(client, "Trigger/CreateHook", name=NAME, kind="HOOK_KIND_GITHUB")
    ask(client, "Push/SetPushDevice", **SUBSCRIPTION)
    ask(client, "Site/SetSite", host="shop.test", user=SECRET, password=f"{SECRET}-password")
    event = ask(client, "Trigger/PublishEvent", name="bird.seen", payload=f'{{"bird": "{SECRET}"}}').event
    # Only an unreadable webhook or a failed run makes one.
    columns = "owner, create_time, id, event_id, routine_id, reason"
    letter = f"INSERT INTO dead_letters ({columns}) VALUES (?, datetime(), ?, ?, '', ?)"
    member.sql("scheduler", letter, member.name, f"ded_{member.name}", event.id, SECRET)
    ask(client, "Routine/CreateRoutine", spec={"name": NAME, "on": "never", "reminder": SECRET, "channel": "notices"})
    ask(client, "Routine/RunRoutine", routine=NAME)

    writes = f'curl -s https://web.test/{SECRET} -d x; curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN"'
    question = call("ask_owner", question=f"Which {SECRET}?")
    model.moves.append(shell(f"echo {SECRET} > note; {writes} -d {SECRET}") | {"beside": [question]})
    telegram.write(7, f"Tell them of my {SECRET}.")
    telegram.await_message("acme.send waits")
    telegram.await_message(f"Which {SECRET}?")

    def is_at_rest():
        rows = rows_of(member.stack, member.name)
        states = {
            row.get("delivery") or row["state"]
            for name in ("agent.runs", "gateway.outgoing", "scheduler.slots", "authd.effects")
            for row in rows[name]
        }
        return states == {"parked", "sent", "delivered", "done"} and rows["gateway.incoming"][-1]["awaits_reply"]

    eventually(is_at_rest)


def fill_every_table(metadata, owner, connection):
    samples = {sa.JSON: [], Time: now(), sa.Boolean: False, sa.Integer: len(owner), sa.Float: 1, sa.Text: owner}
    rows = {}
    for table in metadata.sorted_tables:
        values = {}
        for column in (each for each in table.c if each.name != "position"):
            blob = [1.0] if column.name == "vector" and connection.dialect.name == "postgresql" else b"1"
            values[column.name] = next(
                (value for kind, value in samples.items() if isinstance(column.type, kind)), blob
            )
            for key in column.foreign_keys:
                is_own = key.column.table is table
                values[column.name] = None if is_own else rows[key.column.table]._mapping[key.column.name]
        rows[table] = connection.execute(table.insert().returning(table), values).one()
