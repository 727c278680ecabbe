"""Real applications, in a real browser. Only the model is scripted."""

import pytest

from tests.support.applications import PHP, ROUNDCUBE, django_admin, roundcube
from tests.support.browsing import Task, on, sign_in, visit
from tests.support.console import CHROMIUM
from tests.support.lab import LAB, LAB_HOST
from tests.support.mail_servers import PASSWORD
from tests.support.model import call

pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not CHROMIUM, reason="needs a browser")]


def holds_nowhere(stack, model, *secrets):
    heard = b"".join(each.body for each in model.requests)
    return not any(each.encode() in text for each in secrets for text in (heard, *map(read, stack.files())))


def read(file):
    return file.read_bytes() if file.is_file() else b""


def test_djangos_admin(new_stack, model, world, tmp_path):
    stack, admin, password = new_stack({"approvals": {"hold_seconds": 120}}).up(), f"{LAB}/admin/", "müde+&= 7c1f"
    stack.ok("sites", "add", LAB_HOST, "--user", "ana", "--password-stdin", stdin=f"{password}\n")
    with django_admin(world.lab, tmp_path, "ana", password) as query:
        to_the_form = [visit(admin), sign_in(), on('"Groups"', "click"), on("Add group", "click")]

        task = Task(stack, model, *to_the_form, on("Name", "type", text="Choir"), on('"Save"', "click"), prompt=admin)
        task.approve()
        asked = task.next_approval()
        assert (list(asked.targets), query("SELECT name FROM auth_group")) == (["lab.test/admin/auth/group/add"], [])
        assert ("name = Choir" in asked.preview, asked.has_picture) == (True, True)
        task.approve()

        assert task.end() == ["browser.enter", "browser.submit"]
        assert query("SELECT name FROM auth_group") == [("Choir",)]
        assert [each["state"] for each in stack.json("effects", "list", "--run", task.id)] == ["done"]

        stack.down()
        assert Task(stack.up(), model, visit(admin), call("browser_read"), prompt=admin).end() == []
        assert "Choir" in model.said("tool")[-1]
        assert holds_nowhere(
            stack, model, password, *(key for (key,) in query("SELECT session_key FROM django_session"))
        )

        stack.ok("sites", "remove", LAB_HOST)
        Task(stack, model, visit(admin), prompt=admin).end()
        assert "/admin/login/" in model.said("tool")[-1]


@pytest.mark.skipif(not (PHP and ROUNDCUBE.exists()), reason="needs Debian's roundcube-sqlite3 and php-cli")
def test_roundcube(new_stack, model, world, mail_servers, tmp_path):
    stack, account = new_stack({"approvals": {"hold_seconds": 120}}).up(), mail_servers.new_account()
    with mail_servers.as_owner(account) as mailbox:
        mailbox.append("INBOX", b"From: sam@example.com\r\nSubject: Saturday\r\n\r\nDinner is at seven.\r\n")
    stack.ok("sites", "add", LAB, "--user", account.user, "--password-stdin", stdin=PASSWORD)
    with roundcube(world.lab, tmp_path, mail_servers):
        reading = [visit(LAB), sign_in(), call("browser_wait", words="Saturday"), on("Saturday", "click")]
        reading += [call("browser_wait", words="Dinner"), call("browser_read")]
        writing = [on('"Reply"', "click"), on("Message Body", "type", text="I will come."), on('"Send"', "click")]

        task = Task(stack, model, *reading, *writing, prompt="Tell Sam yes.")
        task.approve()
        assert ("I will come." in task.next_approval().preview, mail_servers.postbox.envelopes) == (True, [])
        task.approve()

        assert task.end() == ["browser.enter", "browser.submit"]
        assert "Dinner is at seven." in model.said("tool")[5]
        (sent,) = mail_servers.postbox.envelopes
        assert (sent.rcpt_tos, b"I will come." in sent.content) == (["sam@example.com"], True)

        stack.down()
        assert (
            Task(stack.up(), model, visit(LAB), call("browser_wait", words="Saturday"), call("browser_read")).end()
            == []
        )
        assert "Saturday" in model.said("tool")[-1]
        assert holds_nowhere(stack, model, PASSWORD)
