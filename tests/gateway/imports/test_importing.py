"""Each test has a user of its own, so that it sees only what it brought."""

import filecmp
import json
import secrets
import shutil

import grpc
import pexpect
import pytest

from housekey.client import Client
from housekey.v1.grants_pb2 import MARK_KIND_SENSITIVE, Grant, SetMarkRequest
from housekey.v1.imports_pb2 import (
    Conversation,
    CreateImportRequest,
    ExportItemsRequest,
    ImportItemsRequest,
    Item,
    UndoImportRequest,
)
from housekey.v1.routines_pb2 import Routine
from housekey.v1.runs_pb2 import CreateRunRequest
from housekey.v1.tokens_pb2 import CreateTokenRequest, CreateUserRequest
from housekey.v1.vocabulary_pb2 import SCOPE_ALWAYS, SCOPE_ROUTINE
from tests.gateway.imports import samples
from tests.gateway.imports.samples import GITHUB_KEY, MODEL_KEY, PLAIN_SECRET, SKILL, conversation, write
from tests.support.at_rest import decrypted
from tests.support.model import Model, shell
from tests.support.stack import HOUSEKEY, Stack, eventually, labels_of

LISTS = ("memory", "routines", "skills", "personas", "connections", "model", "imports")


def member_of(stack):
    """The same stack, as a new user."""
    member, name = object.__new__(Stack), f"user-{secrets.token_hex(4)}"
    stack.gateway.users.CreateUser(CreateUserRequest(id=name))
    token = stack.gateway.tokens.CreateToken(CreateTokenRequest(name="test", user=name, scopes=["all"])).secret
    vars(member).update(vars(stack), gateway=Client.of_home(stack.home, token))
    member.environment = stack.environment | {"HOUSEKEY_TOKEN": token}
    return member


def state_of(user):
    return {noun: user.json(noun, "list") for noun in LISTS}


@pytest.fixture
def ana(stack):
    return member_of(stack)


@pytest.fixture
def source(tmp_path):
    return samples.openclaw(tmp_path / "openclaw")


def test_nothing_comes_without_a_yes(ana, source):
    shown = ana.ok("import", source, "--dry-run")
    assert "tides (cron 0 7 * * 1, Asia/Kolkata; paused)" in shown
    assert all(
        words in shown for words in ("has passed", "never fires", "GITHUB_TOKEN in .env", "desk/canvas/index.html")
    )
    assert GITHUB_KEY not in shown
    assert "--yes" in ana.refuses("import", source)
    assert "Nothing was changed" in ana.refuses("import", source, stdin="n\n")
    assert not any(state_of(ana).values())


def test_a_second_import_that_only_takes_away_asks_too(ana, tmp_path):
    (note := tmp_path / "notes" / "boat.md").parent.mkdir()
    note.write_text("# Name\n\nThe boat is called Petrel.\n\n# Berth\n\nIt lies at pier nine.\n")
    ana.ok("import", note.parent, "--yes")
    note.write_text("# Name\n\nThe boat is called Petrel.\n")
    assert "--yes" in ana.refuses("import", note.parent)
    assert any("pier nine" in each["text"] for each in ana.json("memory", "search", "pier"))


def test_an_import_is_whole_repeatable_and_can_be_undone(ana, stack, source):
    # Other users of this stack have imported the sample's boat.
    (notes := source / "desk/MEMORY.md").write_text(notes.read_text().replace("Kestrel", "Fulmar"))
    before = samples.snapshot(source)
    done = ana.json("import", source, "--yes")
    state = state_of(ana)

    assert done["added"] == {"personas": 1, "memories": 5, "skills": 1, "routines": 3, "chat_passages": 3}
    assert all(routine["pause_reason"] for routine in state["routines"])
    assert [(skill["name"], skill["state"]) for skill in state["skills"]] == [("weather", "proposed")]
    assert "Fulmar" in ana.json("memory", "search", "boat")[0]["text"]
    assert (state["connections"], state["model"], samples.snapshot(source)) == ([], [], before)
    for secret in (GITHUB_KEY, MODEL_KEY, PLAIN_SECRET):
        assert not [file for file in stack.files() if secret.encode() in file.read_bytes()]

    again = ana.json(
        "import", source, "--yes", "--secret", "GITHUB_TOKEN", "--secret", "profiles.anthropic:default.key"
    )
    assert (again["id"], again["added"], again["unchanged"]) == (done["id"], {}, done["added"])
    assert [each["connector"] for each in ana.json("connections", "list")] == ["github"]
    assert [(each["role"], each["name"]) for each in ana.json("model", "list")] == [("default", "claude-test")]
    assert "connected already" in ana.run("import", source, "--yes", "--secret", "GITHUB_TOKEN").stderr

    with pytest.raises(grpc.RpcError, match="no import"):
        stack.gateway.imports.UndoImport(UndoImportRequest(id=done["id"]))
    ana.ok("skills", "accept", state["skills"][0]["id"])
    ana.ok("memory", "add", "I keep bees.")
    ana.ok("imports", "undo", source, "--yes")
    left = state_of(ana)
    assert [memory["text"] for memory in left.pop("memory")] == ["I keep bees."]
    assert not any(left.values())
    assert b"Fulmar" not in decrypted(stack.home, stack.home.state / "memory.db").read_bytes()


def test_at_a_terminal_it_asks_and_offers_each_secret(ana, source):
    child = pexpect.spawn(HOUSEKEY[0], [*HOUSEKEY[1:], "import", str(source)], env=ana.environment, timeout=120)
    for question, answer in (("Import it", "y"), ("name its connector", ""), ("GITHUB_TOKEN", "y"), ("the model", "n")):
        child.expect(question + r"[^\n]*(\] |: )$")
        child.sendline(answer)
    child.expect(pexpect.EOF)

    assert child.wait() == 0
    assert [each["connector"] for each in ana.json("connections", "list")] == ["github"]
    assert not ana.json("model", "list")


def test_an_interrupted_import_resumes(ana, tmp_path):
    chats = [conversation(f"chat {chat}", *(f"Turn {turn} of {chat}" for turn in range(100))) for chat in range(30)]
    export = samples.zipped(tmp_path / "export.zip", {"conversations.json": chats})
    with ana.spawn("import", export, "--yes") as process:
        eventually(lambda: ana.json("memory", "search", "Turn"))
        process.kill()

    resumed = ana.json("import", export, "--yes")
    assert resumed["added"].get("chat_passages", 0) + resumed["unchanged"]["chat_passages"] == 3000
    assert len(ana.json("memory", "list")) == 3000
    assert [each["state"] for each in ana.json("imports", "list")] == ["finished"]
    assert "3,000" in ana.ok("imports", "undo", resumed["id"], "--yes")


def test_a_damaged_file_fails_the_command_and_keeps_nothing_else_out(ana, tmp_path):
    write(tmp_path, {"SOUL.md": "Be kind.", "memories/USER.md": "Likes tea", "cron/jobs.json": '{"jobs": [\n{"a'})
    assert "cron/jobs.json, line 2: It is not JSON" in ana.refuses("import", tmp_path, "--yes", "--untrusted")
    assert [(each["text"], each["labels"]) for each in ana.json("memory", "list")] == [
        ("Likes tea", ["private", "untrusted"])
    ]
    assert not ana.json("personas", "list")


def test_an_item_is_checked_as_if_it_were_new(ana, stack):
    def reasons(user, *items):
        begun = getattr(user.gateway.imports.CreateImport(CreateImportRequest(kind="test", source="test")), "import")
        response = user.gateway.imports.ImportItems(ImportItemsRequest(import_id=begun.id, items=items))
        return [result.reason for result in response.results]

    taken = Item(conversation=Conversation(id=f"cnv_{secrets.token_hex(6)}"))
    critical = Item(grant=Grant(action="acme.delete", targets=["*"], scope=SCOPE_ALWAYS))
    first, second, third = reasons(ana, taken, Item(conversation=Conversation(id="../../vault")), critical)
    assert (first, "should be as Housekey wrote it" in second, "fresh yes" in third) == ("", True, True)
    routine = Routine(id=f"rtn_{secrets.token_hex(6)}", spec={"name": "r", "prompt": "Hi", "schedule": {"every": "9d"}})
    early = Grant(action="acme.send", targets=["*"], scope=SCOPE_ROUTINE, scope_id=routine.id, routine_revision=2)
    assert "another revision" in reasons(ana, Item(routine=routine), Item(grant=early))[1]
    reasons(ana, *(Item(labels={"id": taken.conversation.id, "labels": [each]}) for each in ("untrusted", "private")))
    exported = [item for response in ana.gateway.imports.ExportItems(ExportItemsRequest()) for item in response.items]
    assert [item.labels.labels for item in exported if item.HasField("labels")] == [["private", "untrusted"]]
    assert reasons(member_of(stack), taken) == ["Its id is taken."]
    narrow = stack.gateway.tokens.CreateToken(CreateTokenRequest(name=secrets.token_hex(4), scopes=["read", "memory"]))
    assert "scope" in stack.refuses("export", "nowhere", env={"HOUSEKEY_TOKEN": narrow.secret})


def differences(one, other):
    compared = filecmp.dircmp(one, other, ignore=["records"])
    _, changed, _ = filecmp.cmpfiles(one, other, compared.common_files, shallow=False)
    below = [each for name in compared.common_dirs for each in differences(one / name, other / name)]
    return [*compared.left_only, *compared.right_only, *changed, *below]


@pytest.mark.thorough
def test_an_export_reads_back_into_an_identical_state(new_stack, source, tmp_path, world):
    old, new, export = new_stack().up(), new_stack().up(), tmp_path / "export"
    old.write("persona.md", "Call me Ana.")
    old.write("personas/critic.md", "---\nconnections:\n---\nFind faults.")
    old.write("skills/mine/SKILL.md", SKILL.replace("weather", "mine"))
    old.ok("import", source, "--yes", "--secret", "GITHUB_TOKEN")
    old.ok("memory", "correct", old.json("memory", "add", "The NAS is X")["id"], "The NAS is Y")
    old.ok("goals", "add", "Move", "--purpose", "Be settled.")
    old.ok("goals", "edit", "Move", "--task", "Book the van", "--due", "2020-05-01", "--progress", "Begun.")
    routine = "name: plan\nevery: 2d\ngoal: Move\nprompt: Plan.\ngrants: [{action: github.issue, targets: [ana/app]}]"
    old.ok("routines", "apply", write(tmp_path, {"routine.yaml": routine}) / "routine.yaml")
    old.gateway.grants.SetMark(SetMarkRequest(target="*@bank.test", kind=MARK_KIND_SENSITIVE))
    with Model() as model:
        model.use_in(old, shell(f"echo {MODEL_KEY}"), "The heron is grey.")
        old.ok("run", "What colour is the heron?")
        (run,) = old.json("runs", "list")
        assert labels_of(old, run["id"]) == ["private"]

        old.ok("export", export)
        assert "NOT paused" in new.ok("import", export, "--dry-run")
        new.ok("import", export, "--yes")
        new.ok("export", tmp_path / "again")
        assert differences(export, tmp_path / "again") == []
        for noun in ("memory", "routines", "skills", "goals", "grants", "targets"):
            assert new.json(noun, "list") == old.json(noun, "list") != []
        for secret in (GITHUB_KEY, MODEL_KEY, model.key):
            assert not [path for path in export.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
        assert "heron is grey" in (export / f"readable/chats/{run['conversation_id']}.md").read_text()
        assert json.loads((export / "records/connections.jsonl").read_text())["connector"] == "github"
        assert old.json("import", export, "--yes")["added"] == {}

        new.ok("personas", "remove", "default")
        new.write("rules.yaml", "rules: [{action: memory.read, mode: deny}]")
        model.use_in(new, "Still grey.")
        later = new.gateway.start(CreateRunRequest(prompt="And now?", conversation_id=run["conversation_id"]))
        assert new.gateway.wait(later.id).result == "Still grey."
        assert model.said("assistant")[-1] == "The heron is grey."
        assert labels_of(new, later.id) == ["private"]

    ben = member_of(old)
    assert ben.json("import", export, "--yes")["added"]["runs"] == 1
    assert ben.json("runs", "list")[0]["id"] != run["id"]
    assert ben.json("grants", "list")[0]["scope_id"] == next(
        r["id"] for r in ben.json("routines", "list") if not r["pause_reason"]
    )
    ben.ok("imports", "undo", export, "--yes")
    assert not any([*state_of(ben)["memory"], *ben.json("runs", "list"), *ben.json("grants", "list")])

    shutil.copytree(export, cut := tmp_path / "cut")
    (cut / "labels.jsonl").write_text("")
    assert "0 of its 1 lines" in ben.refuses("import", cut, "--yes")
    assert not ben.json("runs", "list")
    write(cut, {"housekey-export.json": {"format": "housekey-export", "version": 3}})
    assert "newer Housekey" in ben.refuses("import", cut, "--yes")
    assert "not an empty folder" in old.refuses("export", export)


def test_a_persona_of_ones_own_shapes_only_ones_own_runs(ana, stack, tmp_path):
    ana.ok("personas", "set", "default", write(tmp_path, {"a.md": "Speak like a keeper."}) / "a.md")
    assert ana.ok("personas", "show", "default") == "Speak like a keeper.\n"
    assert "no persona" in stack.refuses("personas", "show", "default")
    with Model() as model:
        model.use_in(stack, "Hello.")
        stack.ok("run", "Hi")
        assert "keeper" not in model.last_heard
        stack.ok("personas", "set", "default", tmp_path / "a.md")
        try:
            model.use_in(stack, "Ahoy.")
            stack.ok("run", "Hi")
        finally:
            stack.ok("personas", "remove", "default")
        assert model.said("system")[0].endswith("Speak like a keeper.")
