"""The command's listing and the gateway's reader, joined in the test's own process."""

import tempfile
from collections import deque
from pathlib import Path

from housekey.gateway.imports.reader.sending import import_source
from housekey.gateway.imports.reader.spool import Spool
from housekey.user_data.source_listing import Listing
from housekey.v1 import imports_pb2 as pb
from housekey.v1.import_reader_pb2 import ReaderOrder


class Reading:
    """It stands in for the reader's pipe. With `store`, which takes ImportMemories' requests, it is `memory import`."""

    def __init__(self, path, zone="UTC", store=None, **options):
        self._listing = Listing(path, pb.ImportStart(memory_only=bool(store), **options))
        self._store, self._answers, self.items, self.uploaded = store, deque(), [], []
        with tempfile.TemporaryDirectory() as folder:
            order = ReaderOrder(start=self._listing.start, zone=zone)
            self.result = import_source(self, Spool(self, Path(folder)), order)
        self.report = self.result.report

    def send(self, response=None, create=None, items=None, memories=None):
        if create:
            self._answers.append(pb.CreateImportResponse(user="owner"))
        elif items:
            self.items += items.items
            self._answers.append(pb.ImportItemsResponse(results=[{"outcome": "ITEM_OUTCOME_ADDED"}] * len(items.items)))
        elif memories:
            self._answers.append(self._store(memories))
        elif response.HasField("wanted"):
            start = self._listing.start
            names = [file.name for folder in (start.source, *start.workspaces) for file in folder.files]
            self.uploaded += [names[number] for number in response.wanted.numbers]
            self._answers += self._listing.answer(response.wanted)

    def receive(self, kind):
        return self._answers.popleft()
