"""First tables"""

import sqlalchemy as sa
from alembic import op
from pgvector.sqlalchemy import HALFVEC

revision = "0001"
down_revision = None


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        op.execute("CREATE TABLE word_index (rowid bigint PRIMARY KEY, owner text NOT NULL, words tsvector NOT NULL)")
        op.execute("CREATE INDEX word_index_by_word ON word_index USING gin (words) WITH (fastupdate = off)")
    else:
        # The terms arrive ready cut, and the ascii tokenizer leaves every other script alone.
        options = "detail=none, columnsize=0, tokenize=\"ascii tokenchars '+#'\""
        op.execute(f"CREATE VIRTUAL TABLE word_index USING fts5(owner UNINDEXED, words, {options})")
    op.create_table(
        "heads",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("removals", sa.BigInteger(), nullable=False),
        sa.Column("has_shared", sa.Boolean(), nullable=False),
        sa.Column("purged", sa.BigInteger(), nullable=False),
        sa.Column("needs_rebuild", sa.Boolean(), nullable=False),
        sa.Column("upkeep_time", sa.DateTime(), nullable=True),
        sa.Column("upkeep_problem", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("heads_by_owner", "heads", ["owner", "position"], unique=False)
    op.create_index("heads_of_owner", "heads", ["owner"], unique=True)
    op.create_table(
        "inbox",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("event_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("inbox_by_event", "inbox", ["event_id"], unique=True)
    op.create_index("inbox_by_owner", "inbox", ["owner", "position"], unique=False)
    op.create_table(
        "memories",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("use", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("untrusted", sa.Boolean(), nullable=False),
        sa.Column("confirmed", sa.Boolean(), nullable=False),
        sa.Column("confidence", sa.Float(), nullable=False),
        sa.Column("time", sa.DateTime(), nullable=False),
        sa.Column("expire_time", sa.DateTime(), nullable=True),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("speaker", sa.Text(), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("superseded_by", sa.Text(), nullable=False),
        sa.Column("conflicts_with", sa.Text(), nullable=False),
        sa.Column("import_key", sa.Text(), nullable=False),
        sa.Column("import_id", sa.Text(), nullable=False),
        sa.Column("last_edit", sa.Text(), nullable=False),
        sa.Column("retract_time", sa.DateTime(), nullable=True),
        sa.Column("read_count", sa.BigInteger(), nullable=False),
        sa.Column("use_time", sa.DateTime(), nullable=True),
        sa.Column("traits", sa.BigInteger(), nullable=False),
        sa.Column("length", sa.BigInteger(), nullable=False),
        sa.Column("embedded_with", sa.Text(), nullable=False),
        sa.Column("upkeep", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("reads", sa.JSON(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("memories_by_conflict", "memories", ["owner", "conflicts_with"], unique=False)
    op.create_index("memories_by_id", "memories", ["owner", "id"], unique=True)
    op.create_index("memories_by_import", "memories", ["owner", "import_id"], unique=False)
    op.create_index("memories_by_import_key", "memories", ["owner", "import_key"], unique=False)
    op.create_index("memories_by_kind", "memories", ["owner", "kind", "state"], unique=False)
    op.create_index("memories_by_model", "memories", ["embedded_with"], unique=False)
    op.create_index("memories_by_owner", "memories", ["owner", "position"], unique=False)
    op.create_index("memories_by_revision", "memories", ["owner", "revision"], unique=False)
    op.create_index("memories_by_source", "memories", ["owner", "source"], unique=False)
    op.create_index("memories_by_successor", "memories", ["owner", "superseded_by"], unique=False)
    op.create_index("memories_by_title", "memories", ["owner", "title"], unique=False)
    op.create_index("memories_by_upkeep", "memories", ["owner", "upkeep"], unique=False)
    op.create_table(
        "outbox",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.Column("event_id", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.Column("send_time", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_index("outbox_by_owner", "outbox", ["owner", "position"], unique=False)
    op.create_index("outbox_by_send_time", "outbox", ["send_time"], unique=False)
    op.create_table(
        "derivations",
        sa.Column("record", sa.BigInteger(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("source_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["record"], ["memories.position"], ondelete="CASCADE"),
    )
    op.create_index("derivations_by_record", "derivations", ["record"], unique=False)
    op.create_index("derivations_by_source", "derivations", ["owner", "source_id"], unique=False)
    op.create_table(
        "statement_keys",
        sa.Column("record", sa.BigInteger(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["record"], ["memories.position"], ondelete="CASCADE"),
    )
    op.create_index("statement_keys_by_key", "statement_keys", ["key"], unique=False)
    op.create_index("statement_keys_by_record", "statement_keys", ["record"], unique=False)
    op.create_table(
        "vectors",
        sa.Column("record", sa.BigInteger(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary().with_variant(HALFVEC(), "postgresql"), nullable=False),
        sa.ForeignKeyConstraint(["record"], ["memories.position"], ondelete="CASCADE"),
    )
    op.create_index("vectors_by_record", "vectors", ["record"], unique=False)
