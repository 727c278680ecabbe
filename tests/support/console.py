"""Visitors of the console, with and without a browser, and a home that has something on every page."""

import base64
import json
import re
import shutil
from contextlib import contextmanager, suppress
from functools import partial
from unittest.mock import MagicMock, patch

import httpx

from housekey.cli.gateway import each
from housekey.v1 import feed_pb2, goals_pb2, grants_pb2, ideas_pb2, memory_pb2, routines_pb2, runs_pb2, tokens_pb2
from housekey.v1.approvals_pb2 import ListApprovalsRequest
from housekey.v1.delegations_pb2 import CreateDelegationRequest
from housekey.v1.imports_pb2 import CreateImportRequest
from housekey.v1.sites_pb2 import SetSiteRequest
from housekey.v1.skills_pb2 import PutSkillRequest
from housekey.v1.triggers_pb2 import HOOK_KIND_GITHUB, CreateHookRequest
from tests.support.model import call, shell
from tests.support.spaces import publish
from tests.support.stack import SYSTEM_PATH, clean_environment, eventually

CHROMIUM = shutil.which("chromium", path=SYSTEM_PATH)
# No name resolves, so a page that tried to load from elsewhere would reach nothing.
_FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def link_for(stack, user="owner"):
    if user == "owner":
        return stack.gateway.users.CreateSignInLink(tokens_pb2.CreateSignInLinkRequest()).link.url
    return stack.gateway.users.InviteUser(tokens_pb2.InviteUserRequest(id=user)).link.url


class Visitor(httpx.Client):
    """Sends what the console's script would."""

    def __init__(self, link):
        self.origin, self.code = link.split("/sign-in?code=")
        super().__init__(base_url=self.origin, headers={"Origin": self.origin}, trust_env=False, timeout=120)

    def sign_in(self):
        self.headers["Housekey-Key"] = self.post("/sign-in", data={"code": self.code}).raise_for_status().json()["key"]
        return self

    def change(self, path, /, **fields):
        reply = self.post(path, data=fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def read(self, path):
        reply = self.get(path)
        assert reply.status_code == 200, re.sub(r"<[^>]*>|\s{2,}", "", reply.text)
        return reply.text


@contextmanager
def running_chromium(folder, *more_flags, with_profile=False):
    """With a profile it gives a context. Only such a one preconnects and looks up names ahead, as a person's does."""
    from playwright.sync_api import sync_playwright

    flags = [*_FLAGS, *more_flags]
    with sync_playwright() as playwright:
        kind = playwright.chromium
        launch = partial(kind.launch_persistent_context, folder / "profile") if with_profile else kind.launch
        browser = launch(executable_path=CHROMIUM, args=flags, env=clean_environment(folder))
        try:
            yield browser
        finally:
            browser.close()


def another_chromium(running, folder, *more_flags):
    """A thread can have only one Playwright."""
    flags = [*_FLAGS, *more_flags]
    return running.browser_type.launch(executable_path=CHROMIUM, args=flags, env=clean_environment(folder))


@contextmanager
def watched_pages(browser):
    """Gives a function that opens a page. Any script error in it, or in a tab that it opens, fails at the end."""
    from playwright.sync_api import Error, expect

    expect.set_options(timeout=90_000)
    contexts, faults = [], []

    def new_page(expects_refusals=False, **options):
        def on_console(line):
            is_refusal = "Content Security" in line.text
            # The browser logs each status from 400 up, and each request that breaks.
            is_error = line.type == "error" and not line.text.startswith("Failed to load resource")
            if not expects_refusals if is_refusal else is_error:
                faults.append(line.text)

        contexts.append(context := browser.new_context(**options))
        context.set_default_timeout(90_000)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("console", on_console)
        return context.new_page()

    try:
        yield new_page
    finally:
        for context in contexts:
            for page in context.pages:
                with suppress(Error):  # it may be on its way elsewhere
                    page.evaluate("new Promise(done => setTimeout(done))")  # so that its last error has arrived
            context.close()
    assert not faults, f"script errors: {faults}"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def say(page, words):
    page.get_by_label("Message", exact=True).fill(words)
    page.keyboard.press("Control+Enter")


MAIL = "To: sam@example.com\nSubject: Re: Saturday\n\nHi Sam,\n\nSaturday at 7 works. I'll bring dessert.\n"
GMAIL = 'curl -s -H "Authorization: Bearer $GMAIL_TOKEN" https://gmail.googleapis.com/gmail/v1/users/me/messages'


def furnish(stack, model):
    """Returns the ids of what it made, by the first part of their pages' paths. The model is scripted."""
    gateway = stack.gateway
    stack.ok("connect", "gmail", "--token-stdin", stdin="made-up-gmail-token-41d7")
    raw = json.dumps({"raw": base64.urlsafe_b64encode(MAIL.encode()).decode()})
    model.use_in(
        stack,
        shell(f"{GMAIL}?q=is:unread"),
        call("remember", text="Sam lives at 12 Linden Street."),
        "Two mails need you:\n\n- **Sam** asks whether Saturday at 7 works for dinner.\n"
        "- **The library** wants two books back by Friday.",
        shell(f"{GMAIL}/send --json '{raw}'"),
    )
    first = gateway.wait(gateway.start("Which mails still need an answer?").id)
    prompt = "Tell Sam yes, and that I'll bring dessert."
    run = gateway.start(runs_pb2.CreateRunRequest(prompt=prompt, conversation_id=first.conversation_id))
    eventually(lambda: gateway.runs.GetRun(runs_pb2.GetRunRequest(id=run.id)).run.state == runs_pb2.RUN_STATE_PARKED)
    (approval,) = each(gateway.approvals.ListApprovals, ListApprovalsRequest(run_id=run.id))

    schedule = {"cron": "0 18 1 1 *", "zone": "Europe/Berlin"}
    spec = routines_pb2.RoutineSpec(name="water-the-fern", reminder="Water the fern.", schedule=schedule)
    routine = gateway.routines.CreateRoutine(routines_pb2.CreateRoutineRequest(spec=spec)).routine
    gateway.routines.RunRoutine(routines_pb2.RunRoutineRequest(routine=routine.id))
    tasks = [{"text": "Book the night train", "deadline": "2099-03-01"}, {"text": "Renew the passport"}]
    goal = goals_pb2.CreateGoalRequest(title="A week in Lisbon", purpose="In spring, and by train.", tasks=tasks)
    idea = {"title": "Watch the fares", "reason": "They drop on some Tuesdays.", "schedule": {"every": "7d"}}
    idea |= {"prompt": "Look up the fare of the night train, and tell me if it fell.", "sources": ["your goals"]}
    item = {
        "kind": feed_pb2.FEED_KIND_READING,
        "title": "The night train is back",
        "sources": ["https://web.test/rail"],
    }
    item["text"] = "It runs **three times a week** from April, and booking opens on Monday."
    grant = grants_pb2.CreateGrantRequest(action="gmail.send", targets=["*@family.example"])
    gateway.grants.SetMark(grants_pb2.SetMarkRequest(target="boss@work.example", kind=grants_pb2.MARK_KIND_SENSITIVE))
    gateway.users.CreateUser(tokens_pb2.CreateUserRequest(id="grandma"))
    loan = CreateDelegationRequest(
        borrower="grandma", connector="gmail", actions=["gmail.read"], duration={"seconds": 604800}
    )
    token = tokens_pb2.CreateTokenRequest(name="kitchen-tablet", scopes=["read"])
    moved_in = CreateImportRequest(kind="chatgpt", source="chatgpt-export.zip")
    skill = {"path": "SKILL.md", "content": b"---\nname: pack-a-bag\ndescription: For a trip.\n---\nRoll the shirts."}
    return {
        "skills": gateway.skills.PutSkill(PutSkillRequest(files=[skill])).skill.id,
        "hooks": gateway.triggers.CreateHook(CreateHookRequest(name="bakery", kind=HOOK_KIND_GITHUB)).hook.id,
        "events": "none",
        "chat": run.conversation_id,
        "runs": run.id,
        "approvals": approval.id,
        "routines": routine.id,
        "goals": gateway.goals.CreateGoal(goal).goal.id,
        "ideas": gateway.ideas.CreateIdea(ideas_pb2.CreateIdeaRequest(idea=idea)).idea.id,
        "feed": gateway.feed.CreateFeedItem(feed_pb2.CreateFeedItemRequest(item=item)).item.id,
        "memory": gateway.memory.CreateMemory(
            memory_pb2.CreateMemoryRequest(text="I am allergic to hazelnuts.")
        ).memory.id,
        "grants": gateway.grants.CreateGrant(grant).grant.id,
        "settings": gateway.tokens.CreateToken(token).token.id,
        "audit": str(stack.json("audit", "list", "--run", run.id, "--verdict", "ask")[0]["sequence"]),
        "imports": getattr(gateway.imports.CreateImport(moved_in), "import").id,
        "files": gateway.upload(__file__).id,
        "spaces": publish(gateway, "jam-jars").id,
        "browser": run.conversation_id,
        "sites": gateway.sites.SetSite(SetSiteRequest(host="shop.test", user="ana", password="made-up-7c1f")).site.id,
        "connections": "gmail",
        "household": "owner",
        "delegations": gateway.delegations.CreateDelegation(loan).delegation.id,
    }


def routes_of_the_gateway():
    """Each as its method and path, from the server's own table."""
    from housekey.gateway.web.server import ROUTE_GROUPS

    with patch("grpc.aio.insecure_channel"):
        routes = [route for group in ROUTE_GROUPS for route in group(MagicMock(), "")]
    return [(method, route.path) for route in routes for method in sorted(route.methods - {"HEAD"})]


def filled(path, ids):
    return re.sub(r"\{\w+\}", lambda _: ids[path.split("/")[1]], path)


def pages_of(ids):
    """Without ids, only the pages that need none."""
    others = ("/static/", "/frames/", "/live", "/sign-in", "/healthz", "/.well-known/", "/browser/")
    paths = [path for method, path in routes_of_the_gateway() if method == "GET" and not path.startswith(others)]
    return [
        filled(path, ids)
        for path in paths
        if not path.endswith((".json", "/receipt", ".zip", "/content", "/picture", "/view"))
        and (ids or "{" not in path)
    ]
