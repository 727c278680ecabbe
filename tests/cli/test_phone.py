"""Tailscale's command is a stand-in."""

import tomllib

import pytest

from tests.support.console import Visitor
from tests.support.stack import SYSTEM_PATH

TAILSCALE = """#!/bin/sh
[ "$1" = status ] && echo '{"BackendState": "Running", "Self": {"DNSName": "box.tail1.ts.net."}}' && exit
echo "$@" >"$0.called"
"""


@pytest.mark.thorough
def test_one_command_sets_the_address_and_gives_a_link_that_works_after_the_restart(new_stack, tmp_path):
    stack = new_stack().up()
    (settings := stack.home.path / "housekey.toml").write_text(f"# Mine.\n{settings.read_text()}")
    before = settings.read_text()
    for arguments, cause in (([], "--tailscale"), (["http://box.example"], "TLS"), (["--tailscale"], "not installed")):
        assert cause in stack.refuses("phone", *arguments)
    assert settings.read_text() == before
    (tmp_path / "tailscale").write_text(TAILSCALE)
    (tmp_path / "tailscale").chmod(0o755)

    assert "reverse_proxy 127.0.0.1:" in stack.ok("phone", "Keys.example.com/")
    link = stack.ok("phone", "--tailscale", env={"PATH": f"{tmp_path}:{SYSTEM_PATH}"}).split()[-1]

    web = tomllib.loads(settings.read_text())["web"]
    assert (web["public_url"], settings.read_text().startswith(before)) == ("https://box.tail1.ts.net", True)
    assert (tmp_path / "tailscale.called").read_text() == f"serve --bg {web['port']}\n"
    stack.down()
    stack.up()
    with Visitor(link) as visitor:
        visitor.base_url = f"http://127.0.0.1:{web['port']}"
        assert "Notifications" in visitor.sign_in().read("/settings")
