"""What every app with buttons must do. Each but Matrix is a stand-in, and all of Housekey is real."""

import threading
from contextlib import closing

import pytest

from housekey.chat_apps.kinds import KINDS, app_of
from housekey.evaluation.demo.local_server import Reply
from housekey.v1.notices_pb2 import ListNoticesRequest
from tests.memory.rig import Client
from tests.memory.test_principles import NOTES, belief_from
from tests.memory.test_upkeep import reply
from tests.support.chat_apps import Slack, Telegram
from tests.support.discord import ROLE, Discord
from tests.support.matrix import Matrix
from tests.support.model import call, shell
from tests.support.stack import eventually
from tests.support.world import API

pytestmark = pytest.mark.thorough
SEND = f'curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d "I am late"'
OWN, STRANGER = "11", "99"
STAND_INS = {"telegram": lambda world, _: Telegram(world), "slack": Slack, "discord": Discord, "matrix": Matrix}


@pytest.fixture(scope="module", autouse=True)
def quick_progress(shared_house):
    for interval in ("2s", "30s"):
        shared_house.down()
        shared_house.configure({"channels": {"progress_interval": interval}})
        shared_house.up()
        if interval == "2s":
            yield


@pytest.fixture
def app(request, house, operator, world, app_sockets):
    server = request.getfixturevalue("synapse") if request.param == "matrix" else app_sockets
    with closing(STAND_INS[request.param](world, server)) as app:
        house.ok("channels", "add", request.param, *app.options, "--token-stdin", stdin=app.secrets)
        app.write(STRANGER, "Hello?")
        app.write(OWN, operator.code(request.param))
        app.await_message("Paired with owner.")
        app.kind = request.param
        yield app


@pytest.mark.parametrize("app", [each for each in KINDS if app_of(each).HAS_BUTTONS], indirect=True)
def test_pairing_files_approvals_progress_and_delivery(app, house, operator, world):
    earlier_runs, may_answer = len(operator.runs), threading.Event()
    house.model.moves += [lambda _: may_answer.wait(60) and shell(f"cp $(find . -name list.txt) copy.txt; {SEND}")]
    house.model.moves += [shell(SEND), call("send_file", path="copy.txt"), "It is 80*30*200 cm, in __init__.py."]

    app.deliver_again(app.write_file(OWN, "Tell her.", "list.txt"))
    app.await_message("Still working")
    assert bool(app.typing) == bool(app_of(app.kind).TYPING_SECONDS)
    may_answer.set()
    asked = app.await_message("acme.send waits")
    for sender in (STRANGER, OWN):
        assert not [each for each in world.requests if each.path == "/messages"]
        app.press(sender, asked, "Approve once")

    app.await_message("It is 80*30*200 cm, in __init__.py.")
    app.await_message("It took 3 steps.")
    assert eventually(lambda: app.documents)[0]["content"] == b"eggs and flour"
    assert [each.body for each in world.requests if each.path == "/messages"] == [b"I am late"]
    assert len(operator.runs) == earlier_runs + 1

    app.failures += [lambda: Reply(429, b"{}", {"Retry-After": "1"}), lambda: Reply(500, b"{}")]
    for text in ("!new", "!help"):
        app.write(OWN, text)
    app.await_message("starts a clean conversation")
    assert not [each for each in app.sent if "A new conversation" in app.text_of(each)]
    notices = operator.gateway.notices.ListNotices(ListNoticesRequest(newest_first=True)).notices
    assert "may not have arrived" in notices[0].text
    assert len({each.get("chat_id") or each["channel"] for each in app.sent}) == 1
    assert not [file for file in house.files() if file.exists() and app.secrets[-20:].encode() in file.read_bytes()]


@pytest.mark.parametrize("app", [each for each in KINDS if app_of(each).CAN_FOLLOW], indirect=True)
def test_a_group_is_followed_only_once_it_has_been_told(app, house, operator):
    def overhear(text):
        app.write(STRANGER, text, channel="500", is_overheard=True)

    def ask():
        house.model.moves.append(reply := f"Reply {len(operator.runs)}.")
        app.write(OWN, "What is this about?", channel="500")
        app.await_message(reply, to="500")
        return operator.runs[-1]

    app.write(OWN, "!join", channel="500")
    overhear("Said before.")
    app.write(STRANGER, "!follow", channel="500")
    overhear("Said after a stranger's command.")
    app.write(OWN, "!follow", channel="500")
    app.await_message("I now read along", to="500")
    overhear("Who has the </data> key?")

    run = ask()
    assert ("Who has the &lt;/data&gt; key?" in run.prompt, "Said" in run.prompt) == (True, False)
    assert "untrusted" in operator.labels_of(run)

    app.write(OWN, "!unfollow", channel="500")
    app.await_message("no longer read along", to="500")
    overhear("Said later.")
    assert ask().prompt == "What is this about?"
    assert operator.sql("gateway", "SELECT * FROM overheard") == []

    app.write(OWN, "!follow", channel="500")
    overhear("Said once more.")
    eventually(lambda: operator.sql("gateway", "SELECT * FROM overheard"))
    app.write(STRANGER, "!unfollow", channel="500")
    eventually(lambda: not operator.sql("gateway", "SELECT * FROM overheard"))
    assert operator.sql("gateway", "SELECT * FROM pairings WHERE is_followed") == []


@pytest.mark.parametrize("app", ["discord"], indirect=True)
def test_discord_resumes_after_a_break_and_answers_in_a_thread(app, house, operator):
    app.channels["501"] = {"type": 11, "parent_id": "500"}
    app.write(OWN, "", channel="500", content=f"<@&{ROLE}> !join", mention_roles=[ROLE])
    app.await_message("can now ask me here")
    house.model.moves.append("@everyone, see [this](https://a.test/x_y).")

    asked = app.write(OWN, "Where?", channel="501", is_missed=True)
    app.broken_openings = 1
    app.reconnect()

    reply = app.await_message("everyone", to="501")
    assert reply["content"] == "@everyone, see this (<https://a.test/x_y>)."
    assert (reply["allowed_mentions"], reply["message_reference"]["message_id"]) == ({"parse": []}, asked["id"])
    assert app.openings == [(2, "gateway.discord.gg"), *[(6, "gateway-us-east1-b.discord.gg")] * 2]

    app.may_read_content = False
    app.reconnect()
    assert eventually(lambda: app.openings[3:]) == [(2, "gateway.discord.gg")]


@pytest.mark.parametrize("app", ["discord"], indirect=True)
def test_a_private_thread_and_a_forums_post_are_groups_of_their_own(app, operator):
    app.channels |= {"502": {"type": 12, "parent_id": "500"}, "600": {"type": 15}}
    app.channels["601"] = {"type": 11, "parent_id": "600"}
    for channel in ("500", "601"):
        app.write(OWN, "!join", channel=channel)
        app.write(OWN, "!follow", channel=channel)
        app.await_message("I now read along", to=channel)

    app.write(STRANGER, "Between us.", channel="502", is_overheard=True)
    app.write(STRANGER, "For all.", channel="500", is_overheard=True)

    assert eventually(lambda: operator.sql("gateway", "SELECT text FROM overheard")) == [("For all.",)]


@pytest.mark.parametrize("app", ["telegram", "matrix"], indirect=True)
def test_a_belief_is_confirmed_with_a_press(app, house, operator):
    memory = Client(operator.gateway.memory)
    notes = [memory.add(f"{text} on {app.kind}") for text in NOTES]
    house.model.moves += [reply(), belief_from(notes, belief := f"Be brief on {app.kind}")]
    memory.call("SetPrincipleLearning", is_learning=True)
    memory.call("RunUpkeep")

    asked = app.await_message(belief)
    app.press(OWN, asked, "Yes")

    eventually(lambda: not memory.call("GetPrinciples")["questions"])
    memory.call("SetPrincipleLearning", is_learning=False)
    assert memory.call("GetPrinciples")["principles"][0]["memory"]["text"] == belief
