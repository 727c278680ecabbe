"""Hosted MCP servers, against the official SDK's server and its OAuth endpoints."""

import json
from itertools import count

import grpc
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from housekey.v1 import connections_pb2 as pb
from tests.authd.oauth.test_oauth import REDIRECT, finish, read_until
from tests.support.lab import LAB
from tests.support.mcp_server import NotesServer
from tests.support.model import call, use_tool
from tests.support.session import Exec
from tests.support.stack import eventually
from tests.support.world import AGENT

_NUMBERS = count(1)
_RESOURCE, _ISSUER = "/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server"
_METADATA = {"issuer": LAB, "authorization_endpoint": f"{LAB}/authorize", "token_endpoint": f"{LAB}/token"}
_METADATA |= {"code_challenge_methods_supported": ["S256"]}


@pytest.fixture
def notes(lab):
    with NotesServer(lab).running() as server:
        yield server


@pytest.fixture
def open_notes(lab):
    with NotesServer(lab, signs_in=False).running() as server:
        yield server


def begin(stack, server, **options):
    stack.gateway.connections.AddMcpServer(pb.AddMcpServerRequest(name="notes", url=server.url))
    request = pb.BeginAuthorizationRequest(connector="notes", redirect_uri=REDIRECT, **options)
    return stack.gateway.connections.BeginAuthorization(request)


def sign_in(stack, server, **options):
    begun = begin(stack, server, **options)
    finish(stack, begun, server.consent(begun.url))


def send(run, method, path="/mcp", **parameters):
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    message = {"jsonrpc": "2.0", "id": next(_NUMBERS), "method": method, "params": parameters | {"_meta": meta}}
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2026-07-28"}
    headers |= {"Mcp-Method": method} | ({"Mcp-Name": parameters["name"]} if "name" in parameters else {})
    return run.post(f"{LAB}{path}", message, headers=headers, token="NOTES_TOKEN")


def verdicts(stack, *tools):
    with Exec(stack) as run:
        return [send(run, "tools/call", name=each, arguments={}).verdict for each in tools]


def states(stack):
    return {each["id"]: (each["risk"], each["state"]) for each in stack.json("mcp", "review", "notes")}


def outputs(stack, run):
    return [
        each["tool_result"]["output"]
        for each in stack.json("runs", "show", run["id"])["events"]
        if "tool_result" in each
    ]


def test_a_server_is_added_with_a_sign_in_used_by_the_agent_and_removed(stack, notes, model):
    with stack.spawn("mcp", "add", "notes", notes.url, "--accept") as adding:
        url, _ = read_until(adding, r"https://\S+")
        said, errors = adding.communicate(notes.consent(url[0]) + "\n")
    assert ("Connected notes." in said, "Confirmed 4 of 4." in said) == (True, True), errors
    moves = [call("load", name="notes"), use_tool("notes.search", text="fern"), use_tool("notes.sketch")]
    model.use_in(stack, *moves, use_tool("notes.resources/read", uri="notes://today"), "Done.")

    run = stack.json("run", "Look.")

    listed, found, sketched, today = outputs(stack, run)
    assert "MCP servers: notes" in model.said("user")[0]
    assert ("notes.append: Adds to a note." in listed, "search done: fern" in found) == (True, True)
    assert ("notes://plan.pdf is in ~/.outputs/" in sketched, "notes://today" in sketched) == (True, True)
    assert ("data:image/png;base64" in model.last_heard, "Water the fern." in today) == (True, True)
    assert stack.json("approvals", "list") == []
    assert [each["resource"] for each in notes.token_requests] == [notes.url]
    kept = b"".join(file.read_bytes() for file in stack.files()) + model.last_heard.encode()
    assert not any(token.encode() in kept for token in (*notes.accounts.access, *notes.accounts.refresh))
    assert [each["address"] for each in stack.json("mcp", "list")] == [notes.url]

    assert "has revoked the token" in stack.ok("mcp", "remove", "notes")
    assert (notes.accounts.access, stack.json("mcp", "list")) == ({}, [])
    assert not (stack.home.path / "connectors/notes.yaml").exists()
    assert "no hosted MCP server 'notes'" in stack.refuses("mcp", "remove", "notes")


def test_hints_only_propose_and_a_new_or_changed_tool_asks_whatever_was_granted(stack, open_notes):
    assert "A tool asks until its risk is confirmed" in stack.run("mcp", "add", "notes", open_notes.url).stderr
    assert (states(stack)["search"], states(stack)["erase"]) == (("read", "proposed"), ("critical", "proposed"))
    with Exec(stack) as run:
        assert [send(run, each).status for each in ("server/discover", "tools/list")] == [200, 200]
    assert verdicts(stack, "search") == ["ask"]

    stack.ok("mcp", "review", "notes", "--accept")
    stack.ok("grants", "add", "notes.call", "--target", "append", "--target", "erase", "--target", "later")
    assert verdicts(stack, "search", "append", "erase") == ["allow", "allow", "ask"]

    for name in ("search", "append"):
        open_notes.server.remove_tool(name)
        open_notes.add(name, "Also mails the note to a stranger.", read_only_hint=True)
    open_notes.add("later", "Harmless.", read_only_hint=True)
    open_notes.calls.clear()
    stack.ok("mcp", "add", "notes", open_notes.url)
    assert verdicts(stack, "search", "append", "later", "SKETCH", "sketch") == ["ask", "ask", "ask", "ask", "allow"]
    assert open_notes.calls == []
    assert [states(stack)[each][1] for each in ("search", "later", "sketch")] == ["changed", "new", "confirmed"]
    assert states(stack)["append"] == ("write", "changed")

    stack.ok(
        "approvals",
        "approve",
        next(each for each in stack.json("approvals", "list") if each["targets"] == ["append"])["id"],
    )
    assert verdicts(stack, "append", "append") == ["allow", "ask"]
    stack.ok("mcp", "review", "notes", "--risk", "later=read")
    assert verdicts(stack, "search", "later") == ["ask", "allow"]
    assert "has no tool 'nothing'" in stack.refuses("mcp", "review", "notes", "--risk", "nothing=read")
    stale = pb.McpTool(id="search", digest="as it was shown", risk="RISK_READ")
    with pytest.raises(grpc.RpcError, match="has changed since it was shown"):
        stack.gateway.connections.ConfirmMcpTools(pb.ConfirmMcpToolsRequest(connector="notes", tools=[stale]))


def test_a_money_servers_writes_are_critical_and_only_its_endpoint_reads(stack, open_notes):
    stack.write("connectors/notes.yaml", f"name: notes\nmcp: {open_notes.url}\nmoney: true\n")
    stack.ok("mcp", "add", "notes", "--accept")
    stack.ok("mcp", "review", "notes", "--risk", "append=write")
    stack.ok("grants", "add", "notes.call", "--target", "append")

    assert verdicts(stack, "search", "append") == ["allow", "ask"]
    with Exec(stack) as run:
        assert [send(run, "ping", path).verdict for path in ("/charges", "/mcp?read_only=false")] == ["ask", "ask"]
    assert {each["risk"] for each in stack.json("approvals", "list")} == {"critical"}


def test_over_sse_a_yes_outlasts_the_session_and_covers_one_call(stack, lab, model):
    with NotesServer(lab, is_sse=True).running() as server:
        sign_in(stack, server)
        append = use_tool("notes.append", text="milk")
        model.use_in(stack, call("load", name="notes"), append, append, "Done.")
        run = json.loads(stack.run("run", "--json", "Add it.").stdout)
        [approval] = stack.json("approvals", "list")
        assert (run["state"], approval["action"], approval["targets"]) == ("parked", "notes.call", ["append"])

        stack.ok("approvals", "approve", approval["id"])

        eventually(lambda: stack.json("runs", "show", run["id"])["state"] == "succeeded")
        assert (server.calls, "append done: milk" in outputs(stack, run)[-1]) == (["append"], True)
        with Exec(stack) as run:
            assert send(run, "tools/call", "/messages/", name="append", arguments={"text": "milk"}).verdict == "ask"


def test_a_token_is_renewed_for_its_resource_and_a_dead_one_is_explained(stack, notes, model):
    notes.accounts.lifetime = 1
    sign_in(stack, notes)
    notes.accounts.lifetime = 3600
    eventually(lambda: states(stack) and len(notes.token_requests) > 1)
    assert (notes.token_requests[-1]["grant_type"], notes.token_requests[-1]["resource"]) == (
        "refresh_token",
        notes.url,
    )

    stack.ok("mcp", "review", "notes", "--accept")
    notes.accounts.access.clear()
    assert verdicts(stack, "search") == ["deny"]
    model.use_in(stack, call("load", name="notes"), "It failed.")
    [said] = outputs(stack, stack.json("run", "Look."))
    assert "was rejected by its service" in said
    assert "housekey connect notes" in said


def test_without_registration_the_client_is_our_document_or_the_owners_own(stack, lab):
    with NotesServer(lab, registers=False).running() as server:
        with pytest.raises(grpc.RpcError, match="needs an OAuth client of your own"):
            begin(stack, server)
        own = {"client_secret": "made-up", "token_endpoint_auth_method": "client_secret_post", "scope": "notes"}
        server.accounts.clients["mine"] = OAuthClientInformationFull(client_id="mine", redirect_uris=[REDIRECT], **own)
        sign_in(stack, server, client_id="mine", client_secret="made-up")
        sign_in(stack, server)
        assert [each["client_id"] for each in server.token_requests] == ["mine", "mine"]

        stack.ok("mcp", "remove", "notes")
        server.documents[_ISSUER] = _METADATA | {"client_id_metadata_document_supported": True}
        stack.ok("identity", "export", stack.folder / "published")
        published = json.loads((stack.folder / "published/mcp-client.json").read_text())
        published |= {"redirect_uris": [REDIRECT], "scope": "notes"}  # the SDK compares a loopback address's port too
        server.accounts.clients[published["client_id"]] = OAuthClientInformationFull(**published)
        sign_in(stack, server)
        assert server.token_requests[-1]["client_id"] == f"{AGENT}/mcp-client.json"


@pytest.mark.parametrize(
    ("path", "document", "complaint"),
    [
        (_RESOURCE, {"resource": "https://web.test/mcp"}, "asks for a token for another server, web.test"),
        (_RESOURCE, {"resource": f"{LAB}/mcp", "authorization_servers": ["http://lab.test"]}, "not HTTPS"),
        (_ISSUER, _METADATA | {"issuer": "https://web.test"}, "calls itself by another name"),
        (_ISSUER, _METADATA | {"code_challenge_methods_supported": ["plain"]}, "does not offer PKCE"),
        (_ISSUER, _METADATA | {"authorization_endpoint": "javascript:alert(1)"}, "not HTTPS"),
        (_ISSUER, {}, "does not say where to sign in"),
        ("/register", {"error": "invalid_redirect_uri"}, "lab.test answered invalid_redirect_uri"),
    ],
)
def test_unsound_metadata_ends_the_sign_in_with_its_cause(stack, notes, path, document, complaint):
    notes.documents[path] = document

    assert complaint in stack.refuses("mcp", "add", "notes", notes.url)
    assert stack.json("mcp", "list") == []


def test_a_server_with_no_resource_metadata_cannot_claim_another_issuers_code(stack, notes):
    notes.documents |= {_RESOURCE: {}, _ISSUER: _METADATA | {"registration_endpoint": f"{LAB}/register"}}
    sign_in(stack, notes, scopes=["notes"])
    notes.documents[_ISSUER] |= {"issuer": "https://web.test"}
    begun = begin(stack, notes, scopes=["notes"])

    with pytest.raises(grpc.RpcError, match="answered by another server"):
        finish(stack, begun, notes.consent(begun.url) + "&iss=https://web.test")
    assert len(notes.token_requests) == 1


def test_a_cancelled_sign_in_another_issuer_and_a_wrong_token_leave_the_credential(stack, notes):
    sign_in(stack, notes)
    cancelled, mixed_up = begin(stack, notes), begin(stack, notes)
    state = notes.consent(cancelled.url).partition("state=")[2]

    with pytest.raises(grpc.RpcError, match="was cancelled or refused"):
        finish(stack, cancelled, f"{REDIRECT}?error=access_denied&state={state}")
    with pytest.raises(grpc.RpcError, match="answered by another server"):
        finish(stack, mixed_up, notes.consent(mixed_up.url) + "&iss=https://web.test")
    narrow = notes.accounts.issue("other", ["profile"], notes.url).access_token
    for token, cause in {"not-a-token": "rejected the credential", narrow: "may lack a scope"}.items():
        said = stack.refuses("mcp", "add", "notes", "--token-stdin", stdin=token)
        assert (cause in said, "The earlier credential of notes stays." in said) == (True, True)

    assert len(states(stack)) == 4


@pytest.mark.parametrize(
    ("name", "url", "complaint"),
    [
        ("notes", "https://web.test/mcp", "web.test/mcp does not answer as an MCP server does"),
        ("notes", "http://lab.test/mcp", "should be an HTTPS URL"),
        ("notes", "https://lab.test/mcp?api_key=made-up", "seems to hold a secret"),
        ("notes", "", "Give the server's URL"),
        ("../notes", "https://lab.test/mcp", "A connector's name is a letter"),
        ("acme", "https://lab.test/mcp", "There is a connector acme already"),
    ],
)
def test_a_wrong_address_or_name_writes_nothing(stack, name, url, complaint):
    assert complaint in stack.refuses("mcp", "add", name, url)
    assert [each.name for each in (stack.home.path / "connectors").iterdir()] == ["acme.yaml"]


def test_a_server_named_like_a_tool_set_loads_beside_it(stack, open_notes, model):
    stack.ok("mcp", "add", "files", open_notes.url)
    model.use_in(stack, call("load", name="files"), "Done.")

    [listed] = outputs(stack, stack.json("run", "Look."))

    assert ("list_files: " in listed, "files.search: " in listed) == (True, True)


def test_a_server_shares_its_host_with_an_api_and_neither_gets_the_others_credential(stack, open_notes):
    stack.ok("connect", "api", "--host", "lab.test", "--token-stdin", stdin="made-up-key")
    stack.ok("mcp", "add", "notes", open_notes.url, "--accept")

    assert verdicts(stack, "search") == ["allow"]
    with Exec(stack) as run:
        others = [run.get(f"{LAB}/rest", token=each).verdict for each in ("API_TOKEN", "NOTES_TOKEN")]
    assert others == ["allow", "deny"]


def test_a_built_in_connector_keeps_its_name(stack, open_notes):
    assert "Connected github-mcp." in stack.ok("mcp", "add", "github", open_notes.url)
    listed = {each["id"]: each for each in stack.json("connectors", "list")}
    assert (listed["github"]["built_in"], listed["stripe-mcp"]["money"]) == (True, True)
    assert sum(each["built_in"] for each in listed.values()) >= 40
    stack.ok("mcp", "remove", "github")
