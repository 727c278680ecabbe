"""A call that closes a proxy or removes a connection reaches one replica. The others learn of it from the database."""

import asyncio

from housekey.authd.proxy.sessions import Sessions
from housekey.authd.sites.store import Sites, account_for
from housekey.authd.vault.store import Vault

_CHECK_SECONDS = 1


async def follow_other_replicas(sessions: Sessions, vault: Vault, sites: Sites) -> None:
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        await catch_up(sessions, vault, sites)


async def catch_up(sessions: Sessions, vault: Vault, sites: Sites) -> None:
    live = await sessions.end_those_closed_elsewhere()
    # Each channel has a stream open at all times, so one query does for all of those.
    of_channels = await sessions.channel_accounts() if live else set()
    for session in live:
        if streams := [
            each for each in session.streams if each.account and (session.owner, each.account) not in of_channels
        ]:
            connected = set(await vault.with_borrowed(session.owner, [stream.account for stream in streams]))
            connected |= {account_for(site.host) for site in await sites.all(session.owner)}
            for stream in streams:
                if stream.account not in connected and stream in session.streams:
                    stream.abort()
