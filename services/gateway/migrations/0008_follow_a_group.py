"""Follow a group."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "overheard",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("pairing_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["pairing_id"], ["pairings.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("overheard_by_key", "overheard", ["pairing_id", "key"], unique=True)
    op.create_index("overheard_by_owner", "overheard", ["owner", "position"], unique=False)
    op.add_column("pairings", sa.Column("is_followed", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.create_index("pairings_by_address", "pairings", ["channel_id", "address"], unique=False)
