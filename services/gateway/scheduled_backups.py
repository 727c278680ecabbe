"""Runs `housekey backup` on a schedule, and tells the operator when it fails."""

import asyncio
import logging
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from housekey.common.database.damage import LAST_BACKUP_FILE
from housekey.common.database.encryption import data_key_source
from housekey.common.errors import HousekeyError, StateError
from housekey.common.files import sync_folder
from housekey.common.home import SCHEDULED_BACKUPS
from housekey.common.key_sources import DATA_KEY, format_keys
from housekey.common.service import Service
from housekey.common.times import now
from housekey.gateway.api.notices import Notices

log = logging.getLogger(__name__)
_NAME = "housekey-%Y%m%dT%H%M%SZ"
_RETRY = timedelta(hours=1)
# A machine that sleeps stops the timers too.
_LOOK_SECONDS = 60


def _made(folder: Path) -> list[tuple[datetime, Path]]:
    """The oldest first."""
    found = []
    for file in folder.glob(SCHEDULED_BACKUPS):
        with suppress(ValueError):
            found.append((datetime.strptime(file.name.partition(".")[0], _NAME).replace(tzinfo=UTC), file))
    # One from a time when the clock was ahead must neither put off the next nor outlive it.
    return sorted(each for each in found if each[0] <= now())


class ScheduledBackups:
    def __init__(self, service: Service, notices: Notices) -> None:
        self._service, self._settings, self._notices = service, service.settings.backup, notices
        self._folder = service.home.locate(self._settings.folder)

    async def run(self) -> None:
        # At a home's first start, authd may not have made its key and its tables yet.
        while not self._service.home.socket("authd").exists():  # noqa: ASYNC110
            await asyncio.sleep(1)
        while True:
            try:
                made = await asyncio.to_thread(_made, self._folder)
                if not made or made[-1][0] + self._settings.every <= now():
                    await self._back_up()
            except (StateError, OSError) as error:
                await self._notices.on_backup_failed(str(error))
                await asyncio.sleep(min(_RETRY, self._settings.every).total_seconds())
            await asyncio.sleep(_LOOK_SECONDS)

    async def _back_up(self) -> None:
        # Its parent must be there, since it may be a disk that is not mounted.
        self._folder.mkdir(mode=0o700, exist_ok=True)
        file = self._folder / f"{now():{_NAME}}.tar.gz{'.age' * bool(self._settings.recipients)}"
        draft = self._folder / ".housekey-backup"
        draft.unlink(missing_ok=True)
        try:
            with draft.open("xb") as output:
                await self._write(output.fileno())
                await asyncio.to_thread(os.fsync, output.fileno())
            draft.rename(file)
        finally:
            draft.unlink(missing_ok=True)
        await asyncio.to_thread(self._note_and_prune, file)

    async def _write(self, output: int) -> None:
        environment, keys = dict(os.environ), self._service.database.keys
        # It may have come in the environment, where this process no longer shows it.
        if keys and not await asyncio.to_thread(self._can_be_found, keys[0]):
            environment[DATA_KEY.variable] = format_keys(keys)
        command = [sys.executable, "-P", "-m", "housekey", "backup", "-"]
        command += [f"--recipient={each}" for each in self._settings.recipients]
        process = await asyncio.create_subprocess_exec(
            *command, stdin=DEVNULL, stdout=output, stderr=PIPE, env=environment
        )
        try:
            _, said = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGINT)  # it then removes its scratch folder
        if process.returncode:
            cause = said.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("housekey: ")
            raise StateError(cause or "It was stopped.")
        if said:
            log.warning("Of the scheduled backup: %s", " ".join(said.decode(errors="replace").split()))

    def _can_be_found(self, key: bytes) -> bool:
        with suppress(HousekeyError):
            return key in data_key_source(self._service.home, self._service.settings).find()
        return False

    def _note_and_prune(self, file: Path) -> None:
        sync_folder(self._folder)
        (self._service.home.state / LAST_BACKUP_FILE).write_bytes(bytes(file))
        for _, old in _made(self._folder)[: -self._settings.keep]:
            old.unlink()
