"""Index the queue, and keep why a run waits"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("wait_reason", sa.Text(), server_default="", nullable=False))
    is_due = "worker = '' AND (state = 'queued' OR (state = 'parked' AND has_news))"
    awaits_release = "worker = '' AND NOT released AND state IN ('succeeded', 'failed', 'cancelled')"
    for name, columns, condition in (
        ("runs_due", ["conversation_id", "position"], is_due),
        ("runs_due_chats", ["owner", "position", "conversation_id"], f"{is_due} AND routine_id = ''"),
        ("runs_due_routines", ["owner", "position", "conversation_id"], f"{is_due} AND routine_id <> ''"),
        ("runs_unexplained", ["owner", "position"], f"{is_due} AND wait_reason = ''"),
        ("runs_claimed", ["conversation_id"], "worker <> '' AND NOT released"),
        ("runs_awaiting_release", ["position"], awaits_release),
    ):
        op.create_index(name, "runs", columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))
