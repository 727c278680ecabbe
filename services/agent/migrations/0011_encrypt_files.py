"""Encrypt files. Each gets its key here, and the service then encrypts its content."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for name in ("key", "plain"):
        op.add_column("files", sa.Column(name, sa.Text(), server_default="", nullable=False))
    files = sa.table("files", sa.column("id"), sa.column("key"), sa.column("plain"))
    for file_id in op.get_bind().scalars(sa.select(files.c.id)).all():
        op.execute(files.update().where(files.c.id == file_id).values(key=secrets.token_hex(32), plain="only"))
