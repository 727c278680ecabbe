import sqlalchemy as sa

from housekey.common.bus.outbox import service_metadata
from housekey.common.database.engine import (
    Time,
    flag_column,
    integer_column,
    list_column,
    new_id,
    owned_table,
    partial_index,
    text_column,
)
from housekey.common.times import now
from housekey.user_data.transfer import imported
from housekey.user_data.zones import zones

metadata = service_metadata()
zones.to_metadata(metadata)
imported.to_metadata(metadata)

# The conditions of the queue's partial indexes. A database uses one only for a query that repeats it word for word.
IS_DUE = "worker = '' AND (state = 'queued' OR (state = 'parked' AND has_news))"
IS_DUE_CHAT, IS_DUE_ROUTINE = f"{IS_DUE} AND routine_id = ''", f"{IS_DUE} AND routine_id <> ''"
IS_UNEXPLAINED = f"{IS_DUE} AND wait_reason = ''"
# Of one run, found by its id. No index matches it, or PostgreSQL might go through the whole queue for that run.
IS_STILL_DUE = f"coalesce({IS_DUE}, false)"
IS_CLAIMED = "worker <> '' AND NOT released"
AWAITS_RELEASE = "worker = '' AND NOT released AND state IN ('succeeded', 'failed', 'cancelled')"


conversations = owned_table(
    "conversations",
    metadata,
    text_column("routine_key"),
    # Empty while its first prompt is its title.
    sa.Column("title", sa.Text, nullable=False, server_default=""),
    sa.Index("conversations_by_routine", "routine_key", "owner"),
    id_prefix="cnv",
)

# The conversations that were deleted. These rows stay, so that neither a restore nor an import brings one back.
deletions = owned_table(
    "deletions",
    metadata,
    text_column("conversation_id"),
    flag_column("is_finished"),
    sa.Index("deletions_by_conversation", "conversation_id"),
)

runs = owned_table(
    "runs",
    metadata,
    text_column("conversation_id"),
    text_column("kind"),
    text_column("state"),
    text_column("prompt"),
    text_column("result"),
    text_column("error"),
    integer_column("attempt"),
    text_column("worker"),  # who holds its lease
    text_column("routine_id"),
    integer_column("routine_revision"),
    text_column("slot_id"),
    integer_column("step"),
    list_column("sources"),  # all that a research run may read
    # Its conversation, and so its workspace, ends with it.
    flag_column("is_passing"),
    text_column("sandbox"),
    text_column("shared_folder"),
    flag_column("no_memory"),
    flag_column("in_group"),
    sa.Column("in_clean_room", sa.Boolean, nullable=False, server_default=sa.false()),
    # A chat whose message and reply the memory service does not have yet.
    flag_column("owes_turns"),
    sa.Column("forgotten_ids", sa.JSON, nullable=False, server_default="[]"),  # memories, which go when it ends
    text_column("routine_name"),
    list_column("labels"),  # of what it was given at its start
    integer_column("interruptions"),
    # The model has not been told of the last one.
    flag_column("was_interrupted"),
    list_column("steering"),  # the owner's further messages, until the model has them
    text_column("persona"),
    list_column("folders"),
    flag_column("cheap_model"),
    text_column("parent_id"),
    text_column("question"),  # until the model has the answer
    list_column("told"),  # the approvals and children whose outcome the model knows
    # Something that it may wait for has happened since the run last looked.
    # Something has happened that a parked run should look at.
    flag_column("has_news"),
    # Sentinel and authd know that it has ended.
    flag_column("released"),
    sa.Column("end_time", Time),
    sa.Column("wait_reason", sa.Text, nullable=False, server_default=""),  # a WaitReason, while it is due
    sa.Index("runs_by_release", "released", "state"),
    sa.Index("runs_by_conversation", "conversation_id", "position"),
    sa.Index("runs_by_parent", "parent_id"),
    sa.Index("runs_by_slot", "slot_id"),
    partial_index("runs_due", IS_DUE, "conversation_id", "position"),
    partial_index("runs_due_chats", IS_DUE_CHAT, "owner", "position", "conversation_id"),
    partial_index("runs_due_routines", IS_DUE_ROUTINE, "owner", "position", "conversation_id"),
    partial_index("runs_unexplained", IS_UNEXPLAINED, "owner", "position"),
    partial_index("runs_claimed", IS_CLAIMED, "conversation_id"),
    partial_index("runs_awaiting_release", AWAITS_RELEASE, "position"),
    id_prefix="run",
)

# The replicas of this service. They are the system's rows.
workers = owned_table("workers", metadata, text_column("id"), sa.Column("lease_time", Time, nullable=False))

# What the model sees. The harness writes and reads it; outside the sandbox it is only searched and erased.
messages = owned_table(
    "messages",
    metadata,
    text_column("thread_id"),  # a child run, or else the conversation
    text_column("run_id"),
    text_column("body"),
    flag_column("is_summary"),
    sa.Index("messages_by_thread", "thread_id", "position"),
    sa.Index("messages_by_run", "run_id"),
)

attachments = owned_table(
    "attachments",
    metadata,
    text_column("run_id"),
    text_column("name"),
    sa.Column("content", sa.LargeBinary, nullable=False),
    # It came with a further message, which the model does not have yet.
    sa.Column("is_waiting", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index("attachments_by_run", "run_id"),
)

files = owned_table(
    "files",
    metadata,
    text_column("state"),
    text_column("name"),
    text_column("folded_name"),  # for searching, since SQLite knows letter case for ASCII only
    text_column("media_type"),
    integer_column("size_bytes"),
    text_column("sha256"),
    list_column("labels"),
    text_column("origin"),
    text_column("run_id"),
    text_column("conversation_id"),
    flag_column("no_memory"),
    text_column("place"),  # of its content
    text_column("key"),  # which encrypts its content
    text_column("plain"),  # of a file from before that: "only" until it is encrypted, then "copy" until that is erased
    sa.Column("arrival_time", Time, nullable=False, default=now),  # an import keeps the earlier create_time
    sa.Index("files_by_state", "state", "owner", "size_bytes"),
    sa.Index("files_by_run", "run_id"),
    id_prefix="fil",
)

file_parts = owned_table(
    "file_parts",
    metadata,
    text_column("file_id"),
    integer_column("number"),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("file_parts_by_file", "file_id", "number", unique=True),
)

skills = owned_table(
    "skills",
    metadata,
    text_column("name"),
    text_column("description"),
    text_column("state"),
    text_column("source"),
    list_column("labels"),
    text_column("replaced_id"),
    sa.Index("skills_by_name", "owner", "name"),
    id_prefix="skl",
)

skill_contents = owned_table(
    "skill_contents",
    metadata,
    text_column("revision_id"),
    text_column("path"),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Index("skill_contents_by_revision", "revision_id"),
)

spaces = owned_table(
    "spaces",
    metadata,
    text_column("name"),
    flag_column("has_trusted_name"),
    integer_column("revision"),  # 0 while an import brings it
    list_column("labels"),
    flag_column("needs_isolation"),
    # Names its local copies. The id cannot, since an import may bring that back with other data.
    sa.Column("copy_key", sa.Text, nullable=False, default=lambda: new_id("copy")),
    integer_column("data_version"),
    integer_column("snapshot_version"),  # of its latest snapshot
    integer_column("size_bytes"),
    sa.Column("migrations", sa.JSON, nullable=False, default=dict),  # the digest of each that the data has had
    sa.Column("update_time", Time, nullable=False, default=now),
    sa.Index("spaces_by_name", "owner", "name", unique=True),
    id_prefix="spc",
)

space_revisions = owned_table(
    "space_revisions",
    metadata,
    text_column("space_id"),
    integer_column("number"),
    sa.Column("files", sa.JSON, nullable=False),  # the digest of each, by path
    list_column("labels"),
    text_column("run_id"),
    integer_column("reverted_to"),
    # The data's version and migrations when the next revision came.
    integer_column("snapshot_version"),
    sa.Column("snapshot_migrations", sa.JSON, nullable=False, default=dict),
    sa.Index("space_revisions_by_space", "space_id", "number", unique=True),
)

space_contents = owned_table(
    "space_contents",
    metadata,
    text_column("space_id"),
    text_column("key"),  # a file's digest, or the number of a part of an archive that is being imported
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Index("space_contents_by_space", "space_id", "key", unique=True),
)

space_pages = owned_table(
    "space_pages",
    metadata,
    text_column("space_id"),
    integer_column("number"),
    integer_column("version"),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Index("space_pages_by_number", "space_id", "number", "version", unique=True),
    sa.Index("space_pages_by_version", "space_id", "version"),
)

space_shares = owned_table(
    "space_shares",
    metadata,
    text_column("space_id"),
    text_column("member"),
    text_column("access"),
    sa.Index("space_shares_by_space", "space_id", "member", unique=True),
    sa.Index("space_shares_by_member", "member"),
)

personas = owned_table(
    "personas",
    metadata,
    text_column("name"),
    text_column("text"),
    sa.Index("personas_by_name", "owner", "name", unique=True),
    id_prefix="psn",
)

# How each folder in the home's skills/ stood when it was last taken in.
skill_folders = owned_table(
    "skill_folders", metadata, text_column("folder"), text_column("name"), text_column("digest")
)

# The shared folders that an untrusted run has written to, and those that any run can write to now.
folder_marks = owned_table(
    "folder_marks", metadata, text_column("path"), text_column("run_id"), text_column("conversation_id")
)

run_events = owned_table(
    "run_events",
    metadata,
    text_column("run_id"),
    sa.Column("payload", sa.LargeBinary, nullable=False),  # a RunEvent
    sa.Index("run_events_by_run", "run_id", "position"),
)

TRANSCRIPT_TABLES = (conversations.name, runs.name, messages.name, run_events.name)
