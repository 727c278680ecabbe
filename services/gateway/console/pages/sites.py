from starlette.responses import Response

from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import sites_pb2 as pb
from housekey.v1.live_browser_pb2 import TakeOverBrowserRequest


@route("GET /sites")
async def listing(visit: Visit) -> Response:
    return await visit.page("sites", listed=visit.api.sites.ListSites(pb.ListSitesRequest(page_token=visit["page"])))


@route("POST /sites")
async def add(visit: Visit) -> Response:
    request = pb.SetSiteRequest(host=visit["host"], user=visit["user"], password=visit.text("password"))
    return done(f"Stored {(await visit.api.sites.SetSite(request)).site.host}.")


@route("POST /sites/open")
async def sign_in_by_hand(visit: Visit) -> Response:
    opened = await visit.api.browsers.TakeOverBrowser(TakeOverBrowserRequest(site=visit["host"]), timeout=PATIENT)
    return done(location=f"/browser/{opened.browser.id}")


@route("POST /sites/remove")
async def remove(visit: Visit) -> Response:
    await visit.api.sites.DeleteSite(pb.DeleteSiteRequest(host=visit["host"]))
    return done("Removed.")
