"""Keep a channel's keys."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "channel_entries",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("channel_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.Column("shelf", sa.Text(), nullable=False),
        sa.Column("is_fleeting", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("channel_entries_by_name", "channel_entries", ["channel_id", "name"], unique=True)
    op.create_index("channel_entries_by_owner", "channel_entries", ["owner", "position"], unique=False)
    op.create_index("channel_entries_by_shelf", "channel_entries", ["channel_id", "shelf", "position"], unique=False)
