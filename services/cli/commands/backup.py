import os
import re
import sys
import unicodedata
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Annotated, cast

import typer

from housekey.cli.gateway import local_home
from housekey.cli.output import note, read_secret, show
from housekey.common.database.damage import LAST_BACKUP_FILE
from housekey.common.errors import HousekeyError, StateError
from housekey.common.files import read_edited_file
from housekey.common.home import SERVICES

app = typer.Typer()
_STANDARD = Path("-")
_TAKEN_BACK = {
    "gateway": "users, tokens, paired chats",
    "sentinel": "grants, delegations, marks",
    "authd": "connections",
    "scheduler": "hooks",
    "agent": "skills, files",
    "memory": "memories",
}


KeyFile = Annotated[Path | None, typer.Option(metavar="FILE", help="If neither the backup nor this home has it.")]
PassphraseFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Take the passphrase from there.")]


def _text_of(file: Path | None) -> str:
    if file and re.fullmatch(r"[0-9a-fA-F,]{64,}|AGE-SECRET-KEY-.*", str(file)):  # an error would repeat it
        raise HousekeyError("Give the name of a file that holds the key, and not the key itself.")
    return read_edited_file(file.expanduser(), str(file)) if file else ""


def _passphrase(file: Path | None, prompt: str = "Passphrase") -> str:
    if not file and not sys.stdin.isatty():
        raise HousekeyError("There is no terminal to ask at; give the passphrase with --passphrase-file FILE.")
    text = _text_of(file) if file else read_secret(False, prompt, "")
    # The same words must give the same bytes, on any keyboard.
    return unicodedata.normalize("NFKC", text).strip()


def _new_passphrase(file: Path | None) -> str:
    if (passphrase := _passphrase(file)) and not file and passphrase != _passphrase(None, "Once more"):
        raise HousekeyError("The two passphrases differ.")
    return passphrase


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, such as housekey.tar.gz, or - for standard output.")],
    with_key: Annotated[
        bool, typer.Option("--with-key", help="Add the home's keys, which open all the data and every credential.")
    ] = False,
    passphrase: Annotated[bool, typer.Option("--passphrase", help="Ask for one, and seal it with that.")] = False,
    passphrase_file: PassphraseFile = None,
    recipient: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Seal it for a public key of age or SSH. May be repeated.")
    ] = None,
) -> None:
    """Write the home and its databases to one file. The services may keep running."""
    from housekey.common.settings import load_settings
    from housekey.operations.backups.backup import write_backup
    from housekey.operations.backups.sealing import Seal

    home = local_home("`backup`")
    settings, file = load_settings(home), file.expanduser()
    home.create()
    words = _new_passphrase(passphrase_file) if passphrase or passphrase_file else None
    seal = Seal(recipient or [], words) if recipient or words is not None else None
    if file == _STANDARD:
        if sys.stdout.isatty():
            raise HousekeyError("A backup is not text; send standard output to a file.")
        written = write_backup(home, settings, sys.stdout.buffer, with_key, seal, None)
    else:
        with open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            try:
                written = write_backup(home, settings, output, with_key, seal, file.resolve())
                os.fsync(output.fileno())
            except BaseException:
                file.unlink()
                raise
        (home.state / LAST_BACKUP_FILE).write_bytes(bytes(file.resolve()))
        show(f"Wrote {file}.")
    for what, count in written.left_out.items():
        note(f"Left out {what}{f', and {count - 1:,} more like it' if count > 1 else ''}.", "yellow")
    if with_key and not seal:
        note("It holds keys, so guard it as you would your passwords.", "yellow")
    if written.needs:
        note(f"It does not hold {' or '.join(written.needs)}, which a restore needs; keep that apart.", "yellow")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="What `backup` wrote, or - for standard input.")],
    replace: Annotated[bool, typer.Option("--replace", help="Even if there is data here already.")] = False,
    vault_key: KeyFile = None,
    data_key: KeyFile = None,
    passphrase_file: PassphraseFile = None,
    identity: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The secret key of age or SSH for which it is sealed.")
    ] = None,
) -> None:
    """Bring back a backup, with its runs and routines paused. The services must be down."""
    from housekey.common.settings import load_settings
    from housekey.operations.backups.restore import Given, restore
    from housekey.operations.supervisor.control import one_at_a_time
    from housekey.operations.supervisor.processes import pid_of

    home = local_home("`restore`")
    given = Given(_text_of(vault_key), _text_of(data_key), _text_of(identity), partial(_passphrase, passphrase_file))
    home.create()
    with one_at_a_time(home), sys.stdin.buffer if file == _STANDARD else file.expanduser().open("rb") as source:
        if any(pid_of(home, name) for name in ("supervisor", *SERVICES)):
            raise StateError("Housekey is running; stop it with `housekey down` first.")
        done = restore(home, load_settings(home), cast(BufferedReader, source), replace, given)
    runs, routines, grants = (done.held_back[name] for name in ("agent", "scheduler", "sentinel"))
    show(f"Restored the backup of {done.backup_time}.")
    show(f"Paused runs: {runs}. Paused routines: {routines}. Once grants voided: {grants}.")
    show("`housekey runs resume` and `housekey routines resume` let them go on.")
    if known := [things for name, things in _TAKEN_BACK.items() if name in done.carried]:
        show(f"What was taken back after that time stays so: {', '.join(known)}.")
    if unknown := [things for name, things in _TAKEN_BACK.items() if name not in done.carried]:
        note(f"Nothing here tells which of these were taken back after that time: {', '.join(unknown)}.", "yellow")
    if done.awaits_confirmation:
        note(
            "Grants, delegations, tokens and paired chats do nothing until you run `housekey restores confirm`. "
            "`housekey restores show` says what waits.",
            "yellow",
        )
    if done.set_aside:
        note(f"What it replaced is in {done.set_aside}.")
