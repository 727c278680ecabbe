"""Know clean rooms"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("in_clean_room", sa.Boolean(), server_default=sa.false(), nullable=False))
