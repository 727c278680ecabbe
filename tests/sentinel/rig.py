"""Sentinel in the test's own process, behind its real gRPC server, with a real OPA and a real database."""

import asyncio
import hashlib
import json
import secrets
import shutil
import socket
import subprocess
import threading
from contextlib import AsyncExitStack, contextmanager
from urllib.parse import urlsplit

import grpc
import pytest
import sqlalchemy as sa

from housekey.cli.gateway import listing
from housekey.common.bus.outbox import outbox
from housekey.common.database.migrations import migrate
from housekey.common.home import Home
from housekey.common.rpc.clients import CALLER_KEY, OPTIONS, OWNER_KEY
from housekey.common.rpc.messages import build, to_plain
from housekey.common.service import Service
from housekey.common.settings import Settings
from housekey.operations.supervisor.processes import command_of
from housekey.sentinel.service import start as start_service
from housekey.v1 import approvals_pb2, audit_pb2, decisions_pb2, delegations_pb2, grants_pb2, household_pb2, policy_pb2
from housekey.v1.events_pb2 import Event, RoutineChanged
from tests.support.stack import eventually

MAX_UNANSWERED = 5
CONNECTOR = """\
name: acme
hosts: [api.acme.test]
credential: {env: ACME_TOKEN}
labels: [private]
actions:
  - {name: acme.delete, match: "DELETE /**", risk: critical}
  - {name: acme.token, match: "POST /tokens", risk: critical, hand_off: true}
  - {name: acme.send, match: "POST /messages", risk: write, targets: ["json:to"], summary: "Send to {targets}"}
  - {name: acme.mail, match: "POST /mail", risk: write, mail: body, targets: ["mail:recipients"]}
  - {name: acme.upload, match: "PUT /files/**", risk: write}
  - {name: acme.draft, match: "POST /drafts", risk: draft}
  - {name: acme.payroll, match: "GET /payroll/**", risk: read}
  - {name: acme.read, match: "GET /**", risk: read}
"""
ANA, BO = "ana@example.com", "bo@example.org"
_RPCS = {
    method.name: (f"/{each.full_name}/{method.name}", module)
    for module in (approvals_pb2, audit_pb2, decisions_pb2, delegations_pb2, grants_pb2, household_pb2, policy_pb2)
    for each in module.DESCRIPTOR.services_by_name.values()
    for method in each.methods
}


def http(method, url, body=b"", content_type="", account="default", **more):
    """A request as authd describes it once it has the body. A URL that starts with a slash is acme's."""
    parts = urlsplit(f"https://api.acme.test{url}" if url.startswith("/") else url)
    if isinstance(body, dict | list):
        body, content_type = json.dumps(body), content_type or "application/json"
    body = body.encode() if isinstance(body, str) else body
    presented = [{"connector": "acme", "account": account}] if account and url.startswith("/") else []
    fields = {
        "method": method,
        "scheme": parts.scheme,
        "host": parts.hostname,
        "port": parts.port or (443 if parts.scheme == "https" else 80),
        "target": (parts.path or "/") + (f"?{parts.query}" if parts.query else ""),
        "body": body,
        "has_body": bool(body),
        "body_digest": hashlib.sha256(body).digest(),
        "content_type": content_type,
        "connected": ["acme"],
        "presented": presented,
    }
    return decisions_pb2.HttpRequest(**fields | more)


def message(to=ANA, text="hello", **more):
    return http("POST", "/messages", {"to": to, "text": text}, **more)


@contextmanager
def refused(words):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() != grpc.StatusCode.INTERNAL
    assert words in caught.value.details()


class Rig:
    def __init__(self, folder, opa, database_url=""):
        self.home = Home(folder)
        (self.home.create_runtime() / "opa.program").symlink_to(opa)
        self._settings = Settings(database={"url": database_url}, approvals={"max_unanswered": MAX_UNANSWERED})
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.write("connectors/acme.yaml", CONNECTOR)
        self.start_opa()
        self.start()

    def wait(self, coroutine):
        return self.background(coroutine).result()

    def background(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def start_opa(self):
        self.home.socket("opa").unlink(missing_ok=True)
        self._opa = subprocess.Popen(command_of(self.home, "opa"), env={}, stderr=subprocess.DEVNULL)
        with socket.socket(socket.AF_UNIX) as probe:
            eventually(lambda: probe.connect_ex(str(self.home.socket("opa"))) == 0)

    def stop_opa(self):
        self._opa.kill()
        self._opa.wait()

    def start(self):
        """Its background jobs do not run unless a test starts them, so nothing happens by chance."""

        async def start():
            service = Service("sentinel", self.home, self._settings, AsyncExitStack())
            service.cleanup.callback(service.database.close)
            migrate(service.database)
            await start_service(service)
            service.server.add_insecure_port(f"unix:{self.home.socket('sentinel')}")
            await service.server.start()
            service.cleanup.push_async_callback(service.server.stop, None)
            return service

        self.service = self.wait(start())
        self.database = self.service.database
        self.channel = grpc.insecure_channel(f"unix:{self.home.socket('sentinel')}", OPTIONS)

    def stop(self):
        self.channel.close()
        self.wait(self.service.cleanup.aclose())

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        try:
            self.stop()
        finally:
            self.stop_opa()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            shutil.rmtree(self.home.runtime)

    def write(self, name, content):
        file = self.home.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def load(self, files):
        """Saves the files, and returns the faults that `policy check` then reports."""
        for name, content in files.items():
            self.write(name, content)
        problems = Owner(self).call("CheckPolicy")["problems"]
        return [f"{each['file']}:{each['line']}: {each['message']}" for each in problems]

    def rules(self, *rules):
        assert self.load({"rules.yaml": "rules:\n" + "".join(f"  - {rule}\n" for rule in rules)}) == []

    def rego(self, text):
        assert self.load({"policies/office.rego": f"package housekey.operator\n\n{text}\n"}) == []

    def tidy(self):
        folder = self.home.path
        shutil.rmtree(folder / "policies", ignore_errors=True)
        for file in (*folder.glob("rules.*", case_sensitive=False), *folder.glob("connectors/*")):
            if file.name != "acme.yaml" or file.read_bytes() != CONNECTOR.encode():
                file.unlink()
        assert (
            self.load({} if (folder / "connectors/acme.yaml").exists() else {"connectors/acme.yaml": CONNECTOR}) == []
        )

    def sql(self, statement, **values):
        self.database.write_blocking("test", lambda connection: connection.execute(sa.text(statement), values))


class Owner:
    """A new user. Nothing that one does reaches another, so tests can share a rig."""

    def __init__(self, rig, name=""):
        self.rig, self.name = rig, name or f"user-{secrets.token_hex(4)}"

    def rpc(self, name):
        path, module = _RPCS[name]
        method = getattr(self.rig.channel, "unary_stream" if name.startswith("Watch") else "unary_unary")(
            path, lambda request: request.SerializeToString(), getattr(module, f"{name}Response").FromString
        )
        caller = (
            "gateway" if module is not decisions_pb2 else "authd" if name.startswith(("Record", "Batch")) else "agent"
        )
        metadata = ((CALLER_KEY, f"{caller}:{self.rig.home.password(caller)}"), (OWNER_KEY, self.name))
        return lambda request, timeout=None: method(request, metadata=metadata, timeout=timeout)

    def call(self, name, /, **fields):
        return to_plain(self.rpc(name)(build(getattr(_RPCS[name][1], f"{name}Request"), fields)))

    def list(self, name, /, **fields):
        return listing(self.rpc(name), build(getattr(_RPCS[name][1], f"{name}Request"), fields))

    def run(self, kind="chat", **fields):
        return Run(self, kind, **fields)

    def routine_run(self, revision=1, routine="digest"):
        identity = {"routine_id": f"rtn_{routine}", "routine_name": routine, "routine_revision": revision}
        return self.run("routine", conversation_id=f"con_{routine}", **identity)

    def edit_routine(self, revision, routine="digest"):
        changed = RoutineChanged(routine_id=f"rtn_{routine}", revision=revision)
        event = Event(id=secrets.token_hex(8), owner=self.name, routine_changed=changed)
        self.rig.wait(self.rig.service.bus._handlers["routine_changed"](event))

    def join(self, *groups):
        self.call("SetMemberships", groups=groups)

    def grant(self, *targets, action="acme.send", **fields):
        return self.call("CreateGrant", action=action, targets=targets or [ANA], **fields)["grant"]["id"]

    def approve(self, decision, scope="once", **fields):
        return self.call("Approve", ids=[decision["approval_id"]], scope=scope, **fields)["grants"][0]["id"]

    def deny(self, decision, note=""):
        self.call("Deny", ids=[decision["approval_id"]], note=note)

    def approval(self, decision):
        return self.call("GetApproval", id=decision["approval_id"])["approval"]

    def audit(self, **filters):
        return self.list("ListAuditEntries", **filters)

    def events(self):
        rows = self.rig.wait(self.rig.database.all(outbox.select().where(outbox.c.owner == self.name)))
        return [Event.FromString(row.payload) for row in sorted(rows)]


class Run:
    def __init__(self, owner, kind, **fields):
        self.owner, self.id = owner, f"run_{secrets.token_hex(6)}"
        self.fields = {"run_id": self.id, "attempt": 1, "kind": kind, "conversation_id": f"con_{self.id}"} | fields
        self.conversation = self.fields["conversation_id"]
        owner.call("RegisterAttempt", **self.fields)

    def question(self, subject, **more):
        field = "http" if isinstance(subject, decisions_pb2.HttpRequest) else "local"
        return {"run_id": self.id, "attempt": 1, field: subject} | more

    def decide(self, subject, **more):
        return self.owner.call("Decide", **self.question(subject, **more))["decision"]

    def verdict(self, subject):
        return self.decide(subject)["verdict"]

    def hold(self, subject, decision, seconds=200):
        held = {"request": self.question(subject), "approval_id": decision["approval_id"], "wait": {"seconds": seconds}}
        return self.owner.call("AwaitDecision", **held)["decision"]

    def label(self, *labels):
        self.owner.call("AddLabels", run_id=self.id, labels=labels)

    def end(self, withdraw=True):
        self.owner.call("EndRun", run_id=self.id, withdraw_approvals=withdraw)
