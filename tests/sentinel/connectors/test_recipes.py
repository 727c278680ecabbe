"""curl in the sandbox, as each skill teaches it. A row is what it asks about, if anything, then the request."""

import json
import shlex

import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.sentinel.policy.built_ins import built_in_connectors

pytestmark = pytest.mark.thorough


def linear(query):
    return "POST /graphql", {"query": query}


DRIVE, ITEMS, APP = "/drive/v3/files", "/v1.0/me/drive/items", "/api/v4/projects/ana%2Fapp"
SHEET, TASKS, ISSUE = "/v4/spreadsheets/s1", "/tasks/v1/lists/@default/tasks", "/rest/api/2/issue"
RECIPES = {
    "google-drive": [
        ("", f"GET {DRIVE}?q=trashed%3Dfalse"),
        ("", f"GET {DRIVE}/f1?alt=media"),
        ("", f"GET {DRIVE}/f1/export?mimeType=text/markdown"),
        ("create", f"POST {DRIVE}", {"name": "a.txt", "parents": ["d1"]}),
        ("save", f"PATCH /upload{DRIVE}/f1?uploadType=media", "Text"),
        ("arrange", f"PATCH {DRIVE}/f1?addParents=d2&removeParents=d1", {"name": "b.txt"}),
        ("trash", f"PATCH {DRIVE}/f1", {"trashed": True}),
        ("share", f"POST {DRIVE}/f1/permissions", {"type": "user", "role": "reader", "emailAddress": "a@example.com"}),
    ],
    "google-docs": [
        ("", "GET /v1/documents/d1?includeTabsContent=true"),
        ("", "POST /v1/documents", {"title": "Plan"}),
        (
            "edit",
            "POST /v1/documents/d1:batchUpdate",
            {
                "requests": [
                    {"insertText": {"text": "a", "endOfSegmentLocation": {}}},
                    {"replaceAllText": {"containsText": {"text": "a", "matchCase": True}, "replaceText": "b"}},
                ]
            },
        ),
    ],
    "google-sheets": [
        ("", f"GET {SHEET}?fields=sheets.properties"),
        ("", f"GET {SHEET}/values/Sheet1!A1:F200"),
        ("edit", f"PUT {SHEET}/values/A1?valueInputOption=RAW", {"values": [["a", 1]]}),
        ("formula", f"POST {SHEET}/values/A1:append?valueInputOption=USER_ENTERED", {"values": [["=1"]]}),
    ],
    "google-contacts": [
        ("", "GET /v1/people:searchContacts?query=a&readMask=names"),
        ("", "GET /v1/people/me/connections?personFields=names"),
        ("add", "POST /v1/people:createContact", {"names": [{"givenName": "A"}], "emailAddresses": [{"value": "a"}]}),
        ("change", "PATCH /v1/people/c1:updateContact?updatePersonFields=names", {"etag": "1", "names": []}),
    ],
    "google-tasks": [
        ("", "GET /tasks/v1/users/@me/lists"),
        ("", f"GET {TASKS}?showCompleted=false"),
        ("", f"POST {TASKS}", {"title": "a", "due": "2026-03-02T00:00:00Z"}),
        ("change", f"PATCH {TASKS}/t1", {"status": "completed"}),
    ],
    "onedrive": [
        ("", "GET /v1.0/me/drive/root/search(q='plan')"),
        ("", f"GET {ITEMS}/i1/children"),
        ("", f"GET {ITEMS}/i1/content"),
        ("save", f"PUT {ITEMS}/root:/a.txt:/content", "Text"),
        ("arrange", f"POST {ITEMS}/i1/children", {"name": "a", "folder": {}}),
        ("arrange", f"PATCH {ITEMS}/i1", {"parentReference": {"id": "i2"}}),
        ("trash", f"DELETE {ITEMS}/i1"),
    ],
    "home-assistant": [
        ("", "GET /api/states/light.hall"),
        ("", "GET /api/history/period/2026-03-02T00:00:00Z?filter_entity_id=light.hall"),
        ("control", "POST /api/services/light/turn_on", {"entity_id": "light.hall"}),
        ("secure", "POST /api/services/lock/unlock", {"entity_id": "lock.door"}),
    ],
    "todoist": [
        ("", "GET /api/v1/tasks/filter?query=today"),
        ("", "GET /api/v1/comments?task_id=t1"),
        ("add", "POST /api/v1/tasks", {"content": "a", "due_string": "tomorrow 9am", "project_id": "p1"}),
        ("change", "POST /api/v1/tasks/t1/close"),
        ("comment", "POST /api/v1/comments", {"task_id": "t1", "content": "a"}),
    ],
    "linear": [
        ("", *linear("{ viewer { assignedIssues { nodes { id identifier title state { name } } } } }")),
        ("", *linear('{ issue(id: "ENG-1") { title } searchIssues(term: "a") { nodes { id } } }')),
        ("issue", *linear('mutation { issueCreate(input: {teamId: "t1", title: "a", description: "b"}) { success } }')),
        ("issue", *linear('mutation { issueUpdate(id: "i1", input: {stateId: "s1"}) { success } }')),
        ("comment", *linear('mutation { commentCreate(input: {issueId: "i1", body: "a"}) { success } }')),
    ],
    "jira": [
        ("", "GET /rest/api/2/search/jql?fields=summary,status&jql=project%3DAPP"),
        ("", f"GET {ISSUE}/APP-1"),
        ("issue", f"POST {ISSUE}", {"fields": {"project": {"key": "APP"}, "summary": "a"}}),
        ("issue", f"POST {ISSUE}/APP-1/transitions", {"transition": {"id": "2"}}),
        ("comment", f"POST {ISSUE}/APP-1/comment", {"body": "a"}),
    ],
    "gitlab": [
        ("", f"GET {APP}/issues"),
        ("comment", f"POST {APP}/issues/1/notes", {"body": "a"}),
        ("merge_request", f"POST {APP}/merge_requests", {"source_branch": "a", "target_branch": "b", "title": "c"}),
    ],
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_read_passes_and_a_write_arrives_after_a_yes(name, stack, world, owner, described):
    connector = built_in_connectors()[name]
    host = connector.hosts[0] if connector.hosts else f"{name}.test"
    world.routes[host] = lambda _: Reply(body=b'{"data": {"viewer": {"email": "ana@example.com"}}}')
    own_server = () if connector.hosts else ("--host", host)
    stack.ok("connect", name, *own_server, "--token-stdin", stdin=world.token)
    shell, scheme = owner.shell(), "" if name == "linear" else "Bearer "
    [trial] = world.requests
    assert trial.headers["Authorization"] == scheme + world.token

    for asks, line, *body in RECIPES[name]:
        (method, target), count = line.split(), len(world.requests)
        options = [
            ("--json", json.dumps(each)) if isinstance(each, dict) else ("-H", "Content-Type: text/plain", "-d", each)
            for each in body
        ]
        command = shlex.join(["curl", "-gsS", "-X", method, f"https://{host}{target}", *(options[0] if body else ())])
        command += f' -H "Authorization: {scheme}${connector.credential.env}"'
        if asks:
            assert "approval_id" in shell.ok(command), line
            assert (owner.approve_once().action, len(world.requests)) == (f"{name}.{asks}", count)
        assert "ana@example.com" in shell.ok(command), line
        [arrived] = world.requests[count:]
        assert (arrived.path, arrived.headers["Authorization"]) == (target, scheme + world.token)
