"""What went wrong with a call to a model, in words for the owner, and what may be done about it."""

import html
import re
from typing import Literal

from pydantic_ai import exceptions

from housekey.formats.provider_errors import NEEDS_RESPONSES, cause_in
from housekey.v1.vocabulary_pb2 import Model

type Kind = Literal[
    "lasting",
    "passing",  # the same request may work in a moment
    "rate-limited",
    "unreachable",
    "silent",
    "empty",
    "rejected",  # the provider found fault with what was sent
    "too-long",
    "needs-responses",
]

_PASSING = (
    exceptions.ModelUnavailableError,
    exceptions.ModelServerError,
    exceptions.ModelConnectionError,
    exceptions.ModelEmptyResponseError,
)
# The library knows OpenAI's and OpenRouter's words. These are llama.cpp's, LM Studio's, Gemini's and others'.
_TOO_LONG = re.compile(
    r"exceed_context_size|context (the )?overflow|n_keep|prompt is too long|maximum prompt length|input token count"
    r"|exceeds?\b[^.]{0,60}\bcontext (size|length|window)|context (size|length|window)[^.]{0,30}(exceeded|of only)",
    re.I,
)
_WINDOW = re.compile(r"(?:n_ctx|context size|context length (?:is|of only))\W{1,4}(\d{4,8})\b", re.I)
_WAIT = re.compile(
    r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )((?:\d{1,6}(?:\.\d+)? ?[a-z]{1,12} ?){1,3})", re.I
)
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
_MAX_SEARCHED = 20_000


class ModelError(Exception):
    """One sentence for the owner."""

    def __init__(self, sentence: str, kind: Kind = "lasting") -> None:
        super().__init__(sentence)
        self.kind = kind
        # Housekey refused it, so no other model would fare better.
        self.is_denial = False
        # What the provider said of how long to wait, and of its window.
        self.retry_after, self.window = 0.0, 0


def failure_of(model: Model, cause: Exception) -> ModelError:
    body = getattr(cause, "body", None)
    if isinstance(body, dict) and "verdict" in body:
        sentence = f"The request to the model was refused: {body.get('detail')}"
        error = ModelError(sentence, "passing" if body.get("is_transient") is True else "lasting")
        error.is_denial = True
        return error
    status = cause.status_code if isinstance(cause, exceptions.ModelHTTPError) else 0
    if (
        status == 502
        and isinstance(body, str)
        and (page := re.search(r"<p>(.{0,1000})</p>", body[:_MAX_SEARCHED], re.S))
    ):
        reason = one_line(html.unescape(page[1]))
        return ModelError(f"The model at {model.base_url} cannot be reached ({reason}).", "unreachable")

    said = f"{body} {cause}"[:_MAX_SEARCHED]
    error = ModelError(
        _sentence(model, status, one_line(cause_in(body) or body or cause)), _kind_of(cause, status, said)
    )
    error.retry_after = getattr(cause, "retry_after", None) or _wait_in(said)
    error.window = int(found[1]) if error.kind == "too-long" and (found := _WINDOW.search(said)) else 0
    return error


def _sentence(model: Model, status: int, cause: str) -> str:
    if status == 401 and model.is_shared:
        return f"The shared model at {model.base_url} did not accept its key; the operator must replace it."
    if status == 401:
        role = "" if model.role == "default" else f" --as {model.role}"
        mend = f"set another with `housekey model set --key-stdin{role}`"
        return f"The model at {model.base_url} did not accept the key (HTTP 401: {cause.rstrip('.')}); {mend}."
    outcome = f"answered HTTP {status}" if status else "failed"
    return (
        f"The model {model.name} at {model.base_url} {outcome}: {cause}{'' if cause.endswith(('.', '!', '?')) else '.'}"
    )


def _kind_of(cause: Exception, status: int, said: str) -> Kind:
    if isinstance(cause, exceptions.ModelRateLimitError):
        return "rate-limited"
    if isinstance(cause, exceptions.ModelContextWindowExceededError) or (status != 429 and _TOO_LONG.search(said)):
        return "too-long"
    if status in (400, 404) and NEEDS_RESPONSES.search(said):
        return "needs-responses"
    # llama.cpp answers a picture that it cannot take with a 500.
    if status in (400, 413, 415, 422) or "not supported" in said:
        return "rejected"
    # Gemini's message for a limit by the minute speaks of a quota, as for an empty account, but names a wait.
    if status == 429 and _wait_in(said):
        return "rate-limited"
    return "passing" if isinstance(cause, _PASSING) else "lasting"


def _wait_in(said: str) -> float:
    """Such as "retryDelay": "41s", "try again in 1m2.5s" or "retry after 41 seconds"."""
    return max((_seconds_in(found) for found in _WAIT.findall(said)), default=0)


def _seconds_in(duration: str) -> float:
    parts = re.findall(r"(?<![\d.])([\d.]++) ?(ms|mil|s|m|h)", duration.lower())
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def one_line(value: object) -> str:
    return " ".join(str(value)[:_MAX_SEARCHED].encode(errors="replace").decode().split())[:400]
