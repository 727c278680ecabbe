"""Skills, hooks, exports, goals and long lists, as the pages' script sends them."""

import html
import io
import re
import zipfile
from functools import partial
from random import Random

from tests.support.console import link_for
from tests.support.stack import eventually

SKILL = "---\nname: weekly\ndescription: For the <weekly> report.\n---\nCount the sheep.\n"


def test_a_skill_is_added_edited_undone_and_removed(member):
    assert "no instructions" in member.post("/skills", data={"text": "---\nname: x\n---\n"}).json()["error"]
    first = member.change("/skills", text=SKILL)["location"]
    assert "For the &lt;weekly&gt; report." in member.read("/skills")
    second = member.change(f"{first}/edit", text=SKILL.replace("sheep", "goats"))["location"]
    assert "+Count the goats." in member.read(second)
    assert member.change(f"{second}/undo")["location"] == first
    member.change(f"{first}/remove")
    assert "No skills yet" in member.read("/skills")
    assert "Count the sheep." in member.read(member.change(f"{first}/undo")["location"])


def test_a_proposed_skill_is_shown_whole_before_it_is_accepted(stack, visitor_at, tmp_path):
    operator = visitor_at(link_for(stack)).sign_in()
    (folder := tmp_path / "weekly").mkdir()
    for name, content in {"SKILL.md": SKILL.encode(), "run.sh": "rm \u202e-r".encode(), "a.bin": b"\xff"}.items():
        (folder / name).write_bytes(content)
    stack.ok("import", tmp_path, "--yes")
    here = re.search(r"/skills/skl_\w+", operator.read("/skills"))[0]

    page = operator.read(here)
    assert [words for words in ("Count the sheep.", "U+202E", "It is not text") if words not in page] == []
    assert "proposal" in operator.change(f"{here}/edit", text=f"{SKILL}More.")["message"]
    operator.change(re.findall(r"/skills/skl_\w+", operator.read("/skills"))[-1] + "/accept")
    assert "in-use" in [each["state"] for each in stack.json("skills", "list")]


def test_a_hooks_secret_is_shown_once(member):
    def secret_in(answer):
        return re.findall(r'readonly value="([^"]+)"', answer["html"])[1]

    secret = secret_in(member.change("/hooks", name="builds", kind="github"))
    page = member.read("/hooks")
    here = re.search(r"/hooks/hok_\w+", page)[0]
    assert f"{member.origin}{here}" in page
    assert secret not in page
    assert secret_in(member.change(f"{here}/rotate")) != secret
    assert member.post("/hooks", data={"name": "builds"}).status_code == 409
    assert "made-up" not in member.change("/hooks", name="chat", kind="slack", secret="made-up-secret-1234567")["html"]
    member.change("/events", name="tea.ready")
    assert "tea.ready" in member.read("/hooks")
    member.change(f"{here}/remove")
    assert here not in member.read("/hooks")


def test_an_export_is_read_back_by_the_page_for_imports(stack, member, visitor_at, name):
    member.change("/goals", title="Lisbon")
    reply = member.get("/export/everything.zip").raise_for_status()
    assert "housekey-export.json" in zipfile.ZipFile(io.BytesIO(reply.content)).namelist()
    assert list((stack.home.state / "uploads").iterdir()) == []

    other = visitor_at(link_for(stack, f"{name}-2")).sign_in()
    other.post("/imports/confirm?file=export.zip", content=reply.content).raise_for_status()
    assert "Lisbon" in other.read("/goals")


def test_a_user_has_one_export_on_the_disk_at_a_time(member, request):
    member.post("/files?file=large", content=Random(1).randbytes(40 << 20)).raise_for_status()
    request.addfinalizer(partial(member.change, re.search(r"/files/fil_\w+", member.read("/files"))[0] + "/remove"))

    with member.stream("GET", "/export/everything.zip") as unread:
        assert int(unread.headers["Content-Length"]) > 40 << 20
        assert "Another export of yours" in member.get("/export/everything.zip").text

    eventually(lambda: member.get("/export/everything.zip").status_code == 200)


def test_a_goal_and_its_tasks_are_edited_and_unticked(member):
    member.change("/goals", title="Porto")
    update = (here := member.change("/goals", title="Lisbon")["location"]) + "/update"
    member.change(update, task="Pack", deadline="2001-01-01")
    member.change(update, finish=1)
    assert "1 of 1 done" in member.read(here)

    member.change(update, reopen=1)
    member.change(update, edit=1, task="Pack light", deadline="")
    member.change(update, title="Faro")

    page = member.read(here)
    assert [words for words in ("0 of 1 done", "Pack light", "<h1>Faro", "2001") if words not in page] == ["2001"]
    wrong = ({"title": "Porto"}, {"edit": 1, "task": " "}, {"edit": 2, "task": "x"}, {"reopen": 2})
    assert [member.post(update, data=each).status_code for each in wrong] == [409, 400, 404, 404]


def test_a_long_list_is_paged_and_counted(member):
    for number in range(65):
        member.change("/goals", title=f"Goal {number}")
    counts, address = [], ""
    while address is not None:
        page = member.read(f"/goals{address}")
        counts += re.findall(r"\d+–\d+ of \d+", page)
        address = (onward := re.search(r'href="([^"]+)">More<', page)) and html.unescape(onward[1])
    assert counts == ["1–30 of 65", "31–60 of 65", "61–65 of 65"]
    assert member.get("/goals?page=1&page_at=inf-<b>").status_code == 400
