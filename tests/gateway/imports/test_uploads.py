"""ImportSource, as any gRPC client calls it."""

import asyncio
import os
import secrets
import signal
import stat
import time
from pathlib import Path
from queue import SimpleQueue

import grpc
import pytest

from housekey.client import Client, reason_of
from housekey.common.errors import HousekeyError
from housekey.gateway.imports import api
from housekey.v1 import imports_pb2 as pb
from housekey.v1.tokens_pb2 import CreateTokenRequest, RevokeTokenRequest
from tests.gateway.imports import samples
from tests.gateway.imports.samples import GITHUB_KEY, write
from tests.gateway.imports.test_importing import member_of
from tests.support.stack import eventually, processes_with


class Call:
    def __init__(self, client, name="a.md", **options):
        self._requests = SimpleQueue()
        self.responses = client.imports.ImportSource(iter(self._requests.get, None))
        self.send(start={"source": {"path": name, "files": [{"name": name}]}, "is_file": True} | options)

    def send(self, **kind):
        self._requests.put(pb.ImportSourceRequest(**kind) if kind else None)

    def waiting(self):
        assert next(self.responses).wanted.numbers == [0]
        return self

    def finish(self, data=b"Tea."):
        self.send(chunk={"data": data})
        self.send(files_sent=True)
        return next(each.report for each in self.responses if each.HasField("report"))

    def failure(self):
        self.send()
        with pytest.raises(grpc.RpcError) as raised:
            list(self.responses)
        return f"{reason_of(raised.value)}: {raised.value.details()}"


@pytest.fixture
def ana(stack):
    return member_of(stack)


@pytest.fixture(autouse=True)
def uploads(stack):
    """However a test's calls end, no file and no process is left."""
    yield (folder := stack.home.state / "uploads")
    eventually(lambda: not list(folder.glob("*")) and not processes_with(str(folder)), seconds=20)


def client_with(user, *scopes):
    made = user.gateway.tokens.CreateToken(CreateTokenRequest(name=secrets.token_hex(4), scopes=scopes))
    return Client.of_home(user.home, made.secret), made


def test_the_server_opens_no_path_that_a_client_names(ana, tmp_path):
    write(tmp_path, {"a.md": "Private.", "desk/SOUL.md": "Private."})
    settings = f'{{agent: {{workspace: "{tmp_path}/desk"}}}}'.encode()
    named = Call(ana.gateway, str(tmp_path / "a.md"))
    named.waiting().finish(b"Sent.")
    named.send()
    source = {"path": str(tmp_path), "files": [{"name": "openclaw.json"}]}
    with pytest.raises(grpc.RpcError, match=r"nothing to import.*not here"):
        Call(ana.gateway, source=source, is_file=False, validate_only=True).waiting().finish(settings)
    assert [each["text"] for each in ana.json("memory", "list")] == ["Sent."]


def test_a_user_has_one_import_at_a_time_and_holds_up_no_other(ana, stack, uploads):
    first = Call(ana.gateway).waiting()
    (spool,) = uploads.iterdir()
    (pid,) = processes_with(str(spool))

    assert stat.S_IMODE(spool.stat().st_mode) == 0o700
    assert f"Max address space {1 << 30}" in " ".join(Path(f"/proc/{pid}/limits").read_text().split())
    assert "WRONG_STATE: Another import of yours" in Call(ana.gateway, "b.md").failure()
    assert Call(member_of(stack).gateway, validate_only=True).waiting().finish().counts[0].added_count == 1
    first.responses.cancel()
    assert Call(ana.gateway, validate_only=True).waiting().finish().counts[0].added_count == 1


def test_an_upload_that_goes_wrong_stores_nothing(ana, uploads):
    cut = Call(ana.gateway).waiting()
    cut.send(chunk={"data": b"Half a no"})
    assert "cut short" in cut.failure()

    stray = Call(ana.gateway).waiting()
    stray.send(chunk={"number": 7, "data": b"x"})
    stray.send(files_sent=True)
    assert "was not asked for" in stray.failure()

    killed = Call(ana.gateway).waiting()
    os.kill(*processes_with(str(uploads)), signal.SIGKILL)
    killed.send(files_sent=True)
    assert "too much time or memory" in killed.failure()

    many = {"path": "many", "files": [{"name": "a"}] * 200_001}
    assert "more than 200,000 files" in Call(ana.gateway, source=many, is_file=False).failure()
    assert "not one of" in Call(ana.gateway, kind="evernote").failure()
    assert "no trial" in Call(ana.gateway, memory_only=True, validate_only=True).failure()
    assert (ana.json("memory", "list"), ana.json("imports", "list")) == ([], [])


def test_the_scope_memory_imports_memory_and_nothing_else(ana):
    narrow, _ = client_with(ana, "memory")
    assert Call(narrow, memory_only=True).waiting().finish().memories.added_count == 1
    assert "MISSING_SCOPE: This call needs the scope all" in Call(narrow).failure()
    assert "MISSING_SCOPE" in Call(client_with(ana, "read", "memory:read")[0], memory_only=True).failure()


def test_revoking_the_token_ends_the_import(ana):
    client, made = client_with(ana, "all")
    call = Call(client).waiting()
    ana.gateway.tokens.RevokeToken(RevokeTokenRequest(token=made.token.id))
    call.send(chunk={"data": b"Tea."})
    call.send(files_sent=True)

    assert "BAD_TOKEN" in call.failure()
    assert ana.json("memory", "list") == []


def test_a_key_is_never_returned_and_moves_only_after_an_import_that_stands(ana, tmp_path):
    data = samples.zipped(tmp_path / "a.zip", {"a.md": "Tea.", ".env": f"GITHUB_TOKEN={GITHUB_KEY}"}).read_bytes()
    move = {"name": "GITHUB_TOKEN", "connector": "github"}

    report = (trial := Call(ana.gateway, "a.zip", validate_only=True).waiting()).finish(data)
    trial.send(move=move)
    assert (report.secrets[0].connector, GITHUB_KEY in str(report), list(trial.responses)) == ("github", False, [])

    report = (call := Call(ana.gateway, "a.zip").waiting()).finish(data)
    ana.gateway.imports.UndoImport(pb.UndoImportRequest(id=report.import_id))
    call.send(move=move)
    assert "NOT_FOUND" in call.failure()
    assert ana.json("connections", "list") == []


def test_both_commands_read_a_windows_note_and_the_users_zone(ana, tmp_path):
    ana.ok("users", "zone", "Asia/Tokyo")
    for place, command in enumerate((["import", "--yes"], ["memory", "import"])):
        note = write(tmp_path, {f"{place}.md": "---\r\ndate: 2024-05-08 09:00\r\n---\r\nCafé à 5 €".encode("cp1252")})
        done = ana.run(*command, note / f"{place}.md")
        assert (done.returncode, "read as Windows-1252" in done.stdout + done.stderr) == (0, True)
    stored = [(each["text"][-10:], each["time"]) for each in ana.json("memory", "list")]
    assert stored == [("Café à 5 €", "2024-05-08T00:00:00Z")] * 2


def test_memory_import_reads_a_pipe_and_dates_in_the_order_given(ana):
    line = '{"text": "Tea", "time": "01/02/2024 12:00Z"}'
    piped = {"stdin": line, "env": {"LC_ALL": "C.UTF-8"}}
    assert "--dates day-first" in ana.run("memory", "import", "/dev/stdin", **piped).stderr
    ana.ok("memory", "import", "/dev/stdin", "--dates", "month-first", **piped)
    assert [each["time"] for each in ana.json("memory", "list")] == ["2024-01-02T12:00:00Z"]


def test_a_source_that_takes_too_much_memory_is_refused(ana, tmp_path):
    archive = samples.zipped(tmp_path / "a.zip", {"a.af": f"[{'[[]],' * 12_000_000}0]"})
    assert "limit of 1 GiB of memory" in ana.refuses("import", archive, "--dry-run")


def test_a_third_import_waits_for_a_place(stack, uploads):
    first, second = (Call(member_of(stack).gateway).waiting() for _ in range(2))
    third = Call(member_of(stack).gateway)
    time.sleep(1)
    assert len(list(uploads.iterdir())) == 2
    first.responses.cancel()
    third.waiting().responses.cancel()
    second.responses.cancel()


def test_a_killed_gateway_leaves_no_upload(new_stack):
    own = new_stack().up()
    call = Call(own.gateway).waiting()
    call.send(chunk={"data": b"Tea."})
    eventually(lambda: list(own.home.state.glob("uploads/*/0")))
    os.kill(own.pid("gateway"), signal.SIGKILL)
    eventually(lambda: not (own.home.state / "uploads").exists(), seconds=30)
    eventually(lambda: not processes_with(str(own.home.state / "uploads")), seconds=30)


def test_a_client_that_stalls_is_dropped():
    async def silent():
        yield await asyncio.Event().wait()

    with pytest.raises(HousekeyError, match="got nothing from its client"):
        asyncio.run(asyncio.wait_for(api._next(silent(), 0), 5))
