"""The program in the sandbox, which sees only the speech libraries and the model whose folder is its argument.

It reads recordings, each after its size in bytes and the most seconds that it may last. For each it writes lines of
JSON: Whisper's segments, with `percent`, and last `end`, which is "done", "broken" or "long".
"""

import io
import json
import struct
import sys
from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from faster_whisper import WhisperModel
from numpy.typing import NDArray

_RATE = 16_000
# Whisper's features of a whole hour would take gigabytes.
_PIECE_SECONDS, _PAUSE_SEARCH_SECONDS = 300, 10


def _decoded(recording: bytes, max_seconds: int) -> NDArray[np.int16]:
    """It stops just past the limit, whatever length the file claims."""
    samples, resampler = bytearray(), av.AudioResampler("s16", "mono", _RATE)
    with av.open(io.BytesIO(recording)) as container:
        for frame in container.decode(audio=0):
            samples += b"".join(each.to_ndarray().tobytes() for each in resampler.resample(frame))
            if len(samples) > 2 * _RATE * max_seconds:
                break
    return np.frombuffer(samples, np.int16)


def _pieces(samples: NDArray[np.int16]) -> Iterator[tuple[int, int]]:
    """Each ends in the quietest tenth of a second near its limit, so that no word is cut."""
    start, tenth = 0, _RATE // 10
    while (end := start + _PIECE_SECONDS * _RATE) < len(samples):
        first = end - _PAUSE_SEARCH_SECONDS * _RATE
        loudness = samples[first:end].astype(np.float32).reshape(-1, tenth).std(axis=1)
        yield start, (start := first + int(loudness.argmin()) * tenth + tenth // 2)
    yield start, len(samples)


def _transcribe(model: WhisperModel, recording: bytes, max_seconds: int) -> str:
    try:
        samples = _decoded(recording, max_seconds)
    except (av.FFmpegError, IndexError, ValueError):  # IndexError: it has no sound track
        return "broken"
    if not 0 < len(samples) <= _RATE * max_seconds:
        return "long" if len(samples) else "broken"
    for start, end in _pieces(samples):
        # Whisper invents words for silence, so it is given only what a detector takes for a voice.
        segments, _ = model.transcribe(
            samples[start:end].astype(np.float32) / 32768,
            vad_filter=True,
            temperature=0,
            condition_on_previous_text=False,
        )
        for each in segments:
            percent = int(100 * (start + each.end * _RATE) / len(samples))
            _say(
                text=each.text, avg_logprob=each.avg_logprob, compression_ratio=each.compression_ratio, percent=percent
            )
    return "done"


def _say(**line: Any) -> None:
    print(json.dumps(line), flush=True)


def main() -> None:
    model = WhisperModel(sys.argv[1], device="cpu", compute_type="int8", local_files_only=True)
    while head := sys.stdin.buffer.read(8):
        size, max_seconds = struct.unpack("!II", head)
        _say(end=_transcribe(model, sys.stdin.buffer.read(size), max_seconds))


if __name__ == "__main__":
    main()
