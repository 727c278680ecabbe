"""Keep folders in step."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "import_files",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("import_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["import_id"], ["imports.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("import_files_by_name", "import_files", ["import_id", "name"], unique=True)
    op.create_index("import_files_by_owner", "import_files", ["owner", "position"], unique=False)
    op.add_column("imports", sa.Column("is_kept", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("imports", sa.Column("vouched", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("imports", sa.Column("problem", sa.Text(), server_default="", nullable=False))
