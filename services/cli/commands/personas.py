import typer

from housekey.cli.output import Json
from housekey.cli.setup_lists import show_setup

app = typer.Typer(help="Agents with their own instructions, model and connections.")


@app.command("list")
def list_personas(as_json: Json = False) -> None:
    """List those in the home's personas/NAME.md."""
    show_setup("personas", "personas/NAME.md", ("id", "model", "connections", "description"), as_json)
