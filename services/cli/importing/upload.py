"""One call of ImportSource."""

from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from queue import SimpleQueue

from housekey.cli.gateway import Gateway
from housekey.cli.output import progress
from housekey.user_data.source_listing import Listing
from housekey.v1 import imports_pb2 as pb


class Upload:
    """It is made once the report has come. The call stays open for the owner's word on each key."""

    def __init__(self, gateway: Gateway, listing: Listing) -> None:
        self._outbox = SimpleQueue[Iterable[pb.ImportSourceRequest] | None]()
        self._outbox.put([pb.ImportSourceRequest(start=listing.start)])
        self._responses = gateway.imports.ImportSource(chain.from_iterable(iter(self._outbox.get, None)))
        with ExitStack() as cleanup:
            advance, shown = None, 0
            while not (response := next(self._responses)).HasField("report"):
                if response.HasField("wanted"):
                    self._outbox.put(listing.answer(response.wanted))
                    continue
                doing, done = "Reading" if listing.start.validate_only else "Importing", response.progress
                advance = advance or cleanup.enter_context(progress(doing, done.total_bytes, in_bytes=True))
                advance(done.read_bytes - shown)
                shown = done.read_bytes
        self.report: pb.ImportReport = response.report

    def move(self, secret: pb.FoundSecret, connector: str) -> pb.MovedSecret:
        self._outbox.put([pb.ImportSourceRequest(move=pb.SecretMove(name=secret.name, connector=connector))])
        moved: pb.MovedSecret = next(self._responses).moved
        return moved

    def close(self) -> None:
        self._outbox.put(None)
        self._responses.cancel()
