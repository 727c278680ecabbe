"""A case is one request as Sentinel sees it. With the facts from the database it becomes the policy's input."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import to_word
from housekey.common.times import now
from housekey.formats import secret_shapes
from housekey.formats.targets import read_targets
from housekey.sentinel.decision import link_limit
from housekey.sentinel.naming.actions import Action, authority, name_local_action, name_request, strictest
from housekey.sentinel.naming.companies import binding_of, name_company_call
from housekey.sentinel.naming.content import Content
from housekey.sentinel.naming.headers import qualifying_headers
from housekey.sentinel.naming.mcp import name_mcp_request
from housekey.sentinel.naming.previews import body_as_text, clean, shortened
from housekey.sentinel.naming.routes import fits, literal_path, normal_path
from housekey.sentinel.naming.subtargets import qualified, shown_targets
from housekey.sentinel.permissions.grants import candidate_grants, granted_actions
from housekey.sentinel.permissions.groups import groups_of
from housekey.sentinel.policy.compiler import Policy
from housekey.sentinel.tables import marks
from housekey.v1.decisions_pb2 import BrowsingKind, DecideRequest

_MARKS = (
    sa.select(marks.c.kind, marks.c.target).where(marks.c.owner == sa.bindparam("owner")).order_by(marks.c.position)
)
_SECRET_PARAMETER = re.compile(r"token|secret|passw|signature|^sig$|key$|^code$|auth|credential|session", re.I)


@dataclass(frozen=True)
class Case:
    request: DecideRequest
    content: Content
    action: Action
    path: str
    # Empty until authd has the whole body.
    digest: str
    account: str
    # The same request as a server that does not normalise paths would read it, if that differs.
    other_reading: "Case | None" = None

    @property
    def lender(self) -> str:
        """Set if the account is another user's."""
        return self.account.rpartition("/")[0]

    @property
    def choice_bits(self) -> float:
        """What the choice of this link, or of this act in the browser, could tell a stranger."""
        return self.request.http.link_bits * self.request.http.known_link + self.request.local.choice_bits

    @property
    def host(self) -> str:
        """With no port, so that a rule or a mark on a host holds for the browser's acts on each of its ports."""
        if self.request.local.name.startswith("browser."):
            return re.sub(r":\d+$", "", self.action.targets[0]).strip("[]")
        return self.request.http.host

    @property
    def browsing(self) -> str:
        return to_word(BrowsingKind, self.request.http.browsing.kind)

    @property
    def url(self) -> str:
        http = self.request.http
        return f"{http.scheme}://{authority(http)}{http.target}"

    @property
    def head_digest(self) -> str:
        http = self.request.http
        return _digest(
            http.method, self.url, self.account, http.content_type, *qualifying_headers(http.headers), *binding_of(http)
        )

    @property
    def summary(self) -> str:
        http = self.request.http
        return clean(self.action.summary or f"{http.method} {authority(http)}{self.path}")[:2000]

    @property
    def shown_targets(self) -> list[str]:
        return shown_targets(self.action.targets, self.action.branches, self.action.people)

    @property
    def lacks_consequence(self) -> bool:
        return bool(self.action.consequence) and not self.request.http.HasField("worked_out")

    @property
    def depends_on_service(self) -> bool:
        """What it does depends on what the service holds. A push names the commit that it replaces."""
        return self.action.consequence not in ("", "git-push")

    def preview(self) -> str:
        """It may parse a large body, so call it in a thread."""
        if self.request.HasField("local"):
            shown = shortened(self.action.preview, len(self.action.preview.encode()))
            return "\n".join(filter(None, [clean(self.request.local.remark[:2000]), shown]))
        # Apart, so that a long URL cannot push the body out of sight.
        http = self.request.http
        head = "\n".join([f"{http.method} {self.url}", *qualifying_headers(http.headers)])
        body = shortened(self.action.preview or body_as_text(self.content), len(self.content.body))
        return f"{shortened(head, len(head))}\n\n{body}".rstrip()


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def open_case(request: DecideRequest, policy: Policy) -> Case:
    if request.HasField("local"):
        action = name_local_action(request.local)
        return Case(
            request, Content("", "", b""), action, "", _digest(action.name, *action.targets, action.preview), ""
        )

    http = request.http
    written_path, _, query = http.target.partition("?")
    content = Content(query, http.content_type, http.body, http.omitted_bytes, http.headers, http.own_draft_id)
    digest = ""
    if http.HasField("body_digest"):
        # Headers decide what the same bytes mean, so they count too, and so does the body as it was decoded.
        body: tuple[str, ...] = (http.body_digest.hex(), hashlib.sha256(http.body).hexdigest(), http.content_type)
        body += (*qualifying_headers(http.headers), *binding_of(http))
        digest = _digest(http.method, http.scheme, authority(http), http.target, str(http.websocket), *body)

    def read_as(path: str) -> Case:
        action = name_request(http, path, content, policy.connectors)
        if http.HasField("company") and not action.connected:
            action = name_company_call(http, path, content)
        elif server := next((each for each in policy.connectors if each.mcp and each.name == action.connector), None):
            action = name_mcp_request(server, action, http, path, content)
        account = next((each.account for each in http.presented if each.connector == action.connector), "")
        if "/" in account:  # its lender sees a draft there, and wrote what is read there
            action = action._replace(risk=action.risk.replace("draft", "write"), labels=("private", "untrusted"))
        bound = action.bound_to and _digest(authority(http), path, action.bound_to, *qualifying_headers(http.headers))
        return _with_consequence(Case(request, content, action, clean(path), bound or digest, account))

    case = read_as(normal_path(written_path))
    if (literal := literal_path(written_path)) == case.path:
        return case
    other = read_as(literal)
    if other.action.needs_body or (other.action.encoded_slashes and literal.replace("%2F", "/") == case.path):
        return other
    if case.action.needs_body:
        return case
    # An encoded slash is ordinary in a name. Otherwise, other targets mean that we cannot say what a grant would cover.
    targets_differ = [target.replace("%2F", "/") for target in other.action.targets] != list(case.action.targets)
    action = case.action
    if (action.name, action.wrong_path) != (other.action.name, other.action.wrong_path) or (
        targets_differ and action.risk != "read"
    ):
        action = strictest([action, other.action], "its path can be read in two ways")
        if case.action.risk == other.action.risk == "read":
            action = action._replace(unclear="")
    return replace(case, action=action, other_reading=other)


def _with_consequence(case: Case) -> Case:
    """A yes holds only while the request would still do what the owner was shown."""
    if case.lacks_consequence or not case.depends_on_service:
        return case
    found = case.request.http.worked_out
    # A draft that could not be read is critical, and asks in any case.
    is_partial = not found.knows_people and not case.action.consequence.endswith("-draft")
    action = case.action._replace(people=tuple(found.people), unlisted="people" if is_partial else "")
    shown = hashlib.sha256(found.SerializeToString(deterministic=True)).hexdigest()
    return replace(case, action=action, digest=_digest(case.digest, shown))


def grantable_targets(action: Mapping[str, Any]) -> tuple[str, ...]:
    """All that a grant could name. `action` is as in the policy's input, which an older version may have stored."""
    subtargets = [*action.get("branches", ()), *action.get("people", ())]
    return (*action["targets"], *qualified(action["targets"], subtargets))


class Choices:
    """What an owner has marked and granted, and their groups."""

    def __init__(self, connection: Connection, owner: str) -> None:
        self.marks = connection.execute(_MARKS, {"owner": owner}).all()
        self.groups = groups_of(connection, owner)
        self._actions = granted_actions(connection, owner)

    def may_grant(self, action: str) -> bool:
        return self._actions is None or action in self._actions

    def marks_on(self, action: Mapping[str, Any], host: str) -> dict[str, list[str]]:
        """As the policy's facts. The Rego says which of the sensitive ones apply."""
        texts = (*grantable_targets(action), *action.get("people", ()), host)
        facts: dict[str, list[str]] = {"sensitive_targets": [], "own_targets": []}
        for mark in self.marks:
            for pattern in _patterns_of(mark.target) if mark.kind == "sensitive" else [mark.target]:
                may_be_unlisted = mark.kind == "sensitive" and action.get("unlisted")
                if may_be_unlisted or any(fits(pattern, each) for each in texts):
                    facts[f"{mark.kind}_targets"].append(pattern)
        return facts


@lru_cache(maxsize=4096)
def _patterns_of(stored: str) -> list[str]:
    """A mark from version 0.1.0, or from an import, is stored as it was typed."""
    try:
        return read_targets([stored])
    except HousekeyError:
        return [stored]


def gather_facts(
    connection: Connection, run: Row, choices: Choices, case: Case, objection: str, paused: bool, repeat: str = ""
) -> dict[str, Any]:
    """The policy's input, but for the time. docs/reference/policy-input.md describes it."""
    http, action = case.request.http, case.action
    described, grants = describe_action(case), []
    if choices.may_grant(action.name):
        grants += candidate_grants(connection, run, action.name, grantable_targets(described), case.digest)
    is_counted = len(run.labels) == 2
    if is_past_limit := is_counted and link_limit.is_past_limit(connection, run, case.choice_bits):
        grants += candidate_grants(connection, run, link_limit.ACTION, (link_limit.TARGET,), "")
    return {
        "user": run.owner,
        "groups": choices.groups,
        "action": described,
        "request": {
            "method": http.method,
            "scheme": http.scheme,
            "host": case.host,
            "port": http.port,
            "path": case.path,
            "query": case.content.query,
            "has_body": http.has_body,
            "digest": case.digest,
        },
        "run": {
            "id": run.id,
            "parent": run.parent_id,
            "kind": run.kind,
            "labels": run.labels,
            "actions": run.actions,
            "targets": run.targets,
            "conversation": run.conversation_id,
            "routine": run.routine_name,
            "routine_id": run.routine_id,
            "routine_revision": run.routine_revision,
        },
        "facts": {
            "objection": objection,
            "paused": paused,
            "repeat": repeat,
            "wrong_port": action.wrong_port,
            "wrong_path": action.wrong_path,
            "known_link": http.known_link,
            "past_link_limit": is_past_limit,
            "acting_link": http.acting_link,
            "unsearchable": http.unsearchable,
            "browsing": case.browsing,
            "anonymous_browser": http.browsing.is_anonymous,
            "presented": sorted({each.connector for each in http.presented}),
            **choices.marks_on(described, case.host),
        },
        "grants": grants,
    }


def describe_action(case: Case) -> dict[str, Any]:
    action = case.action
    names = ("name", "risk", "connector", "connected", "hand_off", "unclear", "plain_text", "catch_all", "unlisted")
    lists = {"targets": list(action.targets), "could_be": list(action.could_be or (action.name,))}
    lists |= {"branches": list(action.branches), "people": list(action.people)}
    return {name: getattr(action, name) for name in names} | lists | {"account": case.account}


def at_this_time(facts: dict[str, Any]) -> dict[str, Any]:
    return facts | {"time_ms": int(now().timestamp() * 1000)}


def without_secrets(policy_input: dict[str, Any]) -> dict[str, Any]:
    """For the audit log. A link in a mail can carry a token that the vault never knew."""
    request = policy_input["request"]
    query = {
        name: ["(hidden)"] if _SECRET_PARAMETER.search(name) else list(map(_without_keys, values))
        for name, values in request["query"].items()
    }
    return policy_input | {"request": request | {"path": path_without_keys(request["path"]), "query": query}}


def path_without_keys(path: str) -> str:
    """A segment at a time, since a key may hold slashes and would take the rest of the path with it."""
    return "/".join(map(_without_keys, path.split("/")))


def _without_keys(text: str) -> str:
    return secret_shapes.without_secrets(text, (), keys_only=True)[0]
