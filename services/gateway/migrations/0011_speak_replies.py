"""Speak replies."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for table, name in (("pairings", "spoken_replies"), ("incoming", "is_voice"), ("outgoing", "is_voice")):
        op.add_column(table, sa.Column(name, sa.Boolean(), server_default=sa.false(), nullable=False))
