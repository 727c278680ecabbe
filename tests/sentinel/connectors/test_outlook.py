"""Outlook's mail has the protections of Gmail's. Graph is a stand-in at the HTTP level."""

import base64
import json
from email import message_from_bytes, policy

import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.formats.mail.redaction import redact_reply
from tests.sentinel.connectors.test_built_in_names import action_of
from tests.sentinel.connectors.test_mail import SIGN_IN
from tests.support.session import Exec

SEND = "https://graph.microsoft.com/v1.0/me/sendMail"
ENCODED = base64.b64encode(SIGN_IN.encode()).decode()
BEN = [{"emailAddress": {"name": "Ben", "address": "ben@example.com"}}]
FILE = {"@odata.type": "#microsoft.graph.fileAttachment", "name": "a.txt", "contentBytes": ENCODED}


@pytest.mark.parametrize(
    "message",
    [
        {"subject": "Your verification code", "bodyPreview": "482913"},
        {"subject": "Your verification code", "body": {"contentType": "html", "content": "<p><b>482</b>913</p>"}},
        {"uniqueBody": {"contentType": "text", "content": SIGN_IN}},
    ],
)
def test_a_code_is_taken_out_of_each_form_of_a_mails_text(message):
    other = {"subject": "Parcel", "bodyPreview": "Order 771234 is on its way"}

    cleaned = redact_reply("application/json", json.dumps({"value": [message, other]}).encode()).decode()

    assert ("482" in cleaned, "913" in cleaned, "771234" in cleaned) == (False, False, True)


def test_a_code_is_taken_out_of_an_attachment_and_of_a_whole_message_that_is_called_plain_text():
    attachment = {"name": "a.txt", "contentType": "text/plain", "contentBytes": ENCODED}
    whole = f"Subject: Hi\r\nMIME-Version: 1.0\r\nContent-Transfer-Encoding: base64\r\n\r\n{ENCODED}"

    file = json.loads(redact_reply("application/json", json.dumps(attachment).encode()))["contentBytes"]
    message = message_from_bytes(redact_reply("text/plain", whole.encode()))

    for text in (base64.b64decode(file, validate=True), message.get_payload(decode=True)):
        assert (b"Your verification code is" in text, b"482913" in text) == (True, False)


@pytest.mark.parametrize("form", ["mime", "json"])
def test_the_owner_sees_the_mail_and_their_own_text_leaves(form, stack, owner, world, tmp_path):
    owner.connect("outlook", world.token)
    world.routes["graph.microsoft.com"] = lambda _: Reply(202)
    (file := tmp_path / "text").write_text("Meine Worte, 金曜日")
    body = {
        "message": {"toRecipients": BEN, "subject": "Hi", "body": {"contentType": "Text", "content": "The agent's"}}
    }
    options = {"token": "OUTLOOK_TOKEN"}
    if form == "mime":
        body = base64.b64encode(b"To: Ben <ben@example.com>\nSubject: Hi\n\nThe agent's")
        options["headers"] = {"Content-Type": "text/plain"}

    with Exec(stack) as run:
        assert run.post(SEND, body, **options).verdict == "ask"
        [approval] = owner.pending
        stack.ok("approvals", "approve", approval.id, "--text-file", file)
        assert run.post(SEND, body, **options).status == 202

    assert approval.summary == 'Send mail to ben@example.com, subject "Hi"'
    assert "To: Ben <ben@example.com>\nSubject: Hi\n\nThe agent's" in approval.preview
    [arrived] = (each.body for each in world.requests)
    if form == "mime":
        text = message_from_bytes(base64.b64decode(arrived, validate=True), policy=policy.default).get_content()
    else:
        assert json.loads(arrived)["message"]["toRecipients"] == BEN
        text = json.loads(arrived)["message"]["body"]["content"]
    assert text.strip() == "Meine Worte, 金曜日"


def people(*named):
    return [{"emailAddress": {"name": name, "address": address}} for name, address in named]


EVE, LONG = "eve@example.org", " x" * 600


@pytest.mark.parametrize(
    "message",
    [
        {"toRecipients": people(("=?utf-8?q?=28?=", EVE), ("=?utf-8?q?=29?=", "ben@example.com"))},
        {"toRecipients": people(("", f"({EVE};)ben@example.com"))},
        {"toRecipients": BEN, "subject": "=?utf-8*the-secret?q?Hi?="},
        {"toRecipients": BEN, "subject": "=?utf-8?q?=0A=0A?="},
        {"toRecipients": BEN, "attachments": [FILE | {"name": "=?utf-8*the-secret?q?a.txt?="}]},
        {"toRecipients": BEN, "attachments": [FILE | {"contentType": "text/plain\n"}]},
        {"toRecipients": BEN, "subject": "Hi\n", "attachments": [FILE]},
    ],
)
def test_a_field_that_mime_would_read_otherwise_than_graph_is_not_understood(message):
    assert action_of("outlook", f"POST {SEND}", {"message": message}).unclear


@pytest.mark.parametrize("names", [(f"({LONG[:90]}", ")"), (f"({LONG}", ")"), ('Doe, "Zoë"', "J. <Doe>")])
def test_no_name_hides_a_recipient(names):
    message = {"toRecipients": people(*zip(names, (EVE, "Ben@example.com"), strict=True)), "attachments": [FILE]}

    action = action_of("outlook", f"POST {SEND}", {"message": message})

    assert (action.targets, action.unclear) == ((EVE, "ben@example.com"), "")
