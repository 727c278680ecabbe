"""A connector that the agent has drafted. It may describe a new service, or refine the file of `connect --host`."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from housekey.common.errors import HousekeyError, StateError
from housekey.common.validation import Section
from housekey.formats.yaml_files import YamlFile
from housekey.sentinel.naming.check import Check
from housekey.sentinel.naming.connectors import ActionSpec, Connector, Hosts, Places, as_list
from housekey.sentinel.naming.previews import MAX_PREVIEW_CHARACTERS
from housekey.sentinel.naming.routes import fits
from housekey.sentinel.policy.compiler import Policy
from housekey.sentinel.policy.generated import api_text, checked_name, is_unedited


class _Proposal(Section):
    """It lacks the keys that would reach other credentials, a sandbox's variables, labels or the agent's prompt."""

    name: str
    hosts: Hosts = Field(min_length=1)
    description: str = Field("", max_length=200)
    places: Places = ()
    check: Check | None = None
    actions: Annotated[tuple[ActionSpec, ...], BeforeValidator(as_list)] = ()


def proposed_text(written: str, policy: Policy) -> str:
    """Returns the file that it would become."""
    if len(written) > MAX_PREVIEW_CHARACTERS:
        raise _too_long()
    proposal = YamlFile("The proposal", written).parse(_Proposal)
    name = checked_name(proposal.name)
    # The check carries the key and gets no verdict, and a header could send it to another site or change its method.
    if (check := proposal.check) and (check.method != "GET" or check.headers or check.body or "{token}" in check.path):
        raise HousekeyError("The check must be a GET, with no headers, no body and no {token} in its path.")
    for action in proposal.actions:
        if not action.name.startswith(f"{name}.") or action.name == f"{name}.other":
            raise HousekeyError(f"An action's name must start with '{name}.', and cannot be {name}.other.")
        if action.mail or action.consequence:
            raise HousekeyError(f"{action.name}: a proposal cannot use `mail` or `consequence`.")
    places = proposal.places or ("header:authorization",)
    if existing := next((each for each in policy.connectors if each.name == name), None):
        _require_no_looser(proposal, existing, policy)
        places = existing.credential.places
    # With `catch_all`, a path for passwords is still handed off, whatever the proposal calls it.
    actions = [each.model_dump(exclude_defaults=True) | {"catch_all": True} for each in proposal.actions]
    more = proposal.model_dump(include={"description", "check"}, exclude_defaults=True)
    text = api_text(name, proposal.hosts, places, actions=actions, **more)
    if len(text) > MAX_PREVIEW_CHARACTERS:
        raise _too_long()
    if not text.replace("\n", "").isprintable():
        raise HousekeyError("The proposal holds a character that cannot be shown.")
    return text


def _too_long() -> HousekeyError:
    return HousekeyError(f"The owner is shown at most {MAX_PREVIEW_CHARACTERS:,} characters; propose fewer actions.")


def _require_no_looser(proposal: _Proposal, existing: Connector, policy: Policy) -> None:
    name = existing.name
    if existing.mcp or not is_unedited(existing, policy.files.get(f"connectors/{name}.yaml")):
        raise StateError(f"There is a connector {name} already, which only the operator may edit.")
    if proposal.hosts != existing.hosts or proposal.places not in ((), existing.credential.places):
        raise StateError(f"The hosts of {name} ({', '.join(existing.hosts)}) and its places cannot change.")
    for action in proposal.actions:
        methods = {method for route in action.routes for method in route.methods}
        only_reads = methods <= {"GET", "HEAD"} and not action.websocket
        if not only_reads and action.risk not in ("write", "critical"):
            raise StateError(f"{action.name} would let through what asks today; give it the risk write or critical.")
        # Rules, grants and marks go by an action's name and targets.
        if action.targets:
            raise StateError(f"{action.name}: leave out `targets`, since the owner's rules and marks name paths.")
        if action.name in existing.action_names and (action.name, only_reads) != (f"{name}.read", True):
            raise StateError(f"{action.name} exists already; choose another name.")
        earlier = [f"{name}.read"] * bool(methods & {"GET", "HEAD", "*"}) + [f"{name}.other"] * (not only_reads)
        patterns = [rule["action"] for rule in policy.rules]
        is_ruled = any(fits(each, old) != fits(each, action.name) for each in patterns for old in earlier)
        rego = "".join(text for file, text in policy.files.items() if file.startswith("policies/"))
        if is_ruled or f"{name}." in rego:
            raise StateError(f"The operator's rules would apply differently to {action.name}; only they may add it.")
