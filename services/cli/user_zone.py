"""The time zone in which commands show and read times: the user's, and until they have one, this terminal's."""

from contextlib import suppress
from datetime import tzinfo
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from housekey.client import Client

_SECONDS = 5
_name = ""


def learn_zone(gateway: "Client") -> None:
    """On first use, the user's zone is taken from this terminal."""
    import grpc

    from housekey.v1.tokens_pb2 import GetZoneRequest, SetZoneRequest

    global _name
    # A token may lack the scope to set it. Whatever else is wrong, the command's own call will say.
    with suppress(grpc.RpcError):
        found = gateway.users.GetZone(GetZoneRequest(), timeout=_SECONDS)
        if not found.is_default:
            _name = found.zone
            return
        guessed = gateway.users.SetZone(SetZoneRequest(zone=_terminals_zone(), is_guess=True), timeout=_SECONDS)
        _name = "" if guessed.is_default else guessed.zone


def _terminals_zone() -> str:
    import tzlocal

    with suppress(LookupError, ValueError):  # such as for a TZ that holds rules and no name
        return tzlocal.get_localzone_name() or ""
    return ""


def own_zone() -> tzinfo | None:
    """None stands for this terminal's."""
    from zoneinfo import ZoneInfo

    return ZoneInfo(_name) if _name else None
