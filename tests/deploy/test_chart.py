"""What the chart renders. tests/cluster installs it."""

import json
import re
import subprocess
import tomllib
from importlib.metadata import version
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from ruamel.yaml import YAML

from housekey.agent.sandboxes.pod_specs import PodSpecs
from housekey.agent.spaces import sql_worker, workers
from housekey.common.home import SERVICES, Home
from housekey.common.settings import Files, Sandbox, load_settings
from housekey.v1.events_pb2 import Event
from tests.support.cluster import CHART
from tests.support.programs import HELM, fetched
from tests.support.stack import ROOT, clean_environment

pytestmark = pytest.mark.thorough


@pytest.fixture
def run(tmp_path):
    environment = clean_environment(tmp_path)
    environment["PATH"] = f"{fetched(HELM)}/bin:{environment['PATH']}"
    return lambda *command, stdin="": subprocess.run(
        command, input=stdin, env=environment, capture_output=True, text=True
    )


@pytest.fixture
def render(run):
    def render(**values):
        done = run("helm", "template", "home", CHART, "--kube-version=1.34.0", "-f", "-", stdin=json.dumps(values))
        documents = filter(None, YAML(typ="safe").load_all(done.stdout))
        return done.stderr or {
            (each["kind"], each["metadata"]["name"].removeprefix("home-housekey-")): each for each in documents
        }

    return render


def test_the_plain_manifests_are_the_charts_defaults_and_hold_no_secret(run, tmp_path):
    assert run("helm", "lint", "--strict", "--kube-version=1.34.0", CHART).returncode == 0
    assert run(ROOT / "scripts/generate-manifests", tmp_path / "fresh").returncode == 0
    kept = (CHART.parent / "manifests/housekey.yaml").read_text()
    assert kept == (tmp_path / "fresh").read_text(), "run scripts/generate-manifests"
    assert "kind: Secret\n" not in kept
    assert f'image: "housekey:{version("housekey")}"' in kept


def test_every_service_has_two_replicas_probes_limits_and_a_budget(render):
    objects = render()
    for service in SERVICES:
        deployment = objects["Deployment", service]["spec"]
        (container,) = deployment["template"]["spec"]["containers"]
        assert deployment["replicas"] == 2
        assert {"startupProbe", "readinessProbe", "livenessProbe"} < container.keys()
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert objects["PodDisruptionBudget", service]["spec"]["selector"] == deployment["selector"]
        assert deployment["template"]["spec"]["automountServiceAccountToken"] == (service == "agent")

    policy = objects["NetworkPolicy", "sandbox"]["spec"]
    (way_out,) = policy.pop("egress")
    assert policy == {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
    assert way_out["ports"] == [{"port": 7445}]
    assert [each["podSelector"] for each in way_out["to"]] == [objects["Deployment", "agent"]["spec"]["selector"]]
    assert {"ports": [{"port": 7446}, {"port": 9090}]} in objects["NetworkPolicy", "agent"]["spec"]["ingress"]


def test_the_agents_memory_limit_has_room_for_every_sql_worker(render):
    (container,) = render()["Deployment", "agent"]["spec"]["template"]["spec"]["containers"]
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Mi")) << 20

    assert limit - workers.AT_ONCE * sql_worker.MEMORY_BYTES >= 1 << 30


def test_any_setting_and_any_text_pass_through_values(render, tmp_path):
    settings = {"approvals": {"max_unanswered": 5}, "budget": {"tokens": {"day": 25_000_000}}}
    settings |= {"limits": {"spooled_mb": 2_000_000}, "network": {"connect_to": {"a.test:443": "10.0.0.1:8443"}}}
    text = '# {{ .Release.Name }} "é"\n---\n\tpackage housekey.operator \n'
    objects = render(settings=settings, policies={"a.rego": text}, web={"ingress": {"host": "housekey.example"}})

    (tmp_path / "housekey.toml").write_text(objects["ConfigMap", "files"]["data"]["housekey.toml"])
    loaded = load_settings(Home(tmp_path))
    assert (loaded.approvals.max_unanswered, loaded.budget.tokens.day, loaded.limits.spooled_mb) == (5, 25e6, 2e6)
    assert loaded.network.connect_to == settings["network"]["connect_to"]
    assert loaded.web.public_url == "https://housekey.example"
    assert objects["ConfigMap", "policies"]["data"] == {"a.rego": text}
    assert objects["Ingress", "web"]["spec"]["rules"][0]["host"] == "housekey.example"


def test_the_browsers_pod_differs_only_in_its_image(render, tmp_path):
    for name, text in render(sandbox={"browserImage": "browser:1"})["ConfigMap", "sandbox"]["data"].items():
        (tmp_path / name).write_text(text)
    specs = PodSpecs(tmp_path, Sandbox())

    browser, usual = (specs.pod("name", "id", {}, {}, is_browser)["spec"] for is_browser in (True, False))

    assert browser["containers"][0].pop("image") == "browser:1" != usual["containers"][0].pop("image")
    assert browser == usual


def test_external_servers_cert_manager_and_a_runtime_class_replace_the_charts_own(render):
    external = {"postgresql": {"existingSecret": "urls"}, "nats": {"existingSecret": "bus"}}
    objects = render(**external, certManager={"enabled": True}, sandbox={"runtimeClassName": "gvisor"})

    assert not any(kind == "StatefulSet" for kind, _ in objects)
    assert objects["Role", "keys"]["rules"] == [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}]
    assert json.loads(objects["ConfigMap", "sandbox"]["data"]["pod.json"])["spec"]["runtimeClassName"] == "gvisor"
    for service in SERVICES:
        pod, certificate = json.dumps(objects["Deployment", service]), objects["Certificate", f"{service}-tls"]["spec"]
        assert json.dumps({"name": "urls", "key": service}) in pod
        assert "-password" not in pod
        assert certificate["secretName"] in pod
        assert certificate["dnsNames"][0] == f"home-housekey-{service}.default.svc.cluster.local"


def test_a_mistake_in_the_values_is_named(render):
    assert "firewal" in render(sandbox={"firewal": True})
    assert "mode" in render(rules=[{"action": "a.b", "mode": "alow"}])
    assert "payroll" in render(policies={"payroll": "It would be passed over without .rego."})
    assert "SKILL.md" in render(skills={"report": {"skill.txt": "Be brief."}})
    assert "mcpServers" in render(mcpServers={"a": {"url": "https://a.test"}}, files={"mcp.json": "{}"})
    assert "own namespace" in render(sandbox={"namespace": "default"})


def test_only_the_agent_service_and_the_toolbox_get_the_buckets_keys(render):
    s3 = {"bucket": "files", "url": "https://s3.example", "existingSecret": "s3-keys"}
    objects = render(s3=s3, toolbox={"enabled": True})

    assert {name for (_, name), each in objects.items() if "s3-keys" in str(each)} == {"agent", "toolbox"}
    files = tomllib.loads(objects["ConfigMap", "files"]["data"]["housekey.toml"])["files"]
    assert (Files(**files).s3_bucket, Files(**files).s3_url) == ("files", "https://s3.example")
    assert "/s3/url" in render(s3=s3 | {"url": "s3.example"})


def test_the_documented_values_for_single_sign_on(render, tmp_path):
    page = (ROOT / "docs/operating/sso.md").read_text()
    made = render(**YAML(typ="safe").load(page.split("```yaml")[1].split("```")[0]))

    assert [name for name, each in made.items() if "housekey-sso" in json.dumps(each)] == [("Deployment", "authd")]
    (tmp_path / "housekey.toml").write_text(made["ConfigMap", "files"]["data"]["housekey.toml"])
    assert load_settings(Home(tmp_path)).sso.allowed_groups == ("staff",)


def test_only_authd_gets_the_key_of_the_shared_model(render, tmp_path):
    given = {"api": "anthropic", "baseUrl": "https://model.test", "name": "m", "contextTokens": 2_000_000}
    made = render(sharedModel=given | {"existingSecret": "model-key"})

    assert [name for name, each in made.items() if "model-key" in json.dumps(each)] == [("Deployment", "authd")]
    (tmp_path / "housekey.toml").write_text(made["ConfigMap", "files"]["data"]["housekey.toml"])
    assert list(dict(load_settings(Home(tmp_path)).shared_model).values()) == list(given.values())
    assert "sharedModel needs name" in render(sharedModel={"baseUrl": "https://model.test"})


def pods_in(objects):
    pods = {
        name: each["spec"]["template"]
        for (kind, name), each in objects.items()
        if kind in ("Deployment", "StatefulSet", "Job")
    }
    return pods | {
        "test": objects["Pod", "test"],
        "sandbox": json.loads(objects["ConfigMap", "sandbox"]["data"]["pod.json"]),
    }


def test_the_usual_values_reach_every_pod(render):
    digest, near, apart = f"sha256:{'a' * 64}", {"nodeAffinity": {}}, {"podAntiAffinity": {}}
    agent = {"affinity": apart, "serviceAccount": {"name": "ours"}, "autoscaling": {"maxReplicas": 9}}
    values = {
        "labels": {"team": "it", "app.kubernetes.io/name": "other"},
        "podLabels": {"tier": "back"},
        "podAnnotations": {"mesh": "off"},
        "affinity": near,
        "priorityClassName": "high",
        "podSecurityContext": {"runAsUser": None, "fsGroup": 7},
        "securityContext": {"readOnlyRootFilesystem": False},
        "image": {"digest": digest},
        "grpc": {"serviceType": "LoadBalancer", "sourceRanges": ["10.0.0.0/8"]},
        "services": {"agent": agent, "authd": {"serviceAccount": {"annotations": {"role": "r"}}}},
        "toolbox": {"enabled": True},
    }
    pods = pods_in(objects := render(**values))

    assert len(pods) == 12
    for pod in pods.values():
        assert (
            pod["metadata"]["labels"].items()
            > {"team": "it", "tier": "back", "app.kubernetes.io/name": "housekey"}.items()
        )
        assert pod["metadata"]["annotations"]["mesh"] == "off"
    sandbox = pods.pop("sandbox")["spec"]
    assert sandbox["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert not {"affinity", "priorityClassName"} & sandbox.keys()
    for name, spec in ((name, pod["spec"]) for name, pod in pods.items()):
        assert (spec["affinity"], spec["priorityClassName"]) == (apart if name == "agent" else near, "high")
        assert (spec["securityContext"]["fsGroup"], spec["securityContext"].get("runAsUser")) == (7, None)
        assert spec["containers"][0]["image"].endswith(f"@{digest}")
        assert not spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert (
        pods["agent"]["spec"]["serviceAccountName"] == objects["RoleBinding", "agent"]["subjects"][0]["name"] == "ours"
    )
    assert ("ServiceAccount", "agent") not in objects
    assert objects["ServiceAccount", "authd"]["metadata"]["annotations"] == {"role": "r"}
    assert objects["Service", "gateway"]["spec"]["loadBalancerSourceRanges"] == ["10.0.0.0/8"]
    assert objects["HorizontalPodAutoscaler", "agent"]["spec"]["minReplicas"] == 2
    assert "replicas" not in objects["Deployment", "agent"]["spec"]

    stopped = render(**values, replicas=0)
    assert ("HorizontalPodAutoscaler", "agent") not in stopped
    assert stopped["Deployment", "agent"]["spec"]["replicas"] == 0
    assert "LoadBalancer" in render(grpc={"sourceRanges": ["10.0.0.0/8"]})


def test_what_the_values_point_to_is_open_by_its_port(render):
    values = {
        "s3": {"bucket": "b", "url": "http://s3.test:9000/"},
        "settings": {"telemetry": {"otlp_url": "http://o.test"}},
    }
    objects = render(
        **values, postgresql={"existingSecret": "urls"}, nats={"existingSecret": "bus", "urlForEach": True}
    )

    def open_ports(service):
        rules = objects["NetworkPolicy", service]["spec"]["egress"]
        return {each["port"] for rule in rules if "to" not in rule for each in rule["ports"]}

    assert open_ports("sentinel") == {53, 80, 4222, 5432}
    assert open_ports("agent") - open_ports("sentinel") == {443, 6443, 8443, 16443, 9000}
    assert json.dumps({"name": "bus", "key": "memory"}) in json.dumps(objects["Deployment", "memory"])


def test_monitoring_finds_the_services_of_its_own_release(render):
    wanted = dict.fromkeys(("podMonitor", "alerts", "dashboard"), True)
    objects = render(monitoring=wanted | {"labels": {"release": "prometheus"}, "dollarsAnHour": 7.5})

    monitor, rules = (objects[kind, "monitoring"] for kind in ("PodMonitor", "PrometheusRule"))
    assert monitor["metadata"]["labels"]["release"] == rules["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() < pods_in(objects)["authd"]["metadata"]["labels"].items()
    (board,) = map(json.loads, objects["ConfigMap", "monitoring"]["data"].values())
    queries = [each["expr"] for each in rules["spec"]["groups"][0]["rules"]] + [
        each["targets"][0]["expr"] for each in board["panels"]
    ]
    assert all('{namespace="default",pod=~"home-housekey-.*"' in each for each in queries)
    assert any(each.endswith("> 7.5") for each in queries)


def test_each_nats_user_may_publish_just_the_facts_that_its_service_makes():
    """A fact that is missing there would hold up its service's outbox."""
    facts = {field.name for field in Event.DESCRIPTOR.oneofs_by_name["fact"].fields}

    def made_by(service):
        source = "".join(file.read_text() for file in (ROOT / "services" / service).rglob("*.py"))
        return sorted(facts & set(re.findall(r"\bemit\([^=]*(?:==[^=]*)?\b(\w+)=", source)))

    allowed = YAML(typ="safe").load(CHART / "files/facts.yaml")
    assert allowed == {service: made_by(service) for service in SERVICES}
    assert {fact for each in allowed.values() for fact in each} == facts


def test_the_roles_can_be_made_twice_by_an_owner_who_is_no_superuser(new_postgres_database):
    url = new_postgres_database()
    with psycopg.connect(url, autocommit=True) as superuser:
        name = superuser.info.dbname
        superuser.execute(f"CREATE EXTENSION vector; CREATE ROLE {name} LOGIN CREATEROLE")
        superuser.execute(f"ALTER DATABASE {name} OWNER TO {name}; REVOKE ALL ON DATABASE {name} FROM PUBLIC")
        psql = Path(superuser.execute("SELECT setting FROM pg_config WHERE name = 'BINDIR'").fetchone()[0], "psql")
    passwords = {f"{service.upper()}_PASSWORD": "made-up" for service in SERVICES}
    for _ in range(2):
        command = [psql, "--file", CHART / "files/roles.sql", make_conninfo(url, user=name)]
        done = subprocess.run(command, env=passwords, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    with psycopg.connect(url, user="housekey_agent") as agent:
        agent.execute("CREATE TABLE agent.own (embedding vector(3))")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            agent.execute("CREATE TABLE authd.other ()")
