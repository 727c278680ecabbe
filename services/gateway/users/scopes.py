"""What a token may call. Each public service is an area, named as its commands are."""

from collections.abc import Collection, Iterable

from housekey.common.errors import HousekeyError
from housekey.common.rpc.callers import PUBLIC

ALL, READ = "all", "read"
# Of a browser's session. It counts as `all` when the console presents it, and as no token otherwise.
CONSOLE = "console"
# Whoever can issue a token can have any scope, and whoever can pair a chat can approve, so these have no area.
# An import, an export or a restore spans them all, and so does what is pushed.
# In the browser, nothing that is done by hand asks.
_ONLY_WITH_ALL = (
    "BrowserService",
    "ChannelService",
    "ImportService",
    "PushService",
    "RestoreService",
    "TokenService",
    "UserService",
)
# A rule can allow anything, and a connector file says where a credential goes, so no area includes writing one.
_WRITE_POLICY = ("SetRules", "SetConnectorHosts", "ConnectApi", "AddMcpServer", "RemoveMcpServer", "ConfirmMcpTools")
_UNCOUNTED = ("audit", "identity", "ledger", "memory", "policy", "feed")
_READING_VERBS = ("Get", "List", "Watch", "Search", "Preview", "Verify", "Explain", "Download")


def _area(service: str) -> str:
    noun = service.removesuffix("Service").lower()
    return noun if noun in _UNCOUNTED else f"{noun}s"


AREAS = sorted(_area(service) for service in PUBLIC if service not in (*_ONLY_WITH_ALL, "DoctorService"))


def checked_scopes(written: Iterable[str]) -> list[str]:
    scopes = sorted({scope.strip().lower() for scope in written})
    for scope in scopes or [""]:
        if scope not in (ALL, READ) and scope.removesuffix(f":{READ}") not in AREAS:
            choices = f"all, read, or one of {', '.join(AREAS)}, with or without :read"
            raise HousekeyError(f"{scope[:100]!r} is not a scope; write {choices}.")
    return scopes


def missing_scope(scopes: Collection[str], method: str) -> str:
    """The narrowest scope that would allow the method, or "" if one of these does."""
    service, _, name = method.removeprefix("/housekey.v1.").partition("/")
    if name == "GetZone":  # every client shows times
        return ""
    if name == "ImportSource":  # it asks for `all` itself, unless only memory is imported
        service = "MemoryService"
    enough = [ALL, CONSOLE] if service in _ONLY_WITH_ALL or name in _WRITE_POLICY else [_area(service), ALL, CONSOLE]
    if service == "DoctorService":  # it reads in every area
        enough = [READ, ALL, CONSOLE]
    elif service not in _ONLY_WITH_ALL and name.startswith(_READING_VERBS):
        enough = [f"{_area(service)}:{READ}", READ, *enough]
    return "" if any(scope in scopes for scope in enough) else enough[0]
