"""Decides whose each arriving message is, and stores it once. A stranger's is dropped with no write and no answer."""

import re
import secrets
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial

import grpc
import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.interface import Incoming, Store
from housekey.chat_apps.kinds import app_of
from housekey.common.database.engine import Row, id_of_request, insert_row, new_id, rows_of
from housekey.common.rpc.clients import explain
from housekey.common.rpc.messages import storable
from housekey.common.service import Service
from housekey.common.times import now
from housekey.gateway.channels import buttons, following, principles
from housekey.gateway.channels.calling import bot_of
from housekey.gateway.channels.outgoing import note_work, queue, say
from housekey.gateway.tables import channels, incoming, notices, outgoing, pairing_codes, pairings
from housekey.gateway.users.accounts import digest

MESSAGES_A_MINUTE = 20
# Letters only, since authd removes what looks like a one-time code from mail.
_CODE_LETTERS, _CODE = "abcdefghjkmnpqrstuvwxyz", re.compile(r"\bhk[a-z]{14}\b", re.I | re.A)
_COMMAND = re.compile(r"[/!](start|help|new|stop|share|voice|join|follow|unfollow)(?:\s+(.*))?", re.I | re.S | re.A)


def new_code() -> str:
    return "hk" + "".join(secrets.choice(_CODE_LETTERS) for _ in range(14))


def command_in(text: str) -> tuple[str, str]:
    """Slack keeps a leading slash for itself, so `!` does as well."""
    found = _COMMAND.fullmatch(text.strip())
    return (found[1].lower(), found[2] or "") if found else ("", "")


def _fit(text: str) -> str:
    return storable(text.encode(errors="replace").decode())


class ChannelReceiver:
    """One channel's `Receiver`. Its lookups are system queries: the sender is what tells the owner."""

    def __init__(self, service: Service, channel: Row, store: Store) -> None:
        self._service, self._database, self._channel = service, service.database, channel
        self.bot, self.cursor, self.store = bot_of(channel), str(channel.cursor), store
        self.mail_seconds = service.settings.channels.mail_interval.total_seconds()
        # The database holds no problem of it; and it has finished a poll that the database does not know of.
        self.is_well = self.has_polled = False

    async def is_expected(self, sender: str, text: str) -> bool:
        return bool(await self._code_in(text) or await self._database.all(self._pairings_of(sender)))

    async def take(self, message: Incoming) -> None:
        texts = {name: _fit(getattr(message, name)) for name in ("sender", "address", "text", "quoted", "sender_name")}
        message = replace(message, **texts, name=_fit(message.name)[:100])  # type: ignore[arg-type]
        followers = sa.select(pairings).filter_by(channel_id=self._channel.id, address=message.address)
        followers = followers.where(pairings.c.is_followed, ~pairings.c.held)
        # Anyone in the group may, since a follower who has left it would otherwise read on.
        if not message.is_overheard and command_in(message.text)[0] == "unfollow":
            for each in await self._database.all(followers.where(pairings.c.sender != message.sender)):
                ending = partial(following.set_followed, pairing=each, message=message, is_followed=False)
                await self._database.write(each.owner, ending)
        if code := await self._code_in(message.text):
            await self._database.write(code.owner, partial(self._pair, code, message))
        elif message.is_overheard:
            for each in await self._database.all(followers):
                await self._database.write(each.owner, partial(following.keep, each, message))
        elif found := await self._database.all(self._pairings_of(message.sender)):
            await self._database.write(found[0].owner, partial(self._store, found[0].owner, message))

    async def press(self, sender: str, data: str) -> str:
        message_id, _, answer = _fit(data).partition(":")
        theirs = self._pairings_of(sender).with_only_columns(pairings.c.id)
        query = sa.select(outgoing).where(outgoing.c.id == message_id, outgoing.c.pairing_id.in_(theirs))
        asked = await self._database.first(query)
        if asked is None or answer not in (each for _, each in asked.buttons):
            return ""
        try:
            if not asked.approval_id:
                return await principles.answer(self._service, asked.owner, answer)
            return await buttons.answer(self._service, asked, answer)
        except grpc.aio.AioRpcError as error:
            return explain(error)

    async def tell(self, sender: str, key: str, text: str, reply: dict[str, str]) -> None:
        private = self._pairings_of(sender).where(~pairings.c.is_group)
        told = sa.select(incoming).filter_by(channel_id=self._channel.id, key=key)

        def tell(connection: Connection) -> None:
            if (pairing := connection.execute(private).first()) and not connection.execute(told).first():
                self._record(connection, pairing, Incoming(key, sender, pairing.address, "", ""))
                queue(connection, pairing, [(text, "")], reply=reply)

        if (found := await self._database.first(private)) and not await self._database.first(told):
            await self._database.write(found.owner, tell)

    async def note_poll(self, cursor: str = "") -> None:
        if self.is_well and cursor == self.cursor:  # so an idle channel leaves the database alone
            self.has_polled = True
            return
        noting = channels.update().where(channels.c.id == self._channel.id)
        noting = noting.values(poll_time=now(), problem="", cursor=cursor)
        await self._database.execute(self._channel.owner, noting)
        self.cursor, self.is_well = cursor, True

    def _pairings_of(self, sender: str) -> sa.Select[*tuple[object, ...]]:
        query = sa.select(pairings).where(pairings.c.channel_id == self._channel.id, pairings.c.sender == _fit(sender))
        return query.where(~pairings.c.held)

    async def _code_in(self, text: str) -> Row | None:
        if not (found := _CODE.search(text)):
            return None
        is_it = (pairing_codes.c.channel_id == self._channel.id) & (pairing_codes.c.digest == digest(found[0].lower()))
        query = sa.select(pairing_codes).where(is_it, pairing_codes.c.expire_time > now())
        return await self._database.first(query)

    def _pair(self, code: Row, message: Incoming, connection: Connection) -> None:
        owner, kind = code.owner, self._channel.kind
        spent = connection.execute(pairing_codes.delete().where(pairing_codes.c.digest == code.digest)).rowcount
        if not spent or message.is_group:  # where others have seen it
            return
        # In Matrix, each of a person's sessions is another sender.
        is_theirs = (pairings.c.sender == message.sender) | (pairings.c.address == message.address)
        others = sa.select(pairings).filter_by(channel_id=self._channel.id, is_group=False)
        # Otherwise a tap on someone else's pairing link would lead this chat into their account.
        if theirs := connection.execute(others.where(is_theirs, pairings.c.owner != owner)).first():
            say(connection, theirs, f"This chat is paired with `{theirs.owner}`, who must unpair it first.")
            return
        older = pairings.delete().where(pairings.c.owner == owner, pairings.c.kind == kind)
        was_preferred = any(connection.scalars(older.returning(pairings.c.is_preferred)).all())
        pairing = self._add_pairing(connection, code, message, is_preferred=was_preferred)
        self._record(connection, pairing, message)
        how = "Just write" if app_of(kind).HAS_BUTTONS else "Reply to this mail, or to a later one, to write"
        say(connection, pairing, f"Paired with `{owner}`.\n\n{how} to your agent. `!help` lists the commands.")

    def _add_pairing(self, connection: Connection, source: Row, message: Incoming, is_preferred: bool = False) -> Row:
        """The source is a code, or for a group the private pairing. Both end with the same token."""
        values = {name: getattr(message, name) for name in ("sender", "address", "name", "is_group")}
        values |= {"channel_id": self._channel.id, "kind": self._channel.kind, "is_preferred": is_preferred}
        pairing = insert_row(connection, pairings, owner=source.owner, token_id=source.token_id, **values)
        text = f"Paired with {message.name!r} on {pairing.kind}. To undo that: housekey channels unpair {pairing.id}"
        insert_row(connection, notices, owner=source.owner, kind="channel", text=text, subject_id=pairing.id)
        return pairing

    def _store(self, owner: str, message: Incoming, connection: Connection) -> None:
        theirs = connection.execute(self._pairings_of(message.sender).where(pairings.c.owner == owner)).all()
        private = next((each for each in theirs if not each.is_group), None)
        is_known = (incoming.c.channel_id == self._channel.id) & (incoming.c.key == message.key)
        if private is None or connection.execute(sa.select(incoming).where(is_known)).first():
            return
        if message.proofs is not None:
            is_answered = (outgoing.c.pairing_id == private.id) & outgoing.c.message_id.in_(message.proofs)
            query = sa.select(outgoing).where(is_answered).order_by(outgoing.c.position.desc())
            if (answered := connection.execute(query).first()) is None:
                return
            message = replace(message, thread=answered.thread or answered.id)
        is_recent = incoming.c.create_time > now() - timedelta(minutes=1)
        recent = connection.execute(rows_of(incoming, owner).where(is_recent)).all()
        here = next(
            (each for each in theirs if (each.address, each.is_group) == (message.address, message.is_group)), None
        )
        if len(recent) >= MESSAGES_A_MINUTE:
            if not any(each.is_excess for each in recent):
                self._record(connection, private, message, is_excess=True)
                say(connection, private, f"I take {MESSAGES_A_MINUTE} messages a minute. Send the rest again later.")
        elif here and (command := command_in(message.text)[0]) in ("follow", "unfollow"):
            self._record(connection, here, message)
            following.set_followed(connection, here, message, command == "follow")
        elif here:
            self._record(connection, here, message, body=asdict(message))
        elif message.is_group and command_in(message.text)[0] == "join":
            self._record(connection, joined := self._add_pairing(connection, private, message), message)
            welcome = f"`{owner}` can now ask me here. I use only shared memory, and none of their accounts."
            say(connection, joined, welcome, reply=message.reply)
        elif message.is_group:
            self._record(connection, private, message)
            say(connection, private, f"To ask me in a group, first write `{self.bot.name} !join` there.")

    def _record(self, connection: Connection, pairing: Row, message: Incoming, **values: object) -> None:
        # The run's id follows from the request's, so its end finds this row even before CreateRun has returned.
        values |= {"id": (request_id := new_id("msg")), "run_id": id_of_request("run", pairing.owner, request_id)}
        values |= {"key": message.key, "thread": message.thread, "reply": message.reply, "is_due": "body" in values}
        names = {"owner": pairing.owner, "channel_id": pairing.channel_id, "pairing_id": pairing.id}
        insert_row(connection, incoming, **names, **values)
        note_work(connection, pairing.channel_id)
