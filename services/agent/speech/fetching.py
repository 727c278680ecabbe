"""faster-whisper and its model, which are fetched on first use."""

import asyncio
from pathlib import Path

from housekey.agent.sandboxes.backend import Progress
from housekey.agent.sandboxes.host_libraries import fetch_libraries, libraries_folder
from housekey.common.errors import StateError
from housekey.common.model_folders import folder_of, is_hub_name

LIBRARIES = ("speech", "faster-whisper")
_NEEDED = ("config.json", "tokenizer.json", "vocabulary.*", "model.bin")


async def prepare(model: str, home: Path, progress: Progress) -> tuple[Path, Path]:
    """Returns the folders of the libraries and of the model."""
    libraries, folder = libraries_folder(*LIBRARIES), folder_of(model, home)
    if _lacking_in(folder) and is_hub_name(model):
        await progress(f"Fetching the speech model {model}, once")
        await asyncio.to_thread(_fetch_model, model, folder)
    if lacking := _lacking_in(folder):
        raise StateError(f"The speech model {model} has no {lacking}; speech.model must be one for faster-whisper.")
    if not libraries.exists():
        await progress("Fetching faster-whisper, once")
        await asyncio.to_thread(fetch_libraries, *LIBRARIES, libraries)
    return libraries, folder.resolve()


def _lacking_in(folder: Path) -> str:
    return next((name for name in _NEEDED if not any(folder.glob(name))), "")


def _fetch_model(model: str, folder: Path) -> None:
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(model, local_dir=folder, allow_patterns=[*_NEEDED, "preprocessor_config.json"], token=False)
    except Exception as error:  # those of the hub and of its HTTP library share no base class
        cause = " ".join(str(error).split())[:200]
        raise StateError(f"The speech model {model} could not be fetched ({cause}).") from None
    for each in (folder, *folder.iterdir()):  # the sandbox may be another user
        each.chmod(0o755 if each.is_dir() else 0o644)
