"""Each site's password, cookies and storage, sealed together."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sqlalchemy.engine import Connection

from housekey.authd.sites.cookies import Cookie, merged
from housekey.authd.tables import sites
from housekey.authd.vault.sealing import Secret
from housekey.authd.vault.store import Account, Vault, site_name
from housekey.common.database.engine import Database, Row, count_rows, insert_row, rows_of, update_row
from housekey.common.errors import StateError
from housekey.common.rpc.messages import build
from housekey.v1.sites_pb2 import Site

MAX_SITES, _MAX_ORIGINS = 200, 3
# In place of the form that the password first went in, once the browser may have been signed in by another way.
UNKNOWN_TARGET = "-"


@dataclass(frozen=True, repr=False)
class SiteSecrets:
    password: str
    cookies: list[Cookie] = field(default_factory=list)
    # The fields of each origin's BrowserStorage, the newest last.
    storage: list[dict[str, Any]] = field(default_factory=list)


def account_for(host: str) -> Account:
    """For the audit log, and to find a site's streams. No connector may have this name."""
    return Account("browser", host)


def site_message(row: Row, **more: object) -> Site:
    return build(Site, row._mapping, has_password=bool(row.user), url=f"{row.scheme}://{row.host}/", **more)


class Sites:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault

    async def all(self, owner: str) -> list[Row]:
        return await self._database.all(rows_of(sites, owner).order_by(sites.c.position))

    async def find(self, owner: str, site_id: str) -> Row | None:
        query = rows_of(sites, owner).filter_by(id=site_id)
        return await self._database.look_up(lambda connection: connection.execute(query).first())

    def reveal(self, row: Row) -> SiteSecrets:
        held = json.loads(self._vault.key.unseal(row.sealed, *site_name(row.owner, row.host)).value)
        return SiteSecrets(**held | {"cookies": merged([Cookie(**each) for each in held["cookies"]], ())})

    def _seal(self, owner: str, host: str, held: SiteSecrets) -> bytes:
        return self._vault.key.seal(Secret(json.dumps(asdict(held)).encode()), *site_name(owner, host))

    async def store(self, owner: str, scheme: str, host: str, user: str, password: str) -> Row:
        """Under a new id, so that no browser of an earlier login goes on."""

        def store(connection: Connection) -> Row:
            connection.execute(sites.delete().filter_by(owner=owner, host=host))
            if count_rows(connection, rows_of(sites, owner)) >= MAX_SITES:
                raise StateError(f"You have {MAX_SITES} sites already; remove one first.")
            sealed = self._seal(owner, host, SiteSecrets(password))
            return insert_row(connection, sites, owner=owner, scheme=scheme, host=host, user=user, sealed=sealed)

        return await self._vault.change(owner, store)

    async def erase(self, owner: str, host: str) -> bool:
        delete = sites.delete().filter_by(owner=owner, host=host)
        return bool(await self._vault.change(owner, lambda connection: connection.execute(delete).rowcount))

    async def note_reply(self, site: Row, cookies: Sequence[Cookie], sign_in_target: str) -> None:
        await self._change(site, lambda held: replace(held, cookies=merged(held.cookies, cookies)), sign_in_target)

    async def keep_storage(self, site: Row, storage: dict[str, Any]) -> None:
        def change(held: SiteSecrets) -> SiteSecrets:
            kept = [each for each in held.storage if each["origin"] != storage["origin"]]
            kept += [storage] if storage["items"] or storage["cookies"] else []
            return replace(held, storage=kept[-_MAX_ORIGINS:])

        if change(held := self.reveal(site)) != held:
            await self._change(site, change)

    async def _change(self, site: Row, change: Callable[[SiteSecrets], SiteSecrets], sign_in_target: str = "") -> None:
        def write(connection: Connection) -> None:
            if row := connection.execute(rows_of(sites, site.owner).filter_by(id=site.id)).first():
                sealed = self._seal(row.owner, row.host, change(self.reveal(row)))
                update_row(connection, sites, row, sealed=sealed, sign_in_target=row.sign_in_target or sign_in_target)

        await self._vault.change(site.owner, write)
