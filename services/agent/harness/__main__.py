import asyncio
import gc
import os

# Only the harness needs it, not the commands that it runs.
os.environ.pop("PYTHONPATH", None)
os.environ["PATH"] = os.path.expandvars("$HOME/.local/bin:$PATH")
# The SDKs create a great many lasting objects as they load.
gc.set_threshold(200_000)
gc.disable()

from housekey.agent.harness.loop import run_attempt  # noqa: E402

gc.freeze()
gc.enable()
asyncio.run(run_attempt())
os._exit(0)  # tearing all those objects down would only delay the end of the run
