import pytest

from housekey.gateway.console.steps import headline, tool_words
from housekey.v1.ledger_pb2 import EFFECT_STATE_DONE, EFFECT_STATE_UNKNOWN, Effect


def verdict(action, outcome="allow", risk="read", method="GET", path="/"):
    described = {"action": {"risk": risk}, "request": {"method": method, "path": path}}
    return {"action": action, "verdict": outcome, "input": described}


def sending(outcome):
    return verdict("gmail.send", outcome, "write", "POST")


@pytest.mark.parametrize(
    ("verdicts", "states", "expected"),
    [
        ([verdict("mailbox.read", path="/messages/7")], [], "Read 1 mail"),
        ([verdict("web.read")] * 2 + [verdict("acme.read")] * 3, [], "Read 2 pages on the web, read acme 3 times"),
        ([sending("ask")] * 2, [], "Asked to send 2 mails"),
        ([sending("ask"), sending("allow")], [EFFECT_STATE_DONE], "Sent 1 mail"),
        ([sending("allow")] * 2, [EFFECT_STATE_DONE, EFFECT_STATE_UNKNOWN], "Sent 1 mail, tried to send 1 mail"),
        ([verdict("acme.pay", "deny", "critical")], [], "Was not allowed to use acme.pay"),
        ([verdict("routine.create", risk="write", method="")], [], "Added 1 routine"),
        ([verdict("browser.sign_in", risk="draft", method=each) for each in ("", "POST")], [], "Used your login"),
    ],
)
def test_a_headline_claims_only_what_happened(verdicts, states, expected):
    assert headline(verdicts, [Effect(action="gmail.send", state=state) for state in states]) == expected


def test_a_step_without_a_verdict_is_named_by_its_tool_and_its_result():
    results = (None, {"failed": False}, {"failed": True})
    assert [tool_words("read_file", each) for each in results] == [
        "Reading a file",
        "Read a file",
        "Could not read a file",
    ]
    assert tool_words("acme_pay", {"failed": False}) == "Used a tool"
