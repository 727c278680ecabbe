"""Jinja, and the filters of the templates. They see messages as plain values, with enums as words."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from google.protobuf.message import Message
from markupsafe import Markup

from housekey.common.rpc.messages import to_plain
from housekey.formats.connect_requests import connect_request_in
from housekey.formats.recordings import MAX_NOTE_SECONDS
from housekey.formats.stored_files import media_type_of, size_in_words
from housekey.gateway.console import advice, hostile_text
from housekey.gateway.console.guards import PICTURE_TYPES
from housekey.gateway.console.routine_form import CRON_DAYS, time_of_day
from housekey.gateway.console.steps import tool_words

_FOLDER = Path(__file__).parent
_TONES = {
    "good": (
        "in-use",
        "allow",
        "approved",
        "sent",
        "succeeded",
        "done",
        "delivered",
        "active",
        "accepted",
        "ok",
        "confirmed",
    ),
    "wait": (
        "ask",
        "pending",
        "parked",
        "write",
        "proposed",
        "paused",
        "untrusted",
        "hand-off",
        "unknown",
        "sensitive",
        "new",
        "changed",
    ),
    "bad": ("deny", "denied", "failed", "critical", "rejected", "failure", "overdue", "problem"),
    "busy": ("running", "queued", "fired", "sending"),
}


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return to_plain(value)
    is_list = isinstance(value, Sequence) and not isinstance(value, str | tuple)
    return [_plain(each) for each in value] if is_list else value


def _time(written: str | None, style: str = "") -> Markup:
    """The browser rewrites it in its own language, and the user's zone."""
    if not written:
        return Markup()
    moment = datetime.fromisoformat(written)
    template = Markup('<time datetime="{}" data-style="{}">{}</time>')
    return template.format(moment.isoformat(timespec="milliseconds"), style, f"{moment:%Y-%m-%d %H:%M %Z}")


def _trigger(written: str) -> str:
    if written.startswith("cron ") and (plain := time_of_day(written.removeprefix("cron "))):
        return f"{CRON_DAYS[plain[0]]} at {plain[1]}"
    return written[:1].upper() + written[1:]


def _dollars(amount: float, is_estimate: object = False) -> str:
    if 0 < amount < 0.001:
        return "about $0.001" if is_estimate else "under $0.001"
    return f"{'about ' if is_estimate and amount else ''}${amount:,.{3 if 0 < amount < 0.1 else 2}f}"


def _arguments(written: str) -> str:
    try:
        values = json.loads(written)
        return "\n".join(str(value) if len(values) == 1 else f"{key}: {value}" for key, value in values.items())
    except (ValueError, AttributeError, RecursionError):
        return written


def _steps(events: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Pieces of text are joined, and each tool's result goes with its call."""
    steps: list[dict[str, Any]] = []
    calls: dict[str, dict[str, Any]] = {}
    for event in map(dict, events):
        if "text" in event and steps and "text" in steps[-1]:
            steps[-1]["text"] += event["text"]
        elif "tool_result" in event:
            calls.get(event["tool_result"]["call_id"], {})["result"] = event["tool_result"]
        else:
            steps.append(event)
            calls |= {event["tool_call"]["id"]: event} if "tool_call" in event else {}
    return steps


def _with(parameters: Mapping[str, str], **changes: str) -> str:
    return "?" + urlencode({name: value for name, value in {**parameters, **changes}.items() if value})


def _qr_code(text: str) -> Markup:
    import segno

    return Markup(
        segno.make(text).svg_inline(omitsize=True, light="#fff", svgclass="qr", title="The link as a QR code")
    )


@cache
def _static(name: str) -> str:
    return f"/static/{name}?{hashlib.sha256((_FOLDER / 'static' / name).read_bytes()).hexdigest()[:8]}"


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals |= {"static": _static, "cron_days": CRON_DAYS, "picture_types": PICTURE_TYPES}
_environment.globals["max_note_seconds"] = MAX_NOTE_SECONDS
_environment.filters |= {
    "advice": advice.as_html,
    "advice_text": advice.as_text,
    "arguments": _arguments,
    "media_type": media_type_of,
    "tool_words": tool_words,
    "connect_request": connect_request_in,
    "count_in": lambda text: int(text) if re.fullmatch(r"[0-9]{1,12}", str(text)) else 0,
    "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
    "dollars": _dollars,
    "exact": hostile_text.exact,
    "link": hostile_text.link,
    "markdown": hostile_text.markdown,
    "qr_code": _qr_code,
    "size": size_in_words,
    "steps": _steps,
    "thousands": "{:,}".format,
    "time": _time,
    "tone": lambda word: next((tone for tone, words in _TONES.items() if word in words), ""),
    "trigger": _trigger,
    "with": _with,
}


def render(template: str, /, **values: Any) -> str:
    page = _environment.get_template(f"{template}.html").render({name: _plain(each) for name, each in values.items()})
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    return page.encode(errors="replace").decode()
