"""The owner's files. Their content is hostile, so it is never served as anything that a browser would run."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import grpc
from starlette.requests import ClientDisconnect
from starlette.responses import Response, StreamingResponse

from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import from_word
from housekey.formats.stored_files import MAX_FILE_BYTES, PART_BYTES
from housekey.gateway.console import guards
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import files_pb2 as pb


@route("GET /files")
async def listing(visit: Visit) -> Response:
    request = pb.ListFilesRequest(page_size=30, page_token=visit["page"], newest_first=True, query=visit["q"])
    if visit["view"]:
        request.origin = from_word(pb.FileOrigin, visit["view"])
    return await visit.page("files", listed=visit.api.files.ListFiles(request), max_bytes=MAX_FILE_BYTES)


@route("GET /files/{id}")
async def one(visit: Visit) -> Response:
    return await visit.page("file", file=(await visit.api.files.GetFile(pb.GetFileRequest(id=visit["id"]))).file)


@route("GET /files/{id}/content")
async def content(visit: Visit) -> Response:
    call = visit.api.files.DownloadFile(pb.DownloadFileRequest(id=visit["id"]))
    responses = aiter(call)
    file = (await anext(responses)).file
    return as_download(call, responses, file.name, file.size_bytes, file.media_type)


def as_download(
    call: grpc.aio.Call, responses: AsyncIterator[Any], name: str, size: int, media_type: str = ""
) -> Response:
    """Each of the call's further responses has `data`."""

    async def pieces() -> AsyncIterator[bytes]:
        try:
            async for response in responses:
                yield response.data
        finally:
            call.cancel()

    # With its length, a browser can tell that one broke off. The script's copy of it keeps the type, in our origin.
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    media_type = media_type if media_type in guards.PICTURE_TYPES else "application/octet-stream"
    return StreamingResponse(pieces(), headers=headers | {"Content-Length": str(size)}, media_type=media_type)


@route("POST /files")
async def upload(visit: Visit) -> Response:
    if not (name := visit["file"]):
        raise HousekeyError("Choose a file.")
    body = guards.limited(visit.request, MAX_FILE_BYTES)

    async def requests() -> AsyncIterator[pb.CreateFileRequest]:
        yield pb.CreateFileRequest(start=pb.FileStart(name=name, size_bytes=int(body.headers.get("content-length", 0))))
        pending = bytearray()
        with suppress(ClientDisconnect, HousekeyError):  # the service says that it was cut short
            async for data in body.stream():
                pending += data
                if len(pending) >= PART_BYTES or not data:
                    yield pb.CreateFileRequest(data=bytes(pending))
                    pending.clear()

    return done(f"Added {(await visit.api.files.CreateFile(requests())).file.name}.")


@route("POST /files/{id}/remove")
async def remove(visit: Visit) -> Response:
    await visit.api.files.DeleteFile(pb.DeleteFileRequest(id=visit["id"]))
    return done("Removed.", "/files")
