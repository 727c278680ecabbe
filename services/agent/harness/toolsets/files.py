"""Fetch the owner's files from any conversation."""

from pathlib import Path

from housekey.agent.harness.host import Host
from housekey.agent.harness.outputs import as_data
from housekey.v1.harness_pb2 import FetchFileRequest, FindFilesRequest


async def list_files(host: Host, words: str = "") -> str:
    """List the latest files, or those with these words in their names."""
    lines = (await host.FindFiles(FindFilesRequest(words=words))).lines
    return as_data("files", "\n".join(lines)) if lines else "Nothing found."


async def fetch_file(host: Host, file_id: str) -> str:
    """Copy one into the workspace."""
    responses = aiter(host.FetchFile(FetchFileRequest(id=file_id.strip())))
    path = _place_for((await anext(responses)).name, file_id.strip())
    try:
        with path.open("wb") as copy:
            async for response in responses:
                copy.write(response.data)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return f"It is at {path} (data)."


def _place_for(name: str, file_id: str) -> Path:
    (folder := Path.home() / "files" / file_id).mkdir(parents=True, exist_ok=True)
    return folder / name


TOOLS = (list_files, fetch_file)
