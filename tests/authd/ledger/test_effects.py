"""A write is on record before it leaves, and is not sent again by accident."""

import threading

import pytest

from housekey.cli.gateway import listing
from housekey.evaluation.demo.local_server import LocalServer, Reply
from housekey.v1.approvals_pb2 import ApproveRequest
from housekey.v1.ledger_pb2 import ListEffectsRequest
from housekey.v1.notices_pb2 import ListNoticesRequest
from housekey.v1.policy_pb2 import CheckPolicyRequest
from tests.support.at_rest import stored
from tests.support.lab import LAB
from tests.support.session import Exec
from tests.support.stack import eventually
from tests.support.world import API

SEND = f"{API}/messages"


@pytest.fixture(autouse=True)
def sending_is_allowed(stack):
    stack.write("rules.yaml", "rules: [{action: acme.send, mode: allow, targets: api.acme.test/messages}]")
    assert not stack.gateway.policy.CheckPolicy(CheckPolicyRequest()).problems


def effects(stack, run_id):
    return listing(stack.gateway.ledger.ListEffects, ListEffectsRequest(run_id=run_id))


def states(stack, run_id):
    return [effect["state"] for effect in effects(stack, run_id)]


def hang_up(request):
    raise ConnectionError


def broken_reply(request):
    def pieces():
        yield b"{\n"
        raise ConnectionError

    return Reply(body=pieces())


def test_a_write_is_on_record_when_it_arrives_and_may_be_repeated_on_purpose(stack, run, world):
    on_arrival = []
    world.routes["/messages"] = lambda request: on_arrival.append(states(stack, run.run_id)[-1]) or Reply(201)

    statuses = [run.post(SEND, "hello").status for _ in range(2)] + [run.post(f"{API}/drafts", "x").status]

    assert (statuses, on_arrival) == ([201, 201, 200], ["sending"] * 2)
    eventually(lambda: states(stack, run.run_id) == ["done"] * 2)


@pytest.mark.parametrize("fault", [lambda request: Reply(503), hang_up], ids=["5xx", "reset"])
def test_repeating_a_write_whose_outcome_is_unknown_asks_whatever_allows_it(stack, run, world, fault):
    world.routes["/messages"] = fault
    run.post(SEND, "hello")
    del world.routes["/messages"]

    same, reworded = run.post(SEND, "hello"), run.post(SEND, "hello again")

    assert [(each.verdict, "outcome is unknown" in each.json["detail"]) for each in (same, reworded)] == [
        ("ask", True)
    ] * 2
    assert [approval["scopes"] for approval in stack.json("approvals", "list")] == [["once"]] * 2
    (unknown,) = effects(stack, run.run_id)
    eventually(lambda: unknown["id"] in str(listing(stack.gateway.notices.ListNotices, ListNoticesRequest())))

    stack.gateway.approvals.Approve(ApproveRequest(ids=[same.json["approval_id"]]))
    assert [run.post(SEND, text).status for text in ("hello", "more")] == [200, 200]
    assert [request.body for request in world.requests] == [b"hello", b"hello", b"more"]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_an_interim_reply_is_no_outcome(stack, world, version):
    world.routes["/messages"] = lambda request: Reply(503)
    # The proxy answers a single Expect header itself. Two reach the server, which then sends "100 Continue".
    headers = """-H "Authorization: Bearer $ACME_TOKEN" -H 'Expect: 100-continue' -H 'Expect: 100-continue'"""

    status = stack.shell(f"curl -s -m 10 {version} {headers} -d hello -w '%{{http_code}}' {SEND} || true")

    eventually(lambda: states(stack, "")[-1] != "sending")
    assert (status, states(stack, "")[-1]) == ("503", "unknown")


def test_a_write_that_was_turned_down_may_be_tried_again(stack, run, world):
    world.routes["/messages"] = lambda request: Reply(429)

    assert [run.post(SEND, "hello").status for _ in range(2)] == [429, 429]
    eventually(lambda: states(stack, run.run_id) == ["rejected"] * 2)


def test_a_reply_that_broke_off_does_not_make_a_second_copy(run, world):
    world.routes["/messages"] = broken_reply

    assert [run.post(SEND, "hello").verdict for _ in range(2)] == ["broken", "ask"]
    assert len(world.requests) == 1


def test_nor_does_a_reply_that_the_proxy_cut_off(stack, world):
    over = threading.Event()

    def endless():
        yield b"first\n"
        over.wait(120)

    world.routes["/messages"] = lambda request: Reply(body=endless())
    send = f'curl -sN -H "Authorization: Bearer $ACME_TOKEN" -d hello {SEND}'
    with stack.spawn("exec", "--", "bash", "-c", f"{send}; read; {send}") as process:
        try:
            assert process.stdout.readline() == "first\n"
            stack.ok("disconnect", "acme")
            eventually(lambda: states(stack, "")[-1] == "done")
        finally:
            over.set()
            stack.ok("connect", "acme", "--token-stdin", stdin=world.token)
        stdout, _ = process.communicate("\n")

    assert ("approval_id" in stdout, len(world.requests)) == (True, 1)


def test_mail_is_asked_for_whole_and_a_withheld_reply_does_not_make_a_second_copy(stack, lab, describe_lab):
    describe_lab("a-token-for-the-lab", "holds_mail: true\n")
    unreadable = Reply(body=b"a code", headers={"Content-Type": "application/x-protobuf"})
    with LocalServer(lambda request: unreadable, lab.tls()) as server, Exec(stack) as run:
        lab.port = server.server_port
        answers = [run.post(f"{LAB}/send", "x", token="LAB_TOKEN", headers={"Range": "bytes=2-"}) for _ in range(2)]

    assert [(each.status, each.verdict) for each in answers] == [(502, "deny"), (403, "ask")]
    assert [request.headers["Range"] for request in server.requests] == [None]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_the_outcome_is_recorded_after_the_client_has_gone_and_its_retry_gets_that_reply(stack, world, version):
    may_answer = threading.Event()
    world.routes["/messages"] = lambda request: may_answer.wait(60) and Reply(201, f"sent {world.token}".encode())
    send = f"""curl -s {version} -H "Authorization: Bearer $ACME_TOKEN" -H 'Content-Type: a/b' -d hello {SEND}"""
    script = f"{send} & read; kill -9 $!; wait; {send}; read; {send} -w ' %{{http_code}} %header{{housekey-replay-of}}'"
    with stack.spawn("exec", "--", "bash", "-c", script) as process:
        eventually(lambda: world.requests)
        print(file=process.stdin, flush=True)
        assert "outcome is unknown" in process.stdout.readline()
        may_answer.set()
        eventually(lambda: states(stack, "")[-1] == "done")
        stdout, _ = process.communicate("\n")

    _, placeholder, status, replay_of = stdout.split()
    assert (placeholder[:6], status, replay_of) == ("hk_ph_", "201", effects(stack, "")[-1]["id"])
    assert len(world.requests) == 1


def test_a_write_that_cannot_be_recorded_is_refused(stack, run, world):
    with stored(stack.home, "authd", None) as database:
        database.execute("CREATE TRIGGER full BEFORE INSERT ON effects BEGIN SELECT RAISE(ABORT, 'full'); END")
        try:
            answer = run.post(SEND, "hello")
        finally:
            database.execute("DROP TRIGGER full")

    assert (answer.verdict, "could not be put on record" in answer.text, world.requests) == ("deny", True, [])


def test_a_client_may_hang_up_on_a_reply_that_has_no_end(stack, world):
    over = threading.Event()

    def endless():
        while not over.wait(0.05):
            yield b"a line\n"

    world.routes["/messages"] = lambda request: Reply(body=endless())
    send = f'curl -sN -H "Authorization: Bearer $ACME_TOKEN" -d hello {SEND} | head -1'
    try:
        assert stack.shell(f"{send}; {send}; sleep 1.5; {send}") == "a line\n" * 3
    finally:
        over.set()
