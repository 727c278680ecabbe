"""What a piece of work asks of its database."""

from contextlib import contextmanager

import sqlalchemy as sa


@contextmanager
def recording_reads(database):
    reads = []

    def record(connection, cursor, statement, parameters, context, executemany):
        if statement.startswith("SELECT"):
            reads.append((statement, parameters))

    sa.event.listen(database.engine, "before_cursor_execute", record)
    yield reads
    sa.event.remove(database.engine, "before_cursor_execute", record)


def effort_of(database, statement, parameters):
    """The rows that PostgreSQL goes through, or SQLite's steps in twenties, which is about as many."""

    def rows_in(node):
        own = (node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node["Actual Loops"]
        return max([own, *map(rows_in, node.get("Plans", ()))])

    with database.engine.connect() as connection:
        if database.is_postgres:
            (plan,) = connection.exec_driver_sql(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", parameters).scalar()
            return rows_in(plan["Plan"])
        steps, driver = [], connection.connection.driver_connection
        driver.set_progress_handler(lambda: steps.append(1), 20)
        driver.execute(statement, parameters).fetchall()
        driver.set_progress_handler(None, 0)
        return len(steps)
