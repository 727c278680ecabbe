"""What the agent hands over reaches each chat app. Telegram and Slack are stand-ins, and the mail servers are real."""

import json

import pytest

from housekey.evaluation.demo.local_server import Reply
from tests.gateway.belongings import ask
from tests.support.chat_apps import Slack
from tests.support.model import call, shell
from tests.support.stack import eventually

NAME, CONTENT = "Größe; 1.csv", b"a,b\r\n\0\xff\n"
MAKE = shell(f"printf 'a,b\\r\\n\\0\\377\\n' > '{NAME}'; head -c 21M /dev/zero > big.bin; touch empty.txt")
SEND = call("send_file", path=NAME)


def test_telegram_gets_a_document_once_and_a_link_to_what_it_cannot_take(house, operator, telegram):
    operator.add_telegram(telegram)
    operator.pair_telegram(telegram, 11)
    house.model.moves += [
        MAKE,
        SEND,
        call("ask_owner", question="Like this?"),
        "Also [big](big.bin) and [none](empty.txt).",
    ]

    telegram.write(11, "Make the table.")
    assert eventually(lambda: telegram.documents) == [{"chat_id": "11", "name": NAME, "content": CONTENT}]
    telegram.write(11, "Yes.")

    links = telegram.await_message("big.bin (21 MiB) cannot be sent here")["text"]
    big, empty = ask(operator.gateway, "File/ListFiles", run_ids=[operator.runs[-1].id]).files[1:]
    assert f"/files/{big.id}\n" in links
    assert f"/files/{empty.id}" in links
    assert len(telegram.documents) == 1


def test_a_table_of_many_lines_and_a_saved_mail_pass_the_guard(house, operator, telegram):
    operator.add_telegram(telegram)
    operator.pair_telegram(telegram, 11)
    house.model.moves += [shell("yes | head -n 600000 > a.csv; echo 'To: b' > b.eml"), "[a](a.csv) [b](b.eml)"]

    telegram.write(11, "Make the table.")

    eventually(lambda: len(telegram.documents) == 2)
    assert [each["content"] for each in telegram.documents] == [b"y\n" * 600_000, b"To: b\n"]


@pytest.mark.thorough
def test_a_routines_file_follows_its_report_and_a_refused_one_becomes_a_link(house, operator, telegram):
    operator.add_telegram(telegram)
    operator.pair_telegram(telegram, 11)
    refusal = {"ok": False, "error_code": 413, "description": "Request Entity Too Large"}

    def refuse_next():
        telegram.failures.append(lambda: Reply(413, json.dumps(refusal).encode()))
        return Reply(body=b'{"ok": true, "result": {"message_id": 1}}')

    routine = ask(
        operator.gateway, "Routine/CreateRoutine", spec={"name": "table", "on": "never", "prompt": "Go."}
    ).routine
    house.model.moves += [MAKE, SEND, "The weekly table."] * 2
    ask(operator.gateway, "Routine/RunRoutine", routine=routine.id)
    assert [each["content"] for each in eventually(lambda: telegram.documents)] == [CONTENT]
    telegram.failures.append(refuse_next)
    ask(operator.gateway, "Routine/RunRoutine", routine=routine.id)

    told = telegram.await_message("Request Entity Too Large")["text"]
    ask(operator.gateway, "Routine/DeleteRoutine", routine=routine.id)
    assert told.startswith(NAME)
    assert told.endswith(f"/files/{ask(operator.gateway, 'File/ListFiles', newest_first=True).files[0].id}")


@pytest.mark.thorough
def test_slack_gets_the_file_in_the_thread(house, operator, world, app_sockets):
    slack = Slack(world, app_sockets)
    house.ok("channels", "add", "slack", "--token-stdin", stdin=f"{slack.bot_token}\n{slack.app_token}\n")
    slack.write("UOWN", operator.code("slack"))
    slack.write("UOWN", "!join", channel="CTEAM")
    house.model.moves += [MAKE, SEND, "Here."] * 2

    mention = slack.write("UOWN", "Make the table.", channel="CTEAM")
    shared = {"channel_id": "CTEAM", "thread_ts": mention["ts"], "name": NAME, "content": CONTENT}
    assert eventually(lambda: slack.documents) == [shared]

    slack.may_upload = False
    slack.write("UOWN", "Again.")
    assert "/files/fil_" in slack.text_of(slack.await_message("missing_scope", to="DUOWN"))


@pytest.mark.thorough
def test_a_mail_has_the_file_as_an_attachment_of_the_reply(house, operator, mail_servers):
    with operator.paired_by_mail(mail_servers) as mail:
        house.model.moves += [MAKE, SEND, "Here is the table."]
        mail.reply(mail.await_letter("Paired with"), "Make it.")
        (attached,) = mail.await_letter("Here is the table.").iter_attachments()

    assert (attached.get_filename(), attached.get_content_type()) == (NAME, "text/csv")
    assert attached.get_payload(decode=True) == CONTENT
