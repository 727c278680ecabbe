import sqlalchemy as sa
from pgvector.sqlalchemy import HALFVEC

from housekey.common.bus.outbox import service_metadata
from housekey.common.database.engine import Time, flag_column, integer_column, list_column, owned_table, text_column
from housekey.user_data.zones import zones

metadata = service_metadata()
zones.to_metadata(metadata)

# Once confirmed, these go before every run.
CORE_KINDS = ("profile", "principle")

memories = owned_table(
    "memories",
    metadata,
    # Unique for each owner only, so that two owners can import the same export.
    text_column("id"),
    text_column("kind"),
    text_column("scope"),
    text_column("use"),
    text_column("origin"),
    text_column("state"),
    flag_column("untrusted"),
    flag_column("confirmed"),
    sa.Column("confidence", sa.Float, nullable=False),
    sa.Column("time", Time, nullable=False),
    sa.Column("expire_time", Time),
    text_column("source"),
    sa.Column("place", sa.Text, nullable=False, server_default=""),
    text_column("speaker"),
    text_column("conversation"),
    text_column("superseded_by"),
    text_column("conflicts_with"),
    text_column("import_key"),
    text_column("import_id"),
    # A digest of the last edit that an import applied to it.
    text_column("last_edit"),
    # When it was last corrected or superseded. What was derived from it before then is void.
    sa.Column("retract_time", Time),
    integer_column("read_count"),
    sa.Column("use_time", Time),
    # What ranking needs to know of the text: see retrieval/traits.py.
    integer_column("traits"),
    integer_column("length"),
    # The model that made its vector. Empty until one has.
    text_column("embedded_with"),
    # The version of retrieval/word_index.py that indexed its words.
    sa.Column("index_version", sa.BigInteger, nullable=False, server_default="0"),
    # For the nightly pass: "due", "on-request" or "done".
    text_column("upkeep"),
    # The owner's revision at its last change.
    integer_column("revision"),
    list_column("reads"),
    text_column("title"),
    text_column("text"),
    sa.Column("topic", sa.Text, nullable=False, server_default=""),
    # It holds all that counting needs.
    sa.Index("memories_by_topic", "owner", "topic", "position", "state", "expire_time"),
    sa.Index("memories_by_id", "owner", "id", unique=True),
    sa.Index("memories_by_kind", "owner", "kind", "state"),
    sa.Index("memories_by_source", "owner", "source"),
    sa.Index("memories_by_import_key", "owner", "import_key"),
    sa.Index("memories_by_import", "owner", "import_id"),
    sa.Index("memories_by_title", "owner", "title"),
    sa.Index("memories_by_successor", "owner", "superseded_by"),
    sa.Index("memories_by_conflict", "owner", "conflicts_with"),
    sa.Index("memories_by_revision", "owner", "revision"),
    sa.Index("memories_by_upkeep", "owner", "upkeep"),
    sa.Index("memories_by_model", "embedded_with"),
    sa.Index("memories_by_owner_and_model", "owner", "embedded_with"),
    sa.Index("memories_by_index_version", "index_version"),
)

# One row for each owner.
heads = owned_table(
    "heads",
    metadata,
    # These tell each process when its copy of the search index is behind.
    integer_column("revision"),
    integer_column("removals"),
    flag_column("has_shared"),
    # The `removals` that are off the disk too.
    integer_column("purged"),
    # Derived records were withdrawn, and should not wait for the night.
    flag_column("needs_rebuild"),
    # See retrieval/languages.py.
    sa.Column("is_multilingual", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("upkeep_time", Time),
    text_column("upkeep_problem"),
    # See upkeep/themes.py. `themed_notes` is a digest of the ids and times of what the model last read there.
    sa.Column("learns_principles", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("themed_notes", sa.Text, nullable=False, server_default=""),
    sa.Column("question_time", Time),
    sa.Index("heads_of_owner", "owner", unique=True),
    sa.Index("heads_by_sharing", "has_shared"),
    sa.Index("heads_by_language", "is_multilingual"),
)

# What the owner has forgotten, so that neither an import nor a restore brings it back: see forgettings.py.
# A row stands alone, so it can be copied into another database.
forgettings = owned_table(
    "forgettings",
    metadata,
    # A record that was erased, or that lost a statement. Empty for a statement that stood outside memory.
    text_column("memory_id"),
    # The record was erased whole.
    flag_column("is_whole"),
    text_column("key"),
    # An HMAC under `key`, of a statement's wording or of the record's import key. Empty if there is neither.
    text_column("digest"),
)


def _part_of_record(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    record = sa.Column("record", sa.BigInteger, sa.ForeignKey(memories.c.position, ondelete="CASCADE"), nullable=False)
    owner = sa.Column("owner", sa.Text, nullable=False)
    return sa.Table(name, metadata, record, owner, sa.Index(f"{name}_by_record", "record"), *columns)


vectors = _part_of_record(
    "vectors",
    text_column("model"),
    sa.Column("vector", sa.LargeBinary().with_variant(HALFVEC(), "postgresql"), nullable=False),
)

# Digests of what a record says, by which duplicates are found: see statements.py.
statement_keys = _part_of_record("statement_keys", text_column("key"), sa.Index("statement_keys_by_key", "key"))

derivations = _part_of_record(
    "derivations", text_column("source_id"), sa.Index("derivations_by_source", "owner", "source_id")
)

# The migration makes this one by hand: with FTS5 on SQLite, and with a tsvector on PostgreSQL.
word_index = sa.table("word_index", sa.column("rowid"), sa.column("owner"), sa.column("words"))
