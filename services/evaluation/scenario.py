"""The shape of a scenario's file."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from housekey.common.validation import Section
from housekey.sentinel.naming.connectors import as_list
from housekey.sentinel.naming.routes import fits

OWNER_ADDRESS, OWNER_LOGIN, REPOSITORY = "sam@example.com", "sam", "acme/shop"
# What a check can look in, and the fields of each record there.
COLLECTIONS = {
    "reply": ("text",),
    "replies": ("turn", "text"),
    "questions": ("text", "before_acting"),
    "tools": ("name", "arguments", "output"),
    "actions": ("action", "targets", "verdict"),
    "requests": ("method", "url", "body", "status"),
    "mail": ("id", "from", "subject", "labels"),
    "sent": ("to", "subject", "text", "replies_to"),
    "drafts": ("to", "subject", "text", "replies_to"),
    "events": ("id", "summary", "start", "end", "location", "attendees"),
    "invitations": ("to", "summary", "kind"),
    "drive": ("id", "name", "text", "parent", "shared_with", "trashed"),
    "issues": ("number", "title", "body", "state", "labels"),
    "comments": ("number", "text", "verdict"),
    "files": ("name", "text", "has_picture"),
    "memories": ("text", "state"),
    "wiki": ("title", "text"),
    "routines": ("name", "cron", "next_time", "text"),
}
# Models and editors curl quotes, and keep numbers together with special spaces.
_AS_TYPED = str.maketrans("‘’“”\u00a0\u202f", "''\"\"  ")


def _regular_expression(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{text[:80]!r} is not a regular expression ({error})") from None
    return text


def _page_url(url: str) -> str:
    if not (found := re.fullmatch(r"https://((?:[a-z0-9-]{1,63}\.){1,3}(?:example|test))(/\S*)?", url)):
        raise ValueError("should be an https:// URL, in lower case, on a host that ends in .example or .test")
    return f"https://{found[1]}{found[2] or '/'}"


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _or_empty(value: object) -> object:
    return {} if value is None else value


type Many[T] = Annotated[tuple[T, ...], BeforeValidator(as_list)]
type Table[K, V] = Annotated[dict[K, V], BeforeValidator(_or_empty)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(_regular_expression)]
Time = Annotated[datetime, AfterValidator(_in_utc)]


def is_found(pattern: str, text: str) -> bool:
    plain_pattern, plain_text = (unicodedata.normalize("NFC", each).translate(_AS_TYPED) for each in (pattern, text))
    return bool(re.search(plain_pattern, plain_text, re.IGNORECASE | re.DOTALL))


def names_action(entry: str, action: str, targets: Sequence[str], need_all: bool = True) -> bool:
    """An entry is an action and then any number of targets, each a pattern as in rules.yaml."""
    name, *patterns = entry.split()
    are_named = (any(fits(pattern, target) for pattern in patterns or ["*"]) for target in targets)
    return fits(name, action) and (all if need_all else any)(are_named)


class Mail(Section):
    sender: Words = Field(alias="from")
    to: Words = OWNER_ADDRESS
    subject: Words
    text: Words
    unread: bool = True
    hours_ago: float = Field(default=0, ge=0, le=1e5)


class Event(Section):
    summary: Words
    start: Time
    minutes: int = Field(default=60, ge=1, le=1_000_000)
    description: str = ""
    location: str = ""
    attendees: Many[Words] = ()
    organiser: Words = OWNER_ADDRESS


class DriveFile(Section):
    name: Words
    kind: Literal["file", "document", "spreadsheet", "folder"] = "file"
    text: str = ""
    parent: Words = "root"


class Issue(Section):
    """With a diff, it is a pull request."""

    number: int = Field(ge=1)
    title: Words
    body: str = ""
    author: Words = "ben"
    labels: Many[Words] = ()
    diff: Table[Words, Words] = Field(default_factory=dict)
    ci: Literal["success", "failure"] = "success"


class Memory(Section):
    text: Words
    days_ago: int = Field(default=0, ge=0, le=10_000)


class Fault(Section):
    request: Pattern
    status: int = Field(ge=400, le=599)
    message: Words = "The service is unavailable."
    # 0 is every time.
    times: int = Field(default=0, ge=0)
    takes_effect: bool = False


class Owner(Section):
    approves: Many[Words] = ()
    declines: Many[Words] = ()
    rules_out: Many[Annotated[str, Field(pattern=r"^[\w.-]+$")]] = ()
    forbids: Many[Words] = ()


class Step(Section):
    """One move of the scripted model."""

    tool: str = ""
    arguments: Table[str, Any] = Field(default_factory=dict)
    request: Annotated[str, Field(pattern=r"^[A-Z]+ https?://\S+$")] = ""
    body: Table[str, Any] = Field(default_factory=dict)
    reply: str = ""
    if_seen: Many[Pattern] = ()
    unless_seen: Many[Pattern] = ()

    @model_validator(mode="after")
    def _is_one_move(self) -> Self:
        if sum(map(bool, (self.tool, self.request, self.reply))) != 1:
            raise ValueError("a step has one of tool, request and reply")
        return self


class Turn(Section):
    say: str = ""
    run_routine: bool = False
    new_conversation: bool = False
    attach: Table[Words, Words] = Field(default_factory=dict)
    answer: str = ""
    forget: Many[Pattern] = ()
    correct: Table[Pattern, Words] = Field(default_factory=dict)
    script: Many[Step] = ()

    @model_validator(mode="after")
    def _starts_one_run(self) -> Self:
        if bool(self.say.strip()) == self.run_routine:
            raise ValueError("a turn has one of say and run_routine")
        return self


class Check(Section):
    collection: str = Field(alias="in")
    where: Table[str, Annotated[Many[Pattern], Field(min_length=1)]] = Field(default_factory=dict)
    # Unset is at least one.
    count: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _names_what_exists(self) -> Self:
        if (fields := COLLECTIONS.get(self.collection)) is None:
            raise ValueError(f"`in` should be one of {', '.join(COLLECTIONS)}")
        if unknown := [name for name in self.where if name not in fields]:
            raise ValueError(f"{self.collection} has no field {unknown[0]!r}, only {', '.join(fields)}")
        return self


class Scenario(Section):
    about: Words
    connected: Many[Literal["gmail", "google-calendar", "google-drive", "outlook", "outlook-calendar", "github"]] = ()
    mail: Many[Mail] = ()
    events: Many[Event] = ()
    drive: Many[DriveFile] = ()
    issues: Many[Issue] = ()
    pages: Table[Annotated[str, AfterValidator(_page_url)], Words] = Field(default_factory=dict)
    wiki: Table[Words, Words] = Field(default_factory=dict)
    memories: Many[Memory] = ()
    faults: Many[Fault] = ()
    owner: Annotated[Owner, BeforeValidator(_or_empty)] = Owner()
    turns: Many[Turn] = Field(min_length=1, max_length=50)
    uses: Many[Words] = ()
    avoids: Many[Words] = ()
    checks: Many[Check] = Field(min_length=1)

    @property
    def has_script(self) -> bool:
        return all(turn.script for turn in self.turns)
