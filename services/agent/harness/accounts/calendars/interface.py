"""What the tools need of a provider of calendars."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from housekey.agent.harness.accounts.access import Service
from housekey.formats.documents.events import Event

MAX_EVENTS = 1000
NOT_INVITED = "The owner is not among this event's guests."


def owners_zone() -> ZoneInfo:
    return ZoneInfo(os.environ.get("TZ", "UTC"))


def as_instant(moment: date) -> datetime:
    """A day, or a time without a zone, is the owner's."""
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return exact if exact.tzinfo else exact.replace(tzinfo=owners_zone())


@dataclass(frozen=True)
class Change:
    """What is empty stays as it is."""

    title: str = ""
    times: tuple[date, date] | None = None
    place: str = ""
    notes: str = ""
    invited: tuple[str, ...] = ()
    uninvited: tuple[str, ...] = ()

    def keeps(self, address: str) -> bool:
        return address.lower() not in self.uninvited

    def newcomers(self, present: Iterable[str]) -> list[str]:
        known = set(map(str.lower, present))
        return [each for each in self.invited if each not in known]


class Calendars(Service, ABC):
    """An event's id also tells its calendar. An empty calendar is the owner's main one."""

    async def tells_guests(self) -> bool:
        return True

    @abstractmethod
    async def calendars(self) -> dict[str, str]:
        """Each id with its name."""

    @abstractmethod
    async def events(self, calendar: str, start: datetime, end: datetime) -> list[Event]:
        """With each occurrence of a series by itself."""

    @abstractmethod
    async def event(self, event_id: str) -> Event: ...

    @abstractmethod
    async def add(self, calendar: str, change: Change) -> str:
        """Returns its id."""

    @abstractmethod
    async def change(self, event_id: str, change: Change) -> None: ...

    @abstractmethod
    async def cancel(self, event_id: str) -> None: ...

    @abstractmethod
    async def answer(self, event_id: str, answer: str) -> None: ...
