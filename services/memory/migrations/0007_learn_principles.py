"""Whether the nightly pass looks for an owner's principles, and how far it has got"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("heads", sa.Column("learns_principles", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("heads", sa.Column("themed_notes", sa.Text(), nullable=False, server_default=""))
    op.add_column("heads", sa.Column("question_time", sa.DateTime(), nullable=True))
