"""Hooks' secrets, which go to authd's vault and never come back.

Version 0.1.0 kept them in the column `secret`. Each is moved from there, and a mark takes its place. A replica of that
version may still be serving, and would take the mark for the secret, so a mark is as hard to guess as one.
"""

import asyncio
import logging
import secrets
from contextlib import closing

import grpc
from sqlcipher3 import dbapi2 as sqlcipher

from housekey.common.database.engine import Database, Row
from housekey.common.database.erasure import purge
from housekey.common.database.migrations import kept_copies
from housekey.common.database.sqlite_files import connect
from housekey.common.rpc.clients import Peers, explain
from housekey.scheduler.tables import hooks
from housekey.scheduler.triggers.signatures import Claim, key_of
from housekey.v1 import hook_keys_pb2 as pb
from housekey.v1.hook_keys_pb2_grpc import HookKeyServiceStub

log = logging.getLogger(__name__)
# No secret has a line break. The first says that the files may still hold the secret in their free space.
_MOVED, _IN_VAULT = "moved\n", "in the vault\n"
_RETRY_SECONDS, _LOOK_AGAIN_SECONDS = 5, 600
# Less than the gateway waits.
_VERIFY_SECONDS = 6


def new_mark(state: str = _IN_VAULT) -> str:
    return state + secrets.token_hex(32)


class HookSecrets:
    def __init__(self, database: Database, peers: Peers) -> None:
        self._database, self._peers, self._authd = database, peers, HookKeyServiceStub(peers.to("authd"))

    async def store(self, hook: Row, secret: str, only_if_missing: bool = False) -> None:
        request = pb.SetHookKeyRequest(hook_id=hook.id, key=key_of(hook.kind, secret), only_if_missing=only_if_missing)
        await self._authd.SetHookKey(request, **self._peers.as_owner(hook.owner))

    async def erase(self, hook: Row) -> None:
        await self._authd.DeleteHookKey(pb.DeleteHookKeyRequest(hook_id=hook.id), **self._peers.as_owner(hook.owner))

    async def confirm(self, hook: Row, claim: Claim) -> bool:
        if not claim.signatures:
            return False
        await self._move(hook)
        request = pb.VerifyHookSignatureRequest(hook_id=hook.id, message=claim.message, signatures=claim.signatures)
        options = self._peers.as_owner(hook.owner, _VERIFY_SECONDS)
        return bool((await self._authd.VerifyHookSignature(request, **options)).valid)

    async def move_regularly(self) -> None:
        while True:
            try:
                await self.move_all()
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            except grpc.aio.AioRpcError as error:
                log.warning("Hooks' secrets are not in the vault yet. %s", explain(error))
                await asyncio.sleep(_RETRY_SECONDS)

    async def move_all(self) -> None:
        """Each step is on record only after it is done, and is safe to repeat."""
        # System queries: they cross owners.
        for hook in await self._database.all(hooks.select().where(~hooks.c.secret.contains("\n"))):
            await self._move(hook)
        if moved := await self._database.all(hooks.select().where(hooks.c.secret.startswith(_MOVED))):
            await asyncio.to_thread(self._erase_from_copies)
            await purge(self._database, [hooks.name])
            for hook in moved:
                await self._mark(hook, _IN_VAULT)

    async def _move(self, hook: Row) -> None:
        if "\n" not in hook.secret:
            # The hook may have been given a new secret meanwhile.
            await self.store(hook, hook.secret, only_if_missing=True)
            await self._mark(hook, _MOVED)

    async def _mark(self, hook: Row, state: str) -> None:
        marking = hooks.update().where(hooks.c.id == hook.id).values(secret=new_mark(state))
        await self._database.execute(hook.owner, marking)

    def _erase_from_copies(self) -> None:
        for file in kept_copies(self._database):
            with closing(connect(file, self._database.keys)) as copy:
                try:
                    copy.execute("PRAGMA secure_delete=ON")
                    copy.execute("UPDATE hooks SET secret = ?", (new_mark(),))
                    copy.execute("VACUUM")
                except sqlcipher.Error as error:  # a damaged copy must not keep the secrets in the database itself
                    log.warning("%s may still hold hooks' secrets (%s); delete it", file, error)
