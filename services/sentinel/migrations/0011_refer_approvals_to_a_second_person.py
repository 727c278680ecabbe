"""Refer approvals to a second person"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "referrals",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("approval_id", sa.Text(), nullable=False),
        sa.Column("approver", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("referrals_by_approver", "referrals", ["approver"], unique=False)
    op.create_index("referrals_by_owner", "referrals", ["owner", "position"], unique=False)
    op.add_column("approvals", sa.Column("approvers", sa.JSON(), server_default="[]", nullable=False))
    op.add_column("approvals", sa.Column("seconds", sa.JSON(), server_default="[]", nullable=False))
    op.add_column("approvals", sa.Column("denied_by", sa.Text(), server_default="", nullable=False))
    op.add_column("approvals", sa.Column("approver_note", sa.Text(), server_default="", nullable=False))
    op.add_column("grants", sa.Column("seconded", sa.JSON(), server_default="[]", nullable=False))
    op.create_index("memberships_by_name", "memberships", ["name"], unique=False)
