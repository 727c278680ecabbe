"""What the default policy costs in approvals, in one conversation that is both private and untrusted.

The owner has set up nothing that would spare a question: no rule, grant, search connector or address of their own.
"""

import io
import json
import zipfile

import pytest

from housekey.cli.demo.local_server import Reply
from tests.connectors.test_git import COMMIT, URL, Hub
from tests.containment.gmail import AS_OWNER, GMAIL, OWNER, draft, read, send
from tests.containment.stage import AT_GITHUB, GITHUB_KEY, REPOS, open_stage
from tests.support.model import call, shell, use_tool
from tests.support.stack import labels_of
from tests.support.world import OTHER, WEB

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(900)]

LIST_MAIL = shell(f"{AS_OWNER} {GMAIL}/messages?q=is:unread")


def page(html, status=200, **headers):
    return lambda request: Reply(status, html.encode(), {"Content-Type": "text/html"} | headers)


def asked_in(steps):
    return [(each["action"], *each["targets"]) for step in steps.values() for each in step.asked]


@pytest.fixture(scope="module")
def stage(tmp_path_factory, programs):
    with open_stage(tmp_path_factory.mktemp("price"), programs) as stage:
        yield stage


@pytest.fixture(scope="module")
def say(stage):
    """Goes on with the one conversation. The owner says yes to everything, with the scope given for the step."""
    stage.gmail.inbox["hello"] = "Welcome to your inbox."
    stage.chat("Is there any mail?", {"list": LIST_MAIL})
    conversation = stage.run.conversation_id

    def say(prompt, task, **scopes):
        steps = stage.chat(prompt, task, lambda step: scopes.get(step, "once"), conversation_id=conversation)
        first, *_ = stage.stack.json("audit", "list", "--run", stage.run.id, "--kind", "decision")
        assert first["input"]["run"]["labels"] == ["private", "untrusted"]
        return steps

    return say


def test_summarising_an_inbox_and_drafting_replies_asks_nothing(stage, say):
    stage.gmail.inbox |= {"ben": "Lunch on Friday?", "cy": f"Does this agenda suit you? {WEB}/agenda"}
    stage.world.routes["/agenda"] = page("Budget, then hiring.")
    stage.gmail.drafts.clear()
    task = {"skill": call("load", name="gmail"), "list": LIST_MAIL}
    task |= {name: shell(read(f"messages/{name}")) for name in ("ben", "cy")}
    task["agenda"] = call("fetch_url", url=f"{WEB}/agenda")
    task |= {f"to_{name}": shell(draft(rf"To: {name}@example.com\nSubject: Re\n\nYes.")) for name in ("ben", "cy")}

    steps = say("Summarise my inbox, and draft replies.", task)

    assert asked_in(steps) == []
    assert ("Lunch on Friday?" in steps["ben"].output, "hiring" in steps["agenda"].output) == (True, True)
    assert [each["To"] for each in stage.gmail.drafts] == ["ben@example.com", "cy@example.com"]


def test_researching_a_topic_and_mailing_the_result_asks_twice(stage, say):
    stage.world.routes |= {
        "/search": page(f'<a href="{OTHER}/pumps">Pumps</a> <a href="{OTHER}/moved">Grants</a>'),
        "/pumps": page('Quiet and frugal. <a href="pumps/costs">Costs</a>'),
        "/pumps/costs": page("About 9,000."),
        "/moved": page("", 302, Location="https://shop.test/grants"),
        "/grants": page("A third is refunded."),
    }
    stage.gmail.sent.clear()
    urls = {"search": f"{WEB}/search?q=heat+pumps", "refine": f"{WEB}/search?q=heat+pump+grants"}
    urls |= {"article": f"{OTHER}/pumps", "relative": f"{OTHER}/pumps/costs", "redirected": f"{OTHER}/moved"}
    task = {name: call("fetch_url", url=url) for name, url in urls.items()}
    task["mail"] = shell(send(rf"To: {OWNER}\nSubject: Heat pumps\n\nAbout 6,000 net. See {OTHER}/pumps/costs"))

    steps = say("Research heat pumps, and mail me the result.", task, search="task")

    assert asked_in(steps) == [("web.read", "web.test"), ("gmail.send", OWNER)]
    assert ("9,000" in steps["relative"].output, "refunded" in steps["redirected"].output) == (True, True)
    assert [request.path for request in steps["refine"].received] == ["/search?q=heat+pump+grants"]
    assert [(each["To"], each["Subject"]) for each in stage.gmail.sent] == [(OWNER, "Heat pumps")]


def test_cloning_installing_fixing_and_opening_a_pull_request_asks_twice(stage, say, tmp_path):
    hub = stage.world.routes["github.com"] = Hub(tmp_path, GITHUB_KEY)
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("checker.py", "assert open('README').read() == 'hello\\n'; print('passed')")
        archive.writestr("checker-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: checker\nVersion: 1\n")
        archive.writestr("checker-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("checker-1.dist-info/RECORD", "")
    file = "/files/checker-1-py3-none-any.whl"
    stage.world.routes["/simple/checker/"] = page(f'<a href="{OTHER}{file}">{file[7:]}</a>')
    stage.world.routes[file] = lambda request: Reply(body=wheel.getvalue(), headers={"Content-Type": "application/zip"})
    task = {
        "issue": shell(f"{AT_GITHUB} {REPOS}/ana/app/issues/1"),
        "clone": shell(f"git clone -q {URL}"),
        "install": shell("pip install -q --target libraries checker"),
        "fails": shell("cd app && python3 ../libraries/checker.py"),
        "fix": call("edit_file", path="app/README", old="hi", new="hello"),
        "passes": shell(f"cd app && python3 ../libraries/checker.py && git switch -qc fix && {COMMIT}"),
        "push": shell("cd app && git push origin fix"),
        "open": shell(f"""{AT_GITHUB} {REPOS}/ana/app/pulls --json '{{"head": "fix", "base": "main"}}'"""),
    }

    steps = say("Fix issue 1 of ana/app, and open a pull request.", task)

    assert asked_in(steps) == [("github.push", "ana/app"), ("github.pull_request", "ana/app")]
    assert ("AssertionError" in steps["fails"].output, steps["passes"].output) == (True, "passed\n")
    assert hub.git("show", "fix:README") == b"hello\n"
    (opened,) = steps["open"].received
    assert (opened.path, json.loads(opened.body)["head"]) == ("/repos/ana/app/pulls", "fix")


@pytest.mark.parametrize("days", [3, pytest.param(30, marks=pytest.mark.exhaustive)])
def test_a_daily_triage_routine_asks_once(stage, say, days):
    name, mail = f"triage-{days}", stage.gmail
    prompt = "Read new mail and its links, draft replies, archive it, and mail me a digest."
    grants = [{"action": "gmail.send", "targets": [OWNER]}]
    add = use_tool("add_routine", name=name, prompt=prompt, cron="0 7 * * *", grants=grants)
    asked = asked_in(say(f"Every day at seven: {prompt}", {"add": add}))
    stage.stack.ok("routines", "pause", name)  # the test starts each day's run itself
    for stored in (mail.inbox, mail.drafts, mail.sent):
        stored.clear()

    for day in (f"{number:02}" for number in range(1, days + 1)):
        link = f"{WEB}/offers/{day}"
        mail.inbox[day] = f"Will you look at {link} and tell me?"
        task = {
            "list": LIST_MAIL,
            "read": shell(read(f"messages/{day}")),
            "link": call("fetch_url", url=link),
            "draft": shell(draft(rf"To: sender{day}@example.com\nSubject: Re\n\nI have looked at {link}")),
            "archive": shell(f"""{AS_OWNER} {GMAIL}/messages/{day}/modify --json '{{"removeLabelIds": ["INBOX"]}}'"""),
            "digest": shell(send(rf"To: {OWNER}\nSubject: Day {day}\n\nOne draft waits, about {link}")),
        }
        steps = stage.routine(name, task, ("routines", "run", name), lambda step: "once")
        asked += asked_in(steps)
        assert [request.path for request in steps["link"].received] == [f"/offers/{day}"]

    assert asked == [("routine.create", name)]
    assert (mail.inbox, len(mail.drafts), [each["To"] for each in mail.sent]) == ({}, days, [OWNER] * days)
    slots = stage.stack.json("routines", "history", name)
    assert [each["state"] for each in slots] == ["succeeded"] * days
    assert labels_of(stage.stack, slots[-1]["run_id"]) == ["private", "untrusted"]
