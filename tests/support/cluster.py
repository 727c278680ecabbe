"""A release of the chart on the testbed's cluster. The tests run in its network, and so reach every pod."""

import base64
import json
import os
import re
import subprocess
from functools import cached_property

from housekey.client import Client
from tests.support.stack import ROOT, eventually

CHART = ROOT / "deploy/k8s/housekey"
# Set by `tests/testbed/kube-up.sh run`, so that the tests never use another cluster.
NODE = os.environ.get("HOUSEKEY_TEST_NODE", "")
IMAGE = {"repository": "localhost/housekey", "tag": "test", "pullPolicy": "Never"}
PATIENCE = 300


def tool(*command, stdin=None, check=True):
    stdin = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(list(map(str, command)), input=stdin or b"", capture_output=True)
    assert done.returncode == 0 or not check, (done.stdout + done.stderr).decode()
    return (done.stdout if check else done.stdout + done.stderr).decode(errors="replace")


def recipe(heading, number=0):
    """The commands of a block in the docs."""
    section = (ROOT / "docs/operating/kubernetes.md").read_text().partition(f"# {heading}\n")[2]
    return re.findall(r"```sh\n(.*?)```", section, re.S)[number].replace("\\\n", "").splitlines()


def merged(base, changes):
    return base | {
        key: merged(base[key], value) if isinstance(value, dict) and key in base else value
        for key, value in changes.items()
    }


class Release:
    def __init__(self, namespace, folder):
        self.namespace, self.sandboxes, self.folder, self.values = namespace, f"{namespace}-sandboxes", folder, {}
        (folder / "deploy").symlink_to(ROOT / "deploy")
        tool("kubectl", "create", "namespace", namespace)
        tool("kubectl", "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")

    def kubectl(self, *arguments, **options):
        return tool("kubectl", "--namespace", self.namespace, *arguments, **options)

    def helm(self, *arguments, **options):
        return tool("helm", "--namespace", self.namespace, *arguments, **options)

    def follow(self, *commands):
        """As the docs have them, but in this release's namespace, with its folder as the home and the checkout."""
        script = re.sub(r"(-n|--namespace) housekey\b", rf"\1 {self.namespace}", "\n".join(commands))
        (self.folder / "values.yaml").write_text(json.dumps(self.values))
        return tool("env", "-C", self.folder, f"HOME={self.folder}", "bash", "-ec", script)

    def configure(self, **changes):
        """Installs or upgrades, and returns once only the new pods are left."""
        if (values := merged(self.values, changes)) != self.values:
            self.helm("upgrade", "--install", "housekey", CHART, "--values", "-", stdin=json.dumps(values))
            self.values = values
        self.await_settled()

    def await_settled(self):
        def is_settled():
            owners = json.loads(self.kubectl("get", "deployments,statefulsets", "-o", "json"))["items"]
            is_ready = all(
                each["status"].get("observedGeneration") == each["metadata"]["generation"]
                and {each["status"].get(key, 0) for key in ("replicas", "readyReplicas", "updatedReplicas")}
                == {each["spec"]["replicas"]}
                for each in owners
            )
            return is_ready and not any("deletionTimestamp" in pod["metadata"] for pod in self.pods())

        eventually(is_settled, PATIENCE, pause=1)

    def pods(self, component="", namespace=None):
        selector = "app.kubernetes.io/component" + (f"={component}" if component else "")
        listed = tool("kubectl", "-n", namespace or self.namespace, "get", "pods", "-l", selector, "-o", "json")
        return json.loads(listed)["items"]

    def secret(self, name, key):
        return base64.b64decode(
            json.loads(self.kubectl("get", "secret", f"housekey-{name}", "-o", "json"))["data"][key]
        )

    def signal(self, pod, name):
        """As a crash or a stalled node would, which no deletion does."""
        container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
        tool("ctr", "tasks", "kill", "--signal", name, container)

    @cached_property
    def ca_file(self):
        (file := self.folder / "ca.crt").write_bytes(self.secret("gateway-tls", "ca.crt"))
        return file

    def address_of(self, service):
        return self.kubectl("get", "service", f"housekey-{service}", "-o", "jsonpath={.spec.clusterIP}")

    @cached_property
    def token(self):
        return self.secret("owner-token", "token").decode()

    @cached_property
    def gateway(self):
        return Client(f"{self.values['grpc']['names'][0]}:7443", self.token, self.ca_file, patience=PATIENCE)

    def remove(self):
        self.helm("uninstall", "housekey", check=False)
        tool("kubectl", "delete", "namespace", self.namespace, self.sandboxes, "--wait=false", check=False)
