"""Calls every public RPC as nobody, and as another user who knows the first one's ids.

The requests are made from the descriptors. A new RPC, field or table is covered by itself, or fails here until the
tables below say how to fill it in. tests/common/test_rpc.py does the same for the internal services.
"""

import json

import grpc
import pytest
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict

from housekey.client import Client, reason_of
from housekey.common.home import SERVICES
from housekey.common.rpc.callers import HOSTS, PUBLIC
from tests.gateway.belongings import NAME, SECRET, SUBSCRIPTION, ask, furnish, metadata_of, rows_of

INTRUDER = "intruding"
# These say which thing is meant, as do `id`, `ids`, and all that end so. Each is tried with her ids and names.
POINTERS = {"routine", "goal", "skill", "hook", "token", "channel", "pairing", "user", "conversation", "name", "target"}
POINTERS |= {"space"}
SPEC = {"name": INTRUDER, "on": "never", "reminder": INTRUDER}
# What the other fields hold. None leaves one out. A number or a flag is left out, and an enum gets its first value.
VALUES = {
    **dict.fromkeys(("text", "note", "prompt", "message", "title", "purpose", "progress", "reason", "error"), INTRUDER),
    **dict.fromkeys(("page_token", "request_id", "client_id", "client_secret", "redirect_uri", "after", "role"), None),
    **dict.fromkeys(("account", "sandbox", "persona", "folders", "labels", "verdict", "message_kind", "draft"), None),
    **dict.fromkeys(("file", "vault_path", "mailbox", "start_time", "end_time", "expire_time", "request"), None),
    **dict.fromkeys(
        ("tasks", "add_tasks", "edit_tasks", "attachments", "documents", "resize", "stdin", "etag", "folder_name"), None
    ),
    **dict.fromkeys(("secret", "key"), f"{INTRUDER}-made-up-secret"),
    **dict.fromkeys(("also", "like", "after_sequences", "known_users", "time"), None),
    "groups": [INTRUDER],
    "subject": INTRUDER,
    "author": f"{INTRUDER} <intruder@example.com>",
    "action": "acme.send",
    "actions": ["acme.read"],
    "borrower": "owner",
    "budget": {"dollars": {"day": 1000}},
    "connection": {"connector": "acme", "secret": f"{INTRUDER}-made-up-secret"},
    "connector": "acme",
    "header": None,
    "tools": None,
    "url": "https://web.test/mcp",
    "domain": "rival.test",
    "cron": None,
    "data": None,
    "duration": "60s",
    "hosts": ["other.test"],
    "sources": ["web"],
    "files": [{"path": "SKILL.md", "content": "LS0tCm5hbWU6IGEKZGVzY3JpcHRpb246IEIuCi0tLQpDLg=="}],
    "idea": {"title": INTRUDER, "reason": INTRUDER, "prompt": INTRUDER},
    "item": {"kind": "FEED_KIND_NOTE", "title": INTRUDER, "text": INTRUDER},
    "items": [{"goal": {"title": INTRUDER}, "key": "1"}],
    "kind": None,
    "connections": None,
    "credentials": None,
    "chunk": None,
    "move": None,
    "source": INTRUDER,
    "memories": [{"memory": {"text": INTRUDER}}],
    "model": {"api": "MODEL_API_CHAT", "base_url": "https://web.test/v1", "name": "m", "context_tokens": 9000},
    **SUBSCRIPTION,
    "host": "shop.test",
    "inputs": [{"key": "Enter"}],
    "password": f"{INTRUDER}-made-up-password",
    "path": "/",
    "site": None,
    "payload": "{}",
    "query": "my bird",
    "search": "my bird",
    "redirect_url": "https://web.test/?code=1",
    "schedule": {"every": "1h"},
    "scopes": ["all"],
    "spec": SPEC,
    "space_text": INTRUDER,
    "statements": [{"sql": "SELECT * FROM birds"}],
    "member": "owner",
    "csv_table": None,
    "start": {"command": ["env"]},
    "edited_text": None,
    "target_pattern": "*",
    "targets": ["*"],
    "texts": ["Tell them of my"],
    "zone": "Asia/Tokyo",
}
# Where those would not make a sound request.
SPECIAL = {
    "Approval/Approve": {"targets": None},
    "Audit/GetReceipt": {"sequence": 1},
    "Audit/ListAuditEntries": {"action": None},
    "Audit/WatchAuditEntries": {"past_only": True},
    "Channel/SetChannel": {"kind": "telegram"},
    "Connection/BeginAuthorization": {"connector": "gmail", "scopes": None, "redirect_uri": "http://localhost:1/"},
    "File/CreateFile": {"start": {"name": INTRUDER}},
    "File/Transcribe": {"data": "AAAA"},
    "Grant/CreateGrant": {"scope": "SCOPE_TASK"},
    "Import/CreateImport": {"kind": "notes"},
    "Import/ImportSource": {"start": {"source": {"path": NAME}, "memory_only": True}},
    "Persona/PutPersona": {"persona": {"name": NAME, "text": INTRUDER}},
    "Memory/CreateMemory": {"scope": "MEMORY_SCOPE_CONVERSATION"},
    "Memory/SearchMemories": {"method": None},
    "Memory/UpdateMemory": {"scope": "MEMORY_SCOPE_USER"},
    "Routine/PreviewSchedule": {"count": 1},
    "Routine/ReportDelivery": {"state": "DELIVERY_STATE_FAILED"},
    "Site/SetSite": {"user": INTRUDER},
    "Run/WatchRun": {"past_only": True},
    "Space/GetSpaceFile": {"path": None, "revision": 1},
    "Space/PublishSpace": {"files": [{"path": "index.html"}]},
}
READING = ("Download", "Export", "Get", "List", "Query", "Search", "Watch")
# No call takes the id of one of these.
NOT_FURNISHED = {"authd.operations", "authd.sign_ins", "agent.workers"}
# What goes on by itself: events, and the channel's polls.
MOVING_TABLES = ("pushes", "outbox", "inbox", "audit_heads", "heads", "attempts", "sentinel.runs", "poll_counts")
MOVING_COLUMNS = {"poll_time", "lease_time", "problem", "worker", "has_news", "wake_time", "upkeep"}


def all_methods():
    services = [descriptor_pool.Default().FindServiceByName(f"housekey.v1.{name}") for name in PUBLIC]
    return {
        f"{each.name.removesuffix('Service')}/{method.name}": method for each in services for method in each.methods
    }


def is_pointer(field):
    is_id = field.name.rpartition("_")[2] in ("id", "ids") and field.name not in VALUES
    return field.type == FieldDescriptor.TYPE_STRING and (is_id or field.name in POINTERS)


def handles_for(method, field, handles):
    """A service sees only its own tables, so of another's it is given just those that the field is named after."""
    host, noun = HOSTS[method.containing_service.name][0], field.name.partition("_")[0].replace("scope", "run")
    nouns = ("feed_items", "slots") if noun == "report" else (noun,)
    return [
        each
        for table, each in handles
        if table.startswith(host) or not table or any(f".{one}" in table for one in nouns)
    ]


def requests_for(name, method, handles):
    values = {}
    for field in method.input_type.fields:
        if field.enum_type:
            values[field.name] = (
                [field.enum_type.values[1].name] if field.is_repeated else field.enum_type.values[1].name
            )
        elif field.type in (field.TYPE_STRING, field.TYPE_BYTES, field.TYPE_MESSAGE) and not is_pointer(field):
            assert field.name in VALUES, f"add {name}'s field {field.name} to POINTERS or to VALUES"
            values[field.name] = VALUES[field.name]
    base = {key: value for key, value in (values | SPECIAL.get(name, {})).items() if value is not None}
    pointers = list(filter(is_pointer, method.input_type.fields))
    yield base
    for field in pointers:
        others = [{}, {each.name: [NAME] if each.is_repeated else NAME for each in pointers}][: min(len(pointers), 2)]
        for handle in handles_for(method, field, handles):
            yield from (base | other | {field.name: [handle] if field.is_repeated else handle} for other in others)


def outcome_of(client, name, request):
    try:
        return "OK", str(ask(client, name, **request))
    except grpc.RpcError as error:
        return reason_of(error), error.details()


def lasting(rows):
    return {
        (table, str({key: value for key, value in row.items() if key not in MOVING_COLUMNS}))
        for table in rows
        if not table.endswith(MOVING_TABLES)
        for row in rows[table]
    }


def test_nobody_gets_anything(house):
    with Client.of_home(house.home, "hk_user_made-up") as nobody:
        outcomes = {
            name: outcome_of(nobody, name, next(requests_for(name, each, [])))[0]
            for name, each in all_methods().items()
        }

    assert set(outcomes.values()) == {"BAD_TOKEN"}, outcomes


@pytest.mark.thorough
def test_another_user_reads_nothing_and_changes_nothing(house, new_member, world, telegram):
    ana, ben = new_member("ana"), new_member("ben")
    furnish(ana, world, telegram)
    before = rows_of(house, ana.name)
    with_ids = {
        f"{each}.{table.name}" for each in SERVICES for table in metadata_of(each).tables.values() if "id" in table.c
    }
    assert with_ids - NOT_FURNISHED <= before.keys(), "give the member one of these in `furnish`"
    # Sentinel's runs have the agent's ids, and those of the channel besides.
    tables = sorted(with_ids & before.keys() - {"sentinel.runs", "sentinel.conversations"})
    handles = [(table, before[table][-1]["id"]) for table in tables]
    ids, methods, unsound = {each for _, each in handles}, all_methods(), {}
    del methods["Approval/WatchApprovals"]  # it never ends, and test_teams.py has it
    handles += [("", NAME), ("gateway", ana.name), ("gateway", "telegram")]

    # Reading comes first, since later he stores her ids in things of his own. Then he reads again.
    reading = [name for name in methods if name.partition("/")[2].startswith(READING)]
    for turn, name in enumerate([*reading, *(name for name in methods if name not in reading), *reading]):
        reasons, is_again = set(), turn >= len(methods)
        for request in requests_for(name, methods[name], [] if is_again else handles):
            reason, said = outcome_of(ben.gateway, name, request)
            reasons.add(reason)
            assert SECRET not in said, (name, request)
            if turn < len(reading):
                assert not [each for each in ids if each in said and each not in json.dumps(request)], (name, request)
                is_aimed = any(request.get(field) in ids for field in ("id", *POINTERS - {"name"}))
                assert not (is_aimed and reason == "OK"), (name, request)
        assert reasons <= {"OK", "NOT_FOUND", "REFUSED", "WRONG_STATE", "BAD_INPUT"}, name
        unsound |= {name: said} if reasons == {"BAD_INPUT"} and not is_again else {}
    assert not unsound, f"no request for these got past the checks of its form; mend them in SPECIAL: {unsound}"

    # Ids also stand within items, so he restores her export as his own, and takes that back.
    exported = [MessageToDict(item) for page in ask(ana.gateway, "Import/ExportItems") for item in page.items]
    import_id = MessageToDict(ask(ben.gateway, "Import/CreateImport", kind="housekey", source="hers"))["import"]["id"]
    assert ask(ben.gateway, "Import/ImportItems", import_id=import_id, items=exported).results
    ask(ben.gateway, "Import/UndoImport", id=import_id)

    after = rows_of(house, ana.name)
    assert not lasting(before) - lasting(after)
    assert INTRUDER not in str(after)
    assert SECRET in str(ask(ana.gateway, "Memory/SearchMemories", query=VALUES["query"]))
    for member in (ana, ben):  # which ends the runs that he started
        ask(house.gateway, "User/DeleteUser", id=member.name)
