"""Sort by topic. The service fills the column in as it starts."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("memories", sa.Column("topic", sa.Text(), server_default="", nullable=False))
    op.create_index("memories_by_topic", "memories", ["owner", "topic", "position", "state", "expire_time"])
