from starlette.responses import Response

from housekey.gateway.console.visit import Pages, Visit, done
from housekey.v1 import feed_pb2 as pb
from housekey.v1.notices_pb2 import ListNoticesRequest, MarkNoticesReadRequest


async def items(visit: Visit) -> Response:
    request = pb.ListFeedItemsRequest(page_size=20, page_token=visit["page"], unread_only=visit["view"] == "unread")
    request.kind = pb.FEED_KIND_NOTE if visit["view"] == "notes" else pb.FEED_KIND_UNSPECIFIED
    return await visit.page("feed", listed=visit.api.feed.ListFeedItems(request))


async def notices(visit: Visit) -> Response:
    request = ListNoticesRequest(page_size=30, page_token=visit["page"], newest_first=True)
    return await visit.page("notices", listed=visit.api.notices.ListNotices(request))


async def mark_read(visit: Visit) -> Response:
    await visit.api.feed.MarkFeedRead(pb.MarkFeedReadRequest(ids=filter(None, [visit["id"]])))
    return done()


async def mark_notices_read(visit: Visit) -> Response:
    await visit.api.notices.MarkNoticesRead(MarkNoticesReadRequest(up_to_id=visit["up_to"]))
    return done()


async def remove(visit: Visit) -> Response:
    await visit.api.feed.DeleteFeedItem(pb.DeleteFeedItemRequest(id=visit["id"]))
    return done("Removed.")


PAGES: Pages = {
    "GET /feed": items,
    "GET /feed/notices": notices,
    "POST /feed/notices/read": mark_notices_read,
    "POST /feed/read": mark_read,
    "POST /feed/{id}/remove": remove,
}
