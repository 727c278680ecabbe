"""A call that closes a proxy or removes a connection reaches one replica. The others learn of it from the database."""

import asyncio

from housekey.authd.proxy.sessions import Sessions
from housekey.authd.sites.store import Sites, account_for
from housekey.authd.vault.store import Vault

_CHECK_SECONDS = 1


async def follow_other_replicas(sessions: Sessions, vault: Vault, sites: Sites) -> None:
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        for session in await sessions.end_those_closed_elsewhere():
            if streams := [stream for stream in session.streams if stream.account]:
                connected = set(await vault.with_borrowed(session.owner, [stream.account for stream in streams]))
                connected |= {account_for(site.host) for site in await sites.all(session.owner)}
                for stream in streams:
                    if stream.account not in connected and stream in session.streams:
                        stream.abort()
