"""One-time codes and sign-in links, in each form that mail takes."""

import base64
import html
import json
import re
from email import message_from_bytes
from email.message import EmailMessage
from email.policy import default
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from housekey.formats.mail.one_time import CODE_REMOVED, LINK_REMOVED
from housekey.formats.mail.redaction import redact_reply

LABELLED = [each.strip() for each in Path(__file__).with_name("messages.txt").read_text().split("\n=== ")[1:]]
TEXT = "Your verification code is 482913. Order 771204."
CLEAN = f"Your verification code is {CODE_REMOVED}. Order 771204."


def encoded(data):
    return base64.urlsafe_b64encode(data).decode()


def redact_json(document):
    return json.loads(redact_reply("application/json; charset=UTF-8", json.dumps(document).encode()))


def as_message(subject, text, **options):
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(text, **options)
    return message


def through_json(subject, text):
    return list(redact_json({"subject": subject, "text": text}).values())


def through_mime(subject, text):
    redacted = redact_reply("message/rfc822", as_message(subject, text, cte="quoted-printable").as_bytes())
    message = message_from_bytes(redacted, policy=default)
    return [message["subject"], message.get_content().replace("\r\n", "\n").removesuffix("\n")]


def through_gmail_html(subject, text):
    page = "".join(f"<p>{html.escape(line)}</p>" for line in text.split("\n"))
    part = {"mimeType": "text/html", "body": {"data": encoded(page.encode())}}
    payload = redact_json({"payload": {"headers": [{"name": "Subject", "value": subject}], "parts": [part]}})["payload"]
    lines = re.findall("<p>(.*?)</p>", base64.urlsafe_b64decode(payload["parts"][0]["body"]["data"]).decode())
    return [payload["headers"][0]["value"], html.unescape("\n".join(lines))]


@pytest.mark.parametrize("through", [through_json, through_mime, through_gmail_html])
def test_the_labelled_messages_lose_their_secrets_and_nothing_else(through):
    expected = [re.sub("⟦.*?⟧", CODE_REMOVED, re.sub("⟦http.*?⟧", LINK_REMOVED, each)) for each in LABELLED]

    actual = ["\n".join(through(*re.sub("[⟦⟧]", "", each).split("\n", 1))) for each in LABELLED]

    assert len(actual) > 40
    assert [got for got, wanted in zip(actual, expected, strict=True) if got != wanted] == []


@pytest.mark.parametrize("label", ["unicode", "ucs-2", "utf-16"])
def test_a_wrong_claim_of_utf16_does_not_hide_a_code(label):
    for text in (TEXT.encode(), f"{TEXT} ".encode(), f"{TEXT} Grüße".encode("cp1252")):
        assert CLEAN.encode() in redact_reply(f"text/plain; charset={label}", text)
    assert redact_reply(f"text/plain; charset={label}", TEXT.encode("utf-16-le")).decode("utf-16-le") == CLEAN


@pytest.mark.parametrize(
    "code",
    [
        "<b>482</b><b>913</b>",
        "<table><tr>" + "".join(f"\n  <td><div>{digit}</div></td>" for digit in "482913") + "</tr></table>",
        "&#52;&#56;2913",
        "4\u200b8\u200b2\u200b9\u200b1\u200b3",
        "48&zwnj;29&zwnj;13",
        '<img alt="482913">',
        '<span data-copy="482913">482913</span><!-- 482913 -->',
    ],
)
def test_markup_does_not_hide_a_code(code):
    redacted = redact_reply("text/html", f"<p>Your security code:</p>{code}<p>Thanks</p>".encode()).decode()

    assert CODE_REMOVED in redacted
    assert not re.search(r"\d", redacted)


def test_a_button_gives_its_link_away():
    page = '<a href="https://t.example/c?u=Hq8ZxT4mPw2&amp;v=2"><b>Reset password</b></a> <a href="https://example.com/">Home</a>'

    assert redact_reply("text/html", page.encode()).decode() == re.sub('https://t[^"]*', LINK_REMOVED, page)


def test_a_gmail_message_loses_its_code_everywhere_and_keeps_its_ids():
    picture = encoded(b"\x89PNG\r\n\x1a\n\0 code: 482913")
    japanese = {
        "mimeType": "text/plain",
        "headers": [{"name": "Content-Type", "value": 'text/plain; charset="Shift_JIS"'}],
        "body": {"size": 18, "data": encoded("認証コード：482913".encode("shift_jis"))},
    }
    payload = {"headers": [{"name": "Subject", "value": "OTP"}], "parts": [japanese, {"body": {"data": picture}}]}
    message = {"id": "18c2f0", "historyId": "904417", "snippet": "Hi, 482913 &amp; so on", "payload": payload}
    other = {"snippet": "We sold 250000 of them"}

    first, second = redact_json({"messages": [message, other]})["messages"]

    assert (first["id"], first["historyId"], second) == ("18c2f0", "904417", other)
    assert first["snippet"] == f"Hi, {CODE_REMOVED} &amp; so on"
    text, image = (part["body"] for part in first["payload"]["parts"])
    data = f"認証コード：{CODE_REMOVED}".encode("shift_jis")
    assert (text, image) == ({"size": len(data), "data": encoded(data)}, {"data": picture})


def test_raw_and_attached_messages_are_looked_into():
    inner = as_message("Hello", TEXT, cte="base64")
    forwarded = as_message("Fwd", "See below")
    forwarded.add_attachment(inner)
    as_file = as_message("Fwd", "See below")
    as_file.add_attachment(inner.as_bytes(), "application", "octet-stream")
    wrapped = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(bytes(inner))

    def last_text(data):
        content = list(message_from_bytes(data, policy=default).walk())[-1].get_content()
        return last_text(content) if isinstance(content, bytes) else content.strip()

    for key, data in [("data", bytes(inner)), *(("raw", bytes(each)) for each in (inner, forwarded, as_file, wrapped))]:
        assert last_text(base64.urlsafe_b64decode(redact_json({key: encoded(data)})[key])) == CLEAN


@pytest.mark.parametrize(
    ("content_type", "charset"),
    [("text/plain", "utf-8"), ("application/octet-stream", "utf-16"), ("text/csv; charset=x-unknown", "cp1252")],
)
def test_a_text_file_keeps_its_charset(content_type, charset):
    assert redact_reply(content_type, f"Grüße. {TEXT}".encode(charset)).decode(charset) == f"Grüße. {CLEAN}"


def test_a_stray_byte_does_not_hide_the_words_around_a_code():
    assert b"662018" not in redact_reply("text/plain", "您的验证码是662018，请勿泄露".encode()[:-1])


def test_what_holds_no_secret_comes_back_byte_for_byte():
    for content_type, body in [
        ("application/json", b'{ "a":\n1.10 }'),
        ("message/rfc822", b"subject:  Hi\n\nOrder 482913"),
        ("application/pdf", b"%PDF-1.7 code: 482913"),
        ("", b""),
    ]:
        assert redact_reply(content_type, body) == body


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/json", b'{"snippet": "cut'),
        ("application/json", b'{"raw": "not base64!"}'),
        ("application/json", b"[" * 100_000),
        ("application/x-protobuf", b"\n\x06482913"),
        ("text/javascript", b'f({"raw": "NDgyOTEz"})'),
        ("multipart/mixed; boundary=x", b"--x"),
        ("", b"482913"),
        ("message/rfc822", b"Content-Type: multipart/mixed; boundary=x\n\n--y\n\nNDgyOTEz"),
        ("message/rfc822", b"Content-Type: multipart/mixed; boundary=x\n\n" + b"--x\nContent-Type: a/b\n\n" * 501),
        ("message/rfc822", b"A: b\n" * 1001),
        ("application/json", b'{"id": "%s"}' % (b"a" * 5_000_001)),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_is_an_error(content_type, body):
    with pytest.raises(ValueError, match=r"\w"):
        redact_reply(content_type, body)


FRAGMENTS = ["<", ">", '<a href="', '"', "</p>", "&#", "https://a.test/", "reset", "Zk3x9QpL0a", "code", "İ", "\ufffc"]
FRAGMENTS += ["12", "3456", " ", "\n", "-", "=?utf-8?q?", "?=", "Subject: ", "Content-Type: ", "text/html", "é", "\r"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_no_surrounding_text_saves_an_announced_code(noise):
    body = f"{noise}\n\n<p>Dear Ana, your verification code is 482913, as you asked.</p>{noise}".encode()

    for content_type in ("text/plain", "text/html", "message/rfc822"):
        assert b"482913" not in redact_reply(content_type, body)


def test_a_part_that_is_too_large_to_check_is_withheld_and_the_rest_is_not():
    head = b"Content-Type: multipart/mixed; boundary=x\n\n--x\n\nSee the table.\n--x\nContent-Type: text/csv\n\n"

    redacted = redact_reply("message/rfc822", head + b"a,b,c,d,e,f,g,h,i,j\n" * 260_000 + b"--x--\n")

    text, table = [part.get_payload(decode=True) for part in message_from_bytes(redacted).get_payload()]
    assert (text, b"too large to check" in table) == (b"See the table.", True)


def test_an_invitation_keeps_its_passcode_wherever_its_lines_are_folded():
    line = "DESCRIPTION:Join us.\\n\\nMeeting ID: 812 3456 7890\\nPasscode: 482913\\n"
    for cut in range(1, len(line)):
        invitation = f"BEGIN:VCALENDAR\r\n{line[:cut]}\r\n {line[cut:]}\r\nEND:VCALENDAR\r\n".encode()

        assert redact_reply("text/calendar", invitation) == invitation
