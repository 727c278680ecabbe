"""What the tools need of a provider of mail."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import date

from housekey.agent.harness.accounts.access import Service
from housekey.agent.harness.outputs import ToolError


@dataclass(frozen=True)
class Search:
    words: list[str]
    sender: str
    # inbox, archive, sent, drafts, trash, junk, all, or a name of the owner's.
    folder: str
    unread_only: bool
    since: date | None
    limit: int


@dataclass(frozen=True)
class Found:
    id: str
    sender: str
    to: str
    date: str
    subject: str
    snippet: str
    is_unread: bool
    is_starred: bool


@dataclass(frozen=True)
class Source:
    """A whole message."""

    data: bytes
    # For a provider that does not go by the headers alone.
    thread: str = ""


class Mailbox(Service, ABC):
    @abstractmethod
    async def address(self) -> str: ...

    @abstractmethod
    async def search(self, search: Search) -> list[Found]:
        """Newest first."""

    @abstractmethod
    async def source(self, mail_id: str) -> Source: ...

    @abstractmethod
    async def send(self, source: Source) -> None: ...

    @abstractmethod
    async def save_draft(self, source: Source) -> str:
        """Returns its id."""

    @abstractmethod
    async def send_draft(self, draft_id: str) -> None: ...

    @abstractmethod
    async def set_read(self, mail_id: str, is_read: bool) -> None: ...

    @abstractmethod
    async def set_starred(self, mail_id: str, is_starred: bool) -> None: ...

    @abstractmethod
    async def move(self, mail_id: str, folder: str) -> None: ...

    async def replace_draft(self, draft_id: str, source: Source) -> str:
        """Returns the new one's id. The old one goes to the bin, and only once the new one is safe."""
        new_id = await self.save_draft(source)
        try:
            await self.move(draft_id, "trash")
        except ToolError as error:
            left = f"The new draft is saved, with the id {new_id}; do not write it again. To bin the old one"
            raise ToolError(f"{left}, use move_mail. That got:\n{error}") from None
        return new_id
