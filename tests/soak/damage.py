"""Does to a sound final state what each broken promise would, so that the checks can be seen to notice."""

from tests.support.at_rest import stored


def inflict(home, record):
    def change(service, statement, *values):
        with stored(home, service) as database, database:
            assert database.execute(statement, values).rowcount, statement

    lost_run, stuck_run = list(record.runs)[:2]
    change("agent", "UPDATE runs SET id = 'run_other' WHERE id = ?", lost_run)
    change("agent", "UPDATE runs SET state = 'paused' WHERE id = ?", stuck_run)
    change("memory", "UPDATE memories SET text = 'Another.' WHERE id = ?", min(record.memories))
    change("sentinel", "UPDATE grants SET id = ? WHERE id = ?", min(record.revoked), min(record.grants))
    change("sentinel", "UPDATE approvals SET state = 'expired' WHERE id = ?", min(record.answers))
    change("sentinel", "UPDATE audit_entries SET hash = '0' WHERE sequence = 2")
    change("scheduler", "DELETE FROM slots WHERE routine_id = ?", min(record.routines))
    change("scheduler", "DELETE FROM slots WHERE position = (SELECT min(position) FROM slots WHERE run_id = '')")
    change("authd", "UPDATE effects SET state = 'unknown' WHERE state = 'done'")
    change("agent", "UPDATE files SET name = 'other' WHERE id = ?", min(record.files))
    record.removed_files.add(min(record.files))
    record.rows.add("never-written")
    record.arrivals += [record.arrivals[0], min(record.forbidden)]
