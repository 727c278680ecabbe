"""Build small apps for the owner, and use their data."""

import asyncio
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from housekey.agent.harness.host import Host
from housekey.agent.harness.outputs import Output, as_data, keep, write_bytes
from housekey.formats.space_folders import read_folder
from housekey.v1 import harness_pb2 as pb
from housekey.v1.spaces_pb2 import SpaceFile, SpaceStatement

_PIECE_BYTES = 1 << 20
_SCHEMA = "SELECT sql FROM sqlite_master WHERE sql NOTNULL"


async def _run(host: Host, name: str, sql: str, values: object) -> tuple[str, dict[str, Any]]:
    """Returns the space's own name too."""
    request = pb.RunSpaceSqlRequest(space=name, statement=SpaceStatement(sql=sql, values=json.dumps(values)))
    response = await host.RunSpaceSql(request)
    return response.name, json.loads(response.results)[0]


async def describe_space(host: Host, name: str) -> str:
    """Show its tables."""
    name, result = await _run(host, name, _SCHEMA, [])
    return as_data(name, "\n".join([f"-- {name}", *(f"{sql};" for (sql,) in result["rows"])]))


async def query_space(host: Host, name: str, sql: str, values: list[Any] | None = None) -> str:
    """Run one SQLite statement that reads or changes rows. `values` is a list, for its `?`s."""
    name, result = await _run(host, name, sql, values or [])
    if not result["columns"]:
        return f"Rows changed: {result['changes']}."
    return as_data(
        name, "\n".join(json.dumps(each, ensure_ascii=False) for each in (result["columns"], *result["rows"]))
    )


async def fetch_space(host: Host, name: str, folder: str) -> str:
    """Copy its present code into a folder, to change it."""
    paths = [
        write_bytes(f"{folder}/{response.file.path}", response.file.content)
        async for response in host.FetchSpace(pb.FetchSpaceRequest(space=name))
    ]
    return as_data(name, "\n".join(map(str, paths)))


async def preview_space(host: Host, name: str, folder: str, script: str = "", dark: bool = False) -> Output:
    """Before you publish, see a folder's app and its errors on a phone, against a copy of the data. `script` is
    JavaScript to run in the page first, such as to fill in a form and submit it."""
    code = (pb.PreviewSpaceRequest(code=each) for each in await _code_in(name, folder))
    shown = await host.PreviewSpace(iter([pb.PreviewSpaceRequest(script=script, is_dark=dark), *code]))
    path = keep(shown.picture, "png").replace("~", str(Path.home()))
    return Output(f"{as_data(name, shown.text)}\nIts picture is at {path}.", {path: "image/png"})


async def publish_space(host: Host, name: str, folder: str) -> str:
    """Publish a folder, with index.html and migrations/001.sql, as a new space or as its next revision."""
    sent = await host.SendSpace(await _code_in(name, folder))
    return f"Published revision {sent.space.revision} of {sent.space.name}. Link to it in your reply: {sent.address}"


async def _code_in(name: str, folder: str) -> Iterator[pb.SendSpaceRequest]:
    pieces = (
        pb.SendSpaceRequest(piece=SpaceFile(path=path, content=content[start : start + _PIECE_BYTES]))
        for path, content in (await asyncio.to_thread(read_folder, Path(folder))).items()
        for start in range(0, len(content) or 1, _PIECE_BYTES)
    )
    return iter([pb.SendSpaceRequest(name=name), *pieces])


TOOLS = (describe_space, query_space, fetch_space, preview_space, publish_space)
