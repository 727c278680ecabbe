"""`rules.yaml`: its shape, and its rules as the Rego reads them."""

import difflib
import re
from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, StringConstraints

from housekey.common.errors import FileError, HousekeyError
from housekey.common.validation import Section
from housekey.formats.targets import read_targets
from housekey.formats.yaml_files import YamlFile
from housekey.sentinel.decision import link_limit
from housekey.sentinel.naming.connectors import as_list, as_word
from housekey.sentinel.naming.routes import fits
from housekey.sentinel.policy.rule_times import read_days, read_hours
from housekey.user_data.zones import zone_named

Pattern = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
# An empty list is refused: read as "any", it would widen the rule by accident.
Patterns = Annotated[tuple[Pattern, ...], BeforeValidator(as_list), Field(min_length=1)]
Risk = Annotated[Literal["read", "draft", "write", "critical"], BeforeValidator(as_word)]

# Among approvers. No user's name has a colon.
GROUP_PREFIX = "group:"
_UNCONNECTED = ("web.", "package.")
_TARGET_KEYS = ("targets", "except_targets")
_REASONS = {
    "allow": "allows it",
    "pre-approved": "lets it go ahead only under a grant given beforehand",
    "ask": "says to ask",
    "ask-always": "says to ask every time",
    "hand-off": "leaves it to the owner in person",
    "deny": "denies it",
}


class Rule(Section):
    action: Pattern
    mode: Annotated[Literal["allow", "pre-approved", "ask", "ask-always", "hand-off", "deny"], BeforeValidator(as_word)]
    targets: Patterns = Field(("*",), validation_alias=AliasChoices("targets", "target"))
    except_targets: Patterns = Field((), validation_alias=AliasChoices("except_targets", "except_target"))
    users: Patterns = Field((), validation_alias=AliasChoices("users", "user"))
    groups: Patterns = Field((), validation_alias=AliasChoices("groups", "group"))
    risks: Annotated[tuple[Risk, ...], BeforeValidator(as_list), Field(min_length=1)] = Field(
        (), validation_alias=AliasChoices("risks", "risk")
    )
    days: Patterns = Field((), validation_alias=AliasChoices("days", "day"))
    hours: Patterns = ()
    zone: str = ""
    routines: Patterns = Field((), validation_alias=AliasChoices("routines", "routine"))
    approvers: Patterns = Field((), validation_alias=AliasChoices("approvers", "approver"))
    reason: str = ""


class RuleFile(Section):
    rules: Annotated[tuple[Rule, ...], BeforeValidator(as_list)] = ()


def parse_rules(name: str, text: str) -> list[dict[str, Any]]:
    file = YamlFile(name, text)
    rules = []
    for index, rule in enumerate(file.parse(RuleFile).rules):
        line = file.line_of(("rules", index, "action"))
        reason = rule.reason or f"The rule at {name}:{line} {_REASONS[rule.mode]}."
        try:
            read: dict[str, Any] = {key: read_targets(getattr(rule, key), rule.action) for key in _TARGET_KEYS}
            read |= {"days": read_days(rule.days), "hours": read_hours(rule.hours), "zone": zone_named(rule.zone).key}
            read["approvers"] = _approvers_of(rule)
        except HousekeyError as error:
            raise FileError(name, line, str(error)) from None
        read |= {
            key: [part.strip() for each in getattr(rule, key) for part in each.split(",")]
            for key in ("users", "groups")
        }
        if rule.approvers and not rule.reason:
            reason = f"The rule at {name}:{line} wants a second person's yes too."
        rules.append(rule.model_dump(mode="json") | read | {"source": f"{name}:{line}", "reason": reason})
    return rules


def _approvers_of(rule: Rule) -> list[str]:
    if rule.approvers and rule.mode != "ask-always":
        raise HousekeyError("a rule with approvers needs the mode ask-always")
    written = (" ".join(part.lower().split()) for each in rule.approvers for part in each.split(","))
    names = sorted({re.sub(r"^group ?: ?", GROUP_PREFIX, each) for each in written})
    if wrong := [each for each in names if not re.fullmatch(rf"[a-z0-9.@_-]+|{GROUP_PREFIX}[^*]+", each)]:
        raise HousekeyError(f"{wrong[0]!r} is no approver; write a user's name or {GROUP_PREFIX}NAME, with no *")
    return names


def unknown_action(pattern: str, actions: Collection[str]) -> str:
    """Says what is wrong if the pattern names no action."""
    if any(fits(pattern, action) for action in actions):
        return ""
    guesses = difflib.get_close_matches(pattern.lower(), actions, n=1)
    return f"no action is named {pattern!r}" + (f"; did you mean {guesses[0]!r}?" if guesses else "")


def impossible_target(action: str, pattern: str) -> str:
    """Says what is wrong if no request of this action can have such a target."""
    # A Matrix room's id begins with one too.
    if re.fullmatch(r"![^:]*[@./][^:]*", pattern) and not action.lower().startswith(("web.research", "routine.")):
        return f"a ! does not negate, so no target is {pattern!r}; a rule has except_targets for that"
    if not action.lower().startswith(_UNCONNECTED) or action.lower() == "web.research":
        return ""
    if action.lower() == link_limit.ACTION and not fits(pattern, link_limit.TARGET):
        return f"the target of {action} is the word {link_limit.TARGET}"
    if action.lower() in ("web.read", "package.fetch") and "/" in pattern:
        return f"the target of {action} is a host alone, like example.com"
    return "a target has no scheme; write it like example.com/path" if "://" in pattern.partition(".")[0] else ""


def ineffective_rules(rules: list[dict[str, Any]], actions: Collection[str]) -> Iterator[FileError]:
    for rule in rules:
        name, _, line = rule["source"].rpartition(":")
        complaints = (impossible_target(rule["action"], target) for key in _TARGET_KEYS for target in rule[key])
        if complaint := unknown_action(rule["action"], actions) or next(filter(None, complaints), ""):
            yield FileError(name, int(line), complaint)
        elif rule["mode"] == "allow" and rule["action"].lower().startswith(_UNCONNECTED):
            yield FileError(
                name, int(line), "no rule can allow a host that is not connected; use `housekey grants add`"
            )


def unknown_names(rules: list[dict[str, Any]], noun: str, names: Collection[str]) -> Iterator[FileError]:
    """Users and groups come and go, so this is no reason to leave a file out."""
    for rule in rules:
        file, _, line = rule["source"].rpartition(":")
        approvers = [each for each in rule["approvers"] if each.startswith(GROUP_PREFIX) == (noun == "group")]
        for pattern in (*rule[f"{noun}s"], *(each.removeprefix(GROUP_PREFIX) for each in approvers)):
            if "*" not in pattern and pattern.lower() not in names:
                guesses = "".join(
                    f"; did you mean {each!r}?" for each in difflib.get_close_matches(pattern.lower(), names, n=1)
                )
                fault = f"there is no user {pattern!r}" if noun == "user" else f"nobody is in the group {pattern!r}"
                yield FileError(file, int(line), fault + guesses)
