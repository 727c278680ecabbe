import secrets

import pytest

from tests.support.cluster import NODE, Release, merged, recipe
from tests.support.cluster_world import Acme, Collector, StubbornModel, values_for
from tests.support.network_policies import NetworkPolicies
from tests.support.stack import Stack
from tests.support.world import connect_acme

MCP_SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("shelf")
server.tool(name="read")(lambda: open("/workspace/note").read())
server.run()
"""
AGENT_FILES = {
    "personas": {"clerk.md": "---\nmodel: scripted\n---\nYou file."},
    "skills": {"count": {"SKILL.md": "Count with the script.", "scripts/count.sh": "#!/bin/sh\necho 42"}},
    "mcpServers": {"shelf": {"command": "python3", "args": ["-c", MCP_SERVER]}},
}


@pytest.fixture(scope="session")
def node():
    return NODE or pytest.skip("needs Kubernetes: see the cluster's steps in .ci/run")


@pytest.fixture(scope="session")
def acme(node, tmp_path_factory):
    with Acme(tmp_path_factory.mktemp("acme")) as server:
        yield server


@pytest.fixture(scope="session")
def collector(node):
    with Collector() as server:
        yield server


@pytest.fixture(scope="session")
def old_home(acme, programs, tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("home"), programs)
    try:
        connect_acme(stack.up(), acme)
        stack.ok("memory", "add", "The NAS is in the cellar.")
    finally:
        stack.down()
    stack.ok("backup", "home.tar.gz", "--with-key")
    return stack


@pytest.fixture(scope="session")
def network(node):
    with NetworkPolicies() as policies:
        yield policies


@pytest.fixture(scope="session")
def model(node):
    with StubbornModel() as server:
        yield server


@pytest.fixture(scope="session")
def release(acme, collector, model, network, old_home, tmp_path_factory):
    """A home that has moved into the cluster, by the docs' recipe. Its model is the chart's shared one."""
    release = Release(f"test-{secrets.token_hex(3)}", tmp_path_factory.mktemp("release"))
    settings = {"telemetry": {"otlp_url": f"http://{collector.address}"}, "sandbox": {"concurrent_runs": 3}}
    shared = {"baseUrl": f"http://{model.address}/v1", "name": "unheard-of", "existingSecret": "model"}
    values = {"settings": settings, "drainSeconds": 5, "sandbox": {"warmPods": 1, "firewall": False}}
    release.values = merged(values_for(acme), values) | AGENT_FILES | {"sharedModel": shared, "replicas": 2}
    (release.folder / ".housekey").symlink_to(old_home.home.path)
    (release.folder / "home.tar.gz").symlink_to(old_home.folder / "home.tar.gz")
    try:
        release.kubectl("create", "secret", "generic", "model", f"--from-literal=key={model.key}")
        *moving, starting = (line for line in recipe("From one machine") if "-n housekey" in line)
        release.follow(*moving)
        release.values |= {"grpc": {"names": [release.address_of("gateway")]}}
        release.follow(starting)
        release.await_settled()
        yield release
    finally:
        print(release.kubectl("get", "pods"), release.kubectl("get", "events", "--field-selector=type=Warning"))
        print(release.kubectl("logs", "-l", "app.kubernetes.io/name=housekey", "--prefix", "--tail=40", check=False))
        release.remove()


@pytest.fixture
def cluster(release, acme, network):
    network.enforce(True)
    release.configure(replicas=2)
    acme.requests.clear()
    acme.before_answering = lambda request: None
    return release
