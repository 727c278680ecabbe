"""Keep the sites where the browser is signed in."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "sites",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("scheme", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("sign_in_target", sa.Text(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("sites_by_host", "sites", ["owner", "host"], unique=True)
    op.create_index("sites_by_id", "sites", ["id"], unique=True)
    op.create_index("sites_by_owner", "sites", ["owner", "position"], unique=False)
    op.add_column("attempts", sa.Column("browser_picture", sa.LargeBinary(), nullable=True))
