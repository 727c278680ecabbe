"""Lists what the home's files set up for runs."""

from collections.abc import Sequence

from housekey.cli.gateway import connect
from housekey.cli.output import note, show_list
from housekey.common.errors import HousekeyError
from housekey.common.rpc.messages import to_plain
from housekey.v1.runs_pb2 import GetSetupRequest, GetSetupResponse


def problems_in(setup: GetSetupResponse, path: str) -> list[str]:
    found = zip(setup.problems, setup.file_problems, strict=True)
    return [text for text, problem in found if problem.file.startswith(path)]


def show_setup(
    field: str, file: str, columns: Sequence[str], as_json: bool, more: Sequence[dict[str, str]] = ()
) -> None:
    setup = connect().runs.GetSetup(GetSetupRequest())
    rows = [*more, *to_plain(setup)[field]]
    if not as_json:
        rows = [row | {"connections": "all"} if row.get("has_all_connections") else row for row in rows]
    show_list(rows, columns, as_json, f"There are none; describe them in {file}, in the home.")
    *others, last = problems_in(setup, file.partition("/")[0]) or [""]
    for problem in others:
        note(problem, "red")
    if last:
        raise HousekeyError(last)
