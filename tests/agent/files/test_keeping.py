"""Files in backups and exports, and when their owner or their conversation goes."""

from random import Random

import pytest

from housekey.client import Client
from housekey.v1.files_pb2 import DeleteFileRequest
from housekey.v1.runs_pb2 import Attachment
from housekey.v1.tokens_pb2 import CreateTokenRequest, CreateUserRequest, DeleteUserRequest
from tests.agent.files.test_handing_over import content_of, files_of, finished
from tests.support.model import shell
from tests.support.servers import with_pgvector
from tests.support.stack import eventually

CONTENT = Random(2).randbytes(5_000_000)


@pytest.fixture
def add(tmp_path):
    def add(client, name, content=CONTENT):
        (tmp_path / name).write_bytes(content)
        return client.upload(tmp_path / name)

    return add


@pytest.mark.thorough
def test_a_backup_carries_files_between_all_places_and_what_was_removed_stays_so(
    new_stack, new_postgres_database, s3, add, tmp_path
):
    first = new_stack().up()
    kept, removed, empty = add(first.gateway, "kept.bin"), add(first.gateway, "b"), add(first.gateway, "c", b"")
    (first.home.state / "files" / f"{add(first.gateway, 'lost').id}.sealed").unlink()
    assert "content is missing" in first.run("backup", tmp_path / "0", "--with-key").stderr
    first.down()

    bucket = s3.new_bucket()
    for number, settings in enumerate(({}, bucket)):
        stack = new_stack({"database": {"url": with_pgvector(new_postgres_database())}, "files": settings})
        stack.ok("restore", tmp_path / str(number))
        stack.ok("backup", tmp_path / str(number + 1), "--with-key")
        assert files_of(stack.up()) == [kept, removed, empty]
        assert content_of(stack, kept) == CONTENT
        assert not list(stack.home.state.glob("files/*"))
        stack.ok("files", "remove", removed.id)
        add(stack.gateway, "later")
        stack.down()

    stack.ok("restore", tmp_path / "2", "--replace")
    assert files_of(stack.up()) == [kept, empty]
    assert content_of(stack, kept) == CONTENT
    eventually(lambda: {key.split("/")[1] for key in s3.keys_in(bucket)} == {f"{kept.id}.sealed"})

    first.up().ok("files", "remove", removed.id)
    first.down()
    first.ok("restore", tmp_path / "0", "--replace")
    assert [content_of(first, each) for each in files_of(first.up())] == [CONTENT, b""]
    assert [path.stem for path in first.home.state.glob("files/*")] == [kept.id]
    first.down()
    first.ok("restore", tmp_path / "2", "--replace")
    assert content_of(first.up(), kept) == CONTENT


def test_a_deleted_users_files_go_with_them(stack, add):
    stack.gateway.users.CreateUser(CreateUserRequest(id="has-files"))
    token = stack.gateway.tokens.CreateToken(CreateTokenRequest(name="test", scopes=["files"], user="has-files")).secret
    with Client.of_home(stack.home, token) as member:
        add(member, "theirs")
    own = add(stack.gateway, "own")

    stack.gateway.users.DeleteUser(DeleteUserRequest(id="has-files"))

    assert [path.stem for path in stack.home.state.glob("files/*")] == [own.id]


def test_a_deleted_conversation_takes_its_attachments_and_leaves_what_the_agent_made(stack, model):
    model.use_in(stack, "Seen.", shell("echo 1 > made.txt"), "See [it](made.txt).")
    _, run = (finished(stack, attachments=[Attachment(name=name, content=b"a")]) for name in ("other", "attached"))

    stack.ok("conversations", "delete", run.conversation_id)

    assert [file.name for file in files_of(stack)] == ["other", "made.txt"]
    assert {path.stem for path in stack.home.state.glob("files/*")} == {file.id for file in files_of(stack)}


def test_an_export_has_the_files_and_an_import_brings_them_back_whole_or_not_at_all(stack, add, tmp_path):
    contents = {"Größe 1.bin": CONTENT, "empty": b"", "edited.txt": b"Before.", "gone.txt": b"Gone."}
    large, empty, edited, gone = (add(stack.gateway, name, content) for name, content in contents.items())
    stack.ok("export", folder := tmp_path / "export")
    assert {path.name: path.read_bytes() for path in folder.glob("files/*/*")} == contents
    for file in files_of(stack):
        stack.ok("files", "remove", file.id)
    (folder / "files" / edited.id / edited.name).write_text("After..")
    (folder / "files" / gone.id / gone.name).unlink()
    (folder / "files" / large.id / ".DS_Store").write_text("")

    stack.run("import", folder, "--dry-run")
    assert files_of(stack) == []
    told = [stack.run("import", folder, "--yes") for _ in range(2)]

    assert files_of(stack) == [large, empty]
    assert content_of(stack, large) == CONTENT
    for cause in ("edited.txt is damaged", "gone.txt is missing"):
        assert all(cause in each.stdout + each.stderr for each in told)
    stack.ok("imports", "undo", stack.json("imports", "list")[-1]["id"], "--yes")
    assert files_of(stack) == []
    eventually(lambda: not list(stack.home.state.glob("files/*")))


def test_an_import_brings_more_files_than_may_arrive_at_once(stack, add, tmp_path):
    added = [add(stack.gateway, f"{number}.txt", b"a") for number in range(60)]
    stack.ok("export", tmp_path / "export")
    for file in added:
        stack.gateway.files.DeleteFile(DeleteFileRequest(id=file.id))

    stack.run("import", tmp_path / "export", "--yes")

    assert files_of(stack) == added
