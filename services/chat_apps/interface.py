"""The interface between the gateway and a chat app. An app only translates, and knows no Housekey user."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from housekey.common.errors import StateError

if TYPE_CHECKING:  # the command line reads this file too, and starts faster without these
    import asyncio

    from housekey.common.proxy_client.system_runs import SystemRun

# A piece of text, and the initials of its styles: bold, italic, struck, code, preformatted.
type Span = tuple[str, str]


class Access(NamedTuple):
    """All that one system run may do."""

    connector: str
    actions: Sequence[str]
    # What its writes may reach.
    targets: Sequence[str] = ()


type OpenRun = Callable[[Access], AbstractAsyncContextManager[SystemRun]]


class Credential(NamedTuple):
    # The connector whose file names the hosts and actions that it is for.
    connector: str
    label: str
    # How it starts. Where an app has several, this tells them apart.
    prefix: str = ""


class Setup(NamedTuple):
    """What the command line and the console show and ask for."""

    title: str
    instructions: str
    credentials: Sequence[Credential]
    # It ends the sentence "Send the bot this code ...".
    pairing_hint: str
    # From the bot's name and a code, a link that sends the code.
    pairing_url: Callable[[str, str], str] | None = None
    # If the user names the server of its first credential's connector.
    host_label: str = ""

    @property
    def is_mailbox(self) -> bool:
        """Then it needs an address and servers too."""
        return any(each.connector == "mailbox" for each in self.credentials)


class Bot(NamedTuple):
    id: str
    name: str
    # A public key that its login is known by already. Only a channel whose store has an entry of that name can use it.
    key: str = ""


class Paired(NamedTuple):
    id: str
    sender: str
    address: str
    is_group: bool


class Entry(NamedTuple):
    name: str
    # Anything that JSON can hold.
    value: Any
    # Of one shelf's entries, only the `room` that were put last are kept.
    shelf: str = ""
    room: int = 1000
    # A restore leaves it out, since an old value would do harm.
    is_fleeting: bool = False


class Store(Protocol):
    """One channel's lasting state, for an app that needs more than a cursor. It ends with the channel."""

    # Receiving and sending share it.
    lock: "asyncio.Lock"

    async def get(self, name: str) -> Any: ...

    async def get_all(self, names: Sequence[str]) -> dict[str, Any]: ...

    async def put(self, *entries: Entry) -> None:
        """All of them or none."""

    async def pairings(self) -> list[Paired]: ...

    async def has_open_code(self) -> bool: ...


@dataclass(frozen=True)
class Incoming:
    # The same each time that this message is delivered.
    key: str
    sender: str
    address: str
    # The sender's name, or the group's.
    name: str
    text: str
    # What someone else wrote: a forward, or the message that it answers.
    quoted: str = ""
    # The id of the message that it answers, where the app has no thread for that.
    answers: str = ""
    # The text or the files may be someone else's too.
    is_untrusted: bool = False
    is_group: bool = False
    # It was said in a group, and not to the bot.
    is_overheard: bool = False
    sender_name: str = ""
    thread: str = ""
    # What the app needs to answer in the right place. Under "channel" stands a thread that has an address of its own.
    reply: dict[str, str] = field(default_factory=dict)
    # Each a name, and what `download` needs.
    files: list[tuple[str, str]] = field(default_factory=list)
    # If its file is a voice note, which the app itself recorded: how long the app says that it is.
    voice_seconds: float | None = None
    # Where the sender can be forged: the ids of the messages that it answers, one of which must be ours to them.
    proofs: list[str] | None = None


class Document(NamedTuple):
    name: str
    content: bytes
    # Never that of a mail or a multipart, which would be parsed as a part of the message that carries it.
    media_type: str


@dataclass(frozen=True)
class Outgoing:
    address: str
    spans: Sequence[Span]
    reply: dict[str, str]
    # Each a label, and what a press sends back.
    buttons: Sequence[tuple[str, str]] = ()
    # The id of a message that it takes the place of.
    replaces: str = ""
    # Without HAS_ATTACHMENTS there is one at most, and it is sent in place of the text.
    files: Sequence[Document] = ()
    # Its one file is speech in Ogg Opus. An app with no voice messages sends it like any other.
    is_voice: bool = False
    # The same each time that this message is tried.
    key: str = ""
    # For an app that encrypts.
    pairing: Paired | None = None
    store: Store | None = None


class SendError(StateError):
    """`outcome` is "queued" if it did not leave and is worth another try, "failed" if not, or else "unknown"."""

    def __init__(self, message: str, outcome: str, quiet_seconds: float = 0) -> None:
        super().__init__(message)
        self.outcome, self.quiet_seconds = outcome, quiet_seconds


class Receiver(Protocol):
    """Where an app hands in what it receives. It confirms a message to its service only after that."""

    bot: Bot
    cursor: str
    mail_seconds: float
    store: Store

    async def is_expected(self, sender: str, text: str) -> bool: ...

    async def take(self, message: Incoming) -> None: ...

    async def press(self, sender: str, data: str) -> str:
        """Returns what to tell the sender, which for a stranger is nothing."""

    async def tell(self, sender: str, key: str, text: str, reply: dict[str, str]) -> None:
        """In the sender's private chat, once for each key. A stranger is told nothing."""

    async def note_poll(self, cursor: str = "") -> None: ...


class App(Protocol):
    """Each app is a module in `kinds/` with these members. The file's name is its kind."""

    SETUP: Setup
    SENDING: Access
    READING: Access
    HAS_BUTTONS: bool
    # Files go with a text, and not as messages of their own.
    HAS_ATTACHMENTS: bool
    # Of one message's files together.
    MAX_SENT_BYTES: int
    # Of one message, in UTF-16 units.
    MAX_LENGTH: int
    # Between two messages to a private chat, and to a group.
    PAUSE_SECONDS: tuple[float, float]
    # Between two calls of `show_typing`. An app with no such sign has 0, and needs no such function.
    TYPING_SECONDS: float
    # It hands in what it overhears.
    CAN_FOLLOW: bool

    async def identify(self, open_run: OpenRun) -> Bot: ...

    async def verify(self, open_run: OpenRun) -> Bot:
        """Like `identify`, and it tries each of the channel's tokens."""

    async def listen(self, open_run: OpenRun, receiver: Receiver) -> None:
        """It is called again when it returns or fails."""

    async def send(self, run: "SystemRun", bot: Bot, message: Outgoing, open_run: OpenRun) -> str:
        """Returns the message's id. `run` may write only to its address, so any other step needs a run of its own."""

    async def show_typing(self, run: "SystemRun", address: str, reply: dict[str, str]) -> None: ...

    async def download(self, run: "SystemRun", reference: str) -> bytes: ...
