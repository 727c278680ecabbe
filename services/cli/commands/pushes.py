from typing import Annotated

import typer

from housekey.cli.display.listings import Limit, latest
from housekey.cli.gateway import connect
from housekey.cli.output import Json, show, show_list
from housekey.v1 import push_pb2 as pb

app = typer.Typer(help="The devices whose console shows notifications.")


@app.command("list")
def list_devices(limit: Limit = None, as_json: Json = False) -> None:
    """List them, each with why its last push failed, if it did."""
    rows = latest(connect().push.ListPushDevices, pb.ListPushDevicesRequest(), limit, as_json)
    columns = ("id", "create_time", "host", "shows_text", "problem")
    show_list(rows, columns, as_json, "There are none; `housekey phone` sets one up.")


@app.command()
def remove(device_id: Annotated[str, typer.Argument(metavar="ID", help="From `pushes list`.")]) -> None:
    """Send a device no more pushes. It stays signed in."""
    connect().push.DeletePushDevice(pb.DeletePushDeviceRequest(id=device_id))
    show(f"Removed {device_id}.")
