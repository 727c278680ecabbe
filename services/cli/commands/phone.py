import json
import shutil
import subprocess
import sys
from typing import Annotated

import typer

from housekey.cli.gateway import Gateway, local_home
from housekey.cli.output import flag, note, show
from housekey.common.errors import HousekeyError, StateError
from housekey.common.files import read_edited_file, write_private_file
from housekey.common.home import Home
from housekey.v1.tokens_pb2 import CreateSignInLinkRequest

app = typer.Typer()


def _tailscale(*arguments: str) -> str:
    """`serve` keeps the terminal, since it may show a link for switching on HTTPS, and wait."""
    if not shutil.which("tailscale"):
        raise StateError("Tailscale is not installed here; install it on this machine and on the phone, and sign in.")
    done = subprocess.run(["tailscale", *arguments], stdout=subprocess.PIPE if "--json" in arguments else sys.stderr)
    if done.returncode:
        raise StateError(f"`tailscale {' '.join(arguments)}` failed, so nothing was changed.")
    return (done.stdout or b"").decode()


def _address_in_tailnet() -> str:
    status = json.loads(_tailscale("status", "--json"))
    if status.get("BackendState") != "Running" or not (name := status.get("Self", {}).get("DNSName")):
        raise StateError("This machine has no name in a tailnet; run `tailscale up`, and switch on MagicDNS.")
    return f"https://{name.removesuffix('.')}"


def _save(home: Home, origin: str, port: int) -> None:
    import tomlkit

    from housekey.common.settings import FILE

    file = (home.path / FILE).resolve()
    document = tomlkit.parse(read_edited_file(file, FILE) if file.exists() else "")
    document.setdefault("web", {}).update(port=port, public_url=origin)
    write_private_file(file, tomlkit.dumps(document).encode())


@app.command()
def phone(
    url: Annotated[str, typer.Argument(help="The address at which your reverse proxy will serve the console.")] = "",
    tailscale: Annotated[bool, flag("--tailscale", "Serve it in your tailnet instead.")] = False,
) -> None:
    """Set up the console for a phone, and show a code that signs the phone in."""
    import segno

    from housekey.common.settings import Web, load_settings

    if bool(url) == tailscale:
        raise HousekeyError("Give the address of your reverse proxy, such as https://keys.example.com, or --tailscale.")
    home = local_home("`phone`")
    web, written = load_settings(home).web, _address_in_tailnet() if tailscale else url.strip()
    try:
        origin = Web(public_url=written if "://" in written else f"https://{written}").public_url
    except ValueError:
        origin = ""
    if not origin.startswith("https://"):
        raise HousekeyError(f"{written[:100]!r} should be https and a host, with no path. A phone needs TLS.")
    link = Gateway.of_home(home).users.CreateSignInLink(CreateSignInLinkRequest()).link.url
    port = int((home.state / "web.port").read_text())
    if tailscale:
        _tailscale("serve", "--bg", str(port))
    else:
        show(f"Have your proxy pass {origin} to port {port} here. For Caddy, that is:")
        show(f"{origin} {{\n\treverse_proxy 127.0.0.1:{port}\n}}")
    _save(home, origin, port)
    if web.public_url != origin:
        show("Saved. Restart Housekey, as with `housekey down` and `housekey up --detach`, and use that address only.")
    link = f"{origin}/sign-in?{link.partition('?')[2]}"
    note("This signs the phone in, once, within an hour. Then add it to the home screen, and switch on notifications.")
    if sys.stdout.isatty():
        segno.make(link).terminal(compact=True)
    print(link)
