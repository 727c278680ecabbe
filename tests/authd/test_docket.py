"""The queue before Sentinel, with a stub in its place whose answers the test holds back."""

import asyncio
from types import SimpleNamespace

from housekey.authd.allowance import MAX_OPEN_REQUESTS
from housekey.authd.proxy.docket import Docket
from housekey.v1 import decisions_pb2 as pb
from housekey.v1.vocabulary_pb2 import VERDICT_ALLOW, VERDICT_DENY


class Session:
    owner, book = "ana", SimpleNamespace(doubts=list)


async def decide(count, give_up=()):
    """Returns the verdicts, and the requests that Sentinel was asked about."""
    asked, was_asked, may_answer, session = [], asyncio.Event(), asyncio.Event(), Session()

    async def batch_decide(request):
        asked.extend(each.attempt for each in request.requests)
        was_asked.set()
        await may_answer.wait()
        return pb.BatchDecideResponse(decisions=[{"verdict": VERDICT_ALLOW} for _ in request.requests])

    docket = Docket(SimpleNamespace(as_owner=lambda *_: {}), SimpleNamespace(BatchDecide=batch_decide))
    abandoned = [asyncio.Event() for _ in range(count)]
    waits = asyncio.gather(*(docket.decide(session, pb.DecideRequest(attempt=n), abandoned[n]) for n in range(count)))
    await was_asked.wait()
    for number in give_up:
        abandoned[number].set()
    may_answer.set()
    return [each.verdict for each in await waits], asked


def test_a_request_whose_client_has_gone_is_not_judged():
    assert asyncio.run(decide(4, give_up=[2])) == ([VERDICT_ALLOW] * 2 + [VERDICT_DENY, VERDICT_ALLOW], [0, 1, 3])


def test_the_queue_has_an_end():
    verdicts, _ = asyncio.run(decide(MAX_OPEN_REQUESTS + 5))
    assert verdicts == [VERDICT_ALLOW] * MAX_OPEN_REQUESTS + [VERDICT_DENY] * 5
