"""Keep where in its source a passage stands."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("memories", sa.Column("place", sa.Text(), server_default="", nullable=False))
