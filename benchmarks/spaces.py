"""How soon a space opens, and what Housekey adds to a query over 100,000 rows. Both are timed in a real Chromium.

A space is open when it shows its rows and its chart, counted from the start of the navigation. A query is timed around
`housekey.sql` in the app, and SQLite's own time on a download of the same data. It exits with 1 past a target.
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from housekey.common.programs.finding import ensure_program
from tests.support.console import PHONE, link_for, running_chromium
from tests.support.servers import postgres_server, with_pgvector
from tests.support.spaces import ADD_RUN, PAGE, TRACKER, publish, rows
from tests.support.stack import Stack

OPEN_MS, ADDED_MS = 300, 20
FILL = (
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {}) "
    "INSERT INTO runs (day, km) SELECT date('2030-01-01', (i % 30) || ' days'), i % 17 FROM n"
)
QUERIES = {
    "a sum": "SELECT sum(km) FROM runs",
    "a sum for each day": "SELECT day, sum(km) FROM runs GROUP BY day",
    "the longest 1,000": "SELECT * FROM runs ORDER BY km DESC LIMIT 1000",
}
NOTING = {"index.html": PAGE.replace("  await draw();\n</", "  await draw(); window.shownAt = Date.now();\n</")}
TIMED = """async (sql) => {
    const began = performance.now();
    await housekey.sql(sql);
    return performance.now() - began;
}"""


def own_ms(database: sqlite3.Connection, sql: str) -> float:
    began = time.perf_counter()
    database.execute(sql).fetchall()
    return (time.perf_counter() - began) * 1000


def measure(stack: Stack, folder: Path, rounds: int) -> bool:
    for name, count in {"small": 100, "large": 100_000}.items():
        publish(stack.gateway, name, TRACKER | NOTING)
        rows(stack.gateway, FILL.format(count), name)
    stack.ok("spaces", "download", "large", folder / "large.sqlite")
    with running_chromium(folder) as browser, closing(sqlite3.connect(folder / "large.sqlite")) as database:
        (page := browser.new_page(**PHONE)).goto(link := link_for(stack))

        def open_ms(name: str) -> float:
            page.goto(f"{link.partition('/sign-in')[0]}/spaces")
            page.goto(f"{page.url}/{name}")
            shown = page.frames[1].wait_for_function("window.shownAt").json_value()
            return float(shown - page.evaluate("performance.timeOrigin"))

        opened = statistics.median(open_ms("small") for _ in range(rounds))
        print(f"{'open, with 100 rows':32} {opened:6.1f} ms")
        print(f"{'open, with 100,000 rows':32} {statistics.median(open_ms('large') for _ in range(rounds)):6.1f} ms")
        app, is_met = page.frames[1], opened <= OPEN_MS
        page.wait_for_timeout(1500)  # until the chart has stopped moving
        for name, sql in (QUERIES | {"all 100,000 rows": "SELECT * FROM runs"}).items():
            pairs = [(app.evaluate(TIMED, sql), own_ms(database, sql)) for _ in range(rounds)]
            whole, own = map(statistics.median, zip(*pairs, strict=True))
            print(f"{name:32} {whole:6.1f} ms, which is {whole - own:.1f} more than SQLite's {own:.1f}")
            is_met &= whole - own < ADDED_MS or name not in QUERIES
        print(f"{'an insert':32} {statistics.median(app.evaluate(TIMED, ADD_RUN) for _ in range(rounds)):6.1f} ms")
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    with ExitStack() as cleanup:
        stack = Stack(folder := Path(cleanup.enter_context(tempfile.TemporaryDirectory())), programs)
        if options.postgresql:
            stack.configure({"database": {"url": with_pgvector(cleanup.enter_context(postgres_server())())}})
        cleanup.callback(stack.down)
        is_met = measure(stack.up(), folder, options.rounds)
    raise SystemExit(0 if is_met else "Past a target.")


if __name__ == "__main__":
    main()
