"""The question with which a run asks its owner to connect a service. The console shows a button for it."""

import re
from typing import NamedTuple

from housekey.common.errors import HousekeyError

_SERVICE, _HOST = r"[a-z][a-z0-9_-]{0,39}", r"[a-z0-9][a-z0-9.-]{0,252}(?::\d{1,5})?"
_QUESTION = re.compile(
    rf"To go on, I need your {_SERVICE} account\. Run `housekey connect ({_SERVICE})(?: --host ({_HOST}))?`.*"
)


class ConnectRequest(NamedTuple):
    service: str
    # For an API that has no connector. The agent chose it.
    host: str = ""

    @property
    def question(self) -> str:
        if not re.fullmatch(_SERVICE, self.service) or not re.fullmatch(f"({_HOST})?", self.host):
            raise HousekeyError("Give a name such as google-drive, and if need be a host such as api.example.com.")
        command = f"housekey connect {self.service}" + f" --host {self.host}" * bool(self.host)
        caution = " if you trust that host, which I chose and which would get your key" * bool(self.host)
        return f"To go on, I need your {self.service} account. Run `{command}`{caution}, or tell me what to do instead."

    def is_met_by(self, connector: str) -> bool:
        """The agent may have said drive for google-drive, or stripe for stripe-mcp."""
        wanted, made = set(self.service.split("-")), set(connector.split("-"))
        return wanted <= made or made <= wanted


def connect_request_in(question: str) -> ConnectRequest | None:
    return ConnectRequest(*found.groups("")) if (found := _QUESTION.fullmatch(question)) else None
