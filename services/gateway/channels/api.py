from datetime import timedelta
from functools import partial

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.chat_apps.interface import Bot
from housekey.chat_apps.kinds import app_of
from housekey.common.database.engine import Query, Row, insert_row, rows_of, update_row
from housekey.common.errors import HousekeyError, NotFoundError, StateError
from housekey.common.rpc.messages import build, storable
from housekey.common.rpc.server import Call, current_owner
from housekey.common.service import Service
from housekey.common.times import now
from housekey.gateway.channels.credentials import Credentials
from housekey.gateway.channels.outgoing import private_pairing
from housekey.gateway.channels.receiving import new_code
from housekey.gateway.channels.speaking import set_spoken_replies
from housekey.gateway.channels.store import ChannelStore
from housekey.gateway.channels.workers import ChannelWorkers
from housekey.gateway.tables import channels, outgoing, pairing_codes, pairings
from housekey.gateway.users.accounts import current_token, digest
from housekey.gateway.users.revocation import require_unrevoked
from housekey.v1 import channels_pb2 as pb
from housekey.v1.channels_pb2_grpc import ChannelServiceServicer

_CODE_LIFETIME = timedelta(minutes=10)
_SILENCE = timedelta(minutes=3)


def _open_to(owner: str) -> Query:
    # A system query: a shared channel is every user's to see.
    return sa.select(channels).where((channels.c.owner == owner) | channels.c.is_shared)


def _find_channel(connection: Connection, query: Query, written: str) -> Row:
    wanted = storable(written.strip().lower())
    query = query.where((channels.c.id == wanted) | (channels.c.kind == wanted)).order_by(channels.c.position)
    if not (found := connection.execute(query).all()):
        raise NotFoundError(f"You have no channel {written[:100]!r}; `housekey channels list` shows them.")
    return found[0]


def _find_pairing(connection: Connection, owner: str, written: str) -> Row:
    wanted = storable(written.strip().lower())
    is_it = (pairings.c.id == wanted) | ((pairings.c.kind == wanted) & ~pairings.c.is_group)
    if (found := connection.execute(rows_of(pairings, owner).where(is_it)).first()) is None:
        raise NotFoundError(f"You have no pairing {written[:100]!r}; `housekey channels pairings` shows them.")
    return found


def _require_free(owner: str, kind: str, bot: Bot, connection: Connection) -> None:
    # A system query: two pollers of one bot would take each other's messages.
    query = sa.select(channels).filter_by(kind=kind, bot_id=bot.id).where(channels.c.owner != owner)
    if connection.execute(query).first():
        raise StateError(f"{bot.name} is another user's channel; they can share it.")


def _unpair(connection: Connection, channel: Row, but: str = "") -> int:
    """Returns how many pairings it ended."""
    _, count = (
        connection.execute(table.delete().where(table.c.channel_id == channel.id, table.c.owner != but)).rowcount
        for table in (pairing_codes, pairings)
    )
    return count


class ChannelApi(ChannelServiceServicer):
    def __init__(self, service: Service, workers: ChannelWorkers) -> None:
        self._service, self._database, self._workers = service, service.database, workers

    async def SetChannel(self, request: pb.SetChannelRequest, context: Call) -> pb.SetChannelResponse:
        owner, kind = current_owner(), request.kind.strip().lower()
        credentials = Credentials(self._service, owner, kind)
        bot = await credentials.bot_for(request.credentials)
        await self._database.read(partial(_require_free, owner, kind, bot))
        await self._require_keys(owner, kind, bot)
        await credentials.store(request.credentials)

        def store(connection: Connection) -> tuple[Row, int]:
            _require_free(owner, kind, bot, connection)
            row = connection.execute(rows_of(channels, owner).filter_by(kind=kind)).first()
            is_shared = request.shared or bool(request.keep_sharing and row and row.is_shared)
            values = {"bot": bot.name, "is_shared": is_shared, "problem": "", "start_time": now()}
            if row and row.bot_id == bot.id:
                count = 0 if is_shared else _unpair(connection, row, but=owner)
                return update_row(connection, channels, row, revision=row.revision + 1, **values), count
            count = _unpair(connection, row) if row else 0
            connection.execute(channels.delete().filter_by(owner=owner, kind=kind))
            return insert_row(connection, channels, owner=owner, kind=kind, bot_id=bot.id, **values), count

        row, count = await self._database.write(owner, store)
        self._workers.changed.set()
        return pb.SetChannelResponse(channel=await self._describe(row), unpaired_count=count)

    async def _require_keys(self, owner: str, kind: str, bot: Bot) -> None:
        row = await self._database.first(rows_of(channels, owner).filter_by(kind=kind, bot_id=bot.id))
        if bot.key and not (row and await ChannelStore(self._database, row).get(bot.key)):
            raise StateError(
                "That token's session has encryption keys that Housekey does not hold, so it was not kept. "
                "Get a token from a new login."
            )

    async def ListChannels(self, request: pb.ListChannelsRequest, context: Call) -> pb.ListChannelsResponse:
        rows, paging = await self._database.counted_page(
            _open_to(current_owner()), request.page_size, request.page_token
        )
        return pb.ListChannelsResponse(channels=[await self._describe(row) for row in rows], **paging)

    async def DeleteChannel(self, request: pb.DeleteChannelRequest, context: Call) -> pb.DeleteChannelResponse:
        owner = current_owner()

        def delete(connection: Connection) -> Row:
            row = _find_channel(connection, rows_of(channels, owner), request.channel)
            connection.execute(channels.delete().where(channels.c.id == row.id))
            return row

        row = await self._database.write(owner, delete)
        self._workers.changed.set()
        await Credentials(self._service, owner, row.kind).erase()
        return pb.DeleteChannelResponse()

    async def CreatePairingCode(
        self, request: pb.CreatePairingCodeRequest, context: Call
    ) -> pb.CreatePairingCodeResponse:
        owner, maker, code, end = current_owner(), current_token(), new_code(), now() + _CODE_LIFETIME

        def create(connection: Connection) -> Row:
            row = _find_channel(connection, _open_to(owner).order_by(channels.c.owner != owner), request.channel)
            connection.execute(pairing_codes.delete().where(pairing_codes.c.owner == owner))
            values = {"digest": digest(code), "expire_time": end, "token_id": require_unrevoked(connection, maker).id}
            insert_row(connection, pairing_codes, owner=owner, channel_id=row.id, **values)
            return row

        channel = await self._describe(await self._database.write(owner, create))
        return build(pb.CreatePairingCodeResponse, {}, code=code, channel=channel, expire_time=end)

    async def ListPairings(self, request: pb.ListPairingsRequest, context: Call) -> pb.ListPairingsResponse:
        owner = current_owner()
        rows, paging = await self._database.counted_page(
            rows_of(pairings, owner), request.page_size, request.page_token
        )
        first = await self._database.read(lambda connection: private_pairing(connection, owner))
        listed = [
            build(pb.Pairing, row._mapping, group=row.is_group, preferred=row == first, followed=row.is_followed)
            for row in rows
        ]
        return pb.ListPairingsResponse(pairings=listed, **paging)

    async def PreferPairing(self, request: pb.PreferPairingRequest, context: Call) -> pb.PreferPairingResponse:
        owner = current_owner()

        def prefer(connection: Connection) -> None:
            if (row := _find_pairing(connection, owner, request.pairing)).is_group:
                raise HousekeyError("Approvals and routines' messages are private, so they cannot go to a group.")
            theirs = pairings.update().where(pairings.c.owner == owner)
            connection.execute(theirs.values(is_preferred=pairings.c.id == row.id))

        await self._database.write(owner, prefer)
        return pb.PreferPairingResponse()

    async def SetSpokenReplies(self, request: pb.SetSpokenRepliesRequest, context: Call) -> pb.SetSpokenRepliesResponse:
        row = await self._database.read(partial(_find_pairing, owner=current_owner(), written=request.pairing))
        await set_spoken_replies(self._service, row, request.spoken_replies)
        return pb.SetSpokenRepliesResponse()

    async def DeletePairing(self, request: pb.DeletePairingRequest, context: Call) -> pb.DeletePairingResponse:
        owner = current_owner()

        def delete(connection: Connection) -> None:
            row = _find_pairing(connection, owner, request.pairing)
            are_ended = pairings.c.id == row.id if row.is_group else pairings.c.kind == row.kind
            connection.execute(pairings.delete().where(pairings.c.owner == owner, are_ended))

        await self._database.write(owner, delete)
        return pb.DeletePairingResponse()

    async def _describe(self, row: Row) -> pb.Channel:
        is_waiting = (outgoing.c.channel_id == row.id) & outgoing.c.state.in_(("queued", "sending"))
        waiting = await self._database.count(rows_of(outgoing, current_owner()).where(is_waiting))
        patience = _SILENCE + self._service.settings.channels.mail_interval * app_of(row.kind).SETUP.is_mailbox
        silence, problem = now() - max(filter(None, (row.poll_time, row.start_time))), row.problem
        if not problem and silence > patience:
            problem = f"No poll has finished for {silence.total_seconds() // 60:,.0f} minutes."
        values = {"user": row.owner, "shared": row.is_shared, "problem": problem, "waiting_count": waiting}
        return build(pb.Channel, row._mapping, own=row.owner == current_owner(), **values)
