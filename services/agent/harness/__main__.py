"""The harness. Given an argument it is the fork server, whose children go on as harnesses."""

import asyncio
import gc
import os
import select
import sys
from functools import cache
from pathlib import Path

# The SDKs create a great many lasting objects as they load.
gc.set_threshold(200_000)
gc.disable()

from housekey.agent.harness.forking import fork_on_request  # noqa: E402
from housekey.agent.harness.loop import run_attempt  # noqa: E402
from housekey.agent.harness.model.rehearsal import rehearse  # noqa: E402
from housekey.agent.harness.toolbox import CORE  # noqa: E402


@cache
def _preload(api: str) -> None:
    asyncio.run(rehearse(api, [tool.spec for tool in CORE.values()]))


if sys.argv[1:]:
    os.close(int(sys.argv[1]))  # the file that this process was started from
    Path("/proc/self/comm").write_text("housekey-agent")  # `top` would show that file's number
    fork_on_request(_preload)

# Only the harness needs it, not the commands that it runs.
os.environ.pop("PYTHONPATH", None)
os.environ["PATH"] = os.path.expandvars("$HOME/.local/bin:$PATH")
# The end of input says that there is a run. A sandbox that was started ahead of it waits here.
_api = os.environ.pop("HOUSEKEY_PRELOAD")
if not select.select([0], [], [], 0)[0]:
    _preload(_api)
os.read(0, 1)

gc.freeze()
gc.enable()
asyncio.run(run_attempt())
os._exit(0)  # tearing all those objects down would only delay the end of the run
