"""A real Whisper model, and recordings. Piper spoke `note.ogg`, in its public-domain LJ Speech voice."""

import asyncio
import io
import os
import subprocess
import sys
import tempfile
import wave
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download

from housekey.agent.sandboxes.host_libraries import fetch_libraries, libraries_folder
from housekey.agent.speech.fetching import WHISPER, prepare_voice
from housekey.common.home import cache_folder
from housekey.common.settings import Speech

NOTE = Path(__file__).with_name("note.ogg").read_bytes()
WORDS = "what the weather will be like"


def speech_libraries():
    if not (folder := libraries_folder(*WHISPER)).exists():
        fetch_libraries(*WHISPER, folder)
    return folder


def on_speech_libraries(*arguments, stdin=b""):
    environment = {"PYTHONPATH": str(speech_libraries())}
    command = [sys.executable, "-P", "-S", *arguments]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True, env=environment).stdout


def whisper(size="tiny"):
    """Made from OpenAI's own files, since a mirror of the hub may lack the converted ones."""
    if not (folder := cache_folder() / "models" / f"converted-whisper-{size}").exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as source:
            for name in ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors"):
                hf_hub_download(f"openai/whisper-{size}", name, local_dir=source, token=False)
            on_speech_libraries(Path(__file__).with_name("convert_whisper.py"), source, f"{source}/converted")
            with suppress(OSError):  # another worker was quicker
                os.rename(f"{source}/converted", folder)
    return folder


def piper_voice():
    return asyncio.run(prepare_voice(Speech().voice, Path()))[1]


def samples_of_the_note():
    """16 bits each, 8,000 a second."""
    program = """if True:
        import av, io, sys
        resampler = av.AudioResampler("s16", "mono", 8000)
        for frame in av.open(io.BytesIO(sys.stdin.buffer.read())).decode(audio=0):
            sys.stdout.buffer.writelines(each.to_ndarray().tobytes() for each in resampler.resample(frame))"""
    return on_speech_libraries("-c", program, stdin=NOTE)


def silence(seconds):
    return bytes(2 * 8000 * seconds)


def as_wav(samples):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(samples)
    return file.getvalue()
