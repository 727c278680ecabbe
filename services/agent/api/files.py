from collections.abc import AsyncIterator
from functools import partial

from housekey.agent.files.store import OF_THE_OWNERS, FileStore, file_message, get_file, keep, kept_files, usage_of
from housekey.agent.speech.transcriber import Transcriber
from housekey.agent.speech.voice import Voice
from housekey.agent.tables import files
from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import storable, to_word
from housekey.common.rpc.server import Call, current_owner
from housekey.v1 import files_pb2 as pb
from housekey.v1.files_pb2_grpc import FileServiceServicer

_MAX_RUNS = 100


class FileApi(FileServiceServicer):
    def __init__(self, store: FileStore, transcriber: Transcriber, voice: Voice) -> None:
        self._store, self._database, self._transcriber, self._voice = store, store.database, transcriber, voice

    async def CreateFile(self, requests: AsyncIterator[pb.CreateFileRequest], context: Call) -> pb.CreateFileResponse:
        owner, start = current_owner(), (await anext(requests, pb.CreateFileRequest())).start
        if not start.name:
            raise HousekeyError("The first request must be `start`, with the file's name.")
        pieces = (each.data async for each in requests)
        async with self._store.receiving(owner, start.name, start.size_bytes, pieces) as arrived:
            file = await self._database.write(
                owner, partial(keep, arrived=arrived, origin="upload", labels=OF_THE_OWNERS)
            )
        return pb.CreateFileResponse(file=file_message(file))

    async def GetFile(self, request: pb.GetFileRequest, context: Call) -> pb.GetFileResponse:
        return pb.GetFileResponse(file=file_message(await self._get(request.id)))

    async def ListFiles(self, request: pb.ListFilesRequest, context: Call) -> pb.ListFilesResponse:
        owner, query = current_owner(), kept_files(current_owner(), request.query)
        if len(request.run_ids) > _MAX_RUNS:
            raise HousekeyError(f"The files of at most {_MAX_RUNS} runs can be listed at once.")
        if request.run_ids:
            query = query.where(files.c.run_id.in_(map(storable, request.run_ids)))
        if request.origin:
            query = query.filter_by(origin=to_word(pb.FileOrigin, request.origin))
        rows, token = await self._database.page(query, request.page_size, request.page_token, request.newest_first)
        return pb.ListFilesResponse(
            files=map(file_message, rows),
            next_page_token=token,
            total_size=await self._database.count(query),
            used_bytes=(await self._database.read(partial(usage_of, owner=owner)))[1],
            quota_bytes=self._store.quota_bytes,
        )

    async def DownloadFile(
        self, request: pb.DownloadFileRequest, context: Call
    ) -> AsyncIterator[pb.DownloadFileResponse]:
        yield pb.DownloadFileResponse(file=file_message(file := await self._get(request.id)))
        async for data in self._store.read(file):
            yield pb.DownloadFileResponse(data=data)

    async def DeleteFile(self, request: pb.DeleteFileRequest, context: Call) -> pb.DeleteFileResponse:
        await self._store.remove(current_owner(), files.c.id == (await self._get(request.id)).id)
        return pb.DeleteFileResponse()

    async def Transcribe(self, request: pb.TranscribeRequest, context: Call) -> pb.TranscribeResponse:
        async def progress(text: str) -> None:
            """A note is short."""

        if not request.data:
            raise HousekeyError("The recording is empty.")
        text = await self._transcriber.transcribe(
            current_owner(), request.name, request.data, progress, is_note=True, is_own=request.is_own
        )
        return pb.TranscribeResponse(text=text)

    async def Speak(self, request: pb.SpeakRequest, context: Call) -> pb.SpeakResponse:
        return pb.SpeakResponse(data=await self._voice.speak(current_owner(), request.text))

    async def _get(self, file_id: str) -> Row:
        return await self._database.look_up(partial(get_file, among=kept_files(current_owner()), file_id=file_id))
