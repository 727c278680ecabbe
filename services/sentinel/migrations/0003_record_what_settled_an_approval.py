"""Record what settled an approval"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("approvals", sa.Column("covered_by", sa.JSON(), server_default="[]", nullable=False))
    op.add_column("approvals", sa.Column("effect_ids", sa.JSON(), server_default="[]", nullable=False))
