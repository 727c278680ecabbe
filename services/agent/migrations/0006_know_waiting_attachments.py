"""Know waiting attachments"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("attachments", sa.Column("is_waiting", sa.Boolean(), server_default=sa.false(), nullable=False))
