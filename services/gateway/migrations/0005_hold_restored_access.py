"""Hold restored access"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "restores",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("backup_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("restores_by_owner", "restores", ["owner", "position"], unique=False)
    op.add_column("pairings", sa.Column("held", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("tokens", sa.Column("held", sa.Boolean(), server_default=sa.false(), nullable=False))
