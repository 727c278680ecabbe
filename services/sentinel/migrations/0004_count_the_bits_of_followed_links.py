"""Count the bits of followed links"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("runs", sa.Column("parent_id", sa.Text(), server_default="", nullable=False))
    op.add_column("runs", sa.Column("link_bits", sa.Float(), server_default="0", nullable=False))
