import asyncio
import os
import secrets

import pytest

from housekey.agent.host.sandboxes.backend import SandboxLostError
from housekey.agent.host.sandboxes.bubblewrap import Bubblewrap
from housekey.agent.host.sandboxes.cgroups import can_limit_memory
from housekey.common.home import Home
from housekey.common.settings import Sandbox


@pytest.mark.skipif(not can_limit_memory(), reason="needs the right to make cgroups")
def test_a_sandbox_that_is_killed_before_it_is_limited_counts_as_lost(programs, tmp_path, monkeypatch):
    async def spawn_and_kill(*arguments, spawn=asyncio.create_subprocess_exec, **options):
        process = await spawn(*arguments, **options)
        process.kill()
        await process.wait()
        return process

    monkeypatch.setattr(asyncio, "create_subprocess_exec", spawn_and_kill)
    starting = Bubblewrap(Home(tmp_path), Sandbox()).start(f"test-{secrets.token_hex(4)}", [], os.getuid(), os.getgid())

    with pytest.raises(SandboxLostError):
        asyncio.run(starting)
