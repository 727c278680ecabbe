import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from housekey.cli.gateway import connect
from housekey.cli.output import show
from housekey.common.errors import HousekeyError
from housekey.formats.recordings import FETCH_SECONDS
from housekey.formats.stored_files import MAX_ATTACHED_BYTES
from housekey.v1.channels_pb2 import SetSpokenRepliesRequest
from housekey.v1.files_pb2 import SpeakRequest, TranscribeRequest

app = typer.Typer(help="Speech to text and back. The first use of each fetches a model.")


@app.command()
def transcribe(path: Annotated[Path, typer.Argument(help="A recording of up to five minutes.")]) -> None:
    """Print the words of a recording. Attach a longer one to a message."""
    if (path := path.expanduser()).stat().st_size > MAX_ATTACHED_BYTES:
        raise HousekeyError(f"A recording may have at most {MAX_ATTACHED_BYTES >> 20} MiB.")
    request = TranscribeRequest(name=path.name.encode(errors="replace").decode(), data=path.read_bytes())
    show(connect().files.Transcribe(request, timeout=FETCH_SECONDS).text)


@app.command()
def speak(text: str) -> None:
    """Write a text as speech, in Ogg Opus, to standard output."""
    if sys.stdout.isatty():
        raise HousekeyError("Send the sound to a file or a player, as with `> hello.ogg`.")
    sys.stdout.buffer.write(connect().files.Speak(SpeakRequest(text=text), timeout=FETCH_SECONDS).data)


@app.command()
def replies(
    pairing: Annotated[str, typer.Argument(help="A chat app, or a pairing's id.")], choice: Literal["on", "off"]
) -> None:
    """Choose whether a voice note in a chat also gets a spoken reply."""
    request = SetSpokenRepliesRequest(pairing=pairing, spoken_replies=choice == "on")
    connect().channels.SetSpokenReplies(request, timeout=FETCH_SECONDS)
    show(f"Spoken replies are {choice} for {pairing}.")
