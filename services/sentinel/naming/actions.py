"""Says what a request means."""

import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from housekey.common.errors import HousekeyError
from housekey.sentinel.naming import submits
from housekey.sentinel.naming.calls import Call, graphql_calls, mcp_calls
from housekey.sentinel.naming.connectors import BUILT_IN_ACTIONS, RISKS, ActionSpec, Connector
from housekey.sentinel.naming.content import Content
from housekey.sentinel.naming.mail_edits import EditableMail
from housekey.sentinel.naming.previews import clean
from housekey.sentinel.naming.routes import fits_one
from housekey.sentinel.naming.selection import MAX_TARGETS, Selection
from housekey.sentinel.naming.subtargets import MAX_SUBTARGETS
from housekey.sentinel.naming.unclear import UnclearError
from housekey.v1.decisions_pb2 import (
    BROWSING_KIND_BY_HAND,
    BROWSING_KIND_LOAD,
    BROWSING_KIND_SIGN_IN,
    HttpRequest,
    LocalAction,
)

_LOCAL_SUMMARIES = {"memory.read": "Search memory", "memory.write": "Save a memory", "routine.create": "Add a routine"}
_LOCAL_SUMMARIES |= {"run.delegate": "Hand work to a child run", "skill.propose": "Propose the skill"}
_LOCAL_SUMMARIES |= {"routine.read": "Look at routines", "routine.edit": "Change the routine"}
_LOCAL_SUMMARIES |= {"routine.remove": "Remove the routine", "routine.step": "Go on with the workflow"}
_LOCAL_SUMMARIES |= {"goal.read": "Look at goals", "goal.write": "Change the goal", "idea.read": "Look at ideas"}
_LOCAL_SUMMARIES |= {"idea.propose": "Propose an idea", "feed.read": "Read the feed", "feed.post": "Add to the feed"}
_LOCAL_SUMMARIES |= {"note.read": "Read its notes", "note.write": "Keep a note", "web.research": "Research on the web:"}
_LOCAL_SUMMARIES |= {"file.read": "Look at your files", "file.send": "Hand you the file"}
_LOCAL_SUMMARIES |= {"space.read": "Read the space", "space.write": "Change the space"}
_LOCAL_SUMMARIES |= {"space.drop": "Drop data from the space"}
_LOCAL_SUMMARIES |= {"browser.read": "Read the page on", "browser.act": "Use the page on"}
_LOCAL_SUMMARIES |= {"browser.enter": "Type, choose and upload on", "connector.add": "Add the connector"}
_LOCAL_SUMMARIES |= {"browser.visit": "Browse as you on", "browser.sign_in": "Sign in to"}
_LOCAL_SUMMARIES |= {"memory.correct": "Correct the memory", "memory.forget": "Forget, for good, the memory"}
_FOR_STRANGERS = ("web.research", "browser.read", "browser.act", "browser.enter")
_MODEL_ROUTES = re.compile(
    r"POST (/v1)?/(chat/completions|completions|responses|embeddings|messages|messages/count_tokens)|GET (/v1)?/models"
)


class Action(NamedTuple):
    name: str
    risk: str
    targets: tuple[str, ...]
    # Also the actions that it might be, if it was not understood. A restriction on any of them holds.
    could_be: tuple[str, ...] = ()
    connector: str = ""
    connected: bool = False
    hand_off: bool = False
    # Why it was not understood, or nothing.
    unclear: str = ""
    plain_text: bool = False
    # No route spells out its path, so its name may not say what it does.
    catch_all: bool = False
    wrong_port: bool = False
    wrong_path: bool = False
    # Its service takes %2F for a part of a name, and never for a slash.
    encoded_slashes: bool = False
    needs_body: bool = False
    summary: str = ""
    # Shown in place of the raw body.
    preview: str = ""
    places: tuple[str, ...] = ()
    signers: tuple[str, ...] = ()
    holds_mail: bool = False
    rejected_when: tuple[tuple[str, str], ...] = ()
    # What its reply does to a run.
    labels: tuple[str, ...] = ()
    # The kind of reader that can work out what it would do.
    consequence: str = ""
    # Its subtargets, and "branches" or "people" if it may reach some that are not listed.
    branches: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    unlisted: str = ""
    editable_mail: EditableMail | None = None
    # The MCP tool whose pin gave the risk.
    pinned_tool: str = ""
    # What an approval is bound to in place of the query and the body, where those change with each session.
    bound_to: str = ""


def authority(request: HttpRequest) -> str:
    host = f"[{request.host}]" if ":" in request.host else request.host
    return host if request.port == (443 if request.scheme == "https" else 80) else f"{host}:{request.port}"


def _built_in(name: str, target: str) -> Action:
    return Action(name, BUILT_IN_ACTIONS[name], (target,))


def name_local_action(local: LocalAction) -> Action:
    if local.name not in _LOCAL_SUMMARIES:
        raise HousekeyError(f"{local.name!r} is not an action that a run can ask for.")
    targets = tuple(map(clean, local.targets)) or (local.name.partition(".")[0],)
    summary = f"{_LOCAL_SUMMARIES[local.name]} {', '.join(map(repr, local.targets))}".strip()
    risk = "critical" if local.gives_rights else "write" if local.counts_as_write else BUILT_IN_ACTIONS[local.name]
    # No rule can allow what goes to strangers.
    connected = local.name not in _FOR_STRANGERS
    return Action(local.name, risk, targets, connected=connected, summary=summary, preview=local.preview)


def name_request(request: HttpRequest, path: str, content: Content, connectors: Iterable[Connector]) -> Action:
    """`path` is one reading of the request's path."""
    place = clean(authority(request) + path)
    if request.HasField("model"):
        base = urlsplit(request.model.base_url).path.rstrip("/")
        route = f"{request.method} {path.removeprefix(base)}"
        infers = path.startswith(base) and _MODEL_ROUTES.fullmatch(route) and not request.websocket
        action = _built_in("model.infer" if infers else "model.other", place)
        places = ("header:authorization", "header:x-api-key", "header:api-key")
        return action._replace(connector="model", connected=True, places=places)

    connected = set(request.connected)
    serving = [each for each in connectors if each.name in connected and each.ports_on(request.host)]
    if request.in_clean_room:
        serving = [each for each in serving if authority(request) not in each.public_hosts]
    if serving:
        connector = max(serving, key=partial(_fit, request, path))
        action, wrong_path = _name_by_connector(connector, request, path, content, place), connector.claim_on(path) < 0
        if wrong_path or (request.acting_link and action.risk == "read"):
            action = Action(f"{connector.name}.other", "write", (place,), catch_all=True)
        # Only with the body can authd tell whether a draft holds a link that no other conversation may follow.
        is_unseen_draft = action.risk == "draft" and not request.HasField("body_digest")
        # The service's API can change a branch too, and a rule for that branch must still hold.
        if action.name in connector.pushing_actions and not action.branches:
            action = action._replace(unlisted="branches")
        if connector.signer:  # the signature would be that of the agent's text
            action = action._replace(editable_mail=None)
        return action._replace(
            needs_body=action.needs_body or is_unseen_draft,
            connector=connector.name,
            connected=True,
            wrong_port=request.scheme != "https" or request.port not in connector.ports_on(request.host),
            wrong_path=wrong_path,
            encoded_slashes=connector.encoded_slashes,
            places=connector.credential.places,
            signers=connector.signer,
            holds_mail=connector.holds_mail,
            rejected_when=tuple(connector.credential.rejected_when.items()),
            labels=connector.labels,
        )

    # A body can stream out long after the verdict, so a GET with one is no read.
    is_read = request.method in ("GET", "HEAD") or request.browsing.kind == BROWSING_KIND_LOAD
    if request.browsing.kind == BROWSING_KIND_BY_HAND:
        action = _of_a_page("browser.by_hand", authority(request))
    elif request.browsing.site and request.browsing.kind != BROWSING_KIND_LOAD:
        action = _name_for_site(request, path, content, place)
    elif not is_read or request.has_body or request.websocket or request.acting_link:
        action = _built_in("web.write", place)._replace(catch_all=True)
    else:
        action = _built_in(
            "package.fetch" if request.package and "?" not in request.target else "web.read", authority(request)
        )
    return action._replace(labels=("untrusted",))


def _fit(request: HttpRequest, path: str, connector: Connector) -> tuple[int, ...]:
    """The right port first, then the longest path, an exact host before a wildcard, and last the placeholder."""
    is_presented = any(each.connector == connector.name for each in request.presented)
    has_port, is_exact = request.port in connector.ports_on(request.host), authority(request) in connector.hosts
    return has_port, connector.claim_on(path), is_exact, is_presented


def _of_a_page(name: str, target: str) -> Action:
    """A rule that restricts all writes to a host holds for these too."""
    return _built_in(name, target)._replace(could_be=(name, "web.write"))


def _name_for_site(request: HttpRequest, path: str, content: Content, place: str) -> Action:
    browsing, needs_body = request.browsing, not request.HasField("body_digest")
    if browsing.kind == BROWSING_KIND_SIGN_IN:
        action = _of_a_page("browser.sign_in", browsing.site)
        return action._replace(connected=True, needs_body=needs_body, summary=f"Sign in to {browsing.site!r}")
    if not needs_body and submits.is_query(request.method, content):
        return _built_in("web.read", authority(request))
    action, about = _of_a_page("browser.submit", place), (path, browsing.control, content)
    used = f"Use the {browsing.control}" if browsing.control else f"Send a {request.method}"
    is_critical = browsing.has_password or submits.deletes(request.method, content) or submits.pays(*about)
    return action._replace(
        risk="critical" if is_critical else "write",
        hand_off=submits.changes_password(*about),
        connected=True,
        catch_all=True,
        needs_body=needs_body,
        summary=f"{used} on {browsing.site}, as you" + (", with your password" if browsing.has_password else ""),
    )


def _name_by_connector(connector: Connector, request: HttpRequest, path: str, content: Content, place: str) -> Action:
    other = Action(f"{connector.name}.other", "write", (place,), catch_all=True)
    candidates: list[tuple[ActionSpec, dict[str, str]]] = []
    path = connector.without_prefix(path)
    for spec in connector.actions:
        captured = spec.capture(request.method, path)
        if captured and connector.encoded_slashes:
            captured = {name: value.replace("%2F", "/") for name, value in captured.items()}
        if captured is not None and spec.websocket == request.websocket and fits_one(spec.host or "*", request.host):
            candidates.append((spec, captured))
            if not (spec.when or spec.graphql or spec.mcp):
                break
    specs = [spec for spec, _ in candidates]
    reads_fields = any(spec.reads_body or any(each.startswith("query:") for each in spec.selectors) for spec in specs)
    has_fields = any(spec.reads_body for spec in specs) or content.is_json or content.is_form
    # SigV4 covers the body, and a DPoP nonce may mean sending it twice.
    is_kept_for_signer = "aws-sigv4" in connector.signer or "dpop" in connector.signer
    if ((reads_fields and has_fields) or is_kept_for_signer) and not request.HasField("body_digest"):
        return other._replace(needs_body=True)

    try:
        calls: Iterable[Call | None] = [None]
        if any(spec.graphql for spec in specs):
            calls = graphql_calls(content)
        elif any(spec.mcp for spec in specs):
            calls = mcp_calls(content)
        actions = []
        for call in calls:
            selections = (Selection(spec, captured, content, call) for spec, captured in candidates)
            chosen = next((selection for selection in selections if selection.applies()), None)
            actions.append(_describe(chosen, place) if chosen else other)
        return _combine(actions)
    except (UnclearError, RecursionError) as error:
        possible = [Action(spec.name, spec.risk, (place,), hand_off=spec.hand_off) for spec in specs]
        return strictest(
            [*possible, other], str(error) if isinstance(error, UnclearError) else "it is nested too deeply"
        )


def _describe(selection: Selection, place: str) -> Action:
    spec, mail = selection.spec, selection.mail
    targets = list(dict.fromkeys(selection.targets())) or [place]
    risk, summary = spec.risk, selection.summary(targets)
    # It could tell any host anything, so no grant's targets would bound it.
    if mail and (active := risk == "draft" and mail.active_content()):
        risk, summary = "critical", f"Save a draft that may contact someone as soon as it is opened: it has {active}"
    branches = selection.branches
    return Action(
        spec.name,
        risk,
        tuple(targets),
        hand_off=spec.hand_off,
        catch_all=spec.catch_all or any("**" in route.segments for route in spec.routes),
        plain_text=bool(mail and mail.plain_text and set(mail.recipients) <= set(targets)),
        summary=summary,
        preview=selection.preview,
        consequence="git-push" if branches else spec.consequence,
        branches=branches[:MAX_SUBTARGETS],
        unlisted="branches" if len(branches) > MAX_SUBTARGETS else "",
        editable_mail=selection.editable_mail,
    )


def _combine(actions: list[Action]) -> Action:
    if len(actions) == 1:
        return actions[0]
    names = tuple(dict.fromkeys(action.name for action in actions))
    targets = tuple(dict.fromkeys(target for action in actions for target in action.targets))
    if len(targets) > MAX_TARGETS:
        raise UnclearError("its targets are too many")
    only_reads = all(action.risk == "read" and not action.hand_off for action in actions)
    if len({(action.name, action.risk, action.hand_off) for action in actions}) > 1 and not only_reads:
        return strictest(actions, "it joins several different actions")._replace(
            targets=targets, summary="", preview=""
        )
    summary = "; ".join(dict.fromkeys(action.summary for action in actions if action.summary))
    return actions[0]._replace(targets=targets, could_be=names, summary=summary, preview="", plain_text=False)


def strictest(actions: list[Action], why: str) -> Action:
    """For a request that may be any of these."""
    worst = max(actions, key=lambda action: RISKS.index(action.risk))
    names = tuple(dict.fromkeys(name for action in actions for name in (action.name, *action.could_be)))
    hand_off, catch_all = any(each.hand_off for each in actions), any(each.catch_all for each in actions)
    worst = worst._replace(consequence="", editable_mail=None, wrong_path=any(each.wrong_path for each in actions))
    return worst._replace(could_be=names, hand_off=hand_off, catch_all=catch_all, unclear=why, plain_text=False)
