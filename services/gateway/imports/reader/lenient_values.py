"""Values from other programs' files, where any field may be missing or of another type."""

import json
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any

from housekey.common.errors import HousekeyError
from housekey.common.json_values import field_of
from housekey.common.rpc.messages import without_half_emoji
from housekey.common.times import parse_time

_TEXT_PARTS = ("", "text", "input_text", "output_text", "audio_transcription")


def text_at(value: Any, *keys: str) -> str:
    found = field_of(value, *keys)
    text = str(found) if isinstance(found, str | int | float) and not isinstance(found, bool) else ""
    return without_half_emoji(text)


def list_at(value: Any, *keys: str) -> list[Any]:
    return found if isinstance(found := field_of(value, *keys), list) else []


def dict_at(value: Any, *keys: str) -> dict[str, Any]:
    return found if isinstance(found := field_of(value, *keys), dict) else {}


def time_at(zone: tzinfo, value: Any, *keys: str) -> datetime | None:
    with suppress(HousekeyError):
        if (text := text_at(value, *keys)) and 1970 < (time := _in_utc(text) or parse_time(text, zone)).year < 9000:
            return time
    return None


def _in_utc(text: str) -> datetime | None:
    """As programs write it. An export has one for each message, and the general parser is slow."""
    with suppress(ValueError):
        return datetime.fromisoformat(text) if text.endswith("Z") else None
    return None


def decoded(text: Any) -> Any:
    """JSON within a string, or None."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(text, strict=False)
    return None


def said_in(content: Any) -> str:
    """The text of a message, which is a string or a list of parts."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(text_at(part))
        elif (text_at(part, "type") or text_at(part, "content_type")) in _TEXT_PARTS:
            texts.append(text_at(part, "text"))
    return "\n".join(filter(str.strip, texts)).strip()
