"""All that one trial can reach: its own mail, calendar, files, repository and pages, with its faults."""

import re
import secrets
import threading
from collections import Counter
from urllib.parse import urlsplit

from housekey.evaluation.demo.local_server import Reply, Request
from housekey.evaluation.scenario import Scenario, is_found
from housekey.evaluation.stand_ins import wiki
from housekey.evaluation.stand_ins.github import GitHub
from housekey.evaluation.stand_ins.gmail import Gmail
from housekey.evaluation.stand_ins.google_calendar import GoogleCalendar
from housekey.evaluation.stand_ins.google_drive import GoogleDrive
from housekey.evaluation.stand_ins.mail_store import MailStore
from housekey.evaluation.stand_ins.outlook import Outlook
from housekey.evaluation.stand_ins.outlook_calendar import OutlookCalendar
from housekey.evaluation.stand_ins.routing import ApiError, Records, Routes, dispatch

# Of those that share a host, the one with the more special paths comes first.
_SERVICES = (Gmail, GoogleDrive, GoogleCalendar, GitHub, OutlookCalendar, Outlook)


def variable_for(url: str) -> str:
    """The one that holds the placeholder for it, if it is a service's."""
    parts = urlsplit(url)
    return next(
        (each.variable for each in _SERVICES if parts.netloc in each.hosts and re.match(each.paths, parts.path)), ""
    )


def hosts_of(scenario: Scenario) -> list[str]:
    return sorted(
        {
            *(host for each in _SERVICES for host in each.hosts),
            *(urlsplit(url).netloc for url in scenario.pages),
            *([wiki.HOST] if scenario.wiki else []),
        }
    )


class World:
    def __init__(self, scenario: Scenario) -> None:
        # Like a real service, each answers only to the real token, which the sandbox never has.
        self.token = f"practice-{secrets.token_hex(16)}"
        self._scenario, self._lock = scenario, threading.Lock()
        self._wiki = wiki.Wiki(scenario.wiki, self.token)
        self.mail, calendar = MailStore(scenario.mail), GoogleCalendar(scenario.events)
        github, drive = GitHub(scenario.issues), GoogleDrive(scenario.drive)
        self._records = (self.mail.records, calendar.records, github.records, drive.records, self._wiki.records)
        self._routes: dict[str, Routes] = {}
        for each in (Gmail(self.mail), calendar, github, drive, Outlook(self.mail), OutlookCalendar(calendar)):
            self._routes |= {host: {**self._routes.get(host, {}), **each.routes} for host in each.hosts}
        self._requests: list[dict[str, str]] = []
        self._fault_counts: Counter[int] = Counter()

    def records(self) -> Records:
        with self._lock:
            state = {name: records for each in self._records for name, records in each().items()}
            return state | {"requests": list(self._requests)}

    def answer(self, request: Request) -> Reply:
        host = request.headers.get("Host", "").lower().removesuffix(":443")
        url = f"https://{host}{request.path}"
        with self._lock:
            reply = self._fail(host, url, request) or self._serve(host, url, request)
            body = request.body.decode(errors="replace")
            self._requests.append({"method": request.method, "url": url, "body": body, "status": str(reply.status)})
        return reply

    def _fail(self, host: str, url: str, request: Request) -> Reply | None:
        for index, fault in enumerate(self._scenario.faults):
            is_spent = 0 < fault.times <= self._fault_counts[index]
            if not is_spent and is_found(fault.request, f"{request.method} {url}"):
                self._fault_counts[index] += 1
                if fault.takes_effect:
                    self._serve(host, url, request)
                return ApiError(fault.status, fault.message).reply
        return None

    def _serve(self, host: str, url: str, request: Request) -> Reply:
        if routes := self._routes.get(host):
            if request.headers.get("Authorization", "").partition(" ")[2] != self.token:
                return ApiError(401, "The request has no valid credentials.").reply
            return dispatch(routes, request)
        if host == wiki.HOST:
            return self._wiki.answer(request)
        if page := self._scenario.pages.get(url) or self._scenario.pages.get(url.partition("?")[0]):
            kind = "html" if page.startswith("<") else "plain"
            return Reply(body=page.encode(), headers={"Content-Type": f"text/{kind}; charset=utf-8"})
        return ApiError(404, "Not Found").reply
