"""Checks requests against their provider's own description of its API.

The descriptions are not ours to ship. API_DESCRIPTIONS names a folder of them, as HOST.ANYTHING.json (Google's
discovery format, or OpenAPI 3) or HOST.graphql. docs/internals/tested.md says where they come from.
"""

import json
import os
import re
from functools import cache
from pathlib import Path
from urllib.parse import parse_qs, unquote

import graphql

FOLDER = os.environ.get("API_DESCRIPTIONS")
_TYPES = {"string": str, "boolean": bool, "integer": int, "number": int | float, "array": list, "object": dict}


def _in_discovery(node, root):
    for method in node.get("methods", {}).values():
        uploads = method.get("mediaUpload", {}).get("protocols", {}).get("simple", {}).get("path")
        for path in filter(None, (f"/{root['servicePath']}{method.get('flatPath', method['path'])}", uploads)):
            yield method["httpMethod"], path, root["parameters"] | method.get("parameters", {}), method.get("request")
    for resource in node.get("resources", {}).values():
        yield from _in_discovery(resource, root)


def _in_openapi(root):
    base = re.sub(r"^https://[^/]*", "", root["servers"][0]["url"]).rstrip("/")
    for path, item in root["paths"].items():
        for method in item.keys() & {"get", "post", "put", "patch", "delete"}:
            listed = (
                _resolved(each, root) for each in (*item.get("parameters", ()), *item[method].get("parameters", ()))
            )
            body = _resolved(item[method].get("requestBody", {}), root).get("content", {}).get("application/json", {})
            yield method.upper(), base + path, {each["name"]: each for each in listed}, body.get("schema")


def _resolved(node, root):
    """With its reference followed, and the properties of all its parts."""
    if reference := node.get("$ref"):
        found = root
        for step in reference[2:].split("/") if reference.startswith("#") else ("schemas", reference):
            found = found[step]
        return _resolved(found, root)
    for part in (_resolved(each, root) for key in ("allOf", "anyOf") for each in node.get(key, ())):
        node = part | node | {"properties": part.get("properties", {}) | node.get("properties", {})}
    return node


def _faults_in(value, schema, root, place):
    schema = _resolved(schema, root)
    if value is None:
        return
    if not isinstance(value, _TYPES.get(schema.get("type"), object)) or value not in schema.get("enum", [value]):
        yield f"{place} cannot be {value!r}"
    elif isinstance(value, list):
        yield from (fault for each in value for fault in _faults_in(each, schema.get("items", {}), root, place))
    elif isinstance(value, dict) and (known := schema.get("properties")):
        for name, each in value.items():
            yield from (
                _faults_in(each, known[name], root, f"{place}.{name}") if name in known else [f"{place} has no {name}"]
            )


@cache
def _operations(host):
    roots = [json.loads(file.read_text()) for file in Path(FOLDER).glob(f"{host}.*json")]
    listed = [
        (*each, root)
        for root in roots
        for each in (_in_openapi(root) if "paths" in root else _in_discovery(root, root))
    ]
    # A fixed name comes before a parameter in its place.
    return sorted(listed, key=lambda each: (each[1].count("{"), -len(each[1])))


def faults_of(request):
    host, (path, _, query) = request.headers["Host"], request.path.partition("?")
    is_json = request.headers.get_content_type() == "application/json"
    if (schema := Path(FOLDER, f"{host}.graphql")).exists():
        document = graphql.parse(json.loads(request.body)["query"])
        return [
            each.message
            for each in graphql.validate(graphql.build_schema(schema.read_text(), assume_valid=True), document)
        ]
    for method, template, parameters, body, root in _operations(host):
        pattern = "[^/]+".join(map(re.escape, re.split(r"\{[^{}]*\}", template)))
        if method == request.method and re.fullmatch(pattern, unquote(path.replace("%2F", "-"))):
            given = parse_qs(query, keep_blank_values=True)
            faults = [f"it takes no {name}" for name in given if name not in parameters]
            for name, parameter in parameters.items():
                if (
                    parameter.get("required")
                    and "query" in (parameter.get("in"), parameter.get("location"))
                    and name not in given
                ):
                    faults.append(f"it needs {name}")
                faults += [
                    f"{name} cannot be {each}"
                    for each in given.get(name, ())
                    if each not in parameter.get("enum", [each])
                ]
            return faults + list(_faults_in(json.loads(request.body), body or {}, root, "its body") if is_json else ())
    return ["there is no such operation"]
