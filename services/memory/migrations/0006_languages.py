"""Which version indexed a record's words, and whose records call for the multilingual model"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("memories", sa.Column("index_version", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("heads", sa.Column("is_multilingual", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("memories_by_index_version", "memories", ["index_version"], unique=False)
    op.create_index("memories_by_owner_and_model", "memories", ["owner", "embedded_with"], unique=False)
