"""Keep stored links, and know clean rooms"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "stored_links",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("rest", sa.Text(), nullable=False),
        sa.Column("moment", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("stored_links_by_host", "stored_links", ["owner", "host"], unique=False)
    op.create_index("stored_links_by_owner", "stored_links", ["owner", "position"], unique=False)
    op.add_column("attempts", sa.Column("in_clean_room", sa.Boolean(), server_default=sa.false(), nullable=False))
