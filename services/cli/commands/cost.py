from collections.abc import Sequence
from typing import Annotated

import typer

from housekey.cli.gateway import connect
from housekey.cli.output import Json, show, show_json, show_list
from housekey.common.rpc.messages import to_plain
from housekey.v1.ledger_pb2 import GetSpendingRequest, Spending

app = typer.Typer()


def _amount(spending: Sequence[Spending]) -> str:
    dollars = sum(each.dollars for each in spending)
    return f"{'about ' * any(each.estimated_calls and each.dollars for each in spending)}${dollars:,.4f}"


def in_words(spending: Sequence[Spending]) -> str:
    unpriced = sum(each.input_tokens + each.output_tokens for each in spending if not each.HasField("dollars"))
    parts = [_amount(spending)] if any(each.dollars for each in spending) or not unpriced else []
    parts += [f"{unpriced:,} tokens with no known price"] if unpriced else []
    estimated = sum(each.estimated_calls for each in spending)
    return " and ".join(parts) + (f", with an estimate for {estimated} of the calls" if estimated else "")


@app.command()
def cost(
    days: Annotated[int, typer.Option(min=1, max=400, metavar="N", help="How many days, up to today.")] = 30,
    all_users: Annotated[bool, typer.Option("--all-users", help="Everyone's, by user. For the operator.")] = False,
    as_json: Json = False,
) -> None:
    """Show what the models have cost, by day, routine and model."""
    spending = connect().ledger.GetSpending(GetSpendingRequest(days=days, all_users=all_users)).spending
    if as_json:
        show_json(
            [
                {"id": f"{each.user or f'{each.day} {each.spender}'} {each.model}", "dollars": None} | to_plain(each)
                for each in spending
            ]
        )
        return
    rows = [to_plain(each) | {"cost": _amount([each]) if each.HasField("dollars") else ""} for each in spending]
    columns = (
        *(["user"] if all_users else ["day", "spender"]),
        "model",
        "calls",
        "input_tokens",
        "output_tokens",
        "cost",
    )
    show_list(rows, columns, False, "No model has been called.")
    if spending:
        show(f"In all: {in_words(spending)}.")
