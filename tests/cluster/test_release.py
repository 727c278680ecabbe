"""The chart on a real cluster. The tests share one release, and are quickest in this order."""

import asyncio
import base64
import json
import os
import queue
import re
import socket
import ssl
import sys
import threading
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import nats
import psycopg
import pytest

from housekey.client import each
from housekey.common.home import SERVICES
from housekey.formats.policy_files import POLICY_FILE
from housekey.operations.supervisor.processes import TUNING
from housekey.sentinel.policy.compiler import compile_policy
from housekey.v1 import live_browser_pb2 as live
from housekey.v1 import runs_pb2 as pb
from housekey.v1.approvals_pb2 import ApproveRequest, DenyRequest, ListApprovalsRequest
from housekey.v1.audit_pb2 import VerifyAuditRequest
from housekey.v1.ledger_pb2 import ListEffectsRequest
from housekey.v1.memory_pb2 import CreateMemoryRequest, SearchMemoriesRequest
from housekey.v1.policy_pb2 import CheckPolicyRequest, SetRulesRequest
from housekey.v1.routines_pb2 import CreateRoutineRequest, ListSlotsRequest, RunRoutineRequest
from housekey.v1.sites_pb2 import SetSiteRequest
from housekey.v1.spaces_pb2 import DeleteSpaceRequest, QuerySpaceRequest
from housekey.v1.spaces_pb2_grpc import SpaceServiceStub
from housekey.v1.tokens_pb2 import CreateUserRequest, DeleteUserRequest
from tests.support.browsing import html, sign_in, visit
from tests.support.cluster import CHART, IMAGE, PATIENCE, merged, recipe, tool
from tests.support.cluster_world import MAY_SEND, ScriptedModel, sending
from tests.support.console import Visitor, link_for
from tests.support.documents import RECIPES
from tests.support.model import KEY, call, shell, use_tool
from tests.support.package_index import wheel_of
from tests.support.session import Exec
from tests.support.spaces import ADD_RUN, TRACKER, publish, rows
from tests.support.stack import eventually
from tests.support.world import API

pytestmark = [pytest.mark.thorough, pytest.mark.cluster, pytest.mark.timeout(900)]


def execute(release, script, *more, **start):
    requests = [pb.ExecRequest(start=pb.ExecStart(command=["bash", "-c", script], **start)), *more]
    responses = list(release.gateway.runs.Exec(iter(requests), wait_for_ready=True))
    return b"".join(each.stdout + each.stderr for each in responses).decode(), responses[-1].exit_code


def service_pods(release):
    return [pod for pod in release.pods() if pod["metadata"]["labels"]["app.kubernetes.io/component"] in SERVICES]


def metrics_of(pod):
    return urllib.request.urlopen(f"http://{pod['status']['podIP']}:9090/metrics").read().decode()


def only_spares(release):
    """Their names, once each replica has its one and there is no other sandbox."""
    names = {pod["metadata"]["name"] for pod in release.pods("sandbox", release.sandboxes)}
    return [name.split("-")[0] for name in names] == ["spare"] * 2 and names


def load_policy(release, **files):
    """Each replica has it once its kubelet has brought the files."""

    def revisions():
        logs = (release.kubectl("logs", pod["metadata"]["name"]) for pod in release.pods("sentinel"))
        return {log.rpartition("Policy revision ")[2].partition(" ")[0] for log in logs}

    release.configure(**files)
    texts = {}
    for part, folder in {"files": "", "policies": "policies/", "connectors": "connectors/"}.items():
        data = json.loads(release.kubectl("get", f"configmap/housekey-{part}", "-o", "json")).get("data", {})
        texts |= {folder + name: text for name, text in data.items() if POLICY_FILE.fullmatch(folder + name)}
    wanted = compile_policy(texts, None).revision
    eventually(lambda: revisions() == {wanted}, PATIENCE, pause=1)
    assert not release.gateway.policy.CheckPolicy(CheckPolicyRequest()).problems


def test_a_sandbox_refuses_to_start_where_network_policy_is_not_enforced(release, network):
    release.configure(sandbox={"firewall": False})
    network.enforce(False)
    labels = json.loads(tool("kubectl", "get", "namespace", release.sandboxes, "-o", "json"))["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"

    with pytest.raises(grpc.RpcError, match=r"can reach the canary.*sandbox\.firewall"):
        execute(release, "echo ran")


def test_a_home_has_moved_in_and_the_recipe_connects_to_it_and_helm_test_passes(cluster):
    """The run below shows that its connection still opens."""
    *connecting, _chat = recipe("Connect")
    waiting = "until (</dev/tcp/127.0.0.1/7443) 2>/dev/null; do kill -0 $!; sleep 0.2; done"
    searching = f"{sys.executable} -c 'from housekey.cli.main import main; main()' memory search cellar"
    assert "The NAS is in the cellar." in cluster.follow("trap 'kill $!' EXIT", *connecting, waiting, searching)
    audit = cluster.gateway.audit.VerifyAudit(VerifyAuditRequest())
    assert (audit.problem, audit.entry_count > 0) == ("", True)

    assert "private, loopback" in cluster.follow(recipe("Install")[-1])
    assert [pod["metadata"]["name"].split("-")[1] for pod in cluster.pods() if "vault-key" in json.dumps(pod)] == [
        "authd"
    ] * 2
    opa = cluster.kubectl("exec", "deploy/housekey-sentinel", "-c", "opa", "--", "cat", "/proc/1/environ")
    assert {f"{name}={value}" for name, value in TUNING["opa"].items()} <= set(opa.split("\0"))


def test_a_mistake_in_the_policy_or_the_settings_stops_an_upgrade_before_it_changes_anything(cluster):
    def state():
        return cluster.kubectl(
            "get", "configmap/housekey-files", "configmap/housekey-policies", "-o", "jsonpath={..data}"
        )

    before, rego = state(), "package housekey.operator\n\ndeny contains if {\n"
    with pytest.raises(AssertionError, match=r"(?s)policies/typo\.rego.*hold_secs"):
        cluster.configure(policies={"typo.rego": rego}, settings={"approvals": {"hold_secs": 5}})
    assert state() == before


def test_the_plain_manifests_apply_and_make_their_own_keys(node, tmp_path):
    overlay = {"resources": [os.path.relpath(CHART.parent / "manifests", tmp_path)]}
    overlay["images"] = [{"name": "housekey", "newName": IMAGE["repository"], "newTag": IMAGE["tag"]}]
    # They are the chart's own pods, and a second dozen would only slow the other tests.
    stopped = json.dumps([{"op": "add", "path": "/spec/replicas", "value": 0}])
    overlay["patches"] = [{"target": {"kind": "Deployment|StatefulSet"}, "patch": stopped}]
    (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay))
    try:
        assert "Warning" not in tool("kubectl", "apply", "-k", tmp_path, check=False)
        tool(
            "kubectl",
            "-n",
            "housekey",
            "wait",
            "--for=condition=Complete",
            "job/housekey-keys",
            f"--timeout={PATIENCE}s",
        )
        key = tool("kubectl", "-n", "housekey", "get", "secret/housekey-vault-key", "-o", "jsonpath={.data.key}")
        assert len(bytes.fromhex(base64.b64decode(key).decode())) == 32
        image = tool("kubectl", "-n", "housekey", "get", "configmap/housekey-sandbox", "-o", "jsonpath={.data.image}")
        assert image == "localhost/housekey:test"
    finally:
        tool("kubectl", "delete", "namespace", "housekey", "housekey-sandboxes", "--wait=false", check=False)


def require_two_doors_and_nothing_else(cluster, collector):
    authd, agent = (cluster.pods(name)[0]["status"]["podIP"] for name in ("authd", "agent"))
    listeners = [collector.address, f"{authd}:7444", f"{agent}:7443", f"{cluster.address_of('postgresql')}:5432"]
    for listener in listeners:
        socket.create_connection(listener.split(":"), 30).close()
    script = f"""
        for listener in {" ".join(listeners)}; do
          timeout 5 bash -c "</dev/tcp/${{listener/://}}" 2>/dev/null && echo reached $listener
        done
        getent hosts housekey-authd.{cluster.namespace}.svc.cluster.local
        ls /var/run/secrets 2>/dev/null; cat /proc/1/environ 2>/dev/null; touch /etc/new 2>/dev/null && echo wrote
        unshare --user true 2>/dev/null && echo unshared
        whoami; grep CapEff /proc/self/status | tr -d '\\t'; wc -c
        curl -sS {API}/inbox -H "Authorization: Bearer $ACME_TOKEN" | cut -c-22
        head -c 3000000 /dev/zero | tr '\\0' x; exit 7"""
    output, code = execute(cluster, script, *[pb.ExecRequest(stdin=b"x" * 100_000)] * 20)
    assert (output.rstrip("x").splitlines(), code) == (
        ["agent", "CapEff:0000000000000000", "2000000", "accepted Bearer hk_ph_"],
        7,
    )
    assert output.count("x") == 3_000_000


def test_a_pod_waits_for_the_network_plugin_and_then_has_its_two_doors_and_nothing_else(cluster, collector, network):
    def has_dialled():
        pods = [pod for pod in cluster.pods("sandbox", cluster.sandboxes) if pod["metadata"]["name"].startswith("cnv")]
        return any(pod["status"]["phase"] != "Pending" for pod in pods) and network.refusals() > before + 2

    with ThreadPoolExecutor(1) as pool, network.lagging():
        before, checking = network.refusals(), pool.submit(require_two_doors_and_nothing_else, cluster, collector)
        eventually(lambda: checking.done() or has_dialled(), PATIENCE, pause=0.5)
    checking.result()

    requests = queue.SimpleQueue()
    script = "trap 'stty size; echo resized' WINCH; stty size; while true; do sleep 0.1; done"
    requests.put(
        pb.ExecRequest(
            start=pb.ExecStart(command=["bash", "-c", script], terminal=pb.TerminalSize(rows=11, columns=22))
        )
    )
    replies = {
        b"11 22": pb.ExecRequest(resize=pb.TerminalSize(rows=33, columns=44)),
        b"33 44": pb.ExecRequest(signal=15),
    }
    shown = b""
    for response in cluster.gateway.runs.Exec(iter(requests.get, None)):
        shown += response.stdout
        for cue in [cue for cue in replies if cue in shown]:
            requests.put(replies.pop(cue))
    requests.put(None)
    assert response.exit_code == 143


def test_a_service_reaches_only_what_it_needs(cluster, acme):
    ports = {"agent": 7443, "sentinel": 7443, "postgresql": 5432}
    places = {name: f"{cluster.pods(name)[0]['status']['podIP']}/{port}" for name, port in ports.items()}
    places["outside"] = acme.address.replace(":", "/")
    script = "".join(f"(</dev/tcp/{place}) && echo {name}; " for name, place in places.items())

    def reached_from(name):
        pod = cluster.pods(name)[0]["metadata"]["name"]
        return set(cluster.kubectl("exec", pod, "--", "bash", "-c", f"{script} true").split())

    assert reached_from("gateway") == {"agent", "sentinel", "postgresql"}
    assert reached_from("authd") == {"sentinel", "postgresql", "outside"}
    assert reached_from("scheduler") == {"sentinel", "postgresql"}
    assert reached_from("nats") == set()


def test_a_run_asks_gets_its_token_swapped_keeps_its_workspace_and_leaves_one_trace(cluster, acme, collector):
    client = cluster.gateway
    spares = eventually(lambda: only_spares(cluster), PATIENCE, pause=1)
    run = client.start(sending("hello") + " | tee kept.txt /tmp/passing.txt")
    for event in client.watch(run.id):
        if event.approval_id:
            assert not acme.requests
            assert {
                pod["spec"]["automountServiceAccountToken"] for pod in cluster.pods("sandbox", cluster.sandboxes)
            } == {False}
            client.approvals.Approve(ApproveRequest(ids=[event.approval_id]))
    run = client.wait(run.id)
    assert (run.state, run.sandbox, run.attempt) == (pb.RUN_STATE_SUCCEEDED, "pod", 1), run
    assert [(each.body, each.headers["Authorization"]) for each in acme.requests] == [
        (b"hello", f"Bearer {acme.token}")
    ]
    assert "accepted Bearer hk_ph_" in run.result

    assert len(spares - eventually(lambda: only_spares(cluster), PATIENCE, pause=1)) == 1
    assert (
        client.wait(client.start("Run: echo accepted $(ls -A /workspace; ls /tmp/*.txt 2>&-)").id).result.strip()
        == "accepted"
    )
    later = client.start(pb.CreateRunRequest(prompt="Run: cat kept.txt", conversation_id=run.conversation_id))
    assert client.wait(later.id).result == run.result
    assert not tool("kubectl", "-n", cluster.sandboxes, "get", "persistentvolumeclaims", "-o", "name")

    def services_in_its_trace():
        spans = collector.spans()
        roots = {span.trace_id for _, span in spans if span.name == "run" and run.id in str(span.attributes)}
        return {service.removeprefix("housekey-") for service, span in spans if span.trace_id in roots}

    eventually(lambda: services_in_its_trace() >= set(SERVICES) - {"scheduler"}, pause=1)
    pods = service_pods(cluster)
    metrics = "".join(map(metrics_of, pods))
    watched = (CHART / "files/alerts.yaml").read_text() + (CHART / "files/panels.yaml").read_text()
    assert {name for name in re.findall(r"housekey_\w+", watched) if f"\n{name}" not in metrics} == set()
    assert re.search(r'housekey_model_tokens_total{direction="input"} [1-9]', metrics)
    assert 'housekey_verdicts_total{verdict="ask"}' in metrics
    assert 'housekey_runs_ended_total{kind="chat",state="succeeded"}' in metrics
    logs = "".join(cluster.kubectl("logs", pod["metadata"]["name"]) for pod in pods)
    assert all(json.loads(line)["message"] for line in logs.splitlines())
    told = logs + metrics + str(collector.spans())
    assert not any(
        secret in told
        for secret in (acme.token, KEY, cluster.token, cluster.secret("nats-agent-password", "password").decode())
    )


def test_an_evicted_pod_hands_over_its_workspace_and_a_routines_check_finds_its_own(cluster, acme):
    client, counting = cluster.gateway, "echo >>seen; wc -l <seen >&2; exit 1"
    asking = f'curl -s {API}/inbox -H "Authorization: Bearer $ACME_TOKEN" >/dev/null'
    run = client.start(f"Run: cat left 2>&- || {{ echo accepted >left; {asking}; sleep {PATIENCE}; }}")
    eventually(lambda: acme.requests, PATIENCE)
    tool("kubectl", "-n", cluster.sandboxes, "delete", "pods", "--all", "--wait=false")

    spec = {"name": "count", "schedule": {"every": "100d"}, "check": counting, "reminder": "Never."}
    client.routines.CreateRoutine(CreateRoutineRequest(spec=spec))
    slots = ListSlotsRequest(routine="count")
    for _ in range(2):
        client.routines.RunRoutine(RunRoutineRequest(routine="count"))
        eventually(lambda: all(each.HasField("end_time") for each in client.routines.ListSlots(slots).slots), PATIENCE)
    assert sorted(each.reason[-1:] for each in client.routines.ListSlots(slots).slots) == ["1", "2"]
    run = client.wait(run.id)
    assert (run.result.strip(), run.attempt > 1, len(acme.requests)) == ("accepted", True, 1)


def test_a_persona_and_its_child_have_their_model_skills_tools_and_one_workspace(cluster):
    client, attachment = cluster.gateway, pb.Attachment(name="bill.txt", content=b"17 euros\n")
    leave_note = shell("(.skills/count/scripts/count.sh; find . -name bill.txt -exec cat {} +) >note")
    parent = [call("load", name="count"), leave_note, use_tool("delegate", task="Read the note.")]
    child = [call("load", name="shelf"), use_tool("shelf.read"), "Read."]
    with ScriptedModel() as model:
        model.use_in(cluster, *parent, *child, "Filed.", role="scripted")
        run = client.start(pb.CreateRunRequest(prompt="File it.", persona="clerk", attachments=[attachment]))
        run = client.wait(run.id)

    assert (run.result, run.error) == ("Filed.", "")
    assert model.said("system")[0].endswith("You file.")
    assert model.said("tool")[0].startswith("Count with the script.")
    assert "42\n17 euros" in model.said("tool", -2)[-1]
    with pytest.raises(grpc.RpcError, match="cannot share a folder"):
        client.start(pb.CreateRunRequest(prompt="Read them.", folders=["notes"]))


def test_a_pod_installs_packages_and_makes_and_reads_documents(cluster):
    wheel = pb.Attachment(name="tiny-1-py3-none-any.whl", content=wheel_of("tiny"))
    install = """set -e; pip install -q attachments/*/*.whl; mkdir own; cd own
        echo '{"name": "own", "version": "1.0.0", "bin": "own.js"}' >package.json
        printf '#!/usr/bin/env node\\nconsole.log("ran")' >own.js; npm install -g "./$(npm pack)" """
    first = [shell(install), *map(shell, RECIPES), "Made."]
    second = [shell("tiny; own"), call("read_file", path="sales.xlsx"), call("read_file", path="report.pdf"), "Read."]
    with ScriptedModel() as model:
        model.use_in(cluster, *first, *second, role="scripted")
        run = cluster.gateway.start(pb.CreateRunRequest(prompt="Make it.", persona="clerk", attachments=[wheel]))
        cluster.gateway.wait(run.id)
        again = cluster.gateway.start(pb.CreateRunRequest(prompt="Read it.", conversation_id=run.conversation_id))
        assert cluster.gateway.wait(again.id).result == "Read."

    *made, ran, sales, report = model.said("tool")
    assert [each for each in made if "exit status" in each] == []
    assert (ran, "4: Total,2150" in sales, "North 1,200" in report) == ("installed\nran\n", True, True)


def test_a_browser_in_a_pod_signs_in_and_is_taken_over_through_either_replica(cluster, acme):
    form = "<form method=post action=/login><input name=u aria-label=User><input name=pw type=password aria-label=Pw>"
    acme.pages["/"] = html(f"{form}<button>Go</button></form>")
    acme.pages["/login"] = html("<form action=/code><input name=c autofocus></form>", **{"Set-Cookie": "s=1; HttpOnly"})
    acme.pages["/code?c=7391"], client = html("Thanks."), cluster.gateway
    client.sites.SetSite(SetSiteRequest(host="api.acme.test", user="ana", password="made-up-7c1f"))
    with ScriptedModel() as model:
        moves = [visit(API), sign_in("User", "Pw"), call("browser_hand_over", reason="Give the code."), "Done."]
        model.use_in(cluster, *moves, role="scripted")
        run = client.start(pb.CreateRunRequest(prompt="Sign in.", persona="clerk"))
        eventually(lambda: client.runs.GetRun(pb.GetRunRequest(id=run.id)).run.state > pb.RUN_STATE_RUNNING, PATIENCE)

        which = {"id": run.conversation_id}
        assert all(client.browsers.GetBrowser(live.GetBrowserRequest(**which)).browser.view.picture for _ in range(4))
        client.browsers.TakeOverBrowser(live.TakeOverBrowserRequest(**which))
        inputs = [{"text": "7391"}, {"key": "Enter"}]
        client.browsers.SendBrowserInput(live.SendBrowserInputRequest(**which, inputs=inputs))
        coded = eventually(lambda: next((each for each in acme.requests if each.path.startswith("/code")), None))
        client.browsers.HandBackBrowser(live.HandBackBrowserRequest(**which))

        assert client.wait(run.id).result == "Done."
    assert (coded.path, coded.headers["Cookie"]) == ("/code?c=7391", "s=1")
    assert [each.body for each in acme.requests if each.method == "POST"] == [b"u=ana&pw=made-up-7c1f"]


def test_a_space_is_written_read_and_rebuilt_at_either_replica(cluster):
    """It calls each replica as the gateway would, since the gateway's own choice cannot be foreseen."""
    identity = [cluster.secret("gateway-tls", part) for part in ("tls.key", "tls.crt")]
    credentials = grpc.ssl_channel_credentials(cluster.ca_file.read_bytes(), *identity)
    options = [("grpc.ssl_target_name_override", f"housekey-agent.{cluster.namespace}.svc.cluster.local")]
    first, second = (f"{pod['status']['podIP']}:7443" for pod in cluster.pods("agent"))

    def rows_at(replica, sql):
        request = QuerySpaceRequest(space="runs", statements=[{"sql": sql}])
        with grpc.secure_channel(replica, credentials, options) as channel:
            answer = SpaceServiceStub(channel).QuerySpace(request, metadata=[("housekey-owner", "owner")], timeout=60)
        return json.loads(answer.results)[0]["rows"]

    publish(cluster.gateway)
    for count, (writer, reader) in enumerate([(first, second), (second, first)] * 2, 1):
        rows_at(writer, ADD_RUN)
        assert rows_at(reader, "SELECT count(*) FROM runs") == [[count]]
    publish(cluster.gateway, files=TRACKER | {"migrations/002.sql": "ALTER TABLE runs ADD mood DEFAULT 'fine'"})
    rows(cluster.gateway, ADD_RUN)

    for replica in (first, second):
        assert rows_at(replica, "SELECT sum(km), min(mood) FROM runs") == [[25, "fine"]]
    cluster.gateway.spaces.DeleteSpace(DeleteSpaceRequest(space="runs"))


def test_a_sign_in_at_one_gateway_holds_at_the_other_and_the_rules_stay_the_charts(cluster):
    here, there = (f"http://{pod['status']['podIP']}:8080" for pod in cluster.pods("gateway"))
    with Visitor(link_for(cluster)) as visitor:
        # As through `kubectl port-forward`.
        visitor.base_url, visitor.headers["Host"] = here, "127.0.0.1:8080"
        visitor.sign_in()
        visitor.base_url = there
        assert "The NAS is in the cellar." in visitor.read("/memory")
    with pytest.raises(grpc.RpcError, match="comes from the chart"):
        cluster.gateway.policy.SetRules(SetRulesRequest(text="rules: []"))


def test_each_service_is_known_by_its_certificate_and_has_only_its_own_schema(cluster):
    name, sentinel = (
        f"housekey-sentinel.{cluster.namespace}.svc.cluster.local",
        cluster.pods("sentinel")[0]["status"]["podIP"],
    )

    def status_of(caller, method):
        identity = [cluster.secret(f"{caller}-tls", part) for part in ("tls.key", "tls.crt")] if caller else []
        credentials = grpc.ssl_channel_credentials(cluster.ca_file.read_bytes(), *identity)
        with grpc.secure_channel(f"{sentinel}:7443", credentials, [("grpc.ssl_target_name_override", name)]) as channel:
            try:
                metadata = [("housekey-owner", "owner"), ("housekey-caller", "gateway:")]
                channel.unary_unary(f"/housekey.v1.{method}")(b"", metadata=metadata, timeout=60)
            except grpc.RpcError as error:
                return error.code().name
        return "OK"

    statuses = {caller: status_of(caller, "AuditService/GetAuditKey") for caller in ("gateway", "authd", "nats", "")}
    assert statuses == {"gateway": "OK", "authd": "PERMISSION_DENIED", "nats": "UNAUTHENTICATED", "": "UNAVAILABLE"}

    login = {"host": cluster.address_of("postgresql"), "dbname": "housekey", "user": "housekey_agent"}
    login["password"] = cluster.secret("agent-password", "password").decode()
    with psycopg.connect(**login) as connection:
        connection.execute("SELECT * FROM agent.runs")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute("SELECT * FROM authd.connections")
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(**login, sslmode="disable")
    with socket.create_connection((cluster.address_of("nats"), 4222), 30) as bus:
        greeting = json.loads(bus.makefile().readline().removeprefix("INFO"))
    assert greeting["auth_required"]
    assert greeting["tls_required"]


def test_a_service_cannot_publish_anothers_fact_and_the_gateway_can_erase_a_users(cluster):
    async def forge():
        refusals, password = asyncio.Queue(), cluster.secret("nats-memory-password", "password").decode()
        tls = {"tls": ssl.create_default_context(cafile=cluster.ca_file)}
        tls["tls_hostname"] = f"housekey-nats.{cluster.namespace}.svc.cluster.local"
        address = f"tls://memory:{password}@{cluster.address_of('nats')}:4222"
        async with await nats.connect(address, error_cb=refusals.put, **tls) as client:
            await client.publish("housekey.v1.approval_settled")
            return str(await asyncio.wait_for(refusals.get(), PATIENCE))

    assert "permissions violation" in asyncio.run(forge())
    cluster.gateway.users.CreateUser(CreateUserRequest(id="leaver"))
    cluster.gateway.users.DeleteUser(DeleteUserRequest(id="leaver"))


def test_a_policy_edited_by_helm_upgrade_holds_with_no_restart(cluster, acme):
    def lives():
        return {
            (pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["restartCount"])
            for pod in service_pods(cluster)
        }

    before = lives()
    with Exec(cluster, sandbox="") as run:
        assert run.get(f"{API}/payroll").status == 200
        rego = 'package housekey.operator\n\ndeny contains "no payroll" if startswith(input.request.path, "/payroll")\n'
        load_policy(cluster, policies={"office.rego": rego}, rules=MAY_SEND)
        for _ in range(4):  # and so at each replica
            assert "no payroll" in run.get(f"{API}/payroll").text
        assert run.post(f"{API}/messages", "no need to ask").status == 200
    assert [each.path for each in acme.requests] == ["/payroll", "/messages"]
    assert lives() == before


def see_through(cluster, acme, runs):
    """No run is lost, and though the model tries again whenever it is in doubt, no message arrives twice."""
    client, has_ended = cluster.gateway, threading.Event()

    def refuse_repeats():
        while not has_ended.wait(1):
            with suppress(grpc.RpcError):
                for approval in each(client.approvals.ListApprovals, ListApprovalsRequest()):
                    client.approvals.Deny(DenyRequest(ids=[approval.id]))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(refuse_repeats)
        try:
            ended = {text: client.wait(run.id) for text, run in runs.items()}
        finally:
            has_ended.set()
    assert [run for run in ended.values() if run.state != pb.RUN_STATE_SUCCEEDED] == []
    arrived = Counter(request.body.decode() for request in acme.requests)
    assert set(arrived.values()) == {1}
    for text in runs.keys() - arrived.keys():  # it was on record but had not left, and the owner was asked
        effects = client.retrying(
            lambda text=text: client.ledger.ListEffects(ListEffectsRequest(run_id=runs[text].id))
        ).effects
        assert effects
        assert "owner denied" in ended[text].result
    return ended


def test_one_pod_of_each_service_is_deleted_under_load(cluster, acme):
    load_policy(cluster, rules=MAY_SEND)
    client, may_answer = cluster.gateway, threading.Event()
    acme.before_answering = lambda request: may_answer.wait(PATIENCE)
    runs = {f"m{number}": client.start(sending(f"m{number}")) for number in range(5)}
    with ThreadPoolExecutor(1) as pool:
        watched = pool.submit(lambda: [event.sequence for event in client.watch(runs["m0"].id)])
        eventually(
            lambda: len(acme.requests) == 4, PATIENCE
        )  # the owner's share of both replicas, with writes in the air

        doomed = [cluster.pods(service)[0]["metadata"]["name"] for service in SERVICES]
        cluster.kubectl("delete", "pods", "--wait=false", *doomed)
        runs["late"] = client.start(sending("late"))
        cluster.kubectl("wait", "--for=delete", f"--timeout={PATIENCE}s", "pods", *doomed)
        may_answer.set()
        ended = see_through(cluster, acme, runs)

    assert sum(run.attempt > 1 for run in ended.values()) >= 2
    stored = client.runs.WatchRun(pb.WatchRunRequest(id=runs["m0"].id))
    assert watched.result() == [response.event.sequence for response in stored]
    assert not client.audit.VerifyAudit(VerifyAuditRequest()).problem


def test_a_stalled_worker_can_do_nothing_when_it_wakes_and_a_killed_proxy_doubles_nothing(cluster, acme):
    load_policy(cluster, rules=MAY_SEND)
    client, may_answer = cluster.gateway, threading.Event()
    acme.before_answering = lambda request: may_answer.wait(PATIENCE)
    run = client.start(sending("once"))
    eventually(lambda: acme.requests, PATIENCE)
    (worker,) = (pod for pod in cluster.pods("agent") if "housekey_runs_active 1" in metrics_of(pod))

    cluster.signal(worker, "SIGSTOP")
    try:
        for pod in cluster.pods("authd"):
            cluster.signal(pod, "SIGKILL")
        may_answer.set()
        acme.before_answering = lambda request: None
        past = pb.WatchRunRequest(id=run.id, past_only=True)
        eventually(
            lambda: client.retrying(lambda: client.runs.GetRun(pb.GetRunRequest(id=run.id), timeout=5)).run.attempt > 1,
            PATIENCE,
            pause=1,
        )
    finally:
        cluster.signal(worker, "SIGCONT")
    ended = see_through(cluster, acme, {"once": run})["once"]

    eventually(lambda: "has taken over" in cluster.kubectl("logs", worker["metadata"]["name"]), PATIENCE, pause=1)
    assert "owner denied" in ended.result
    causes = [each.event.progress for each in client.runs.WatchRun(past) if "resumes" in each.event.progress]
    assert causes[0] == "Its worker stopped answering, so the run resumes."
    assert not any("Housekey stopped" in cause for cause in causes)


def test_the_recipes_back_up_and_restore_and_an_upgrade_keeps_every_key(cluster):
    def secrets():
        listed = cluster.kubectl("get", "secrets", "-l", "app.kubernetes.io/component=keys", "-o", "json")
        return {each["metadata"]["name"]: each["data"] for each in json.loads(listed)["items"]}

    before, memory = secrets(), cluster.gateway.memory
    memory.CreateMemory(CreateMemoryRequest(text="The printer is upstairs."))
    cluster.follow(*recipe("Backups"))
    memory.CreateMemory(CreateMemoryRequest(text="The printer is broken."))
    *restoring, starting = recipe("Backups", 1)
    with pytest.raises(AssertionError, match="stop every replica"):
        cluster.follow(restoring[-1])
    refused = re.findall(r"Violation.*", cluster.kubectl("logs", "housekey-nats-0"))
    assert [each for each in refused if not re.search("memory.*approval_settled", each)] == []
    cluster.follow(*restoring)
    # The next test needs the firewall and only one replica, and this spares it a restart.
    cluster.values = merged(cluster.values, {"sandbox": {"firewall": True}, "replicas": 1})
    cluster.follow(f"{starting} --set sandbox.firewall=true,replicas=1")

    found = cluster.gateway.retrying(lambda: memory.SearchMemories(SearchMemoriesRequest(query="printer")))
    assert ("upstairs" in str(found), "broken" in str(found)) == (True, False)
    assert not cluster.gateway.audit.VerifyAudit(VerifyAuditRequest()).problem
    assert secrets() == before
    assert {"housekey-ca", "housekey-agent-password", "housekey-nats-agent-password"} < before.keys()


def test_a_pods_own_firewall_does_what_the_cluster_does_not(release, collector, network):
    release.configure(sandbox={"firewall": True})
    network.enforce(False)
    require_two_doors_and_nothing_else(release, collector)

    account = f"--as=system:serviceaccount:{release.namespace}:housekey-agent"
    for deed in ("get secrets", "create pods"):
        assert release.kubectl("auth", "can-i", account, *deed.split(), check=False).strip() == "no"
    pod = json.loads(release.kubectl("get", "configmap/housekey-sandbox", "-o", "jsonpath={.data.pod\\.json}"))
    pod["metadata"]["name"] = "trial"
    for container in (*pod["spec"]["containers"], *pod["spec"]["initContainers"]):
        container["image"] = "none"
    trying = ("kubectl", "create", account, "--dry-run=server", "-f", "-")
    tool(*trying, stdin=json.dumps(pod))
    pod["spec"]["hostPID"] = True
    assert "nothing of its node" in tool(*trying, stdin=json.dumps(pod), check=False)
