"""Whether this Python's SQLite can run spaces' SQL. The launcher runs this file on each Python, so it stands alone."""

import sqlite3
from contextlib import closing

# For RETURNING, which the agent's SQL is apt to use.
_OLDEST = (3, 35)


def sqlite_problem() -> str:
    if sqlite3.sqlite_version_info < _OLDEST:
        return f"This Python has SQLite {sqlite3.sqlite_version}, and Housekey needs {_OLDEST[0]}.{_OLDEST[1]} or newer"
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute("CREATE VIRTUAL TABLE probe USING fts5(words)")
        except sqlite3.OperationalError:
            return "This Python's SQLite was built without FTS5, which spaces need for search"
    return ""
