"""Generated from the server's own table of routes, so a new route is tried without being named here."""

from contextlib import closing

import pytest

from housekey.cli.gateway import each
from housekey.v1 import (
    approvals_pb2,
    channels_pb2,
    connections_pb2,
    delegations_pb2,
    feed_pb2,
    goals_pb2,
    grants_pb2,
    ideas_pb2,
    memory_pb2,
    policy_pb2,
    routines_pb2,
    runs_pb2,
    spaces_pb2,
    tokens_pb2,
)
from tests.support.chat_apps import Telegram
from tests.support.console import filled, link_for, pages_of, routes_of_the_gateway

pytestmark = pytest.mark.thorough
FOR_ANYONE = ("/healthz", "/agent.json", "/jwks.json", "/mcp-client.json", "/.well-known/", "/static/")
# A frame has a ticket in place of a session, which test_spaces.py tries.
FOR_ANYONE += ("/frames/",)
OPEN_POSTS = {"/sign-in": 403, "/sign-in/provider": 404, "/sign-in/callback": 404, "/hooks/{hook}": 404}
PRIVATE = ("sam@example.com", "dessert", "Linden", "hazelnuts", "water-the-fern", "Lisbon", "fares", "night train")
PRIVATE += ("family.example", "kitchen-tablet", "unheard-of", "Which mails", "grandma", "pack-a-bag", "bakery")
PRIVATE += ("jam-jars",)


@pytest.fixture(scope="module")
def ids(furnished, shared_world):
    """Those of the operator's things, with a paired chat among them."""
    stack, ids, _ = furnished
    with closing(Telegram(shared_world)) as telegram:
        stack.ok("channels", "add", "telegram", "--token-stdin", stdin=telegram.token)
        telegram.write(7, f"/start {stack.json('channels', 'pair', 'telegram')['code']}")
        telegram.await_message("Paired with owner.")
        (pairing,) = stack.json("channels", "pairings")
        yield ids | {"channels": pairing["channel_id"], "pairings": pairing["id"]}


def everything_of(gateway):
    listings = [
        (gateway.approvals.ListApprovals, approvals_pb2.ListApprovalsRequest()),
        (gateway.channels.ListPairings, channels_pb2.ListPairingsRequest()),
        (gateway.delegations.ListDelegations, delegations_pb2.ListDelegationsRequest()),
        (gateway.connections.ListConnections, connections_pb2.ListConnectionsRequest()),
        (gateway.feed.ListFeedItems, feed_pb2.ListFeedItemsRequest()),
        (gateway.goals.ListGoals, goals_pb2.ListGoalsRequest()),
        (gateway.grants.ListGrants, grants_pb2.ListGrantsRequest()),
        (gateway.grants.ListMarks, grants_pb2.ListMarksRequest()),
        (gateway.ideas.ListIdeas, ideas_pb2.ListIdeasRequest()),
        (gateway.memory.ListMemories, memory_pb2.ListMemoriesRequest()),
        (gateway.routines.ListRoutines, routines_pb2.ListRoutinesRequest()),
        (gateway.runs.ListRuns, runs_pb2.ListRunsRequest()),
        (gateway.spaces.ListSpaces, spaces_pb2.ListSpacesRequest()),
        (gateway.tokens.ListTokens, tokens_pb2.ListTokensRequest()),
        (gateway.users.ListUsers, tokens_pb2.ListUsersRequest()),
    ]
    return [*(list(each(*listing)) for listing in listings), gateway.policy.GetRules(policy_pb2.GetRulesRequest())]


def ask_everywhere(visitor, ids):
    """Each route, with the operator's ids in its path and in every field that takes one."""
    fields = {"run": ids["runs"], "steer": ids["runs"], "conversation": ids["chat"], "id": ids["feed"], "revision": "1"}
    fields |= {"prompt": "x", "message": "x", "answer": "accept", "state": "", "progress": "x", "name": "owner"}
    fields |= {"note": "x", "ids": ids["approvals"]}
    fields |= {
        "title": "x",
        "connector": "gmail",
        "target": "boss@work.example",
        "text": "{name: x, every: 9w, remind: x}",
    }
    for method, path in routes_of_the_gateway():
        if not path.startswith(FOR_ANYONE):
            own = {"run": "1"} if path.endswith("/budget") else {}
            given = {"data" if method == "POST" else "params": fields | own}
            yield (
                method,
                path,
                visitor.request(
                    method, filled(path, ids | ({"hooks": "hok_none"} if path == "/hooks/{hook}" else {})), **given
                ),
            )


def test_the_operator_sees_what_the_others_must_not(furnished, visitor_at, ids):
    operator = visitor_at(link_for(furnished[0])).sign_in()
    pages = [operator.get(path).raise_for_status() for path in pages_of(ids)]
    assert [word for word in PRIVATE if not any(word in page.text for page in pages)] == []
    for page in pages:
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        assert page.headers["Cache-Control"] == "no-store"
        assert "made-up" not in page.text


def test_nobody_gets_nothing(furnished, visitor_at, ids):
    stack = furnished[0]
    before = everything_of(stack.gateway)
    for method, path, reply in ask_everywhere(visitor_at(link_for(stack)), ids):
        assert reply.status_code == (OPEN_POSTS.get(path, 401) if method == "POST" else 401), path
        assert not [word for word in PRIVATE if word in reply.text], path
    assert everything_of(stack.gateway) == before


def test_another_user_gets_nothing(furnished, visitor_at, name, ids):
    stack = furnished[0]
    other = visitor_at(link_for(stack, name)).sign_in()
    before = everything_of(stack.gateway)
    for _, path, reply in ask_everywhere(other, ids):
        assert reply.status_code < 500, path
        assert reply.status_code != 401, path
        if "{id}" in path or path in ("/live", "/chat", "/household", "/household/invite", "/connections/remove"):
            assert reply.status_code in (403, 404), path
        assert not [word for word in PRIVATE if word in reply.text], path
    assert everything_of(stack.gateway) == before
