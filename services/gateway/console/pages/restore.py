from starlette.responses import Response

from housekey.gateway.console.visit import Pages, Visit, done
from housekey.v1.restores_pb2 import ConfirmRestoreRequest


async def review(visit: Visit) -> Response:
    return await visit.page("restore")


async def confirm(visit: Visit) -> Response:
    await visit.api.restores.ConfirmRestore(ConfirmRestoreRequest())
    return done("Confirmed. All that waited is in force again.", "/")


PAGES: Pages = {"GET /restore": review, "POST /restore/confirm": confirm}
