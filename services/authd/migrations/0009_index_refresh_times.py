"""Index refresh times"""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_index("connections_by_refresh_time", "connections", ["refresh_time"], unique=False)
