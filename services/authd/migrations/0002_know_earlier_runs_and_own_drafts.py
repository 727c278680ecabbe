"""Know earlier runs and own drafts"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "own_drafts",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("connection_id", sa.Text(), nullable=False),
        sa.Column("draft_id", sa.Text(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("own_drafts_by_draft", "own_drafts", ["owner", "connection_id", "draft_id"], unique=True)
    op.create_index("own_drafts_by_owner", "own_drafts", ["owner", "position"], unique=False)
    op.add_column("effects", sa.Column("conversation_id", sa.Text(), server_default="", nullable=False))
    op.add_column("effects", sa.Column("routine_id", sa.Text(), server_default="", nullable=False))
    op.create_index("effects_by_state", "effects", ["owner", "state"], unique=False)
