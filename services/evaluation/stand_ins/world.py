"""All that one trial can reach: its own mail, calendar, repository and pages, with the faults that it asks for."""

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
from housekey.evaluation.stand_ins.routing import ApiError, Records, dispatch

# For each host of a service, the variable that holds its placeholder.
VARIABLES = {host: service.variable for service in (Gmail, GoogleCalendar, GitHub) for host in service.hosts}


def hosts_of(scenario: Scenario) -> list[str]:
    return sorted(
        {*VARIABLES, *(urlsplit(url).netloc for url in scenario.pages), *([wiki.HOST] if scenario.wiki else [])}
    )


class World:
    def __init__(self, scenario: Scenario) -> None:
        # Like a real service, each answers only to the real token, which the sandbox never has.
        self.token = f"practice-{secrets.token_hex(16)}"
        self._scenario, self._lock = scenario, threading.Lock()
        self._services: tuple[Gmail | GoogleCalendar | GitHub, ...] = (
            Gmail(scenario.mail),
            GoogleCalendar(scenario.events),
            GitHub(scenario.issues),
        )
        self._wiki = wiki.Wiki(scenario.wiki, self.token)
        self._requests: list[dict[str, str]] = []
        self._fault_counts: Counter[int] = Counter()

    def records(self) -> Records:
        with self._lock:
            state = {name: records for each in self._services for name, records in each.records().items()}
            return state | self._wiki.records() | {"requests": list(self._requests)}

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
        if service := next((each for each in self._services if host in each.hosts), None):
            if request.headers.get("Authorization", "").partition(" ")[2] != self.token:
                return ApiError(401, "The request has no valid credentials.").reply
            return dispatch(service.routes, request)
        if host == wiki.HOST:
            return self._wiki.answer(request)
        if page := self._scenario.pages.get(url) or self._scenario.pages.get(url.partition("?")[0]):
            kind = "html" if page.startswith("<") else "plain"
            return Reply(body=page.encode(), headers={"Content-Type": f"text/{kind}; charset=utf-8"})
        return ApiError(404, "Not Found").reply
