"""How soon ten seconds of speech are text once the model is loaded, and how long an attached meeting takes.

The speech is one synthetic sentence, repeated. It exits with 1 past the target.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from housekey.common.programs.finding import ensure_program
from housekey.v1.files_pb2 import TranscribeRequest
from housekey.v1.runs_pb2 import Attachment, CreateRunRequest, WatchRunRequest
from tests.support.model import Model
from tests.support.speech import NOTE, WORDS, as_wav, on_speech_libraries, samples_of_the_note, whisper
from tests.support.stack import Stack

TARGET_SECONDS = 5
REPEAT = """
import av, io, sys
note, end = sys.stdin.buffer.read(), 0
with av.open(sys.stdout.buffer, "w", "ogg") as meeting:
    sound = meeting.add_stream_from_template(av.open(io.BytesIO(note)).streams[0])
    while end < int(sys.argv[1]) * 60 * 48000:
        for packet in filter(lambda each: each.size, av.open(io.BytesIO(note)).demux()):
            packet.stream, packet.pts, packet.dts, end = sound, end, end, end + 960
            meeting.mux(packet)
"""


def time_note(stack: Stack, recording: bytes) -> float:
    began = time.monotonic()
    assert WORDS in stack.gateway.files.Transcribe(TranscribeRequest(data=recording, is_own=True), timeout=600).text
    return time.monotonic() - began


def time_meeting(stack: Stack, minutes: int) -> None:
    meeting = Attachment(name="meeting.ogg", content=on_speech_libraries("-c", REPEAT, str(minutes), stdin=NOTE))
    with Model() as model:
        model.use_in(stack)
        model.moves.append("Done.")
        began = time.monotonic()
        run = stack.gateway.runs.CreateRun(CreateRunRequest(prompt="Sum it up.", attachments=[meeting])).run
        for each in stack.gateway.runs.WatchRun(WatchRunRequest(id=run.id), timeout=None):
            if said := each.event.progress or each.event.attachment:
                print(f"{time.monotonic() - began:6.0f} s  {said}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base", help="a size of Whisper")
    parser.add_argument("--minutes", type=int, default=0, help="of the meeting")
    options = parser.parse_args()
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    recording = as_wav((samples_of_the_note() * 2)[: 10 * 2 * 8000])
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder), programs, {"speech": {"model": str(whisper(options.model))}})
        try:
            print(f"ten seconds, with loading the model: {time_note(stack.up(), recording):.1f} s")
            seconds = statistics.median(time_note(stack, recording) for _ in range(5))
            print(f"ten seconds, once it is loaded: {seconds:.1f} s", flush=True)
            if options.minutes:
                time_meeting(stack, options.minutes)
        finally:
            stack.down()
    raise SystemExit(0 if seconds <= TARGET_SECONDS else "Past the target.")


if __name__ == "__main__":
    main()
