"""Searching, renaming and deleting conversations, through the whole stack."""

import os
import signal
import threading
from functools import partial

import grpc
import pytest

from housekey.client import Client, each, reason_of
from housekey.v1 import runs_pb2 as pb
from housekey.v1.memory_pb2 import MEMORY_VIEW_ALL, CreateMemoryRequest, ForgetMemoryRequest, ListMemoriesRequest
from tests.gateway.conftest import Member
from tests.support.model import Model, call, shell
from tests.support.servers import with_pgvector
from tests.support.stack import eventually

WORD = "zanzibarquince"


def chat(member, prompt, *moves, conversation=""):
    member.stack.model.moves += moves
    run = member.gateway.start(pb.CreateRunRequest(prompt=prompt, conversation_id=conversation))
    return member.gateway.wait(run.id).conversation_id


def chat_with_traces(member):
    """It leaves the word in a transcript, a workspace, a turn, a saved memory and a clean room's transcript."""
    moves = call("research", question=f"What is {WORD}?"), f"{WORD} is a jam."
    moves += shell(f"echo {WORD} > note.txt"), call("remember", text=f"The jam is {WORD}."), f"Noted: {WORD}."
    return chat(member, f"Look up {WORD}.", *moves)


def titles(member, **fields):
    return [one.title for one in each(member.gateway.runs.ListConversations, pb.ListConversationsRequest(**fields))]


def rename(member, conversation, title):
    member.gateway.runs.RenameConversation(pb.RenameConversationRequest(id=conversation, title=title))


def delete(member, conversation):
    member.gateway.runs.DeleteConversation(pb.DeleteConversationRequest(id=conversation))


def memories(member):
    return [one.text for one in each(member.gateway.memory.ListMemories, ListMemoriesRequest(view=MEMORY_VIEW_ALL))]


def holders(stack):
    """Sentinel's audit log and approvals keep what was asked of it, for their own time."""
    files = [
        path for path in stack.files() if path.is_relative_to(stack.home.state) and not path.name.startswith("sentinel")
    ]
    return {path.name.partition(".")[0] for path in files if WORD.encode() in path.read_bytes()}


@pytest.fixture
def new_house(new_stack):
    with Model() as model:

        def new_house(tables=None):
            stack = new_stack({"network.connect_to": {model.address: model.address}} | (tables or {})).up()
            stack.model = model
            return stack

        yield new_house


def test_the_commands_search_rename_and_delete(house, new_member):
    ana = new_member("ana")
    as_ana = {"env": {"HOUSEKEY_TOKEN": ana.token}}
    trip = chat(ana, "Plan the trip.", "Take the train to KÖLN, 100% of the way.")
    bills = chat(ana, "Pay the bills.", "Paid.")

    def found(text):
        return [one["id"] for one in house.json("conversations", "list", "--search", text, **as_ana)]

    assert [found(text) for text in ("köln TRIP", "the", "%", "köln bills")] == [[trip], [bills, trip], [trip], []]
    house.ok("conversations", "rename", trip, " Summer\n<b>2031</b> ", **as_ana)
    assert titles(ana) == ["Pay the bills.", "Summer <b>2031</b>"]
    assert found("summer") == [trip]
    assert "is empty" in house.refuses("conversations", "rename", trip, " ", **as_ana)
    assert "the limit is 200" in house.refuses("conversations", "rename", trip, "x" * 201, **as_ana)
    assert "at most 200" in house.refuses("conversations", "list", "--search", "x" * 201, **as_ana)
    assert "no conversation" in house.refuses("conversations", "delete", trip)

    house.ok("conversations", "delete", trip, **as_ana)
    assert titles(ana) == ["Pay the bills."]
    assert "no conversation" in house.refuses("conversations", "delete", trip, **as_ana)
    assert "no conversation" in house.refuses("conversations", "rename", trip, "Back", **as_ana)


def test_a_search_is_paged_and_counted_and_finds_a_further_message(house, new_member):
    ana = new_member("ana")
    for number in range(3):
        chat(ana, f"Note {number}.", "Fine.")
    house.model.moves += [call("ask_owner", question="Which?"), "Fine."]
    run = ana.gateway.start("Ask me.")
    eventually(lambda: ana.gateway.runs.GetRun(pb.GetRunRequest(id=run.id)).run.question)
    ana.gateway.runs.SteerRun(pb.SteerRunRequest(id=run.id, message="The turquoise one."))
    ana.gateway.wait(run.id)

    assert titles(ana, search="turquoise") == ["Ask me."]
    assert titles(ana, search="note", page_size=2) == ["Note 2.", "Note 1.", "Note 0."]
    requests = [pb.ListConversationsRequest(search=text, page_size=2) for text in ("note", "")]
    assert [ana.gateway.runs.ListConversations(request).total_size for request in requests] == [3, 4]


def test_forgetting_reaches_a_title(new_member):
    ana = new_member("ana")
    rename(ana, chat(ana, "Hello.", "Hello."), "My locker code is 481516.")
    saved = ana.gateway.memory.CreateMemory(CreateMemoryRequest(text="My locker code is 481516.")).memory
    ana.gateway.memory.ForgetMemory(ForgetMemoryRequest(id=saved.id))
    assert "481516" not in titles(ana)[0]


def test_deleting_needs_the_scope_for_memory_too(house, operator):
    conversation = chat(operator, "Hello.", "Hello.")
    token = house.ok("tokens", "create", "only-runs", "--scope", "runs")
    with Client.of_home(house.home, token) as narrow, pytest.raises(grpc.RpcError) as refusal:
        narrow.runs.DeleteConversation(pb.DeleteConversationRequest(id=conversation))
    assert reason_of(refusal.value) == "MISSING_SCOPE"
    house.ok("tokens", "revoke", "only-runs")


def test_deleting_stops_its_runs_and_leaves_nothing_on_disk(house, new_member):
    ana, is_over = new_member("ana"), threading.Event()
    kept = chat(ana, "Remember that my bike is green.", "Done.")
    conversation = chat_with_traces(ana)
    assert holders(house) == {"agent", "memory", "note"}

    def endless():
        while not is_over.wait(0.05):
            yield f"{WORD} "

    house.model.moves.append(endless())
    running, _ = (ana.gateway.start(pb.CreateRunRequest(prompt=WORD, conversation_id=conversation)) for _ in range(2))
    next(event for event in ana.gateway.watch(running.id) if event.text)
    try:
        delete(ana, conversation)
    finally:
        is_over.set()

    assert holders(house) == set()
    assert not (house.home.state / "workspaces" / conversation).exists()
    assert {run.conversation_id for run in ana.runs} == {kept}
    assert any("green" in text for text in memories(ana))
    with pytest.raises(grpc.RpcError, match="no conversation"):
        chat(ana, "Go on.", conversation=conversation)


@pytest.mark.thorough
def test_a_workspace_goes_while_a_command_writes_to_it(stack, model, sandbox):
    model.use_in(stack, shell("mkdir -p a/b; chmod 500 a; while true; do date > note.txt; sleep 0.05; done"))
    run = stack.gateway.start(pb.CreateRunRequest(prompt="Work.", sandbox=sandbox))
    workspace = stack.home.state / "workspaces" / run.conversation_id
    eventually(lambda: list(workspace.rglob("note.txt")), seconds=600)

    stack.ok("conversations", "delete", run.conversation_id)

    assert not workspace.exists()


def test_a_deletion_that_cannot_finish_reaches_memory_and_holds_up_no_other(house, new_member):
    ana = new_member("ana")
    house.model.moves += [call("remember", text="The jam is red."), "Noted."]
    request = pb.CreateRunRequest(prompt="Remember it.", attachments=[pb.Attachment(name="a", content=b"a")])
    stuck = ana.gateway.wait(ana.gateway.start(request).id).conversation_id
    ana.sql("agent", "UPDATE files SET place = 's3' WHERE owner = ?", ana.name)

    for conversation in (stuck, chat(ana, "Hello.", "Hello.")):
        with pytest.raises(grpc.RpcError, match="not erased yet"):
            delete(ana, conversation)

    assert (ana.runs, memories(ana)) == ([], [])
    ana.sql("agent", "UPDATE files SET place = 'folder' WHERE owner = ?", ana.name)
    delete(ana, chat(ana, "Hello.", "Hello."))
    assert not ana.sql("agent", "SELECT 1 FROM files WHERE owner = ?", ana.name)


def test_a_chat_app_begins_anew_after_its_conversation_was_deleted(house, new_member, telegram):
    ana = new_member("ana")
    ana.add_telegram(telegram)
    ana.pair_telegram(telegram, 31)
    house.model.moves += [call("ask_owner", question="Which colour?"), "Hello again."]
    telegram.write(31, "Paint it.")
    telegram.await_message("Which colour?")
    delete(ana, ana.runs[0].conversation_id)

    telegram.write(31, "Hello?")

    telegram.await_message("Hello again.")
    assert titles(ana) == ["Hello?"]


def test_a_title_is_exported_and_a_deleted_conversation_is_not_imported(house, new_member, tmp_path):
    ana, ben = new_member("ana"), new_member("ben")
    rename(ana, conversation := chat(ana, "Hello.", "Hello."), "Greetings")
    house.ok("export", tmp_path / "out", env={"HOUSEKEY_TOKEN": ana.token})
    delete(ana, conversation)

    for member in (ana, ben):
        house.run("import", tmp_path / "out", "--yes", env={"HOUSEKEY_TOKEN": member.token})

    assert (titles(ana), ana.runs, memories(ana)) == ([], [], [])
    assert titles(ben) == ["Greetings"]


@pytest.mark.thorough
def test_a_title_outlasts_the_first_prompt_and_goes_with_the_last(new_house):
    house = new_house()
    owner = Member(house)
    for prompt in ("Goes on.", "Is over."):
        conversation = chat(owner, prompt, "Fine.")
    chat(owner, "Later.", "Fine.", conversation=owner.runs[0].conversation_id)
    rename(owner, conversation, "Named")
    eventually(lambda: not owner.sql("agent", "SELECT 1 FROM runs WHERE NOT released"))
    house.down()
    owner.sql("agent", "UPDATE runs SET end_time = '2001-01-01 00:00:00.000000' WHERE prompt <> 'Later.'")

    owner.gateway = house.up().gateway

    eventually(lambda: not owner.runs[0].prompt)
    assert titles(owner) == ["Goes on.", ""]


@pytest.mark.thorough
def test_a_deletion_that_is_killed_half_way_finishes(new_house):
    house = new_house()
    owner = Member(house)
    conversation = chat_with_traces(owner)
    house.model.moves.append(call("ask_owner", question="Which?"))
    run = owner.gateway.start(pb.CreateRunRequest(prompt="Ask me.", conversation_id=conversation))
    eventually(lambda: owner.gateway.runs.GetRun(pb.GetRunRequest(id=run.id)).run.state == pb.RUN_STATE_PARKED)
    authd, services = house.pid("authd"), house.pid("agent")

    # The run cannot be released while authd stands still, which holds the deletion after its first step.
    os.kill(authd, signal.SIGSTOP)
    try:
        cut_off = house.spawn("conversations", "delete", conversation)
        eventually(partial(owner.sql, "agent", "SELECT 1 FROM deletions"))
        os.kill(services, signal.SIGKILL)
    finally:
        os.kill(authd, signal.SIGCONT)
    cut_off.communicate()

    assert cut_off.returncode
    eventually(lambda: not owner.sql("agent", "SELECT 1 FROM deletions WHERE NOT is_finished"))
    assert holders(house) == set()


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.thorough
def test_what_was_deleted_stays_deleted_after_a_restore(new_house, tmp_path, request, database):
    url = with_pgvector(request.getfixturevalue("new_postgres_database")()) if database == "postgresql" else ""
    house = new_house({"database": {"url": url}})
    owner = Member(house)
    chat(owner, "This stays.", "Fine.")
    house.ok("backup", before := tmp_path / "before.tar.gz")
    conversation = chat_with_traces(owner)
    house.ok("backup", with_it := tmp_path / "with.tar.gz")
    assert len(titles(owner, search=WORD)) == 1
    delete(owner, conversation)

    house.down()
    for backup in (before, with_it):
        house.ok("restore", backup, "--replace")
    assert holders(house) <= {"note"}
    owner.gateway = house.up().gateway

    assert titles(owner) == ["This stays."]
    assert WORD not in str([owner.runs, memories(owner)])
    eventually(lambda: not (house.home.state / "workspaces" / conversation).exists())
