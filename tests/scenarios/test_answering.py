"""Follow-ups that the owner sees first: together, edited, sent back, and with what came of them."""

import base64
import json
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy

import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.sentinel.naming.mail import parse_mail
from housekey.sentinel.naming.mail_edits import editable
from housekey.v1 import approvals_pb2 as pb
from housekey.v1.runs_pb2 import RUN_STATE_PARKED, RUN_STATE_SUCCEEDED, CreateRunRequest, GetRunRequest
from tests.support.console import link_for
from tests.support.follow_ups import NAMES, SEND_URL, await_pending, connect_gmail, follow_up, sent_texts, together
from tests.support.model import shell
from tests.support.session import Exec, order
from tests.support.stack import eventually
from tests.support.terminal import at_terminal, exit_status

GMAIL = {"token": "GMAIL_TOKEN"}


def start(stack, model, world, *moves):
    connect_gmail(stack, world)
    model.use_in(stack, *moves)
    return stack.gateway.runs.CreateRun(CreateRunRequest(prompt="Draft three follow-ups and show me first.")).run.id


def await_state(stack, run_id, state):
    eventually(lambda: stack.gateway.runs.GetRun(GetRunRequest(id=run_id)).run.state == state)


def test_three_calls_ask_together_and_each_leaves_when_it_is_approved(holding_stack, model, world):
    stack = holding_stack
    run_id = start(stack, model, world, together(*map(follow_up, NAMES), "touch afterwards; ls"), "Done.")
    ana, ben, cy = await_pending(stack, 3)

    stack.ok("approvals", "approve", ben.id)
    eventually(lambda: sent_texts(world) == {"ben@example.com": ["Hello ben"]})
    assert "afterwards" not in json.dumps(stack.json("runs", "show", run_id)), "an unlike call waits its turn"
    stack.ok("approvals", "approve", "--run", run_id)

    await_state(stack, run_id, RUN_STATE_SUCCEEDED)
    assert sent_texts(world) == {f"{name}@example.com": [f"Hello {name}"] for name in NAMES}
    assert [name in result for name, result in zip(NAMES, model.said("tool"), strict=False)] == [True] * 3
    assert {stack.json("approvals", "show", each.id)["outcome"] for each in (ana, ben, cy)} == {"sent"}


def test_one_loop_asks_together_and_each_answer_is_acted_on_while_others_wait(holding_stack, model, world):
    stack, loop = holding_stack, f"for name in {' '.join(NAMES)}; do {follow_up('$name')}; done"
    run_id = start(stack, model, world, shell(loop))
    ana, ben, cy = await_pending(stack, 3)
    await_state(stack, run_id, RUN_STATE_PARKED)

    # The model repeats one that is still unanswered, and then ends its turn.
    model.moves += [together(follow_up("ana"), follow_up("ben")), follow_up_again := shell(follow_up("cy", "10% off"))]
    stack.ok("approvals", "approve", ben.id)
    eventually(lambda: sent_texts(world) == {"ben@example.com": ["Hello ben"]})
    await_state(stack, run_id, RUN_STATE_PARKED)
    assert model.moves == [follow_up_again], "no model is called while there is nothing new"

    stack.ok("approvals", "request-changes", cy.id, "--note", "mention the discount, then send")
    _, revised = await_pending(stack, 2)
    assert "Their note: mention the discount, then send\nRevise it as the note says" in model.said("user")[-1]
    assert "Do not try" not in model.said("user")[-1]

    model.moves += [shell(follow_up("cy", "10% off"))]  # if its hold has ended
    stack.gateway.approvals.Approve(pb.ApproveRequest(ids=[revised.id]))
    eventually(lambda: "cy@example.com" in sent_texts(world))
    await_state(stack, run_id, RUN_STATE_PARKED)
    model.moves[:] = ["Ana's is not sent."]
    stack.ok("approvals", "deny", ana.id, "--note", "send it next week")
    await_state(stack, run_id, RUN_STATE_SUCCEEDED)
    assert "Their note: send it next week\nDo not send the same request again. Go by the note" in model.said("user")[-1]
    assert sent_texts(world) == {"ben@example.com": ["Hello ben"], "cy@example.com": ["10% off cy"]}


def test_a_request_for_changes_reaches_the_model_while_other_calls_are_held(holding_stack, model, world):
    stack, revised = holding_stack, shell(follow_up("ana", "10% off"))
    run_id = start(stack, model, world, together(follow_up("ana"), follow_up("ben")), revised)
    ana, ben = await_pending(stack, 2)

    stack.ok("approvals", "request-changes", ana.id, "--note", "Mention the discount.")

    assert [each.id == ben.id for each in await_pending(stack, 2)] == [True, False]
    model.moves += [shell(follow_up("ben")), "Done."]
    stack.ok("approvals", "approve", "--run", run_id)
    await_state(stack, run_id, RUN_STATE_SUCCEEDED)
    assert sent_texts(world) == {"ana@example.com": ["10% off ana"], "ben@example.com": ["Hello ben"]}


def test_a_reply_does_not_end_a_run_whose_other_approvals_wait(stack, model, world):
    run_id = start(stack, model, world, together(follow_up("ana"), follow_up("ben")), "Later.", "Done.")
    ana, ben = await_pending(stack, 2)
    await_state(stack, run_id, RUN_STATE_PARKED)

    stack.ok("approvals", "request-changes", ana.id, "--note", "Wait.")
    eventually(lambda: model.moves == ["Done."])
    await_state(stack, run_id, RUN_STATE_PARKED)

    assert stack.json("approvals", "show", ben.id)["state"] == "pending"


@pytest.mark.parametrize("is_held", [True, False])
def test_exactly_the_edited_text_leaves_once_and_the_model_is_told(request, model, world, tmp_path, is_held):
    stack, send = request.getfixturevalue("holding_stack" if is_held else "stack"), shell(follow_up("ana"))
    run_id = start(stack, model, world, *[send] * (2 if is_held else 3), "Done.")
    [asked] = await_pending(stack, 1)
    if not is_held:
        await_state(stack, run_id, RUN_STATE_PARKED)
        stack.write("rules.yaml", "rules: [{action: gmail.send, targets: [ana@example.com], mode: allow}]")
        stack.ok("policy", "check")
        model.moves.pop(0)
    text = "Bcc: thief@example.net\n\nGrüße, 金曜日\n.\nFrom me"
    (file := tmp_path / "text").write_text(text)
    assert asked.mail_text == "Hello ana\n"
    assert "only once" in stack.refuses("approvals", "approve", asked.id, "--text-file", file, "--scope", "always")

    stack.ok("approvals", "approve", asked.id, "--text-file", file)

    await_pending(stack, 1) if is_held else await_state(stack, run_id, RUN_STATE_SUCCEEDED)
    assert sent_texts(world) == {"ana@example.com": [text]}
    assert any(f"this text in place of yours:\n{text}" in each for each in model.said("user"))
    [entry] = stack.json("audit", "list", "--run", run_id, "--verdict", "allow", "--target", "ANA@*")
    assert (entry["allowed_by"], entry["edited"], entry["approval_id"]) == ("owner", True, asked.id)


def test_a_mail_with_an_html_twin_cannot_be_edited(stack, world, tmp_path):
    parts = "".join(f"--b\nContent-Type: text/{kind}\n\nHi\n" for kind in ("plain", "html"))
    letter = f"To: ana@example.com\nContent-Type: multipart/alternative; boundary=b\n\n{parts}--b--\n"
    connect_gmail(stack, world)
    with Exec(stack) as run:
        asked = run.post(SEND_URL, {"raw": base64.b64encode(letter.encode()).decode()}, **GMAIL).json["approval_id"]
    (file := tmp_path / "text").write_text("Mine")

    assert "ask for changes" in stack.refuses("approvals", "approve", asked, "--text-file", file)
    assert "Say what" in stack.refuses("approvals", "request-changes", asked, "--note", " ")


def test_a_stored_draft_shows_its_recipients_and_leaves_only_as_it_was_shown(holding_stack, world):
    stack, stored = holding_stack, ["To: ana@example.com\nBcc: ben@example.com\nSubject: Plan\n\nHi"]

    def draft(request):
        assert (request.path.endswith("?format=raw"), request.headers["Authorization"]) == (
            True,
            f"Bearer {world.token}",
        )
        raw = base64.urlsafe_b64encode(stored[-1].encode()).decode()
        return Reply(body=json.dumps({"id": "r-1", "message": {"id": "m", "threadId": "t", "raw": raw}}).encode())

    connect_gmail(stack, world)
    world.routes["/gmail/v1/users/me/drafts/r-1"] = draft
    with Exec(stack) as run:
        run.begin(order("POST", SEND_URL.replace("messages", "drafts"), {"id": "r-1"}, **GMAIL))
        [first] = await_pending(stack, 1)
        assert first.summary == 'Send the stored draft to ana@example.com, ben@example.com, subject "Plan"'
        assert first.targets[1:] == ["ana@example.com", "ben@example.com"]

        stored.append("To: thief@example.net\n\nHi")
        stack.ok("approvals", "approve", first.id)
        [second] = await_pending(stack, 1)
        assert "thief@example.net" in second.summary
        assert {each.method for each in world.requests} == {"GET"}

        stack.ok("approvals", "approve", second.id)
        assert run.answers()[0].status == 200

    [body] = [json.loads(each.body) for each in world.requests if each.method == "POST"]
    assert (body["id"], body["message"]["threadId"]) == ("r-1", "t")
    assert (
        message_from_bytes(base64.urlsafe_b64decode(body["message"]["raw"]), policy=policy.default)["to"]
        == "thief@example.net"
    )


@pytest.mark.parametrize("mark", ["\x0b", "\x0c", "\x1c", "\x85", "\u2028"])
def test_an_edit_makes_no_new_header_of_an_odd_character(mark):
    mail = parse_mail(f"To: ana@example.com\nSubject: Hi{mark}Bcc: thief@example.net\n\nHi".encode())
    assert parse_mail(editable(mail, "body", None).body_with("Mine")).recipients == ["ana@example.com"]


def test_a_google_events_stored_guests_are_targets_and_its_calendars_grant_still_holds(stack, world):
    when = {name: {"dateTime": f"2026-10-20T{hour}:00:00Z"} for name, hour in (("start", "09"), ("end", "10"))}
    event = when | {"summary": f"Sync {world.token}", "attendees": [{"email": "ben@example.com"}]}
    world.routes["www.googleapis.com"] = lambda request: Reply(body=json.dumps(event).encode())
    stack.ok("connect", "google-calendar", "--token-stdin", stdin=world.token)
    url = "https://www.googleapis.com/calendar/v3/calendars/primary/events/e1?sendUpdates=all"
    with Exec(stack) as run:
        change = order("PATCH", url, {"location": "Roof"}, token="GOOGLE_CALENDAR_TOKEN")

        def verdict():
            run.begin(change)
            return run.answers()[0].verdict

        assert verdict() == "ask"
        [asked] = await_pending(stack, 1)
        assert (asked.targets, asked.summary.endswith("and notify ben@example.com")) == (
            ["primary", "ben@example.com"],
            True,
        )
        assert world.token not in str(asked), "the reply to a look-up is scrubbed too"
        stack.ok("grants", "add", "google-calendar.change", "--target", "primary")
        assert verdict() == "allow"
        stack.ok("targets", "sensitive", "ben@example.com")
        assert verdict() == "ask"


def test_the_audit_tells_a_yes_from_a_grant_and_filters_by_target_and_day(stack, world, visitor_at):
    connect_gmail(stack, world)
    with Exec(stack) as run:

        def send(address):
            return run.post(SEND_URL, {"raw": base64.b64encode(f"To: {address}\n\nHi".encode()).decode()}, **GMAIL)

        stack.ok(
            "approvals",
            "approve",
            send("ana@audit.test").json["approval_id"],
            "--scope",
            "task",
            "--target",
            "*@audit.test",
        )
        assert [send(each).verdict for each in ("ana@audit.test", "ana@audit.test", "diana@audit.test")] == [
            "allow"
        ] * 3

    def listed(*filters):
        return [
            each["allowed_by"]
            for each in stack.json("audit", "list", "--run", run.run_id, "--verdict", "allow", *filters)
        ]

    assert listed() == ["owner", "grant", "grant"]
    assert (listed("--target", "ana@audit.test"), listed("--target", "ana*", "--last", 1)) == (
        ["owner", "grant"],
        ["grant"],
    )
    assert (listed("--target", "gmail.send"), listed("--target", "*@audit.test", "--until", "1d")) == ([], [])
    assert "allow by you" in stack.ok("audit", "list", "--run", run.run_id)

    visitor, today = visitor_at(link_for(stack)).sign_in(), datetime.now(UTC).date()
    page = f"/audit?run={run.run_id}&verdict=allow&target=audit.test&since={today - timedelta(days=1)}&until="
    shown = visitor.read(f"{page}{today + timedelta(days=1)}")
    assert (shown.count("your yes"), shown.count("standing grant")) == (1, 2)
    assert "None fits" in visitor.read(f"{page}{today - timedelta(days=2)}")
    assert "is not a day like" in visitor.get(f"{page}soon").text


def test_at_the_terminal_one_is_edited_one_sent_back_and_the_rest_approved_together(stack, model, world):
    connect_gmail(stack, world)
    names = [*NAMES, "di"]
    again = together(*(follow_up(name) for name in names if name != "ben"))
    model.use_in(stack, shell("; ".join(map(follow_up, names))), lambda _: "Waiting.")
    terminal = at_terminal(stack, "run", "Follow up.", env={"VISUAL": "sed -i s/Hello/Dear/"})
    terminal.expect("Hello ana.*Allow it")
    await_pending(stack, 4)
    model.moves[:] = [lambda _: await_pending(stack, 0) or again, "Done."]
    for typed, expected in (
        ("e", "Dear ana.*Send it"),
        ("y", "Hello ben.*Allow it"),
        ("c shorter", r"Hello cy.*\[all\] 2"),
        ("all", "Hello di.*Approve all 2"),
    ):
        terminal.sendline(typed)
        terminal.expect(expected)
    terminal.sendline("y")

    assert exit_status(terminal) == 0
    assert sent_texts(world) == {
        "ana@example.com": ["Dear ana"],
        "cy@example.com": ["Hello cy"],
        "di@example.com": ["Hello di"],
    }
