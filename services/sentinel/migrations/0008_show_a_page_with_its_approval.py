"""Show a page with its approval."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("approvals", sa.Column("picture", sa.LargeBinary(), nullable=True))
