from functools import partial

from housekey.common.home import SYSTEM_OWNER
from housekey.common.service import Frame
from housekey.memory import tables
from housekey.memory.api import MemoryApi
from housekey.memory.forgetting import Planner
from housekey.memory.retrieval import word_index
from housekey.memory.retrieval.embedder import Embedder
from housekey.memory.retrieval.search import Search
from housekey.memory.run_api import RunMemoryApi
from housekey.memory.transfer import MemoryTransfer
from housekey.memory.upkeep.model_call import system_run
from housekey.memory.upkeep.nightly import Nightly
from housekey.memory.upkeep.sweeping import sweep_regularly
from housekey.v1.memory_pb2_grpc import add_MemoryServiceServicer_to_server
from housekey.v1.mentions_pb2_grpc import add_ForgettingServiceServicer_to_server
from housekey.v1.run_memory_pb2_grpc import add_RunMemoryServiceServicer_to_server
from housekey.v1.transfer_pb2_grpc import add_TransferServiceServicer_to_server


async def start(frame: Frame) -> None:
    database, settings = frame.database, frame.settings.memory
    embedder = Embedder(database, settings.embedding_model, frame.home.path)
    frame.cleanup.callback(embedder.close)
    search = Search(database, embedder)
    nightly = Nightly(database, embedder, search, settings, partial(system_run, frame.home, frame.peers))
    frame.jobs += [embedder.keep_up, nightly.keep_up, partial(sweep_regularly, database, settings.keep_conversations)]

    async def forget(_owner: str) -> None:
        search.drop_catalogs()
        await database.write(SYSTEM_OWNER, word_index.compact)

    frame.departures.more_tables.append(tables.word_index)
    frame.departures.after.append(forget)
    add_MemoryServiceServicer_to_server(MemoryApi(database, embedder, search, nightly), frame.server)
    add_ForgettingServiceServicer_to_server(Planner(database, embedder, search), frame.server)
    add_TransferServiceServicer_to_server(MemoryTransfer(database, embedder), frame.server)
    add_RunMemoryServiceServicer_to_server(RunMemoryApi(database, embedder, search, nightly), frame.server)
