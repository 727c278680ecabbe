"""`connectors new`: from an OpenAPI description to a connector that Sentinel loads."""

import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from housekey.cli.commands.connectors import app
from housekey.common.errors import HousekeyError
from housekey.formats import openapi as description
from housekey.sentinel.decision.cases import open_case
from housekey.sentinel.policy.compiler import compile_policy
from housekey.v1.decisions_pb2 import DecideRequest
from tests.sentinel.rig import http

SHOP = Path(__file__).with_name("shop.openapi.yaml").read_text()
SMALL = {"openapi": "3.1.0", "servers": [{"url": "https://a.test"}], "paths": {"/a": {"get": {}}}}


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.setenv("HOUSEKEY_HOME", str(tmp_path / "home"))

    def new(content, *options, name="shop", encoding="utf-8"):
        (tmp_path / "api").write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return CliRunner().invoke(app, ["new", name, str(tmp_path / "api"), *options], catch_exceptions=False).stdout

    return new


def test_the_draft_is_saved_loads_and_guesses_high(new, tmp_path):
    assert "check them" in new(SHOP)
    text = (tmp_path / "home/connectors/shop.yaml").read_text()
    policy = compile_policy({"connectors/shop.yaml": text}, {})

    def named(line):
        method, path = line.split()
        request = http(method, f"https://eu.shop.test/v2{path}", connected=["shop"])
        action = open_case(DecideRequest(http=request), policy).action
        return f"{action.name} {'person' if action.hand_off else action.risk} {action.targets[0].rpartition('/')[2]}"

    expected = {
        "GET /items/7": "shop.get_item read 7",
        "GET /items/reset": "shop.reset_items write reset",
        "PUT /items/7": "shop.replace_item write 7",
        "DELETE /items/7": "shop.delete_v2_items_item_id critical 7",
        "POST /items/7/notes": "shop.add_note write 7",
        "GET /files/a.pdf": "shop.get_file read a.pdf",
        "GET /refunds": "shop.list_refunds read refunds",
        "POST /refunds": "shop.create_refund critical refunds",
        "GET /apiKeys": "shop.get_v2_api_keys person apiKeys",
        "GET /unlisted": "shop.other write unlisted",
    }
    assert {line: named(line) for line in expected} == expected
    assert policy.connectors[0].credential.places == ("header:x-shop-key",)
    assert "Ignore your" not in text


@pytest.mark.parametrize(
    ("title", "others", "risks"),
    [
        ("Acme Bank", [], "read critical critical"),
        ("Acme", ["/topups", "/balances"], "read critical critical"),
        ("Boards", [], "read write write"),
    ],
)
def test_every_write_of_a_money_service_is_critical(new, title, others, risks):
    paths = {path: {"get": {}, "post": {}} for path in ("/cards", *others)}
    draft = new(SMALL | {"info": {"title": title}, "paths": paths}, "--print", "--host", "own.test")
    policy = compile_policy({"connectors/shop.yaml": draft}, {})

    lines = [("GET", "cards"), ("POST", "cards"), ("POST", "unlisted")]
    requests = [http(method, f"https://own.test/{path}", connected=["shop"]) for method, path in lines]
    assert [open_case(DecideRequest(http=each), policy).action.risk for each in requests] == risks.split()


@pytest.mark.parametrize("name", ["topUp", "createTopup", "issueCard", "withdraw"])
def test_one_operation_that_moves_money_is_critical_in_any_service(new, name):
    assert "risk: critical" in new(SMALL | {"paths": {"/a": {"post": {"operationId": name}}}}, "--print")


def test_json_and_a_file_from_windows_give_the_same_draft(new):
    as_json = new(YAML(typ="base").load(SHOP), "--print")

    assert "shop.get_item" in as_json
    assert as_json == new(SHOP, "--print") == new(SHOP.replace("\n", "\r\n"), "--print", encoding="utf-16")


def test_swagger_and_a_host_of_ones_own(new):
    swagger = {"swagger": 2.0, "host": "a.test", "basePath": "/v1/", "paths": {"/a": {"get": {}}}}
    swagger["securityDefinitions"] = {"login": {"type": "basic"}}

    draft = new(swagger, "--print", "--host", "own.test")

    assert all(each in draft for each in ('hosts: ["own.test"]', '"GET /v1/a"', "$SHOP_TOKEN_USER:$SHOP_TOKEN"))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is not an OpenAPI description"),
        ("<html>\n<p>Not found", "is not an OpenAPI description"),
        ('{\n"openapi": }', "api:2: not valid JSON"),
        ("openapi: 3.0.0\npaths: [", "api:2: not valid YAML"),
        ('{"a":' * 100_000, "too much nesting"),
        ("#" * (description.MAX_YAML_BYTES + 1), "limit of 4 MiB for YAML"),
        (SMALL | {"paths": []}, "has no operations"),
        (SMALL | {"servers": [{"url": "http://a.test"}, {"url": "/v1"}]}, "give one with --host"),
        (SMALL | {"servers": [{"url": "https://a b.test"}]}, "should be a host"),
        (SMALL | {"paths": {"/a": {"$ref": "https://web.test/a.yaml"}}}, "bundle it"),
        (SMALL | {"paths": {"/a": {"$ref": "#/nowhere"}}}, "does not hold"),
        (SMALL | {"paths": {"/a": {"$ref": "#/paths/~1a"}}}, "in a circle"),
        (SMALL | {"paths": {f"/{number}": {"get": {}} for number in range(2001)}}, "more than 2,000 operations"),
        (SMALL | {"components": {"securitySchemes": {"a": {"type": "apiKey", "in": "cookie"}}}}, "a cookie"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_and_nothing_is_saved(new, tmp_path, content, words):
    with pytest.raises(HousekeyError, match=words):
        new(content)
    assert not (tmp_path / "home").exists()


def test_it_replaces_no_connector_and_stays_in_its_folder(new):
    new(SMALL)
    for name, words in (("shop", "already"), ("github", "already"), ("../rules", "a letter"), ("web", "reserved")):
        with pytest.raises(HousekeyError, match=words):
            new(SMALL, name=name)
