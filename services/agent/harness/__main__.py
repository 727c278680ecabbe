import asyncio
import gc
import os
import sys

# Only the harness needs it, not the commands that it runs.
os.environ.pop("PYTHONPATH", None)
# The SDKs create a great many lasting objects as they load.
gc.set_threshold(200_000)

from housekey.agent.harness.loop import run_attempt  # noqa: E402
from housekey.agent.harness.model.clients import preload  # noqa: E402

preload(os.environ.pop("HOUSEKEY_PRELOAD", ""))
# The end of input says that there is a run. A sandbox that was started ahead of it waits here.
sys.stdin.read()
asyncio.run(run_attempt())
os._exit(0)  # tearing all those objects down would only delay the end of the run
