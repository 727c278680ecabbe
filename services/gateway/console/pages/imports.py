"""Moving in from a file or an archive: a trial, the import, and its undoing."""

import asyncio
from contextlib import suppress
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.responses import Response

from housekey.common.errors import HousekeyError
from housekey.gateway.console import guards
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import imports_pb2 as pb

_MAX_BYTES = 4 << 30
_UNDO_SECONDS = 6 * 3600
_SHOWN_REASONS, _SHOWN_PLACES = 50, 15


@route("GET /imports")
async def listing(visit: Visit) -> Response:
    request = pb.ListImportsRequest(page_size=50, page_token=visit["page"])
    return await visit.page("imports", listed=visit.api.imports.ListImports(request))


@route("POST /imports")
@route("POST /imports/confirm")
async def upload(visit: Visit) -> Response:
    if not (name := visit["file"]):
        raise HousekeyError("Choose a file.")
    body = guards.limited(visit.request, _MAX_BYTES)
    seconds = int(modified) if (modified := visit["modified"][:10]).isdecimal() else 0
    source = pb.SourceFolder(path=name, files=[pb.SourceFile(name=name, modify_micros=seconds * 10**6)])
    start = pb.ImportStart(source=source, is_file=True, kind=visit["kind"], untrusted=bool(visit["untrusted"]))
    start.vouched = bool(visit["vouched"])
    start.validate_only = not visit.request.url.path.endswith("/confirm")
    call: Any = visit.api.imports.ImportSource()

    async def ask(request: pb.ImportSourceRequest) -> None:
        with suppress(asyncio.InvalidStateError):  # the call has failed, and reading from it says why
            await call.write(request)

    try:
        await ask(pb.ImportSourceRequest(start=start))
        while not (response := await call.read()).HasField("report"):
            if response.HasField("wanted"):
                async for data in body.stream():
                    await ask(pb.ImportSourceRequest(chunk=pb.FileChunk(data=data)))
                await ask(pb.ImportSourceRequest(files_sent=True))
        moved = {}
        for choice in visit.form.getlist("secret") if response.report.import_id else ():
            key, _, connector = str(choice).rpartition("=")
            await ask(pb.ImportSourceRequest(move=pb.SecretMove(name=key, connector=connector)))
            moved[key] = (await call.read()).moved
    except ClientDisconnect:
        raise HousekeyError("The upload was cut short; send it again.") from None
    finally:
        call.cancel()
    return await _report(visit, response.report, moved)


async def _report(visit: Visit, report: pb.ImportReport, moved: dict[str, pb.MovedSecret]) -> Response:
    groups: dict[tuple[bool, str], list[pb.SkippedItem]] = {}
    for each in report.skipped:
        groups.setdefault((not each.is_damage, each.reason), []).append(each)
    reasons = [
        {"reason": reason, "is_damage": not is_intended, "count": len(group)}
        | {"places": [f"{each.where}, line {each.line}" if each.line else each.where for each in group[:_SHOWN_PLACES]]}
        for (is_intended, reason), group in sorted(groups.items(), key=lambda each: each[0][0])[:_SHOWN_REASONS]
    ]
    outcomes = {name: {"destination": each.destination, "problem": each.problem} for name, each in moved.items()}
    report.ClearField("skipped")
    more = len(groups) - len(reasons)
    return await visit.part("import_report", report=report, reasons=reasons, more_reasons=more, moved=outcomes)


@route("POST /imports/folders")
async def keep_folder(visit: Visit) -> Response:
    await visit.api.imports.KeepFolder(pb.KeepFolderRequest(path=visit["path"], vouched=bool(visit["vouched"])))
    return done("It is kept in step, and will be read within a minute.")


@route("POST /imports/{id}/stop")
async def release_folder(visit: Visit) -> Response:
    await visit.api.imports.ReleaseFolder(pb.ReleaseFolderRequest(id=visit["id"]))
    return done("It is no longer kept in step. What it brought stays.")


@route("POST /imports/{id}/undo")
async def undo(visit: Visit) -> Response:
    undone = await visit.api.imports.UndoImport(pb.UndoImportRequest(id=visit["id"]), timeout=_UNDO_SECONDS)
    return done(f"Removed {undone.removed_count:,} items.")
