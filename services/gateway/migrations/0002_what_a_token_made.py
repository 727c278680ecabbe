"""What a token made"""

from alembic import op

revision = "0002"
down_revision = "0001"

_COLUMNS = {"tokens": "parent_id", "sign_in_links": "token_id", "pairing_codes": "token_id", "pairings": "token_id"}


def upgrade() -> None:
    # SQLite can add a foreign key only with its column. To rebuild `pairings` would delete its messages.
    reference = "REFERENCES tokens (id) ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED"
    for table, column in _COLUMNS.items():
        op.execute(f"ALTER TABLE {table} ADD COLUMN {column} TEXT {reference}")
    op.create_index("tokens_by_parent", "tokens", ["parent_id"])
