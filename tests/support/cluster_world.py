"""What a release reaches outside itself: stand-ins at the HTTP level, on the cluster's one node."""

import json
import secrets

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from housekey.evaluation.demo.local_server import LocalServer, Reply, practice_tls
from tests.support.cluster import IMAGE, NODE
from tests.support.model import Model, call
from tests.support.world import API, CONNECTOR

MAY_SEND = [{"action": "acme.send", "mode": "allow", "targets": "api.acme.test/messages"}]
TOKEN = f"real-{secrets.token_hex(12)}"


class OnTheNode(LocalServer):
    host = NODE


class Acme(OnTheNode):
    """The connected service. `before_answering` may hold a request up."""

    def __init__(self, folder):
        self.ca_file, self.token, self.before_answering = folder / "acme-ca.pem", TOKEN, lambda request: None
        self.pages = {}
        super().__init__(self._answer, practice_tls(["api.acme.test"], self.ca_file))

    def _answer(self, request):
        self.before_answering(request)
        if page := self.pages.get(request.path):
            return page(request)
        return Reply(body=b"accepted " + request.headers["Authorization"].encode())


class ScriptedModel(Model):
    host = NODE


class Collector(OnTheNode):
    def __init__(self):
        super().__init__(lambda request: Reply())

    def spans(self):
        """Each with the name of its service."""
        return [
            (next(each.value.string_value for each in batch.resource.attributes if each.key == "service.name"), span)
            for request in list(self.requests)
            for batch in ExportTraceServiceRequest.FromString(request.body).resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]


class StubbornModel(ScriptedModel):
    """Runs the command after "Run: ", and again and again until it prints "accepted" or is refused."""

    def __init__(self):
        super().__init__()
        self.moves = [self._move] * 10_000

    def _move(self, request):
        messages = json.loads(request.body)["messages"]
        start = max(index for index, each in enumerate(messages) if str(each["content"]).startswith("Run: "))
        outputs = [each["content"] for each in messages[start:] if each["role"] == "tool"]
        if outputs and any(word in outputs[-1] for word in ("accepted", "owner denied")):
            return outputs[-1]
        command = messages[start]["content"].removeprefix("Run: ").partition("\n")[0]
        return call("shell", command=f"{command} # try {len(outputs)}")


def sending(text):
    return f'Run: curl -sS {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d {text}'


def values_for(acme):
    settings = {"memory": {"embedding_model": "", "upkeep": False}, "packages": {"pip_indexes": [], "npm_indexes": []}}
    settings["network"] = {"ca_files": ["acme-ca.pem"], "connect_to": {"api.acme.test:443": acme.address}}
    files = {"files": {"acme-ca.pem": acme.ca_file.read_text()}, "connectors": {"acme.yaml": CONNECTOR}}
    images = {"image": "localhost/sandbox:test", "browserImage": "localhost/browser:test"}
    return {"image": IMAGE, "sandbox": images, "settings": settings, **files}
