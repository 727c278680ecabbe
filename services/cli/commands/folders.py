import typer

from housekey.cli.output import Json
from housekey.cli.setup_lists import show_setup

app = typer.Typer(help="Folders of this machine that a chat or a routine may be given.")


@app.command("list")
def list_folders(as_json: Json = False) -> None:
    """List those in the home's folders.yaml."""
    show_setup("folders", "folders.yaml", ("id", "writable", "path"), as_json)
