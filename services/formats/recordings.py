"""Which files are recordings, and how long one may be."""

# A note is transcribed while its sender waits, and an attachment as a part of its run.
MAX_NOTE_SECONDS, MAX_RECORDING_SECONDS = 5 * 60, 2 * 3600
MAX_SPOKEN_CHARACTERS = 1500
# How long a caller waits, since the first use fetches a model.
FETCH_SECONDS = 1800
_ENDINGS = (".aac", ".aiff", ".amr", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav", ".weba", ".wma")


def is_recording(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)
