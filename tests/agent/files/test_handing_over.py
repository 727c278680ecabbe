"""Files between a real sandbox, the store and the command line."""

import json
import os
from itertools import chain, repeat

import pytest

from housekey.agent.harness.sending import linked_paths
from housekey.client import each
from housekey.v1 import files_pb2 as pb
from housekey.v1.runs_pb2 import Attachment, CreateRunRequest
from tests.sentinel.rig import refused
from tests.support.model import call, shell, use_tool
from tests.support.stack import labels_of
from tests.support.world import API


def files_of(stack, **filters):
    return list(each(stack.gateway.files.ListFiles, pb.ListFilesRequest(**filters)))


def content_of(stack, file):
    return b"".join(stack.gateway.download(file.id))


def finished(stack, prompt="Go.", **more):
    return stack.gateway.wait(stack.gateway.start(CreateRunRequest(prompt=prompt, **more)).id)


def test_a_file_is_handed_over_once_with_the_labels_of_its_run(stack, model, sandbox):
    make = "curl -s https://web.test/ >/dev/null; head -c 5000000 /dev/zero > 'Q3 report.xlsx'; echo a,b > t.csv"
    reply = "Here: [report](<Q3 report.xlsx>), [table](sandbox:/workspace/t.csv), [gone](gone.pdf), [host](/etc/passwd)"
    sends = [call("send_file", path=path) for path in ("Q3 report.xlsx", ".", "nothing.pdf")]
    model.use_in(stack, shell(make), *sends, reply)

    run = finished(stack, sandbox=sandbox)

    report, table = files_of(stack, run_ids=[run.id])
    assert (report.name, report.media_type[-5:], report.labels) == ("Q3 report.xlsx", "sheet", ["private", "untrusted"])
    assert (content_of(stack, report), content_of(stack, table)) == (bytes(5_000_000), b"a,b\n")
    events = list(stack.gateway.watch(run.id))
    assert [event.file for event in events if event.HasField("file")] == [report, table]
    assert [event.note.partition(": ")[2] for event in events if event.note] == [
        "gone.pdf is not an ordinary file, or does not exist."
    ]
    assert "is a folder; send an archive" in model.said("tool")[2]
    assert "does not exist" in model.said("tool")[3]


def test_another_conversation_lists_and_fetches_a_file_and_gets_its_labels(stack, model):
    model.use_in(stack, "Seen.")
    first = finished(stack, attachments=[Attachment(name="Straße Bill.txt", content=b"Pay 12.")])
    (bill,) = files_of(stack, query="STRASSE bill")
    assert (bill.origin, bill.run_id, content_of(stack, bill)) == (pb.FILE_ORIGIN_ATTACHMENT, first.id, b"Pay 12.")
    assert [event.attachment_id for event in stack.gateway.watch(first.id) if event.attachment] == [bill.id]

    for move, is_labelled in (
        (use_tool("list_files", words="100%"), False),
        (use_tool("list_files"), True),
        (use_tool("fetch_file", file_id=bill.id), True),
    ):
        model.moves += [move, shell("cat files/*/*"), "Done."]
        run = finished(stack)
        assert ("untrusted" in labels_of(stack, run.id)) == is_labelled
        assert ("Straße Bill.txt" in model.said("tool")[0]) == is_labelled
    assert model.said("tool")[1] == "Pay 12."


def test_a_group_and_a_conversation_without_memory_are_kept_apart_from_other_files(stack, model, tmp_path):
    (tmp_path / "tax.txt").write_text("Mine.")
    model.use_in(stack, "Seen.")
    finished(stack, no_memory=True, attachments=[Attachment(name="diagnosis.txt", content=b"Private.")])
    stack.gateway.upload(tmp_path / "tax.txt")
    hidden, usual = files_of(stack)

    for file, options in ((hidden, {}), (usual, {"no_memory": True}), (usual, {"in_group": True})):
        model.moves += [use_tool("list_files"), use_tool("fetch_file", file_id=file.id), "Done."]
        finished(stack, **options)
        assert file.name not in model.last_heard
        assert ("group chat" if "in_group" in options else "There is no file") in model.said("tool")[1]


def test_what_a_child_or_a_read_only_run_hands_over_reaches_the_owner(stack, model):
    child = [shell("echo 1 > a.txt; echo 2 > b.txt"), call("send_file", path="a.txt"), "See [b](b.txt)."]
    model.use_in(stack, use_tool("delegate", task="Write."), *child, "Done.")

    run = finished(stack, research=True)

    assert [event.file.name for event in stack.gateway.watch(run.id) if event.HasField("file")] == ["a.txt"]
    assert [file.name for file in files_of(stack, run_ids=[run.id])] == ["a.txt"]


def test_rules_govern_both_directions(stack, model, tmp_path):
    (tmp_path / "tax.txt").write_text("Mine.")
    file = stack.gateway.upload(tmp_path / "tax.txt")
    stack.write("rules.yaml", "rules:\n  - {action: file.*, mode: deny}")
    stack.ok("policy", "check")
    moves = [use_tool("list_files"), use_tool("fetch_file", file_id=file.id), shell("echo 1 > a.txt")]
    model.use_in(stack, *moves, "See [a](a.txt).")

    run = finished(stack)

    assert "tax.txt" not in model.last_heard
    assert files_of(stack) == [file]
    assert any("was not handed over" in event.note for event in stack.gateway.watch(run.id))


def test_a_retried_message_stores_its_attachment_once(stack, model):
    model.use_in(stack, "Seen.")
    for _ in range(2):
        finished(stack, request_id=f"once-{os.getpid()}", attachments=[Attachment(name="a.txt", content=b"a")])

    listed = stack.gateway.files.ListFiles(pb.ListFilesRequest())
    assert (listed.total_size, listed.used_bytes) == (1, 1)


def test_the_commands_add_list_get_and_remove(stack, tmp_path):
    (path := tmp_path / "Größe \x1b[2J.bin").write_bytes(content := bytes(range(256)) * 20_000)
    added = stack.json("files", "add", path)

    assert [(each["id"], each["name"]) for each in stack.json("files", "list")] == [(added["id"], "Größe _[2J.bin")]
    assert "4.9 MiB" in stack.ok("files", "list", "--search", "größe")
    with stack.spawn("files", "get", added["id"]) as getting:
        assert getting.stdout.buffer.read() == content
    for wrong in (tmp_path, tmp_path / "missing"):
        assert "not an ordinary file" in stack.refuses("files", "add", wrong)
    with (huge := tmp_path / "huge").open("wb") as opened:
        opened.truncate((1 << 30) + 1)
    assert "up to 1 GiB" in stack.refuses("files", "add", huge)
    stack.ok("files", "remove", added["id"])
    for command in ("get", "remove"):
        assert "There is no file" in stack.refuses("files", command, added["id"])
    assert not list(stack.home.state.glob(f"files/{added['id']}*"))


def test_at_the_terminal_a_file_is_saved_and_replaces_nothing(stack, model, tmp_path):
    model.use_in(stack, *[move for text in "aab" for move in (shell(f"echo {text} > r.txt"), "See [it](r.txt).")])
    (tmp_path / "r.txt").symlink_to(tmp_path / "elsewhere")

    told = [stack.run("run", "Report.", "--save-to", tmp_path).stderr for _ in range(2)]
    shown = json.loads(stack.ok("run", "Report.", "--save-to", tmp_path, "--json"))

    assert all(f"Saved {tmp_path}/r (2).txt" in each for each in told)
    assert [(each["name"], each["path"]) for each in shown["files"]] == [("r.txt", f"{tmp_path}/r (3).txt")]
    assert {path.name: path.read_text() for path in tmp_path.iterdir() if path.exists()} == {
        "r (2).txt": "a\n",
        "r (3).txt": "b\n",
    }


@pytest.mark.parametrize(
    ("reply", "paths"),
    [
        ('![A chart](./chart.png "Sales") and [again](./chart.png)', ["./chart.png"]),
        (
            "[a](Q3%20report.pdf), [b](Q3 plan (new).docx), [c](file:///workspace/c.csv)",
            ["Q3 report.pdf", "Q3 plan (new).docx", "/workspace/c.csv"],
        ),
        (f"[web]({API}/a.pdf), [mail](mailto:a@example.com), [top](#top), [bare](www.example.com)", []),
        ("`[code](a.txt)`\n```\n[block](b.txt)\n```\n[c](~/c.txt)", ["~/c.txt"]),
    ],
)
def test_links_are_read_as_models_write_them(reply, paths):
    assert linked_paths(reply) == paths


def test_an_upload_that_is_refused_on_its_way_always_gets_the_cause(stack):
    first = pb.CreateFileRequest(start={"name": "huge", "size_bytes": 2 << 30})
    for _ in range(150):
        with refused("up to 1 GiB"):
            stack.gateway.files.CreateFile(chain([first], repeat(pb.CreateFileRequest(data=b"x" * 1000))))
