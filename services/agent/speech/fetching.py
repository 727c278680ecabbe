"""faster-whisper, Piper and their models, which are fetched on first use."""

import asyncio
import re
from pathlib import Path

from housekey.agent.sandboxes.backend import Progress
from housekey.agent.sandboxes.host_libraries import fetch_libraries, libraries_folder
from housekey.common.errors import StateError
from housekey.common.model_folders import folder_of, is_hub_name

WHISPER, PIPER = ("speech", "faster-whisper"), ("voice", "Piper")
_OF_A_MODEL, _OF_A_VOICE = ("config.json", "tokenizer.json", "vocabulary.*", "model.bin"), ("*.onnx", "*.onnx.json")
_VOICES, _VOICE_NAME = "rhasspy/piper-voices", re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w{1,60})-([a-z_]{1,20})")
_FETCHING = {WHISPER: asyncio.Lock(), PIPER: asyncio.Lock()}


async def prepare_whisper(model: str, home: Path, progress: Progress) -> tuple[Path, Path]:
    """Returns the folders of the libraries and of the model."""
    folder = folder_of(model, home)
    async with _FETCHING[WHISPER]:
        if _lacking_in(folder, _OF_A_MODEL) and is_hub_name(model):
            await progress(f"Fetching the speech model {model}, once")
            await asyncio.to_thread(_fetch, model, model, folder, [*_OF_A_MODEL, "preprocessor_config.json"])
        if lacking := _lacking_in(folder, _OF_A_MODEL):
            raise StateError(f"The speech model {model} has no {lacking}; speech.model must be one for faster-whisper.")
        if not (libraries := libraries_folder(*WHISPER)).exists():
            await progress("Fetching faster-whisper, once")
            await asyncio.to_thread(fetch_libraries, *WHISPER, libraries)
    return libraries, folder.resolve()


async def prepare_voice(voice: str, home: Path) -> tuple[Path, Path]:
    """Returns the folders of the libraries and of the voice."""
    async with _FETCHING[PIPER]:
        if named := _VOICE_NAME.fullmatch(voice):
            place, voices = "/".join(named.group(2, 1, 3, 4)), folder_of(_VOICES, home)
            if _lacking_in(folder := voices / place, _OF_A_VOICE):
                await asyncio.to_thread(_fetch, voice, _VOICES, voices, [f"{place}/{each}" for each in _OF_A_VOICE])
        else:
            folder = folder_of(voice, home)
        if _lacking_in(folder, _OF_A_VOICE):
            raise StateError(f"There is no voice {voice}; speech.voice must be one of Piper's, or a folder with one.")
        if not (libraries := libraries_folder(*PIPER)).exists():
            await asyncio.to_thread(fetch_libraries, *PIPER, libraries)
    return libraries, folder.resolve()


def _lacking_in(folder: Path, needed: tuple[str, ...]) -> str:
    return next((name for name in needed if not any(folder.glob(name))), "")


def _fetch(name: str, repository: str, folder: Path, patterns: list[str]) -> None:
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(repository, local_dir=folder, allow_patterns=patterns, token=False)
    except Exception as error:  # those of the hub and of its HTTP library share no base class
        cause = " ".join(str(error).split())[:200]
        raise StateError(f"The speech model {name} could not be fetched ({cause}).") from None
    for each in folder.rglob("*"):  # the sandbox may be another user
        each.chmod(0o755 if each.is_dir() else 0o644)
    if folder.exists():
        folder.chmod(0o755)
