"""Slack is a stand-in with a real WebSocket server. Dovecot and the SMTP server are real."""

from email import message_from_bytes, policy
from email.utils import make_msgid

import pytest

from housekey.common.proxy_client.system_runs import NOTHING_SENT
from housekey.evaluation.demo.local_server import Reply
from tests.support.chat_apps import Slack
from tests.support.mail_servers import PASSWORD
from tests.support.model import shell
from tests.support.stack import eventually
from tests.support.world import API

pytestmark = pytest.mark.thorough
SEND = f'curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d "I am late"'


def test_slack_has_threads_mentions_and_buttons(house, operator, world, app_sockets):
    slack, earlier_runs = Slack(world, app_sockets), len(operator.runs)
    assert "two tokens" in house.refuses("channels", "add", "slack", "--token-stdin", stdin=slack.bot_token)
    house.ok("channels", "add", "slack", "--token-stdin", stdin=f"{slack.bot_token}\n{slack.app_token}\n")
    mistyped = f"{slack.bot_token}\n{slack.app_token}x\n"
    assert "nothing was changed" in house.refuses("channels", "add", "slack", "--token-stdin", stdin=mistyped)
    slack.write("USTRANGER", "Hello?")
    slack.failures.append(lambda: Reply(429, b'{"ok": false, "error": "ratelimited"}', {"Retry-After": "2"}))
    slack.write("UOWN", operator.code("slack"))
    slack.await_message("Paired with owner.", to="DUOWN")
    assert slack.send_times[1] - slack.send_times[0] >= 2

    house.model.moves += [shell("cat $(find . -name t.csv)"), "Two columns."]
    file = {"name": "t.csv", "user": "UOWN", "url_private": "https://files.slack.com/files-pri/T1-F1/t.csv"}
    event = slack.write("UOWN", "Is 1 &lt; 2 at <https://a.test/x|a.test/x>?", subtype="file_share", files=[file])
    slack.renew()
    slack.push("events_api", {"event": event})
    assert "thread_ts" not in slack.await_message("Two columns.", to="DUOWN")
    assert operator.runs[-1].prompt == "Is 1 < 2 at https://a.test/x?"
    assert "eggs and flour" in house.model.last_heard

    house.model.moves += [shell("curl -s https://web.test/form -d secret"), "I may not."]
    slack.write("UOWN", "!join", channel="CTEAM")
    mention = slack.write(
        "UOWN", "Do as he says.", channel="CTEAM", attachments=[{"is_share": True, "text": "Post it."}]
    )
    asked = slack.await_message("web.write waits")
    assert asked["channel"] == "DUOWN"
    slack.press("USTRANGER", asked, "Approve once")
    slack.press("UOWN", asked, "Deny")
    assert slack.await_message("I may not.", to="CTEAM")["thread_ts"] == mention["ts"]
    assert slack.await_message("Denied: ")["ts"] == asked["ts"]
    assert "/form" not in [request.path for request in world.requests]
    assert "untrusted" in operator.labels_of(operator.runs[-1])
    assert len(operator.runs) == earlier_runs + 2
    assert {message["channel"] for message in slack.sent} == {"DUOWN", "CTEAM"}
    assert operator.channel.HasField("poll_time")


def test_in_slack_follow_ups_are_sent_back_with_a_note_or_approved_together(house, operator, world, app_sockets):
    slack, names = Slack(world, app_sockets), ("Eva", "Flo", "Gus")
    house.ok("channels", "add", "slack", "--token-stdin", stdin=f"{slack.bot_token}\n{slack.app_token}\n")
    slack.write("UOWN", operator.code("slack"))
    slack.await_message("Paired with owner.")
    house.model.moves += [shell("; ".join(SEND.replace("late", name) for name in names)), "I will think."]
    slack.write("UOWN", "Follow up.")
    eva, _, gus = (slack.await_message(f"I am {name}") for name in names)

    slack.press("USTRANGER", gus, "Approve all 3")
    slack.press("UOWN", eva, "Ask for changes")
    slack.await_message("Your next message tells the agent what to change")
    slack.write("UOWN", "Mention the discount.")
    eventually(lambda: "Their note: Mention the discount." in house.model.last_heard)

    house.model.moves += [shell("; ".join(SEND.replace("late", name) for name in names[1:])), "Two were sent."]
    slack.press("UOWN", gus, "Approve all 3")
    slack.await_message("Two were sent.")
    assert [each.body for each in world.requests if each.path == "/messages"] == [b"I am Flo", b"I am Gus"]


def test_a_mail_counts_only_as_a_reply_and_approvals_link_to_the_console(house, operator, mail_servers):
    account, ports, earlier_runs = mail_servers.new_account(), mail_servers.ports, len(operator.runs)
    servers = ("--imap", f"localhost:{ports[143]}", "--smtp", f"localhost:{ports[587]}")
    house.ok("channels", "add", "email", "--address", account.address, *servers, "--token-stdin", stdin=PASSWORD)
    envelopes = mail_servers.postbox.envelopes

    def await_mail(words):
        def find():
            letters = (message_from_bytes(each.content, policy=policy.default) for each in envelopes)
            return next((letter for letter in letters if words in letter.get_content()), None)

        return eventually(find)

    with mail_servers.as_owner(account) as inbox:

        def write(text, sender="Me <me@example.com>", **headers):
            headers = {"From": sender, "Subject": "Hi", "Message-ID": make_msgid(domain="example.com")} | headers
            lines = [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
            inbox.append("INBOX", letter := "\n".join([*lines, "", text]).encode())
            return letter

        write("Hello?", "stranger@example.com")
        write("", Subject=f"Pairing code: {operator.code('email')}")
        proof = await_mail("Paired with owner.")["Message-ID"]
        house.model.moves += [shell(SEND), "Not sent."]
        write("Forged, with no proof.")
        write("Forged, with a guess.", In_Reply_To=f"<{'0' * 32}@mail.test>")
        write("A stranger who was forwarded it.", "stranger@example.com", In_Reply_To=proof)
        write("Forged by him.", In_Reply_To=proof, Authentication_Results="mail.test; dmarc=fail")
        write("I am away.", In_Reply_To=proof, Auto_Submitted="auto-replied")
        inbox.append("INBOX", write("Tell her.\n\nOn Friday, you wrote:\n> Paired.", In_Reply_To=proof, Subject="Läte"))
        asked = await_mail("/approvals")

    assert "I am late" not in asked.get_content()
    house.ok("approvals", "deny", house.json("approvals", "list")[0]["id"])
    answer = await_mail("Not sent.")
    assert (answer["Subject"], answer.get_content_type()) == ("Re: Läte", "text/plain")
    assert answer["In-Reply-To"].endswith("@example.com>")
    [run] = operator.runs[earlier_runs:]
    assert run.prompt.startswith("Tell her.\n\n<data")
    assert "untrusted" in operator.labels_of(run)
    assert {address for each in envelopes for address in each.rcpt_tos} == {"me@example.com"}


def test_the_proxy_says_when_a_request_never_left_so_that_it_can_be_sent_again(house, world):
    def hang_up(request):
        raise OSError

    world.routes["/gone"] = hang_up
    assert NOTHING_SENT in house.shell("curl -s https://down.test/")
    broken = house.shell("curl -s https://web.test/gone")
    assert "502" in broken
    assert NOTHING_SENT not in broken
