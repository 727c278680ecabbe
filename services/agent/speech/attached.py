"""Transcribes a run's audio attachments before its first step. Each transcript becomes an attachment too."""

import time
from functools import partial

from housekey.agent.files.store import FileStore
from housekey.agent.runs.attachments import add_attachments, attachments_of, receiving
from housekey.agent.runs.journal import Journal
from housekey.agent.speech.transcriber import Transcriber
from housekey.common.database.engine import Row
from housekey.common.errors import HousekeyError
from housekey.formats.recordings import is_recording
from housekey.formats.stored_files import safe_name
from housekey.v1.runs_pb2 import Attachment

_SHOWN_CHARACTERS = 4000
_PROGRESS_SECONDS = 5


async def transcribe_attachments(
    transcriber: Transcriber, journal: Journal, store: FileStore, run: Row
) -> dict[str, str]:
    """Returns what to tell the model of each. One that fails does not fail the run."""
    attached = {each.name: each.content for each in await journal.database.read(partial(attachments_of, run))}
    recordings, data, next_time = list(filter(is_recording, attached)), {}, 0.0

    async def progress(name: str, text: str) -> None:
        nonlocal next_time
        if text.endswith("%"):
            if time.monotonic() < next_time:
                return
            next_time = time.monotonic() + _PROGRESS_SECONDS
        await journal.add_event(run, progress=f"{name}: {text}")

    if not recordings or await journal.has_begun(run):
        return {}
    for name in recordings:
        source, file = f"the recording {name}", safe_name(f"{name}.transcript.txt")
        try:
            if file not in attached:  # or else an earlier attempt made it
                await progress(name, "Transcribing")
                text = await transcriber.transcribe(
                    run.owner, name, attached[name], partial(progress, name), is_note=False
                )
                attached[file] = text.encode()
                async with receiving(store, run.owner, [Attachment(name=file, content=attached[file])]) as files:
                    await journal.change(run, partial(add_attachments, run=run, files=files))
        except HousekeyError as error:
            await progress(name, str(error))
            data[source] = f"There is no transcript. Tell the owner why: {error}"
        else:
            text = attached[file].decode(errors="replace")
            data[source] = text[:_SHOWN_CHARACTERS] + f"\n(The rest is in {file}.)" * (len(text) > _SHOWN_CHARACTERS)
    return data
