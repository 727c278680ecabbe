"""Fetches and builds what the tests need once, so that no test's time limit depends on the network."""

from pathlib import Path

from housekey.agent.sandboxes.docker_image import build_image, image_tag
from housekey.common.model_folders import folder_of
from housekey.common.programs.finding import ensure_program
from housekey.common.settings import DEFAULT_EMBEDDING_MODEL, DEFAULT_MULTILINGUAL_MODEL, DEFAULT_RERANKING_MODEL
from housekey.memory.retrieval.models import fetch
from tests.support.mail_servers import fetch_dovecot
from tests.support.programs import HELM, fetched
from tests.support.servers import find_engine
from tests.support.speech import piper_voice, whisper
from tests.support.synapse import synapse_python

if __name__ == "__main__":
    for name in ("opa", "nats-server", "bwrap", "llama-server"):
        ensure_program(name, print)
    fetch_dovecot()
    fetched("vault")
    for package in ("grpcurl", "docker-compose", HELM):
        fetched(package)
    for model in (DEFAULT_EMBEDDING_MODEL, DEFAULT_MULTILINGUAL_MODEL, DEFAULT_RERANKING_MODEL):
        fetch(model, folder_of(model, Path()))
    whisper()
    piper_voice()
    synapse_python()
    for kind in ("sandbox", "browser"):
        if (engine := find_engine()) and not engine.api.images(image_tag(engine.base_image, kind)):
            build_image(engine.api, engine.base_image, print, kind)
