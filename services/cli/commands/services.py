import os
import signal
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from housekey.cli.gateway import Gateway, local_home
from housekey.cli.output import Json, note, safe, show, show_json, show_list
from housekey.common.errors import HousekeyError
from housekey.common.home import SERVICES, Home
from housekey.operations.supervisor import control
from housekey.operations.supervisor.health import check_parts
from housekey.operations.supervisor.processes import (
    CORE,
    PROCESSES,
    PROGRAMS,
    TUNING,
    claim,
    command_of,
    pid_of,
    python_module,
    service_environment,
)

app = typer.Typer()


@app.command()
def up(
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Leave them running, and return.")] = False,
    no_link: Annotated[
        bool, typer.Option("--no-link", help="Print no sign-in link, as when the output is logged.")
    ] = False,
) -> None:
    """Start the services, and print a link that signs you in to the console."""
    from housekey.v1.policy_pb2 import CheckPolicyRequest
    from housekey.v1.tokens_pb2 import CreateSignInLinkRequest

    home = local_home("`up`")
    started = control.start(home, note, detach)
    gateway = Gateway.of_home(home)
    for problem in gateway.policy.CheckPolicy(CheckPolicyRequest()).problems:
        note(f"{problem.file}:{problem.line}: {problem.message}", "yellow")
    invitation = "`housekey users link` signs you in to the console."
    if not no_link:
        link = gateway.users.CreateSignInLink(CreateSignInLinkRequest()).link.url
        invitation = f"Open the console with this link, which works once:\n{link}"
    if detach or not started:
        show(f"Housekey is {'ready' if started else 'already running'}. {invitation}")
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    show(f"Housekey is ready. Ctrl-C stops it. {invitation}")
    try:
        _follow_logs(home, [*PROCESSES, "supervisor"], until_stopped=True)
    except KeyboardInterrupt:
        control.stop(home)
        return
    # A supervisor that was told to stop removes this. Failing lets systemd or Docker start us again.
    if home.find_runtime():
        raise HousekeyError("The supervisor was killed, and the services with it.")


@app.command()
def down() -> None:
    """Stop the services, and every sandbox with them."""
    show("Housekey has stopped." if control.stop(local_home("`down`")) else "Housekey was not running.")


@app.command()
def status(as_json: Json = False) -> None:
    """Show each service's process, and whether it is ready."""
    home = local_home("`status`")
    parts = [asdict(part) for part in check_parts(home)]
    is_serving = any(part["name"] == "gateway" and part["ready"] for part in parts)
    console_url = (home.runtime / "web.url").read_text() if is_serving else None
    if as_json:
        show_json({"services": parts, "console_url": console_url})
    elif any(part["pid"] for part in parts):
        show_list(parts, ("name", "pid", "ready"), False, "")
    else:
        show("Housekey is not running; `housekey up --detach` starts it.")


@app.command()
def logs(
    service: Annotated[str, typer.Argument(help="Only the process that holds this service.")] = "",
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many of each process's last lines.")] = 200,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing.")] = False,
) -> None:
    """Print the logs."""
    home, everything = local_home("`logs`"), [*PROCESSES, "supervisor"]
    if service and service not in (*everything, *CORE):
        raise HousekeyError(
            f"There is no service {service!r}; there are: {', '.join([*SERVICES, *PROGRAMS, 'supervisor'])}."
        )
    processes = ["core" if service in CORE else service] if service else everything
    for process in processes:
        for line in _read_from(home.logs / f"{process}.log", 0)[0][-lines:] if lines else ():
            print(f"{process:10} {line}")
    if follow:
        _follow_logs(home, processes, until_stopped=False)


@app.command()
def serve(
    services: Annotated[list[str], typer.Argument(metavar="SERVICE...", help="Services, or opa, or nats.")],
) -> None:
    """Run services in the foreground, for a supervisor of your own."""
    from housekey.common.settings import load_settings

    home, names = local_home("`serve`"), list(dict.fromkeys(services))
    if unknown := next((name for name in names if name not in (*SERVICES, *PROGRAMS)), None):
        raise HousekeyError(f"There is no service {unknown!r}; there are: {', '.join([*SERVICES, *PROGRAMS])}.")
    if len(names) > 1 and (alone := next((name for name in names if name in (*PROGRAMS, "authd")), None)):
        raise HousekeyError(f"{alone} must have a process to itself.")
    settings = load_settings(home)
    home.create_runtime()
    command = python_module("housekey.operations.supervisor.serve", *names)
    if names[0] in PROGRAMS:
        claim(home, names[0])
        control.prepare_program(home, names[0], settings.bus.port, note)
        command = command_of(home, names[0])
    os.execve(command[0], command, service_environment(home, names[0]) | TUNING.get(names[0], {}))


def _read_from(file: Path, offset: int) -> tuple[list[str], int]:
    """Returns the whole lines after the offset, and where they end."""
    try:
        with file.open("rb") as log:
            offset = log.seek(offset if offset <= file.stat().st_size else 0)
            data = log.read()
    except FileNotFoundError:
        return [], 0
    data = data[: data.rfind(b"\n") + 1]
    return safe(data.decode(errors="replace")).splitlines(), offset + len(data)


def _follow_logs(home: Home, processes: list[str], until_stopped: bool) -> None:
    offsets = {process: _read_from(home.logs / f"{process}.log", 0)[1] for process in processes}
    while not until_stopped or pid_of(home, "supervisor"):
        time.sleep(0.5)
        for process in processes:
            lines, offsets[process] = _read_from(home.logs / f"{process}.log", offsets[process])
            for line in lines:
                print(f"{process:10} {line}", flush=True)
