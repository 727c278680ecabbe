"""Forget in a chat."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("runs", sa.Column("forgotten_ids", sa.JSON(), server_default="[]", nullable=False))
