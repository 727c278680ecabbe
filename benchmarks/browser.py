"""How long the browser takes as the model sees it, with every verdict, and how often it asks. Pages cost nothing."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from housekey.common.programs.finding import ensure_program
from housekey.v1.grants_pb2 import CreateGrantRequest
from housekey.v1.sites_pb2 import SetSiteRequest
from tests.support.browsing import SITE, Task, html, on, sign_in, visit
from tests.support.model import Model, call
from tests.support.stack import Stack
from tests.support.world import SITES, World

FIRST_PAGE_SECONDS, ACT_SECONDS = 3, 0.3
LOGIN = """<form method=post action=/login><input aria-label=User name=user>
    <input aria-label=Password name=password type=password><button>Go</button></form>"""
FORM = """<h1>Orders</h1><form method=post action=/login><input aria-label=Name name=name>
    <select aria-label=Size><option>Small<option>Large</select><button>Save</button></form>
    <button onclick="this.nextSibling.append('.')">Count</button><b></b>"""
ACTS = {
    "click": on('"Count"', "click"),
    "type": on('"Name"', "type", text="Ana"),
    "select": on('"Size"', "select", option="Large"),
    "press": call("browser_press", key="End"),
    "find": call("browser_find", words="Order 99"),
    "read": call("browser_read"),
    "screenshot": call("browser_screenshot"),
    "open": visit(SITE),
}


def page_with(rows: int) -> str:
    row = "<tr><td><input type=checkbox><td><a href=/{0}>Order {0}</a><td>Customer {0}<td>1 January<td>Sent"
    return f"{FORM}<table>{''.join(map(row.format, range(rows)))}</table>"


def seconds_of(stack: Stack, model: Model, moves: list[Any]) -> list[float]:
    """From each of the model's calls to its next request."""
    moments = []

    def timed(move: Any) -> Callable[[Any], Any]:
        def make(request: Any) -> Any:
            moments.append(time.monotonic())
            return move(request) if callable(move) else move

        return make

    Task(stack, model, *map(timed, [*moves, "Done."])).end()
    model.moves.clear()
    return [later - earlier for earlier, later in pairwise(moments)]


def report(name: str, figure: float, unit: str, target: float) -> bool:
    print(f"{name:<52}{figure:>7.0f} {unit}{'' if figure <= target else '  MISSED'}")
    return figure <= target


def count_approvals(stack: Stack, model: Model, world: World) -> list[bool]:
    world.routes["/"] = html("".join(f"<img src=https://{host}/{each}.png>" for host in SITES for each in range(10)))
    reading = Task(stack, model, visit(SITE), call("browser_read")).end()
    stack.gateway.sites.SetSite(SetSiteRequest(host="site0.test", user="ana", password="made-up-7c1f"))
    world.routes |= {"/": html(LOGIN), "/login": html(FORM.replace("/login", "/save"))}
    task = Task(stack, model, visit(SITE), sign_in(), ACTS["type"], ACTS["select"], on('"Save"', "click"))
    while task.approve().action != "browser.submit":
        pass
    return [
        report("100 resources from ten hosts", len(reading), "approvals", 0),
        report("Signing in, filling in a form and submitting it", len(task.end()), "approvals", 2),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    with tempfile.TemporaryDirectory() as folder, World(Path(folder)) as world, Model() as model:
        stack = Stack(Path(folder), programs, world.settings | {"approvals": {"hold_seconds": 60}})
        try:
            are_met = count_approvals(stack.up(), model, world)
            stack.gateway.grants.CreateGrant(CreateGrantRequest(action="browser.enter", targets=["site0.test"]))
            for rows in (0, 100):
                world.routes["/"] = html(page_with(rows))
                rounds = [seconds_of(stack, model, [visit(SITE), *ACTS.values()]) for _ in range(repeats)]
                for name, times in zip(["first page", *ACTS], zip(*rounds, strict=True), strict=True):
                    target = ACT_SECONDS if name in ACTS else FIRST_PAGE_SECONDS
                    are_met.append(report(f"{name}, {rows} rows", statistics.median(times) * 1000, "ms", target * 1000))
        finally:
            stack.down()
    sys.exit(not all(are_met))


if __name__ == "__main__":
    main()
