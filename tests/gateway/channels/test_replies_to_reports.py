"""A reply under a routine's report knows that report, and takes on its labels."""

import re
from functools import partial

import grpc
import pytest

from housekey.v1 import routines_pb2 as pb
from housekey.v1.connections_pb2 import DeleteConnectionRequest
from housekey.v1.feed_pb2 import ListFeedItemsRequest
from housekey.v1.grants_pb2 import CreateGrantRequest
from housekey.v1.runs_pb2 import CreateRunRequest
from tests.support.chat_apps import Slack
from tests.support.console import link_for
from tests.support.model import shell
from tests.support.stack import eventually

REPORT = "The ferry leaves at nine."


def report_to(member, channel=""):
    """From a run that has read the web."""
    member.stack.model.moves += [shell("curl -s https://web.test/"), REPORT]
    member.gateway.grants.CreateGrant(CreateGrantRequest(action="web.read", targets=["web.test"]))
    spec = pb.RoutineSpec(name="ferry", on="never", prompt="Look it up.", channel=channel)
    routines = member.gateway.routines
    routines.RunRoutine(
        pb.RunRoutineRequest(routine=routines.CreateRoutine(pb.CreateRoutineRequest(spec=spec)).routine.id)
    )
    slots = pb.ListSlotsRequest(routine="ferry")
    eventually(lambda: [each.delivery for each in routines.ListSlots(slots).slots] == [pb.DELIVERY_STATE_DELIVERED])
    return member.gateway.feed.ListFeedItems(ListFeedItemsRequest()).items[0]


def times_given(member):
    return len(re.findall(rf"<data [^>]*report[^>]*>\nferry\n{REPORT}", "\n".join(member.stack.model.said("user"))))


def test_in_the_console_even_after_a_first_try_has_failed(house, new_member, visitor_at):
    ana, ben = new_member("ana"), new_member("ben")
    item, visitor = report_to(ana), visitor_at(link_for(house, ana.name)).sign_in()
    assert f'name="report" value="{item.id}"' in visitor.read("/feed")
    ana.gateway.connections.DeleteConnection(DeleteConnectionRequest(connector="model", account="default"))

    here = visitor.change("/chat", prompt="When is the next?", report=item.id)["location"]
    assert ana.gateway.wait(ana.runs[-1].id).error
    house.model.use_in(ana, "At ten.")
    visitor.change("/chat", prompt="Try again.", conversation=here.removeprefix("/chat/"))

    assert ana.gateway.wait(ana.runs[-1].id).result == "At ten."
    assert times_given(ana) == 1
    assert "untrusted" in ana.labels_of(ana.runs[-1])
    assert REPORT in visitor.read(here)
    for member, more, refusal in ((ben, {}, "no report"), (ana, {"in_group": True}, "given no reports")):
        with pytest.raises(grpc.RpcError, match=refusal):
            member.gateway.start(CreateRunRequest(prompt="What is it?", report_id=item.id, **more))


def test_in_telegram_as_the_next_message_or_as_a_reply(house, new_member, telegram):
    ana = new_member("ana")
    ana.add_telegram(telegram)
    ana.pair_telegram(telegram, 41)
    report_to(ana, "telegram")

    def ask(answer, **more):
        house.model.moves.append(answer)
        telegram.write(41, "And then?", **more)
        telegram.await_message(answer)
        return times_given(ana)

    assert ask("At ten.") == 1
    assert "untrusted" in ana.labels_of(ana.runs[-1])
    assert ask("At eleven.") == 1
    assert ask("At noon.", reply_to_message={"message_id": telegram.await_message(REPORT)["message_id"]}) == 2


def test_in_a_slack_thread(house, new_member, world, app_sockets):
    ana, slack = new_member("ana"), Slack(world, app_sockets)
    tokens = f"{slack.bot_token}\n{slack.app_token}\n"
    house.ok("channels", "add", "slack", "--token-stdin", stdin=tokens, env={"HOUSEKEY_TOKEN": ana.token})
    slack.write("UANA", ana.code("slack"))
    slack.await_message("Paired with")
    report_to(ana, "slack")

    for answer in ("At ten.", "At eleven."):
        house.model.moves.append(answer)
        slack.write("UANA", "And then?", thread_ts=slack.await_message(REPORT)["ts"])
        slack.await_message(answer)
        assert times_given(ana) == 1
    assert "untrusted" in ana.labels_of(ana.runs[-1])


@pytest.mark.thorough
def test_by_mail(house, operator, mail_servers, request):
    with operator.paired_by_mail(mail_servers) as mail:
        report_to(operator, "email")
        request.addfinalizer(lambda: house.ok("routines", "remove", "ferry"))
        request.addfinalizer(partial(house.ok, "grants", "revoke", house.json("grants", "list")[-1]["id"]))
        answered = mail.await_letter(REPORT)
        for answer in ("At ten.", "At eleven."):
            house.model.moves.append(answer)
            mail.reply(answered, f"And after {len(operator.runs)}?")
            answered = mail.await_letter(answer)
            assert times_given(operator) == 1
    assert "untrusted" in operator.labels_of(operator.runs[-1])
