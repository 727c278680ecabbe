"""Sign in by a provider"""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("users", sa.Column("is_appointed", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("users", sa.Column("in_operator_group", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("users", sa.Column("issuer", sa.Text(), nullable=True))
    op.add_column("users", sa.Column("subject", sa.Text(), nullable=True))
    op.add_column("users", sa.Column("refresh_token", sa.Text(), server_default="", nullable=False))
    op.add_column("users", sa.Column("check_time", sa.DateTime(), nullable=True))
    op.add_column("users", sa.Column("access_end_time", sa.DateTime(), nullable=True))
    op.create_index("users_by_check_time", "users", ["check_time"], unique=False)
    op.create_index("users_by_subject", "users", ["issuer", "subject"], unique=True)
