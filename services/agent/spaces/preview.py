"""Runs an app that is not published yet, against a copy of the data, in a browser that has no way out.

The browser's program is given an order. It then asks for a `file` or for `sql` and is answered, until it sends `text`
and `picture`. Each of these is JSON in pieces of `data`, with an empty piece after it. None of it is trusted.
"""

import asyncio
import base64
import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from housekey.agent.browser.process import BrowserProcess
from housekey.agent.spaces import code
from housekey.agent.spaces.store import MAX_QUERY_BYTES, SpaceStore
from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.messages import storable, without_half_emoji
from housekey.formats.space_frames import frame_headers
from housekey.formats.stored_files import PART_BYTES
from housekey.user_data.zones import read_zone
from housekey.v1.browser_pb2 import DriverRequest
from housekey.v1.harness_pb2 import PreviewSpaceResponse
from housekey.v1.spaces_pb2 import SpaceStatement

_PROGRAM = "housekey.agent.browser.driver.space_preview"
_FOLDER = "https://space.invalid/frames/preview/"
_SECONDS = 60
type Start = Callable[[str], AbstractAsyncContextManager[BrowserProcess]]


@dataclass(frozen=True)
class Trial:
    owner: str
    name: str
    files: code.Files
    script: str
    is_dark: bool


async def _send(browser: BrowserProcess, data: bytes) -> None:
    for piece in (*(data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)), b""):
        await browser.send(DriverRequest(data=piece))


async def _receive(browser: BrowserProcess) -> Any:
    data = bytearray()
    while piece := (await browser.receive()).data:
        data += piece
        if len(data) > MAX_QUERY_BYTES:
            raise StateError("The page sent a query that is too large.")
    return json.loads(data)


class Previews:
    """One at a time, since each takes a browser's memory. An owner has one place in the line."""

    def __init__(self, store: SpaceStore) -> None:
        self._store, self._turn, self._in_line = store, asyncio.Lock(), defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def show(self, start: Start, trial: Trial, space: Row | None) -> PreviewSpaceResponse:
        store = self._store
        due, _ = code.due_migrations(trial.files, space.migrations if space else {})
        order = {"folder": _FOLDER, "headers": frame_headers(_FOLDER), "script": trial.script, "is_dark": trial.is_dark}
        order["zone"] = str(await read_zone(store.database, trial.owner))
        async with self._in_line[trial.owner], self._turn:
            with store.copies.scratch() as data:
                if space:
                    await store.copies.load(space, data)
                losses = await store.migrate_file(trial.owner, trial.name, data, due)
                async with start(_PROGRAM) as browser:
                    try:
                        async with asyncio.timeout(_SECONDS):
                            shown = await self._converse(browser, json.dumps(order).encode(), trial, data)
                    except TimeoutError:
                        raise StateError(f"The page was still busy after {_SECONDS} seconds.") from None
                    except (ValueError, TypeError, LookupError, RecursionError):
                        raise StateError("The page sent a message that cannot be read.") from None
        if losses:
            shown.text = f"Publishing will ask, since the migrations drop {', '.join(losses)}.\n{shown.text}"
        return shown

    async def _converse(self, browser: BrowserProcess, order: bytes, trial: Trial, data: Path) -> PreviewSpaceResponse:
        await _send(browser, order)
        while "picture" not in (asked := await _receive(browser)):
            answer = (
                _file(trial.files, asked["file"]) if "file" in asked else await self._query(trial, data, asked["sql"])
            )
            await _send(browser, answer.encode())
        text = storable(without_half_emoji(str(asked["text"])))
        return PreviewSpaceResponse(text=text, picture=base64.b64decode(asked["picture"]))

    async def _query(self, trial: Trial, data: Path, listed: Any) -> str:
        try:
            statements = [SpaceStatement(**each) for each in listed]
            results = await self._store.query_file(trial.owner, trial.name, data, statements, to_write=True)
        except (HousekeyError, TypeError) as error:
            return json.dumps({"error": str(error)})
        return json.dumps({"results": results})


def _file(files: code.Files, path: str) -> str:
    if (content := code.built_in(path := path or code.INDEX) or files.get(path)) is None:
        return "{}"
    content, media_type = code.as_served(path, content)
    return json.dumps({"data": base64.b64encode(content).decode(), "type": media_type})
