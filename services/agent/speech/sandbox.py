"""Runs one of the speech programs in a sandbox that has no network, and sees only its libraries and its model."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from housekey.agent.sandboxes.backend import CODE
from housekey.agent.sandboxes.launch import Launch, Sandboxes, Shares
from housekey.agent.sandboxes.running import RunningSandbox
from housekey.common.errors import StateError


@asynccontextmanager
async def speech_sandbox(
    sandboxes: Sandboxes, program: str, prepare: Callable[[], Awaitable[tuple[Path, Path]]], way_out: str = ""
) -> AsyncIterator[RunningSandbox]:
    """`prepare` returns the libraries' folder and the model, whose path is the program's argument."""
    if not (backend := sandboxes.backends.get("bubblewrap")):
        raise StateError(f"Speech models do not run in a cluster. {way_out}".strip())
    works, problem = await backend.check()
    if not works:
        raise StateError(f"Speech models need bubblewrap ({problem}). {way_out}".strip())
    libraries, model = await prepare()
    # With -S it sees none of our libraries, some of which are too new for it.
    command = [backend.python, "-P", "-S", f"{CODE}/housekey/agent/speech/{program}.py", str(model)]
    name, shares = f"speech_{secrets.token_hex(8)}", Shares(read_only=(libraries, model))
    launch = Launch(command, name, {"PYTHONPATH": str(libraries)}, "", shares, is_once=True)
    async with AsyncExitStack() as cleanup:
        cleanup.push_async_callback(sandboxes.remove_workspace, name)
        socket_folder = await cleanup.enter_async_context(sandboxes.socket_folder())
        # Its proxy's port is never handed to authd, so nothing answers there.
        sandbox = await cleanup.enter_async_context(sandboxes.run(backend, socket_folder, launch))
        await cleanup.enter_async_context(sandboxes.limit_workspace(name, sandbox))
        yield sandbox
