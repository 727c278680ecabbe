"""The checks of `doctor` that must work while the stack is down. The gateway makes the rest."""

import shlex
import shutil
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

import grpc

from housekey.client import Client
from housekey.common.database.damage import damage_of
from housekey.common.database.encryption import data_key_source, find_data_keys
from housekey.common.errors import HousekeyError
from housekey.common.home import Home
from housekey.common.programs.finding import ensure_program
from housekey.common.rpc.clients import explain
from housekey.common.rpc.messages import to_plain
from housekey.common.settings import FILE, load_settings, sqlite_files
from housekey.operations.supervisor import control
from housekey.operations.supervisor.health import check_parts
from housekey.operations.supervisor.processes import CORE, PROGRAMS
from housekey.v1.doctor_pb2 import ListFindingsRequest

_MIN_FREE_BYTES = 500 << 20


class Finding(NamedTuple):
    id: str
    level: str
    message: str


def examine_services(client: Client, address: str = "") -> list[Finding]:
    try:
        found = client.doctor.ListFindings(ListFindingsRequest(), timeout=3600)
    except grpc.RpcError as error:
        return [Finding("services", "problem", explain(error, address))]
    return [Finding(**to_plain(each)) for each in found.findings]


def examine_home(home: Home, say: Callable[[str], None]) -> Iterator[Finding]:
    subject, started = "home", False
    try:
        yield from _home(home)
        subject = "settings"
        settings = load_settings(home)
        yield from _settings(home)
        subject, files = "databases", sqlite_files(home, settings)
        keys = find_data_keys(home, settings)
        if damages := [damage for file in files if (damage := damage_of(file, keys))]:
            yield from (Finding("databases", "problem", damage) for damage in damages)
            return
        if any(file.exists() for file in files):
            yield Finding("databases", "ok", "no page is damaged")
        if keys:
            source = data_key_source(home, settings)
            beside = ", so a copy of the whole home opens them" if source.own_file.exists() else ""
            yield Finding("encryption", "ok", f"the databases' key is in {source.name}{beside}")
        for subject, program in PROGRAMS.items():
            yield Finding(subject, "ok", str(ensure_program(program, say)))
        subject = "services"
        # Most faults show only in running services, so they run for as long as this takes.
        if not any(part.pid for part in check_parts(home)):
            started = control.start(home, say, detach=False)
            yield Finding(
                subject, "note", "they start, but were not running; `housekey up --detach` keeps routines firing"
            )
        faults = list(_services(home))
        yield from faults or ([] if started else [Finding(subject, "ok", "all are ready")])
        if not faults and home.is_up():
            yield from examine_services(Client.of_home(home))
    except HousekeyError as error:
        yield Finding(subject, "problem", str(error))
    finally:
        if started:
            control.stop(home)


def _home(home: Home) -> Iterator[Finding]:
    home.create()
    if stat.S_IMODE(home.state.stat().st_mode) & 0o077:
        yield Finding(
            "home", "problem", f"others can enter {home.state}; mend it with: chmod 700 {shlex.quote(str(home.state))}"
        )
    elif shutil.disk_usage(home.path).free < _MIN_FREE_BYTES:
        yield Finding("home", "problem", f"the disk of {home.path} has less than 500 MB free; make room")
    else:
        yield Finding("home", "ok", str(home.path))


def _settings(home: Home) -> Iterator[Finding]:
    file, runtime = home.path / FILE, home.find_runtime()
    written = file.read_bytes() if file.exists() else b""
    if runtime and (runtime / FILE).exists() and (runtime / FILE).read_bytes() != written:
        yield Finding(
            "settings", "note", f"{FILE} has changed; apply it with `housekey down` and `housekey up --detach`"
        )
    else:
        yield Finding("settings", "ok", FILE if written else "the defaults")


def _services(home: Home) -> Iterator[Finding]:
    for part in check_parts(home):
        if part.pid and not part.ready:
            yield Finding(
                part.name,
                "problem",
                f"process {part.pid} does not answer; try `housekey down`, then `housekey up --detach`",
            )
        elif not part.ready:
            last_words = control.last_words(home, "core" if part.name in CORE else part.name)
            yield Finding(part.name, "problem", f"it is not running, and last said: {last_words}")
