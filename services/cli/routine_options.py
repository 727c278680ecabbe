"""The options that `routines add` and `routines edit` share. Each stands for a key of a routine's file."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from housekey.chat_apps.kinds import KINDS
from housekey.common.errors import HousekeyError

_WATCH = ("feed", "page", "mailbox", "calendar", "select", "exact", "before")


def _option(metavar: str, meaning: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=meaning, show_default=False)


Cron = Annotated[str, _option("EXPR", "Five cron fields.")]
Every = Annotated[str, _option("DURATION", "Elapsed time, such as 2h.")]
At = Annotated[str, _option("TIME", "Once, such as 2030-01-31T09:00.")]
Zone = Annotated[str, _option("ZONE", "Such as Europe/Berlin. By default, yours.", "--tz")]


def _shared_options(
    cron: Cron = "",
    every: Every = "",
    at: At = "",
    on: Annotated[str, _option("EVENT", "At each such event, such as github.pull_request.")] = "",
    zone: Zone = "",
    prompt: Annotated[str, _option("TEXT", "What the agent should do.")] = "",
    remind: Annotated[str, _option("TEXT", "Only leave this notice, with no model call.")] = "",
    feed: Annotated[str, _option("URL", "Watch a feed for new items.")] = "",
    page: Annotated[str, _option("URL", "Watch a page for changes.")] = "",
    select: Annotated[str, _option("CSS", "Only this part of the page.")] = "",
    mailbox: Annotated[str, _option("CONNECTION", "Watch an inbox: mailbox, gmail or outlook.")] = "",
    calendar: Annotated[str, _option("URL", "Watch a calendar, google-calendar or outlook-calendar.")] = "",
    before: Annotated[str, _option("DURATION", "Wake this long before each appointment.")] = "",
    conditions: Annotated[
        list[str] | None, _option("CONDITION", "Such as action=opened. Repeat it for more.", "--filter")
    ] = None,
    check: Annotated[str, _option("SCRIPT", "Runs first: status 0 wakes the routine, and 1 does not.")] = "",
    batch: Annotated[str, _option("DURATION", "Gather events for this long.")] = "",
    quiet_hours: Annotated[str, _option("SPAN", "Such as 22:00-07:00.")] = "",
    missed: Annotated[str, _option("latest|skip|all", "Which slots fire after downtime.")] = "",
    overlap: Annotated[str, _option("merge|skip|queue", "What becomes of a slot while the routine is at work.")] = "",
    max_wakes: Annotated[int | None, typer.Option(min=1, metavar="N", help="At most this often in a day.")] = None,
    grants: Annotated[
        list[str] | None, _option("ACTION=TARGET", "What it may do unasked. Repeat it for more.", "--grant")
    ] = None,
    goal: Annotated[str, _option("TITLE", "The goal that it serves.")] = "",
    persona: Annotated[str, _option("NAME", "The persona that does the work.")] = "",
    folders: Annotated[
        list[str] | None, _option("NAME", "A named folder to share. Repeat it for more.", "--folder")
    ] = None,
    cheap_model: Annotated[bool, typer.Option("--cheap", help="Start with the cheap model.")] = False,
    channel: Annotated[
        str, _option("|".join([*KINDS, "notices"]), "Where its messages go. By default, your preferred chat.")
    ] = "",
) -> None:
    """Only its signature is used."""


def with_shared_options(command: Any) -> Any:
    """Typer reads a command's signature. These go after its first parameter, and arrive in its last, `**options`."""
    first, *own, _ = inspect.signature(command).parameters.values()
    command.__signature__ = inspect.Signature([first, *inspect.signature(_shared_options).parameters.values(), *own])
    return command


def pairs(texts: Sequence[str], example: str) -> list[tuple[str, str]]:
    if odd := next((text for text in texts if not all(text.partition("="))), None):
        raise HousekeyError(f"{odd!r} should be written like {example}.")
    return [(key.strip(), value.strip()) for key, _, value in (text.partition("=") for text in texts)]


def fields_from(options: Mapping[str, Any]) -> dict[str, Any]:
    fields = {"filter" if key == "conditions" else key: value for key, value in options.items() if value}
    if watch := {key: fields.pop(key) for key in _WATCH if key in fields}:
        fields["watch"] = watch
    if "grants" in fields:
        written = pairs(fields["grants"], "github.review=ana/app")
        fields["grants"] = [{"action": action, "targets": [target]} for action, target in written]
    return fields
