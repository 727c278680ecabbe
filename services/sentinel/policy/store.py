"""Keeps the policy in step with the files in the home."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from sqlalchemy.engine import Connection

from housekey.common.bus.outbox import emit
from housekey.common.database.engine import Database, insert_row, rows_of
from housekey.common.home import SYSTEM_OWNER
from housekey.common.telemetry import metrics
from housekey.formats.policy_files import policy_paths, read_policy_files
from housekey.sentinel.policy.compiler import Policy, compile_policy
from housekey.sentinel.tables import policy_versions
from housekey.v1.events_pb2 import PolicyRejected

log = logging.getLogger(__name__)
_PROBLEMS = metrics.Gauge("policy_problems", "What is wrong in the policy's files, as `policy check` lists it.")
_POLL_SECONDS = 0.5
# An editor may empty a file, or move it away, before it writes the new one.
_SETTLE_SECONDS = 0.1


class PolicyStore:
    current: Policy

    def __init__(self, folder: Path, database: Database) -> None:
        self.folder, self._database = folder, database
        self._loaded_stamp: object = None
        self._lock = asyncio.Lock()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self.refresh()

    async def refresh(self) -> Policy:
        async with self._lock:
            while (stamp := self._stamp()) != self._loaded_stamp:
                files = await asyncio.to_thread(read_policy_files, self.folder)
                if self._loaded_stamp is not None:
                    await asyncio.sleep(_SETTLE_SECONDS)
                if self._stamp() == stamp:
                    rows = await self._database.all(rows_of(policy_versions, SYSTEM_OWNER))
                    policy = await asyncio.to_thread(compile_policy, files, rows[0].files if rows else None)
                    await self._put_in_force(policy)
                    self._loaded_stamp = stamp
            return self.current

    def _stamp(self) -> object:
        stamp = {}
        for name, path in policy_paths(self.folder).items():
            with suppress(OSError):
                status = path.stat()
                stamp[name] = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return stamp

    async def _put_in_force(self, policy: Policy) -> None:
        problems = [str(problem) for problem in policy.problems]
        known = [str(problem) for problem in self.current.problems] if self._loaded_stamp is not None else []

        def record(connection: Connection) -> None:
            if not policy.objection:
                connection.execute(policy_versions.delete())
                insert_row(connection, policy_versions, owner=SYSTEM_OWNER, files=policy.files)
            if problems and problems != known:
                emit(connection, SYSTEM_OWNER, policy_rejected=PolicyRejected(problems=problems))

        await self._database.write(SYSTEM_OWNER, record)
        self.current = policy
        _PROBLEMS.set(len(problems))
        for problem in problems:
            log.error("%s", problem)
        log.info("Policy revision %s is in force", policy.revision)
