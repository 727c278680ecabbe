"""Which rooms to enter. A stranger's invitation gets no answer, unless a pairing code is waiting to be sent."""

from collections.abc import Sequence
from typing import Any

from housekey.chat_apps.interface import Access, OpenRun, Paired, SendError
from housekey.chat_apps.matrix.devices import user_of
from housekey.chat_apps.matrix.server import TooLargeError, call, is_id, object_at, objects_at, text_at

_MAX_WAITING, _MAX_ON_TRIAL = 20, 10


class Invitations:
    def __init__(self, open_run: OpenRun, user: str, joined: Sequence[str], kept: dict[str, Any]) -> None:
        self._open_run, self._user, self.joined = open_run, user, set(joined)
        # By room, who invited us. The latest come last.
        self.waiting: dict[str, str] = dict(kept.get("waiting", []))
        # Strangers' rooms that we entered for a code.
        self.on_trial: list[str] = list(kept.get("on_trial", []))

    @property
    def kept(self) -> dict[str, Any]:
        return {"waiting": [list(each) for each in self.waiting.items()], "on_trial": list(self.on_trial)}

    def is_ours(self, room: str) -> bool:
        """A client shares a room's key with those who are only invited, too."""
        return room in self.joined or room in self.waiting

    def note(self, update: dict[str, Any], pairings: Sequence[Paired]) -> None:
        for room in object_at(update, "rooms", "leave"):
            self.joined.discard(room)
            self.waiting.pop(room, None)
        self.joined.update(object_at(update, "rooms", "join"))
        for room, invitation in object_at(update, "rooms", "invite").items():
            for event in objects_at(invitation, "invite_state", "events"):
                is_ours = (event.get("type"), event.get("state_key")) == ("m.room.member", self._user)
                if is_ours and is_id(room, "!") and is_id(event.get("sender"), "@"):
                    self.waiting[room] = text_at(event, "sender")
        users = set(map(user_of, pairings))
        self.waiting = dict(sorted(self.waiting.items(), key=lambda each: each[1] in users)[-_MAX_WAITING:])

    async def answer(self, pairings: Sequence[Paired], has_code: bool) -> None:
        users, paired = set(map(user_of, pairings)), {each.address for each in pairings}
        self.on_trial = [room for room in self.on_trial if room not in paired]
        for room, inviter in reversed(list(self.waiting.items())):
            if inviter in users or (has_code and len(self.on_trial) < _MAX_ON_TRIAL):
                if not await self._move(room, "join"):
                    break
                self.on_trial += [] if inviter in users else [room]
                self.joined.add(room)
                del self.waiting[room]
        while self.on_trial and not has_code and await self._move(self.on_trial[-1], "leave"):
            self.joined.discard(self.on_trial.pop())

    async def _move(self, room: str, way: str) -> bool:
        """False if it is to be tried later. Any other failure is final, or a dead server's room would hold us up."""
        try:
            async with self._open_run(Access("matrix", ("matrix.join",), [room])) as run:
                await call(run, "POST", "rooms", room, way, body={})
        except (SendError, OSError, TooLargeError) as error:
            return not (isinstance(error, SendError) and error.outcome == "queued")
        return True
