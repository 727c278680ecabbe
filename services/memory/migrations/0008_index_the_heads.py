"""Index the heads"""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_index("heads_by_language", "heads", ["is_multilingual"], unique=False)
    op.create_index("heads_by_sharing", "heads", ["has_shared"], unique=False)
