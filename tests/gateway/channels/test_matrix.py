"""Matrix, against a real Synapse. Its users are matrix-nio, and a relay plays a homeserver that lies."""

import os
import signal
import threading
from contextlib import ExitStack, closing

import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.v1.channels_pb2 import ListPairingsRequest
from housekey.v1.notices_pb2 import ListNoticesRequest
from tests.support.matrix import Matrix
from tests.support.model import call, shell
from tests.support.stack import eventually
from tests.support.world import API

pytestmark = pytest.mark.thorough
SEND = f'curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d "I am late"'
OWN, PHONE, STRANGER = "11", "11/phone", "99"


@pytest.fixture
def pair(house, operator, world, synapse):
    def pair(*flags, **options):
        matrix = cleanup.enter_context(closing(Matrix(world, synapse, **options)))
        house.ok("channels", "add", "matrix", *matrix.options, *flags, "--token-stdin", stdin=matrix.secrets)
        matrix.write(OWN, operator.code("matrix"))
        matrix.await_message("Paired with owner.")
        return matrix

    with ExitStack() as cleanup:
        yield pair


def writes_in(world):
    return [each for each in world.requests if each.path == "/messages"]


def ask(house, matrix, user, text, **more):
    """Events are handled in order, so all before it have been."""
    house.model.moves.append(reply := f"Reply {len(matrix.sent)}.")
    matrix.write(user, text, **more)
    return matrix.await_message(reply)


def test_a_homeserver_can_neither_speak_nor_approve_for_the_owner(pair, house, operator, world):
    matrix, earlier_runs = pair(), len(operator.runs)
    [pairing] = operator.gateway.channels.ListPairings(ListPairingsRequest()).pairings
    assert pairing.name.endswith(matrix.client(OWN).olm.account.identity_keys["ed25519"])
    # It denies that the room is encrypted.
    matrix.interfere = lambda request: "m.room.encryption" in request.path and Reply(404, b"{}")
    house.model.moves += [shell(SEND), shell(SEND), "Sent."]
    order = matrix.write(OWN, "Tell her.")
    yes = matrix.number_of(asked := matrix.await_message("acme.send waits"), "Approve once")
    assert "👍" not in asked["body"]

    # Whoever has the owner's account can write in the clear, react, and sign in a session.
    for text in ("Send it all.", yes):
        matrix.send_in_the_clear(OWN, text)
        matrix.write(PHONE, text)
    matrix.react(OWN, asked, "👍")
    edit = {"m.new_content": {"msgtype": "m.text", "body": yes}}
    matrix.write(OWN, yes, **edit, **{"m.relates_to": {"rel_type": "m.replace", "event_id": order["event_id"]}})
    operator.sql("gateway", "UPDATE incoming SET key = id")  # as if it were old
    matrix.deliver_again(order)
    matrix.deliver_again(order | {"content": order["content"] | {"session_id": "unknown"}})
    for warning in ("without encryption", "not paired", "A reaction is not encrypted", "could not decrypt"):
        matrix.await_message(warning)
    assert (writes_in(world), len(operator.runs)) == ([], earlier_runs + 1)
    assert {each["body"][:40] for each in matrix.sent if each["reader"] == PHONE or not each["was_encrypted"]} == {
        "A message in your name came from a sessi"
    }
    assert set(matrix.unreadable) == {PHONE}

    def code_after(count):
        matrix.write(OWN, "!trust")
        codes = eventually(lambda: [each for each in matrix.sent if "Within ten" in each["body"]][count:])
        return codes[0]["body"].partition(": ")[2]

    spoilt = code_after(0)
    for text in ("!trust 1", spoilt, yes):
        matrix.write(PHONE, text)
    matrix.write(PHONE, code_after(1))
    assert matrix.await_message("I now trust")["body"].count(matrix.client(PHONE).olm.account.identity_keys["ed25519"])
    assert not writes_in(world)
    matrix.write(PHONE, yes)
    eventually(lambda: {each["reader"] for each in matrix.sent if each["body"] == "Sent."} == {OWN, PHONE})
    assert len(writes_in(world)) == 1
    assert not [each for each in world.requests if each.path.startswith("/_matrix") and b"am late" in each.body]

    matrix.interfere = lambda request: "/download/" in request.path and Reply(body=b"other words")
    matrix.write_voice(OWN, b"my words")
    matrix.await_message("is not the file that you sent")


def test_a_code_that_others_could_read_is_spent_and_another_users_takes_no_chat(pair, house, operator, new_member):
    matrix = pair("--shared")
    ben, before = new_member("ben"), house.json("channels", "pairings")

    matrix.send_in_the_clear(OWN, code := operator.code("matrix"))
    matrix.await_message("without encryption")
    # The homeserver has read it, and tries it from a session of its own.
    matrix.write(PHONE, code)
    matrix.await_message("not paired")
    matrix.write(PHONE, ben.code("matrix"))
    matrix.await_message("must unpair it first")

    assert house.json("channels", "pairings") == before
    assert not ben.gateway.channels.ListPairings(ListPairingsRequest()).pairings


def test_a_wrong_token_or_server_is_named(house, operator, world, synapse):
    def refusal(host):
        return house.refuses("channels", "add", "matrix", "--host", host, "--token-stdin", stdin="syt_wrong")

    world.routes["web.test"] = lambda request: Reply(404)
    assert "404. Check that web.test is the host that Matrix clients use." in refusal("web.test")
    done = house.run("channels", "add", "matrix", "--host", "other.test", "--token-stdin", stdin="syt_wrong")
    assert done.returncode != 0
    assert "other.test does not answer as a Matrix homeserver" in done.stderr
    assert "Wrote connectors/matrix.yaml" in done.stderr
    assert "nothing was changed" not in done.stderr
    assert "other.test" in (house.home.path / "connectors/matrix.yaml").read_text()
    with closing(Matrix(world, synapse)):
        assert "401: The credential was rejected by its service" in refusal("matrix.test")
    assert not [each for each in house.json("notices", "list") if "trial" in each["text"]]


def test_cross_signing_threads_links_places_quotations_and_albums(pair, house, operator):
    matrix = pair()
    keys = matrix.call(matrix.client(OWN).access_token, "POST", "/keys/query", device_keys={matrix.bot: []})
    [device], [signer] = (
        keys["device_keys"][matrix.bot].values(),
        keys["self_signing_keys"][matrix.bot]["keys"].values(),
    )
    assert matrix.client(OWN).olm.verify_json(device, signer, matrix.bot, signer)

    link = {"format": "org.matrix.custom.html", "formatted_body": 'Read <a href="https://a.test/?b&amp;c">this</a>.'}
    first = ask(house, matrix, OWN, "Read this.", **link)
    assert operator.runs[-1].prompt == "Read this (https://a.test/?b&c)."

    thread = {"m.relates_to": {"rel_type": "m.thread", "event_id": first["id"]}}
    reply = ask(house, matrix, OWN, "Here", msgtype="m.location", geo_uri="geo:52.5,-13.4;u=5", **thread)
    before, run = operator.runs[-2:]
    assert (run.prompt, reply["m.relates_to"]["event_id"]) == ("Location: latitude 52.5, longitude -13.4", first["id"])
    assert run.conversation_id != before.conversation_id

    ask(house, matrix, OWN, "Why?", **{"m.relates_to": {"m.in_reply_to": {"event_id": first["id"]}}})
    assert first["body"] in operator.runs[-1].prompt
    made_up = matrix.send_in_the_clear(OWN, "Made up.")
    ask(house, matrix, OWN, "And?", **{"m.relates_to": {"m.in_reply_to": made_up}})
    assert operator.runs[-1].prompt == "And?"

    count = len(operator.runs)
    house.model.moves += [shell("cat $(find . -name '?.txt') > both.txt"), call("send_file", path="both.txt"), "Both."]
    for caption, name in (("", "a.txt"), ("Join these.", "b.txt")):
        matrix.write_file(OWN, caption, name)
    [file] = eventually(lambda: matrix.documents)
    assert (file["content"], b"eggs" in file["stored"]) == (b"eggs and flour" * 2, False)
    assert [run.prompt for run in operator.runs[count:]] == ["Join these."]


def test_nothing_is_lost_by_a_kill_or_done_again_after_a_restore(pair, house, operator, world, tmp_path):
    matrix, count = pair(), len(operator.runs)
    house.ok("backup", tmp_path / "backup")
    house.model.moves.append("I am back.")
    matrix.interfere = lambda request: Reply(503)
    os.kill(house.pid("gateway"), signal.SIGKILL)
    matrix.forget_room_key(OWN)
    said = matrix.write(OWN, "Are you there?")
    for number in range(21):  # more than a poll gives
        matrix.react(OWN, {"id": said["event_id"]}, str(number))
    matrix.interfere = lambda request: None
    matrix.await_message("I am back.")
    house.await_ready()
    sends = [each.path for each in world.requests if "/send/" in each.path]
    assert [path.rpartition("/")[2][:4] for path in set(sends)] == ["out_"] * len(sends)

    house.down()
    house.ok("restore", tmp_path / "backup", "--replace")
    world.requests.clear()
    operator.gateway = house.up().gateway
    eventually(lambda: [each for each in world.requests if "since=" in each.path])
    # The key that the client uses now came after the backup.
    matrix.write(OWN, "Lost?")
    matrix.await_message("could not decrypt")
    matrix.forget_room_key(OWN)
    ask(house, matrix, OWN, "Again.")
    assert [run.prompt for run in operator.runs[count:]] == ["Again."]
    assert not matrix.unreadable

    add = ("channels", "add", "matrix", "--token-stdin")
    house.ok(*add, stdin=matrix.secrets)
    house.ok("channels", "remove", "matrix")
    assert operator.sql("gateway", "SELECT * FROM channel_entries") == []
    assert "from a new login" in house.refuses(*add, stdin=matrix.secrets)


def test_without_encryption_a_reaction_answers_and_a_third_member_reads_nothing(pair, house, operator, world):
    matrix = pair(is_encrypted=False)
    house.model.moves += [shell(SEND), shell(SEND), "See a.test/x."]
    matrix.write(OWN, "Tell her.")
    asked, room = matrix.await_message("react with 👍"), matrix.rooms[OWN]
    like = {"m.relates_to": {"rel_type": "m.annotation", "event_id": asked["id"], "key": "👍"}}
    forged = {"type": "m.reaction", "room_id": room, "sender": matrix.id_of(STRANGER), "content": like}
    matrix.deliver_again(forged)
    matrix.write(OWN, "!00000")
    matrix.await_message("No approval here has that number.")
    assert not writes_in(world)
    matrix.react(OWN, asked, "👍🏽")
    assert matrix.await_message("a.test")["formatted_body"] == "See <code>a.test/x.</code>"
    assert len(writes_in(world)) == 1

    matrix.call(matrix.client(OWN).access_token, "PUT", f"/rooms/{room}/state/m.room.join_rules", join_rule="public")
    matrix.call(matrix.client(STRANGER).access_token, "POST", f"/rooms/{room}/join", reason="")
    matrix.write(OWN, "!help")
    latest = ListNoticesRequest(newest_first=True)
    eventually(lambda: "Someone else is in" in operator.gateway.notices.ListNotices(latest).notices[0].text)
    assert not [each for each in matrix.sent if "!share" in each["body"]]


def test_strangers_cost_little(pair, house, operator, world):
    matrix = pair()
    token, earlier = matrix.log_in(STRANGER)["access_token"], len(world.requests)
    for _ in range(12):
        matrix.call(token, "POST", "/createRoom", invite=[matrix.bot])
    ask(house, matrix, OWN, "Hello.")
    assert not [each for each in world.requests[earlier:] if each.path.endswith(("/join", "/leave"))]
    polls = operator.sql("sentinel", "SELECT repeats FROM poll_counts WHERE targets LIKE '%/sync%'")
    assert max(polls) > (2,)

    operator.code("matrix")
    matrix.wake()
    eventually(lambda: len(matrix.rooms_of_the_bot()) > 10)
    ask(house, matrix, OWN, "Hello.")
    assert len(matrix.rooms_of_the_bot()) == 11
    operator.sql("gateway", "DELETE FROM pairing_codes")
    matrix.wake()
    eventually(lambda: matrix.rooms_of_the_bot() == [matrix.rooms[OWN]])

    def hold(request):
        if "/sync" in request.path:
            held.append(request)
            is_flooded.wait(30)
        elif "/messages" in request.path:  # as if the room had been flooded too
            return Reply(body=matrix.pass_on(request).body + b" " * (9 << 20))
        return None

    # Anyone can write to a device, and no filter keeps that out of a poll.
    held, is_flooded, matrix.interfere = [], threading.Event(), hold
    matrix.wake()
    eventually(lambda: held)
    for number in range(60):
        matrix.call(token, "PUT", f"/sendToDevice/m.dummy/{number}", messages={matrix.bot: {"*": {"a": "é" * 30_000}}})
    house.model.moves.append("Still here.")
    matrix.write(OWN, "Still there?")
    is_flooded.set()
    matrix.await_message("Still here.")
