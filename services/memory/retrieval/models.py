"""A small model's life: it is fetched on first need, loaded, and unloaded when idle."""

import asyncio
import ctypes
import fcntl
import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from housekey.common.errors import StateError
from housekey.common.model_folders import folder_of, is_hub_name
from housekey.common.settings import DEFAULT_EMBEDDING_MODEL, DEFAULT_MULTILINGUAL_MODEL, DEFAULT_RERANKING_MODEL
from housekey.formats.language import detection
from housekey.memory.retrieval.encoder import GRAPHS, TOKENIZER, find_graph

log = logging.getLogger(__name__)
RETRY_SECONDS = 600
_IDLE_SECONDS = 900
_REVISIONS = {
    DEFAULT_EMBEDDING_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9",
    DEFAULT_MULTILINGUAL_MODEL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    DEFAULT_RERANKING_MODEL: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
}
# Their makers' own weights, which every mirror of the hub has.
_ALWAYS_CONVERTED = (DEFAULT_MULTILINGUAL_MODEL, DEFAULT_RERANKING_MODEL)
_WEIGHTS = "model.safetensors"


def fetch(model: str, folder: Path) -> None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    def download(name: str) -> bool:
        revision = _REVISIONS.get(model)
        with suppress(RemoteEntryNotFoundError):
            # With no network this fails at once and names the cause. The download would try for over 20 seconds.
            get_hf_file_metadata(hf_hub_url(model, name, revision=revision), token=False)
            return bool(hf_hub_download(model, name, revision=revision, local_dir=folder, token=False))
        return False

    disable_progress_bars()
    folder.mkdir(parents=True, exist_ok=True)
    # Several homes may share the cache.
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if find_graph(folder):
            return
        if not download(TOKENIZER):
            raise StateError(f"it has no {TOKENIZER}")
        if model in _ALWAYS_CONVERTED or not any(map(download, GRAPHS)):
            if not all(map(download, ("config.json", _WEIGHTS))):
                raise StateError(f"it has no ONNX file, and no {_WEIGHTS}")
            _convert(folder)


def _convert(folder: Path) -> None:
    partial = folder / "model.partial"
    command = [sys.executable, "-P", "-m", "housekey.memory.retrieval.conversion", str(folder), str(partial)]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        raise StateError(done.stderr.strip().rpartition("\n")[2] or "its conversion was stopped")
    partial.replace(folder / GRAPHS[-1])
    (folder / _WEIGHTS).unlink()


class Model[T]:
    """An empty name means none."""

    def __init__(self, name: str, home: Path, load: Callable[[Path], T], on_load: Callable[[], None] | None = None):
        self.name, self._folder, self._make, self._on_load = name, folder_of(name, home), load, on_load
        self._loading: Future[T | None] | None = None
        self._load_time, self._use_time, self._problem = 0.0, 0.0, ""

    async def get(self, patience: float | None) -> T | None:
        """Waits for the first download until `patience` seconds after it began, and not at all for a second try."""
        if not self.name:
            return None
        self._use_time = time.monotonic()
        is_due = self._problem and self._use_time > self._load_time + RETRY_SECONDS
        if self._loading is None or (is_due and self._loading.done()):
            self._loading, self._load_time = Future(), self._use_time
            if on_load := self._on_load:
                asyncio.wrap_future(self._loading).add_done_callback(lambda _: on_load())
            # A daemon, since a download cannot be interrupted and must not hold up a stop.
            threading.Thread(target=self._load, args=(self._loading,), daemon=True).start()
        loading = self._loading
        if not loading.done() and not (self._problem and self._is_away()):
            left = None if patience is None or not self._is_away() else self._load_time + patience - time.monotonic()
            await asyncio.wait([asyncio.wrap_future(loading)], timeout=left)
        return loading.result() if loading.done() else None

    async def problem(self, is_needed: bool = True) -> str:
        """Why it cannot be used for now. Asking starts no download, and loads only a folder that the operator named."""
        if self._is_away() and not self._problem and (is_needed or self._loading):
            return (
                f"{self.name} is {'being fetched' if self._loading else 'not here yet, and is fetched on first need'}"
            )
        if not is_hub_name(self.name):
            await self.get(0)
        return self._problem

    def unload_if_idle(self, seconds: float) -> None:
        """Whoever still works with it keeps it until they are done."""
        if (
            self._loading
            and self._loading.done()
            and not self._problem
            and time.monotonic() >= self._use_time + seconds
        ):
            self._loading = None

    def _is_away(self) -> bool:
        return is_hub_name(self.name) and not find_graph(self._folder)

    def _load(self, loading: Future[T | None]) -> None:
        step = "fetched"
        try:
            if self._is_away():
                fetch(self.name, self._folder)
            step = "loaded"
            made, self._problem = self._make(self._folder), ""
            loading.set_result(made)
        except Exception as error:  # the hub's client, the tokenizer and ONNX each have errors of their own
            cause = str(error) if isinstance(error, StateError) else f"{type(error).__name__}: {error}"
            self._problem = f"{self.name} could not be {step} ({' '.join(cause.split())[:300]})"
            log.warning("Memory is searched without a model: %s", self._problem)
            loading.set_result(None)
        _give_back_memory()


def _give_back_memory() -> None:
    """glibc keeps what was freed, unless it is asked."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


async def unload_when_idle(models: Sequence[Model[Any]]) -> None:
    while True:
        await asyncio.sleep(_IDLE_SECONDS / 3)
        for model in models:
            model.unload_if_idle(_IDLE_SECONDS)
        detection.unload_if_idle(_IDLE_SECONDS)
        await asyncio.to_thread(_give_back_memory)
