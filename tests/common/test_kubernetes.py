"""Against a stand-in for the API server. tests/cluster uses a real one."""

import asyncio
import json
import ssl
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from housekey.agent.sandboxes.pods import Pods
from housekey.common import kubernetes
from housekey.common.errors import StateError
from housekey.common.kubernetes import Pod, cluster_client, retried
from housekey.common.settings import Sandbox
from housekey.common.tasks import cancel_and_wait
from housekey.common.times import now
from housekey.evaluation.demo.local_server import LocalServer, Reply, practice_tls
from housekey.operations.supervisor.cluster_keys import make_keys
from tests.support.stack import eventually

SPACE = "/api/v1/namespaces/home"
POD = {"metadata": {"name": "a"}, "spec": {"fieldOfALaterRelease": 1}}


def document(content, status=200):
    return Reply(status, json.dumps(content).encode())


def failure(status, reason):
    return document({"kind": "Status", "code": status, "reason": reason, "message": f"it is {reason}"}, status)


def listing(*metadata, **more):
    return document({"metadata": more, "items": [{"metadata": each} for each in metadata]})


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Gives its `replies` in turn. A function among them is called with the request."""

    def answer(request):
        reply = server.replies.pop(0)
        return reply(request) if callable(reply) else reply

    with LocalServer(answer, practice_tls(["localhost"], tmp_path / "ca.crt")) as server:
        (tmp_path / "token").write_text("first")
        (tmp_path / "namespace").write_text("elsewhere")
        monkeypatch.setattr(kubernetes, "_ACCOUNT", tmp_path)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "localhost")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
        monkeypatch.setenv("HTTPS_PROXY", f"http://{server.address}")  # which must not be used
        server.asked = lambda: [f"{each.method} {unquote(each.path).removeprefix(SPACE)}" for each in server.requests]
        yield server


def create(server, *replies):
    server.replies = list(replies)
    return asyncio.run(retried(cluster_client("home").create, Pod(**POD)))


def test_an_object_is_sent_whole_with_a_renewed_token_and_again_after_an_outage(server, tmp_path):
    def renew(_):
        (tmp_path / "token").write_text("second")
        return failure(401, "Unauthorized")

    assert create(server, renew, Reply(503, b"<html>"), document(POD, 201)) == POD
    assert [each.headers["Authorization"] for each in server.requests] == ["Bearer first", *["Bearer second"] * 2]
    assert json.loads(server.requests[-1].body) == POD | {"apiVersion": "v1", "kind": "Pod"}
    assert server.asked() == ["POST /pods"] * 3


def test_what_is_already_there_is_no_error_but_a_refusal_is(server):
    assert create(server, failure(409, "AlreadyExists")) is None
    for status, reason in ((403, "Forbidden"), (404, "NotFound")):
        with pytest.raises(StateError, match=f"it is {reason}"):
            create(server, failure(status, reason))
    assert len(server.requests) == 3


def test_a_server_with_another_authority_is_sent_nothing(server, tmp_path, monkeypatch):
    practice_tls(["localhost"], tmp_path / "ca.crt")
    monkeypatch.setattr(kubernetes, "_TRIES", 1)
    with pytest.raises(StateError, match="does not answer: ConnectError"):
        create(server)
    assert not server.requests


def test_outside_a_pod_the_cause_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(kubernetes, "_ACCOUNT", tmp_path)
    with pytest.raises(StateError, match="service account"):
        cluster_client("home")


def test_the_job_makes_missing_secrets_and_patches_an_outdated_certificate(server, capsys):
    def echo(request):
        return Reply(201, request.body)

    def authority(_):
        return Reply(200, server.requests[1].body)

    outdated = document({"metadata": {"name": "old"}})
    server.replies = [failure(409, "AlreadyExists"), echo, authority, failure(404, "NotFound"), echo, outdated, echo]
    plan = {"namespace": "home", "labels": {}, "keys": {"key": "vault"}, "authority": "ca"}
    asyncio.run(make_keys(plan | {"certificates": {"new": ["a.test"], "old": ["b.test"]}}))

    assert capsys.readouterr().out == "Made new\nMade old\n"
    assert server.asked()[-3:] == ["POST /secrets", "GET /secrets/old", "PATCH /secrets/old"]
    assert server.requests[-1].headers["Content-Type"] == "application/merge-patch+json"


@pytest.fixture
def pods(server, tmp_path):
    (tmp_path / "pod.json").write_text(json.dumps({"metadata": {"namespace": "home", "labels": {"app": "x"}}}))
    (tmp_path / "browser-image").write_text("")
    (tmp_path / "image").write_text("image")
    cluster = SimpleNamespace(sandbox_templates=tmp_path, pod_address="")
    mesh = SimpleNamespace(host_of=str, authority=b"", context=ssl.create_default_context)
    return Pods(SimpleNamespace(cluster=cluster, sandbox=Sandbox()), mesh)


def test_tidying_reads_every_page_and_spares_a_pod_that_may_still_start(server, pods):
    young, old = (
        {"name": "young", "creationTimestamp": now().isoformat()},
        {"name": "old", "creationTimestamp": "2020-01-01T00:00:00Z"},
    )
    server.replies = [listing(young, **{"continue": "next"}), listing(old), document({})]

    async def tidy():
        tidying = asyncio.create_task(pods.tidy_regularly())
        await asyncio.to_thread(eventually, lambda: not server.replies)
        await cancel_and_wait(tidying)

    asyncio.run(tidy())

    assert server.asked()[0].endswith("labelSelector=app=x&fieldSelector=status.phase!=Running")
    assert server.asked()[2:] == ["DELETE /pods/old?gracePeriodSeconds=1"]
