from functools import partial

from housekey.common.home import SYSTEM_OWNER
from housekey.common.service import Service
from housekey.common.settings import DEFAULT_MULTILINGUAL_MODEL, DEFAULT_RERANKING_MODEL
from housekey.memory import tables
from housekey.memory.api import MemoryApi
from housekey.memory.forgetting import Planner
from housekey.memory.listing import sort_older_records
from housekey.memory.retrieval import word_index
from housekey.memory.retrieval.embedder import Embedder
from housekey.memory.retrieval.models import Model, unload_when_idle
from housekey.memory.retrieval.reindexing import reindex_regularly
from housekey.memory.retrieval.reranker import Reranker
from housekey.memory.retrieval.search import Search
from housekey.memory.run_api import RunMemoryApi
from housekey.memory.transfer import MemoryTransfer
from housekey.memory.upkeep.model_call import system_run
from housekey.memory.upkeep.nightly import Nightly
from housekey.memory.upkeep.sweeping import sweep_regularly
from housekey.user_data.zones import ZoneCopy
from housekey.v1.household_pb2_grpc import add_ZoneServiceServicer_to_server
from housekey.v1.memory_pb2_grpc import add_MemoryServiceServicer_to_server
from housekey.v1.mentions_pb2_grpc import add_ForgettingServiceServicer_to_server
from housekey.v1.run_memory_pb2_grpc import add_RunMemoryServiceServicer_to_server
from housekey.v1.transfer_pb2_grpc import add_TransferServiceServicer_to_server


async def start(service: Service) -> None:
    database, settings = service.database, service.settings.memory
    multilingual = settings.beside_embedding_model(settings.multilingual_model, DEFAULT_MULTILINGUAL_MODEL)
    reranking = settings.beside_embedding_model(settings.reranking_model, DEFAULT_RERANKING_MODEL)
    embedder = Embedder(database, settings.embedding_model, service.home.path, multilingual)
    reranker = Model(reranking, service.home.path, Reranker)
    service.cleanup.callback(embedder.close)
    search = Search(database, embedder, reranker if reranking else None)
    nightly = Nightly(database, embedder, search, settings, partial(system_run, service.home, service.peers))
    service.jobs += [embedder.keep_up, nightly.keep_up, partial(sweep_regularly, database, settings.keep_conversations)]
    service.jobs.append(partial(sort_older_records, database))
    service.jobs.append(partial(reindex_regularly, database, embedder.wake))
    service.jobs.append(partial(unload_when_idle, [*embedder.models.values(), reranker]))

    async def forget(_owner: str) -> None:
        search.drop_catalogs()
        await database.write(SYSTEM_OWNER, word_index.compact)

    service.user_deletion.more_tables.append(tables.word_index)
    service.user_deletion.after.append(forget)
    add_ZoneServiceServicer_to_server(ZoneCopy(service.database), service.server)
    add_MemoryServiceServicer_to_server(MemoryApi(database, embedder, search, nightly), service.server)
    add_ForgettingServiceServicer_to_server(Planner(database, embedder, search), service.server)
    add_TransferServiceServicer_to_server(MemoryTransfer(database, embedder), service.server)
    add_RunMemoryServiceServicer_to_server(RunMemoryApi(database, embedder, search, nightly), service.server)
