"""The tools that an owner has pinned. They are in the connection's settings, which its seal covers."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

from housekey.authd.credentials.current import CurrentSecrets
from housekey.authd.mcp.listing import Listing, UnauthorizedError, list_tools
from housekey.authd.network.http_client import HttpClient
from housekey.authd.vault.store import Account
from housekey.common.database.engine import Row
from housekey.common.errors import StateError
from housekey.common.rpc.messages import from_word
from housekey.v1.decisions_pb2 import McpPins
from housekey.v1.vocabulary_pb2 import Risk

_FRESH_SECONDS = 30


class Pin(NamedTuple):
    digest: str
    risk: str
    is_confirmed: bool


@dataclass(frozen=True)
class Pins:
    url: str
    message_path: str = ""
    tools: Mapping[str, Pin] = field(default_factory=dict)

    @classmethod
    def of(cls, row: Row | None) -> Self | None:
        if not (row and (stored := row.settings.get("mcp"))):
            return None
        return cls(stored["url"], stored["message_path"], {name: Pin(*each) for name, each in stored["tools"].items()})

    @classmethod
    def kept_from(cls, earlier: Row | None, url: str) -> Self:
        pins = cls.of(earlier)
        return pins if pins and pins.url == url else cls(url)

    def after_connecting(self, listing: Listing) -> Self:
        """A hint may raise a tool's risk, and only the owner lowers it. Connecting again pins nothing anew."""
        first = {
            name: Pin(each.digest, "critical" if each.hinted_risk == "critical" else "write", is_confirmed=False)
            for name, each in listing.tools.items()
        }
        return replace(self, message_path=listing.message_path, tools=self.tools or first)

    def as_settings(self) -> dict[str, Any]:
        return {"mcp": asdict(self) | {"tools": {name: list(pin) for name, pin in self.tools.items()}}}

    def for_sentinel(self) -> McpPins:
        risks = {name: from_word(Risk, pin.risk) for name, pin in self.tools.items()}
        return McpPins(message_path=self.message_path, risks=risks)


class CurrentTools:
    """authd lists a server's tools by itself, since a sandbox could leave that out."""

    def __init__(self, secrets: CurrentSecrets, http: HttpClient) -> None:
        self._secrets, self._http = secrets, http
        self._recent: dict[tuple[str, Account], tuple[float, Pins, Listing]] = {}

    async def fetch(self, owner: str, account: Account) -> tuple[Pins, Listing]:
        for is_last_try in (False, True):
            stored, token = await self._secrets.fresh(owner, account)
            if not (pins := Pins.of(stored[account])):
                raise StateError(f"{account} is not connected as an MCP server.")
            try:
                return pins, await list_tools(self._http, pins.url, token, bool(pins.message_path))
            except UnauthorizedError:
                advice = await self._secrets.note_rejected(stored[account])
                if is_last_try or (await self._secrets.fresh(owner, account))[1] == token:  # else it was renewed
                    break
            except StateError as error:
                raise StateError(f"The tools of {account} could not be listed: {error}.") from None
        raise StateError(advice)

    async def is_as_pinned(self, owner: str, run_id: str, account: Account, tool: str) -> bool:
        """It asks the server, so call it only after an allow."""
        moment = time.monotonic()
        self._recent = {key: each for key, each in self._recent.items() if each[0] > moment}
        if (found := self._recent.get((run_id, account))) is None:
            found = (moment + _FRESH_SECONDS, *await self.fetch(owner, account))
            self._recent[run_id, account] = found
        pin, current = found[1].tools.get(tool), found[2].tools.get(tool)
        return bool(pin and current and pin.digest == current.digest)
