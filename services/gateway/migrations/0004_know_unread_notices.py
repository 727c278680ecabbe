"""Know unread notices"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("notices", sa.Column("read", sa.Boolean(), server_default=sa.true(), nullable=False))
