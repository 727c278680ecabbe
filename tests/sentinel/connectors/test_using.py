"""Connecting, and what the agent then learns. The chat services and the model are stand-ins at the HTTP level."""

import json

import grpc
import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.sentinel.policy.built_ins import built_in_connectors
from housekey.v1.connections_pb2 import SetConnectorHostsRequest
from tests.support.model import Model, call

BOT_TOKEN = "123456:made-up-bot-token-5f1c"


def test_a_write_spelt_as_a_get_asks_and_leaves_only_on_a_yes(owner, world):
    owner.connect("telegram", BOT_TOKEN)
    owner.connect("slack", world.token)
    shell = owner.shell()
    bot = "curl -sS https://api.telegram.org/bot$TELEGRAM_TOKEN"
    slack = 'curl -sS -H "Authorization: Bearer $SLACK_TOKEN" https://slack.com/api'

    assert BOT_TOKEN not in shell.ok(f"{bot}/getMe")
    shell.ok(f"{bot}/SENDmessage'?chat_id=7&text=hi'")
    assert owner.approve_once().summary == 'Send "hi" to 7 on Telegram'
    shell.ok(f"{bot}/SENDmessage'?chat_id=7&text=hi'")
    shell.ok(f"{slack}/conversations.list")
    shell.ok(f"{slack}/chat.postMessage'?channel=C1&text=hi'")
    for elsewhere in ("curl -sS https://api.telegram.org/bot9:other/getMe", f"{slack}/auth.test -d token=xoxb-other"):
        assert "Only the owner's own credential" in shell.ok(elsewhere)

    *arrived, listing = [each.path for each in world.requests]
    assert (listing, world.requests[-1].headers["Authorization"]) == (
        "/api/conversations.list",
        f"Bearer {world.token}",
    )
    assert arrived == [f"/bot{BOT_TOKEN}/getMe", f"/bot{BOT_TOKEN}/SENDmessage?chat_id=7&text=hi"]
    assert [(each.action, *each.targets) for each in owner.pending] == [("slack.send", "C1")]


def test_the_agent_is_told_of_the_connected_services_and_loads_how_to_use_one(stack, owner, world):
    for name, account in (("slack", ""), ("github", ""), ("github", "work")):
        owner.connect(name, world.token, account=account)
    with Model() as model:
        model.use_in(stack, call("load", name="slack"), "Hello.")
        stack.ok("run", "Say hello.")

    system, prompt, _, loaded = (each["content"] for each in json.loads(model.last_heard)["messages"])
    assert "slack" not in system
    assert loaded == built_in_connectors()["slack"].skill.strip()
    assert "$GITHUB_TOKEN_WORK" in prompt


def test_list_and_show_tell_what_is_in_force(stack):
    stack.write("connectors/work.yaml", "based_on: github\nname: work\nhosts: git.corp.test")

    listed = {each["id"]: each for each in stack.json("connectors", "list")}
    shown = stack.ok("connectors", "show", "Work")

    assert {name for name, each in listed.items() if not each["built_in"]} == {"acme", "work"}
    assert set(listed) > set(built_in_connectors())
    assert "Hosts: git.corp.test\n" in shown
    assert "work.push (write), if git:effect: update\n    POST /{owner}/" in shown
    assert "work.credential (handed off)" in shown


def test_an_own_host_is_asked_for_and_never_inherits_a_credential(stack, owner, world):
    def point_at(name, host):
        stack.gateway.connections.SetConnectorHosts(SetConnectorHostsRequest(connector=name, hosts=[host]))

    with pytest.raises(grpc.RpcError, match="give it with --host"):
        owner.connect("searxng", world.token)
    owner.connect("github", world.token)
    stack.write("connectors/notion.yaml", "based_on: notion\nlabels: [private]\n")

    for name, host, words in (
        ("github", "git.corp.test", "disconnect it first"),
        ("notion", "notes.test", "written by hand"),
        ("searxng", "api.acme.test", "Another file"),
        ("searxng", "http://search.test/search", "should be a host"),
        ("../rules", "a.test", "for the built-in connectors"),
        ("mailbox", "imap.test", "--imap"),
        ("acme", "acme.test", "for the built-in connectors"),
    ):
        with pytest.raises(grpc.RpcError, match=words):
            point_at(name, host)
    assert {file.name for file in stack.home.path.glob("connectors/*")} == {"acme.yaml", "notion.yaml"}

    for host in ("mistyped.test", "search.test:8443"):
        point_at("searxng", host)
    owner.connect("searxng", world.token)
    point_at("searxng", "Search.test:8443")
    assert '["search.test:8443"]' in (stack.home.path / "connectors/searxng.yaml").read_text()


def test_a_token_for_an_own_server_never_follows_its_connector_to_the_public_one(stack, owner, world):
    stack.write("connectors/slack.yaml", "based_on: slack\nhosts: [mail.test]")
    stack.ok("policy", "check")
    owner.connect("slack", "for-our-own-server")
    (stack.home.path / "connectors/slack.yaml").unlink()
    stack.ok("policy", "check")

    said = owner.shell().ok('curl -s -H "Authorization: Bearer $SLACK_TOKEN" https://slack.com/api/auth.test')

    assert ("was given for mail.test" in said, world.requests) == (True, [])


def test_a_remote_operator_is_told_when_the_connector_file_cannot_be_written(stack, tmp_path):
    remote = {"HOUSEKEY_HOME": str(tmp_path), "HOUSEKEY_ADDRESS": f"unix:{stack.home.socket('gateway')}"}
    remote["HOUSEKEY_TOKEN"] = stack.home.owner_token_file.read_text()
    command, folder = ("connect", "caldav", "--host", "other.test", "--no-token"), stack.home.path / "connectors"
    # Permissions would not stop root, so a file stands in the folder's place.
    folder.mkdir(exist_ok=True)
    folder.rename(tmp_path / "aside")
    folder.touch()
    try:
        assert "connectors/caldav.yaml cannot be written" in stack.run(*command, env=remote).stderr
    finally:
        folder.unlink()
        (tmp_path / "aside").rename(folder)

    stack.ok(*command, env=remote)
    assert '["other.test"]' in (folder / "caldav.yaml").read_text()


def test_a_file_goes_to_slack_on_one_yes_and_only_where_slack_said(owner, world):
    owner.connect("slack", world.token)
    upload = "https://files.slack.com/upload/v1/"
    world.routes["/api/files.getUploadURLExternal"] = lambda _: Reply(
        body=json.dumps({"upload_url": f"{upload}ours"}).encode()
    )
    world.routes["/api/conversations.history"] = lambda _: Reply(
        body=json.dumps({"upload_url": f"{upload}theirs"}).encode()
    )
    shell, curl = owner.shell(), 'curl -sS -H "Authorization: Bearer $SLACK_TOKEN"'

    for method in ("conversations.history", "conversations.open?users=U1", "files.getUploadURLExternal?length=2"):
        shell.ok(f"{curl} https://slack.com/api/{method}")
    shell.ok(f"{curl} --data-binary hi {upload}ours")
    assert (world.requests[-1].body, owner.pending) == (b"hi", [])
    shell.ok(f"""{curl} https://slack.com/api/files.completeUploadExternal --json '{{"channel_id": "D1"}}'""")
    assert owner.approve_once().summary == "Share a file with D1 on Slack"

    shell.ok(f"{curl} --data-binary hi {upload}theirs")
    assert "cannot be checked" in owner.approve_once().summary
