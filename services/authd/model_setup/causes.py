"""Finds the cause in a provider's error, however it is wrapped."""

from typing import Any

from housekey.authd.model_setup.server import Answer, ModelServer, field_of, parsed

_MAX_DEPTH = 10


def cause_in(error: Any) -> str:
    """Gemini wraps its error in a list. OpenRouter has that of the provider behind it, as text, in `metadata.raw`."""
    cause = ""
    for _ in range(_MAX_DEPTH):
        if isinstance(error, str):
            cause, error = error, parsed(error)
        elif isinstance(error, list) and error:
            error = error[0]
        elif isinstance(error, dict):
            inner = (error.get(name) for name in ("error", "message", "detail", "msg"))
            error = next((each for each in (field_of(error, "metadata", "raw"), *inner) if _has_words(each)), None)
    return "It sent a web page." if cause.lstrip().startswith("<") else cause


def _has_words(value: Any) -> bool:
    return bool(value) and isinstance(value, str | list | dict)


def cause_of_answer(answer: Answer) -> str:
    return cause_in(answer.body.decode(errors="replace"))


def described(server: ModelServer, status: int, cause: str) -> str:
    """What the server did, to follow its name. Only a 401 is surely about the key: a 403 may be about the model."""
    if status == 401:
        deed = "did not accept the key" if server.has_key else "needs a key"
    else:
        deed = "answered with a redirect" if 300 <= status < 400 else f"answered HTTP {status}"
    words = server.quoted(cause)
    return f"{deed}: {words}{'' if words.endswith(('.', '!', '?', '…')) else '.'}" if words else f"{deed}."
