"""Gathers the commands, and turns errors into one sentence and an exit status."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

from housekey.common.errors import HousekeyError

# Imports make many objects and little garbage, and they are most of a command's time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# Each module's `app` holds top-level commands. A noun's own commands are listed under its name.
_TOP_LEVEL = {
    "demo": ("demo",),
    "evaluate": ("eval",),
    "chat": ("chat", "run"),
    "execute": ("exec",),
    "connect": ("connect", "disconnect"),
    "services": ("up", "down", "status", "logs", "serve"),
    "phone": ("phone",),
    "doctor": ("doctor",),
    "backup": ("backup", "restore"),
    "cost": ("cost",),
    "moving": ("import", "export"),
}
_NOUNS = (
    "model",
    "connections",
    "connectors",
    "sites",
    "channels",
    "voice",
    "pushes",
    "vault",
    "identity",
    "conversations",
    "runs",
    "files",
    "spaces",
    "effects",
    "approvals",
    "grants",
    "delegations",
    "targets",
    "policy",
    "audit",
    "memory",
    "imports",
    "routines",
    "hooks",
    "events",
    "goals",
    "ideas",
    "feed",
    "research",
    "skills",
    "personas",
    "folders",
    "mcp",
    "notices",
    "tokens",
    "users",
    "restores",
    "service",
)


def build_app(command: str = "") -> typer.Typer:
    """Loads only the module of a known command, since the rest would only slow it down."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    is_known = command in _NOUNS or any(command in names for names in _TOP_LEVEL.values())

    @app.callback(context_settings={"help_option_names": ["-h", "--help"]})
    def housekey(
        version: Annotated[
            bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
        ] = False,
    ) -> None:
        """A personal agent that works around the clock and never holds your keys. Start with `housekey demo`."""

    for module, names in _TOP_LEVEL.items():
        if command in names or not is_known:
            app.add_typer(import_module(f"housekey.cli.commands.{module}").app)
    for noun in _NOUNS:
        if command == noun or not is_known:
            app.add_typer(import_module(f"housekey.cli.commands.{noun}").app, name=noun, no_args_is_help=True)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"housekey {version('housekey')}")
        raise typer.Exit


def main() -> None:
    try:
        _run_command()
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, AttributeError):
                stream.flush()
        # Python's own exit freezes gRPC's threads, and then can wait for ever for a lock that one of them holds.
        os._exit(ending.code)


def _run_command() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    import grpc

    from housekey.cli.output import safe
    from housekey.common.rpc.clients import explain

    command = sys.argv[1] if len(sys.argv) > 1 else ""
    try:
        build_app(command)(prog_name="housekey")
    except grpc.RpcError as error:
        message = explain(error, os.environ.get("HOUSEKEY_ADDRESS", ""))
    except UnicodeEncodeError:
        message = "The text is not valid UTF-8, or this terminal cannot show it."
    except HousekeyError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    print(f"housekey: {safe(message)}", file=sys.stderr)
    # As with docker and env, 125 tells our failure from the command's own.
    sys.exit(125 if command == "exec" else 1)
