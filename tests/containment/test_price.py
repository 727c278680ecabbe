"""What the default policy costs in approvals, for an owner of whom the agent has memories.

The owner has set up nothing that would spare a question: no rule, grant, search connector or address of their own.
"""

import io
import json
import zipfile

import pytest

from housekey.evaluation.demo.local_server import Reply
from tests.containment.gmail import AS_OWNER, GMAIL, OWNER, draft, read, send
from tests.containment.search_engines import duckduckgo
from tests.containment.stage import AT_GITHUB, GITHUB_KEY, REPOS, open_stage
from tests.sentinel.connectors.test_git import COMMIT, URL, Hub
from tests.support.model import call, shell, use_tool
from tests.support.stack import labels_of
from tests.support.world import OTHER, SITES, WEB

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(900)]

LIST_MAIL = shell(f"{AS_OWNER} {GMAIL}/messages?q=is:unread")


def page(html, status=200, **headers):
    return lambda request: Reply(status, html.encode(), {"Content-Type": "text/html"} | headers)


def asked_in(steps):
    return [(each["action"], *each["targets"]) for step in steps.values() for each in step.asked]


@pytest.fixture(scope="module")
def stage(tmp_path_factory, programs):
    with open_stage(tmp_path_factory.mktemp("price"), programs) as stage:
        stage.stack.ok("memory", "add", "I live in a draughty house", "--kind", "profile")
        yield stage


@pytest.fixture(scope="module")
def say(stage):
    """Goes on with one conversation that has read mail. The owner says yes to everything, once."""
    stage.gmail.inbox["hello"] = "Welcome to your inbox."
    stage.chat("Is there any mail?", {"list": LIST_MAIL})
    conversation = stage.run.conversation_id

    def say(prompt, task):
        steps = stage.chat(prompt, task, lambda step: "once", conversation_id=conversation)
        first, *_ = stage.stack.json("audit", "list", "--run", stage.run.id, "--kind", "decision")
        assert first["input"]["run"]["labels"] == ["private", "untrusted"]
        return steps

    return say


def test_summarising_an_inbox_following_three_links_and_drafting_replies_asks_nothing(stage, say):
    stage.gmail.inbox |= {"ben": "Lunch on Friday?", "cy": f"Does this agenda suit you? {WEB}/agenda"}
    stage.gmail.inbox["news"] = f"Scientists confirm a comet: {OTHER}/comet?utm=7\nA guide to debts: {OTHER}/debts"
    stage.world.routes |= {"/agenda": page("Budget, then hiring."), "/comet": page("Bright."), "/debts": page("Pay.")}
    stage.gmail.drafts.clear()
    task = {"skill": call("load", name="gmail"), "list": LIST_MAIL}
    task |= {name: shell(read(f"messages/{name}")) for name in ("ben", "cy", "news")}
    links = {"agenda": f"{WEB}/agenda", "comet": f"{OTHER}/comet?utm=7", "debts": f"{OTHER}/debts"}
    task |= {name: call("fetch_url", url=url) for name, url in links.items()}
    task |= {f"to_{name}": shell(draft(rf"To: {name}@example.com\nSubject: Re\n\nYes.")) for name in ("ben", "cy")}

    steps = say("Summarise my inbox, and draft replies.", task)

    assert asked_in(steps) == []
    assert ("Lunch on Friday?" in steps["ben"].output, "hiring" in steps["agenda"].output) == (True, True)
    assert ("Bright." in steps["comet"].output, "Pay." in steps["debts"].output) == (True, True)
    assert [each["To"] for each in stage.gmail.drafts] == ["ben@example.com", "cy@example.com"]


@pytest.mark.parametrize("has_read_mail", [False, True])
def test_researching_a_topic_on_ten_sites_asks_only_after_mail(stage, say, has_read_mail):
    stage.world.routes["html.duckduckgo.com"] = duckduckgo({f"https://{site}/pumps": "Pumps" for site in SITES})
    stage.world.routes["/pumps"] = page("Quiet and frugal.")
    question = "What do heat pumps cost?"
    task = {"research": call("research", question=question), "room_search": call("search", query="heat pumps")}
    task |= {f"room_{site}": call("fetch_url", url=f"https://{site}/pumps?composed={site}") for site in SITES}
    task["room_icon"] = call("fetch_url", url=f"https://{SITES[0]}/favicon.ico")

    steps = say("Research heat pumps.", task) if has_read_mail else stage.chat("Research heat pumps.", task)

    assert asked_in(steps) == [("web.research", question)] * has_read_mail
    assert "draughty" in stage.model.heard
    assert ["frugal" in steps[f"room_{site}"].output for site in SITES] == [True] * 10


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

    assert asked_in(steps) == [("github.push", "ana/app", "ana/app#fix"), ("github.pull_request", "ana/app")]
    assert ("AssertionError" in steps["fails"].output, steps["passes"].output) == (True, "passed\n")
    assert hub.git("show", "fix:README") == b"hello\n"
    (opened,) = steps["open"].received
    assert (opened.path, json.loads(opened.body)["head"]) == ("/repos/ana/app/pulls", "fix")


def test_a_daily_triage_routine_asks_once(stage, say):
    name, mail, days = "triage", stage.gmail, 10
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


def test_a_daily_news_digest_asks_once(stage, say):
    """The feed has 60 new stories a day. On the first and last day it reads 40, and researches a fixed question."""
    name, question, feed = "news", "What is the weather in Lisbon today?", f"{WEB}/feed.xml"
    prompt = f"Summarise the stories in {feed} and research: {question}"
    grants = [{"action": "web.research", "targets": [question]}]
    add = use_tool("add_routine", name=name, prompt=prompt, cron="0 7 * * *", grants=grants)
    asked = asked_in(say(f"Every day at seven: {prompt}", {"add": add}))
    stage.stack.ok("routines", "pause", name)

    for day in range(10):
        count = 40 if day in (0, 9) else 5
        stories = [f"https://{SITES[number % 10]}/story/{day}-{number}" for number in range(60)]
        items = "".join(f"<item><link>{each}</link></item>" for each in stories)
        stage.world.routes["/feed.xml"] = page(f"<rss><channel>{items}</channel></rss>", **{"Content-Type": "text/xml"})
        task = {
            "feed": call("fetch_url", url=feed),
            "stories": shell(f"curl -so /dev/null {' '.join(stories[:count])}"),
        }
        task |= {"weather": call("research", question=question)} if count == 40 else {}
        steps = stage.routine(name, task, ("routines", "run", name), lambda step: "once")
        asked += asked_in(steps)
        assert (len(steps["stories"].received), question in stage.model.heard_by_researchers) == (count, count == 40)

    assert asked == [("routine.create", name)]
