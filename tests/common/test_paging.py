"""A page is bounded by bytes as well as by rows, and a command shows a person only the latest."""

import asyncio
import json
from contextlib import closing

import pytest

from housekey.agent.runs.journal import create_run
from housekey.common.database.engine import insert_row, rows_of
from housekey.gateway.tables import notices
from housekey.v1.grants_pb2 import CreateGrantRequest
from housekey.v1.memory_pb2 import CreateMemoryRequest
from tests.support.at_rest import database_of
from tests.support.terminal import at_terminal, exit_status


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_of_large_rows_fit_any_client_and_leave_none_out(open_database, newest_first):
    database, texts = open_database("gateway"), [f"{number}{'語' * 100_000}" for number in range(30)]
    texts[7] *= 20  # larger than a page
    for text in texts:
        database.write_blocking(
            "ana", lambda connection, text=text: insert_row(connection, notices, owner="ana", text=text)
        )

    pages, token = [], ""
    while token or not pages:
        rows, token = asyncio.run(database.page(rows_of(notices, "ana"), 500, token, newest_first))
        pages.append([row.text for row in rows])

    assert [text for page in pages for text in page] == (texts[::-1] if newest_first else texts)
    assert all(len(page) == 1 or 0 < len("".join(page).encode()) < 4 << 20 for page in pages)
    assert len(pages) == 5


def test_a_listing_gives_the_latest_few_at_a_terminal_and_all_to_a_script(stack):
    targets = [f"person{number}@example.com" for number in range(52)]
    for target in targets:
        stack.gateway.grants.CreateGrant(CreateGrantRequest(action="acme.send", targets=[target]))
    for text in ("The shed is green.", "Ana plays the cello.", "Bins go out on Monday."):
        stack.gateway.memory.CreateMemory(CreateMemoryRequest(text=text))

    assert [grant["targets"][0] for grant in stack.json("grants", "list")] == targets
    assert stack.ok("grants", "list").count("@example.com") == 52
    assert [grant["targets"][0] for grant in stack.json("grants", "list", "--limit", 2)] == targets[-2:]
    assert [entry["targets"][0] for entry in stack.json("audit", "list", "--kind", "grant", "--limit", 2)] == targets[
        -2:
    ]
    done = stack.run("memory", "list", "--limit", 2, "--json")
    assert [each["text"] for each in json.loads(done.stdout)] == ["Ana plays the cello.", "Bins go out on Monday."]
    assert "There are more" in done.stderr
    assert stack.run("memory", "list", "--limit", 3).stderr == ""

    terminal = at_terminal(stack, "grants", "list")
    assert exit_status(terminal) == 0
    assert terminal.before.count("gnt_") == 50
    assert "Showing the latest 50" in terminal.before


@pytest.mark.thorough
def test_runs_whose_prompts_together_exceed_a_message_are_listed(new_stack):
    def add_runs(connection):
        for _ in range(230):
            create_run(connection, "owner", "", kind="chat", state="succeeded", released=True, prompt="語" * 100_000)

    stack = new_stack().up()
    with closing(database_of(stack.home, "agent")) as database:
        database.write_blocking("owner", add_runs)

    assert stack.ok("runs", "list").count("run_") == 230
    assert len(stack.json("runs", "list", "--limit", 20)) == 20
