"""Scripted moves in the browser, and pages for them."""

import json
import re

from housekey.client import each
from housekey.evaluation.demo.local_server import Reply
from housekey.v1 import runs_pb2 as pb
from housekey.v1.approvals_pb2 import ApproveRequest, DenyRequest, ListApprovalsRequest
from tests.support.model import call
from tests.support.stack import eventually

SITE = "https://site0.test"


def html(body, **headers):
    page = f"<!doctype html><meta charset=utf-8><link rel=icon href=data:,><title>A page</title>{body}"
    return lambda request: Reply(body=page.encode(), headers={"Content-Type": "text/html", **headers})


def _ref(request, name):
    """The one that the control of this name was last shown with."""
    shown = "\n".join(str(each["content"]) for each in json.loads(request.body)["messages"] if each["role"] == "tool")
    refs = [found[1] for line in shown.split("\n") if name in line and (found := re.search(r"\[ref=(\w+)\]", line))]
    return refs[-1] if refs else f"(no {name})"


def on(name, tool, **arguments):
    return lambda request: call(f"browser_{tool}", ref=_ref(request, name), **arguments)


def sign_in(user="User", password="Password"):
    names = {"user_ref": user, "password_ref": password}
    return lambda request: call("browser_sign_in", **{key: _ref(request, name) for key, name in names.items() if name})


def visit(url):
    return call("browser_open", url=url)


class Task:
    def __init__(self, stack, model, *moves, prompt=f"Use {SITE}/", **options):
        model.use_in(stack, *moves, "Done.")
        self.model = model
        self.gateway, self.id = stack.gateway, stack.gateway.start(pb.CreateRunRequest(prompt=prompt, **options)).id

    def next_approval(self):
        def asked():
            has_ended = self.gateway.runs.GetRun(pb.GetRunRequest(id=self.id)).run.HasField("end_time")
            assert not has_ended, "\n".join(["Nothing asked:", *map(str, self.model.said("tool"))])
            return self.approvals()

        return eventually(asked)[0]

    def approvals(self, **filters):
        return list(each(self.gateway.approvals.ListApprovals, ListApprovalsRequest(run_id=self.id, **filters)))

    def approve(self):
        self.gateway.approvals.Approve(ApproveRequest(ids=[(approval := self.next_approval()).id]))
        return approval

    def deny(self):
        self.gateway.approvals.Deny(DenyRequest(ids=[(approval := self.next_approval()).id]))
        return approval

    def end(self):
        """Returns the actions that asked."""
        assert self.gateway.wait(self.id).result == "Done."
        return [approval.action for approval in self.approvals(include_settled=True)]


def arrived(world, method="GET"):
    return [
        f"{each.headers['Host']}{each.path}"
        for each in world.requests
        if each.method == method and "favicon" not in each.path
    ]
