"""Hold restored grants"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("delegations", sa.Column("held", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("grants", sa.Column("held", sa.Boolean(), server_default=sa.false(), nullable=False))
