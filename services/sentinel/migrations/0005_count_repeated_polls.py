"""Count repeated polls"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "poll_counts",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("first_entry", sa.BigInteger(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("targets", sa.JSON(), nullable=False),
        sa.Column("repeats", sa.BigInteger(), nullable=False),
        sa.Column("last_time", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("poll_counts_by_key", "poll_counts", ["owner", "key"], unique=True)
    op.create_index("poll_counts_by_owner", "poll_counts", ["owner", "position"], unique=False)
