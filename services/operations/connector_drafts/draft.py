"""Writes the draft. None of the description's prose goes into its skill or summaries, where it would be trusted."""

import json
import re
from collections.abc import Iterator
from typing import Any

from housekey.common.errors import FileError, HousekeyError
from housekey.common.files import MAX_EDITED_FILE_BYTES
from housekey.formats.openapi import Description, Operation, text_of
from housekey.formats.yaml_files import YamlFile
from housekey.operations.connector_drafts.risks import handles_money, risk_of, words_of
from housekey.sentinel.naming.connectors import RISKS
from housekey.sentinel.policy.built_ins import parse_connector

_HEADING = """\
# A draft from an OpenAPI description. Each risk is a guess from the method and the words of the path: check them.
# A read never asks, so make sure that none changes anything. Whatever is not listed is {name}.other, a write.
"""
_FOR_MONEY = """\
  # It seems to handle money, so every write is critical, and so is whatever is not listed.
  - {{name: {name}.unlisted, match: "* /**", risk: critical}}"""


def draft_connector(name: str, description: Description, hosts: list[str]) -> str:
    operations = description.operations()
    hosts = hosts or list(dict.fromkeys(each.host for each in operations if each.host))
    if not hosts:
        raise description.fault("names no HTTPS server; give one with --host")
    variable = f"{re.sub(r'\W', '_', name).upper()}_TOKEN"
    places, usage = _credential(description.security_schemes(), variable)
    head: dict[str, Any] = {
        "name": name,
        "description": "".join(filter(str.isprintable, " ".join(description.title.split())))[:100],
        "hosts": hosts,
        "credential": {"env": variable, "places": places},
        "labels": ["private", "untrusted"],
        "skill": f"Call it with curl {usage}",
    }
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in head.items()]
    is_for_money = handles_money(description.title, operations)
    lines += ["actions:", *_actions(name, operations, is_for_money), *[_FOR_MONEY.format(name=name)] * is_for_money]
    text = _HEADING.format(name=name) + "\n".join([*lines, ""])
    if len(text.encode()) > MAX_EDITED_FILE_BYTES:
        raise description.fault("makes a draft of more than 1 MiB; keep only the paths that you need")
    try:
        parse_connector(YamlFile("draft", text))
    except FileError as error:
        raise HousekeyError(f"The draft would not load: {error.message}.") from None
    return text


def _credential(schemes: list[dict[str, Any]], variable: str) -> tuple[list[str], str]:
    """Its places, and curl's options for the first of them."""
    usages: dict[str, str] = {}
    for scheme in schemes:
        kind, where, key = (text_of(scheme.get(each)) for each in ("type", "in", "name"))
        kind, where = kind.lower(), where.lower()
        if kind == "apikey" and where == "query":
            usages.setdefault(f"query:{key}", f'--url-query "{key}=${variable}"')
        elif kind == "apikey" and where == "header":
            usages.setdefault(f"header:{key}", f'-H "{key}: ${variable}"')
        elif "basic" in (kind, text_of(scheme.get("scheme")).lower()):
            usages.setdefault("header:Authorization", f'-u "${variable}_USER:${variable}"')
        elif kind in ("http", "oauth2", "openidconnect"):
            usages.setdefault("header:Authorization", _bearer(variable))
    if schemes and not usages:
        raise HousekeyError("This service signs in with a cookie or a client certificate, which a connector cannot.")
    usages = usages or {"header:Authorization": _bearer(variable)}
    return list(usages), next(iter(usages.values()))


def _bearer(variable: str) -> str:
    return f'-H "Authorization: Bearer ${variable}"'


def _actions(name: str, operations: list[Operation], is_for_money: bool) -> Iterator[str]:
    actions = []
    for operation in operations:
        segments, (risk, hand_off) = _segments(operation.path), risk_of(operation, is_for_money)
        words = words_of(operation.id) or words_of(f"{operation.method.lower()} {operation.path}")
        match = f"{operation.method} /{'/'.join(segments)}"
        line = (
            f"name: {f'{name}.{"_".join(words)}'[:100]}, match: {json.dumps(match, ensure_ascii=False)}, risk: {risk}"
        )
        if hand_off:
            line += ", hand_off: true"
        elif risk != "read" and (parameters := re.findall(r"\{(\w+)\}", match)):
            line += f', targets: "{"/".join(f"{{path:{each}}}" for each in parameters)}"'
        # The first match wins, so /users/me comes before /users/{id}, and of two alike the stricter comes first.
        order = [_openness(each) for each in segments], not hand_off, -RISKS.index(risk)
        actions.append((order, f"  - {{{line}}}"))
    return (line for _, line in sorted(actions, key=lambda each: each[0]))


def _openness(segment: str) -> tuple[int, int, str]:
    fixed = re.sub(r"\{\w+\}|\*", "", segment).lower()
    return (0, 0, fixed) if fixed == segment.lower() else (1, -len(fixed), fixed)


def _segments(path: str) -> list[str]:
    segments = []
    for written in filter(None, re.split(r"[?#]", path)[0].split("/")):
        parts = re.split(r"\{([^{}]*)\}", written)
        # What the patterns have no way to spell becomes a wildcard.
        parts[::2] = [re.sub(r"[^\w.:@$~+=,()'-]+", "*", each) for each in parts[::2]]
        is_named = len(parts) == 3 and "*" not in parts[0] + parts[2]
        parts[1::2] = [f"{{{re.sub(r'\W', '_', each) or 'id'}}}" if is_named else "*" for each in parts[1::2]]
        segments.append(re.sub(r"\*+", "*", "".join(parts)))
    return segments
