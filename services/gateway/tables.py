import sqlalchemy as sa

from housekey.common.bus.outbox import service_metadata
from housekey.common.database.engine import (
    Time,
    flag_column,
    integer_column,
    list_column,
    owned_table,
    partial_index,
    text_column,
)
from housekey.user_data.restores import held_column
from housekey.user_data.zones import zones

metadata = service_metadata()
zones.to_metadata(metadata)

IS_DUE, IS_QUEUED = "is_due", "state = 'queued'"

users = owned_table(
    "users",
    metadata,
    # Either makes them an operator.
    sa.Column("is_appointed", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("in_operator_group", sa.Boolean, nullable=False, server_default=sa.false()),
    # The rest is for those whom an OpenID provider vouches for.
    sa.Column("issuer", sa.Text),
    sa.Column("subject", sa.Text),
    sa.Column("refresh_token", sa.Text, nullable=False, server_default=""),
    sa.Column("check_time", Time),
    sa.Column("access_end_time", Time),  # each yes from the provider moves it on
    sa.Index("users_by_name", "owner", unique=True),
    sa.Index("users_by_subject", "issuer", "subject", unique=True),
    sa.Index("users_by_check_time", "check_time"),
)

# The users whose deletion is under way. They are the system's rows.
leavers = owned_table("leavers", metadata, text_column("name"))

# A restore that waits for the operator's confirmation. It is the system's row.
restores = owned_table("restores", metadata, sa.Column("backup_time", Time, nullable=False))


def _made_by(name: str) -> sa.Column[str]:
    """The token that asked for it. The database ends it with that token, even if both happen at the same moment."""
    # Deferred, since a backup copies tokens in any order.
    return sa.Column(
        name, sa.Text, sa.ForeignKey("tokens.id", ondelete="CASCADE", deferrable=True, initially="DEFERRED")
    )


tokens = owned_table(
    "tokens",
    metadata,
    text_column("digest"),
    text_column("name"),
    list_column("scopes"),
    sa.Column("expire_time", Time),
    sa.Column("use_time", Time),  # of a browser's session, to within a day
    _made_by("parent_id"),
    held_column(),
    sa.Index("tokens_by_parent", "parent_id"),
    sa.Index("tokens_by_digest", "digest", unique=True),
    id_prefix="tok",
)

sign_in_links = owned_table(
    "sign_in_links",
    metadata,
    text_column("digest"),
    sa.Column("is_invitation", sa.Boolean, nullable=False),
    sa.Column("expire_time", Time, nullable=False),
    sa.Column("session_end_time", Time),
    _made_by("token_id"),
    sa.Index("sign_in_links_by_digest", "digest", unique=True),
)

notices = owned_table(
    "notices",
    metadata,
    text_column("kind"),
    text_column("text"),
    text_column("subject_id"),
    sa.Column("read", sa.Boolean, nullable=False, default=False, server_default=sa.true()),
    id_prefix="ntc",
)


def _document(name: str) -> sa.Column[object]:
    return sa.Column(name, sa.JSON, nullable=False, default=dict)


def _part_of(table: sa.Table) -> sa.Column[str]:
    key = sa.ForeignKey(table.c.id, ondelete="CASCADE")
    return sa.Column(f"{table.name.removesuffix('s')}_id", sa.Text, key, nullable=False)


channels = owned_table(
    "channels",
    metadata,
    text_column("kind"),
    text_column("bot"),
    text_column("bot_id"),
    flag_column("is_shared"),
    integer_column("revision"),
    text_column("cursor"),
    text_column("problem"),
    # The replica that works it, since when, and until when.
    text_column("holder"),
    sa.Column("start_time", Time),
    sa.Column("lease_time", Time),
    sa.Column("poll_time", Time),
    sa.Column("quiet_time", Time),  # its service has asked for no message until then
    sa.Index("channels_by_kind", "owner", "kind", unique=True),
    sa.Index("channels_by_bot", "kind", "bot_id", unique=True),
    sa.Index("channels_by_sharing", "is_shared"),
    id_prefix="chn",
)

# The replicas that share out the channels. They are the system's rows.
holders = owned_table("holders", metadata, text_column("name"), sa.Column("lease_time", Time, nullable=False))

# What a channel's app keeps. `Entry` explains the columns.
channel_entries = owned_table(
    "channel_entries",
    metadata,
    _part_of(channels),
    text_column("name"),
    _document("value"),
    text_column("shelf"),
    flag_column("is_fleeting"),
    sa.Index("channel_entries_by_name", "channel_id", "name", unique=True),
    sa.Index("channel_entries_by_shelf", "channel_id", "shelf", "position"),
)

pairing_codes = owned_table(
    "pairing_codes",
    metadata,
    _part_of(channels),
    text_column("digest"),
    sa.Column("expire_time", Time, nullable=False),
    _made_by("token_id"),
)

pairings = owned_table(
    "pairings",
    metadata,
    _part_of(channels),
    text_column("kind"),
    text_column("sender"),
    text_column("address"),
    text_column("name"),
    flag_column("is_group"),
    flag_column("is_preferred"),
    sa.Column("is_followed", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("spoken_replies", sa.Boolean, nullable=False, server_default=sa.false()),
    _made_by("token_id"),
    held_column(),
    sa.Index("pairings_by_address", "channel_id", "address"),
    sa.Index("pairings_by_sender", "channel_id", "sender", "address", unique=True),
    id_prefix="pai",
)

# Each thread of a pairing is a conversation.
chats = owned_table(
    "chats",
    metadata,
    _part_of(pairings),
    text_column("thread"),
    text_column("conversation_id"),
    text_column("asking_run_id"),  # the next message answers its question
    # The next message says what to change in it.
    sa.Column("changing_approval_id", sa.Text, nullable=False, server_default=""),
    sa.Index("chats_by_thread", "pairing_id", "thread", unique=True),
)

# What is said in a group that is followed.
overheard = owned_table(
    "overheard",
    metadata,
    _part_of(pairings),
    text_column("key"),
    text_column("thread"),
    text_column("sender"),
    text_column("text"),
    sa.Index("overheard_by_key", "pairing_id", "key", unique=True),
)

incoming = owned_table(
    "incoming",
    metadata,
    _part_of(pairings),
    text_column("channel_id"),
    text_column("key"),
    text_column("thread"),
    _document("reply"),
    _document("body"),  # an Incoming, while it is due
    flag_column("is_due"),
    flag_column("is_excess"),
    flag_column("awaits_reply"),
    sa.Column("is_voice", sa.Boolean, nullable=False, server_default=sa.false()),
    text_column("run_id"),
    sa.Index("incoming_by_key", "channel_id", "key", unique=True),
    sa.Index("incoming_by_due", "channel_id", "is_due"),
    partial_index("incoming_due", IS_DUE, "channel_id"),
    sa.Index("incoming_by_run", "run_id"),
    id_prefix="msg",
)

outgoing = owned_table(
    "outgoing",
    metadata,
    _part_of(pairings),
    text_column("channel_id"),
    text_column("state"),  # queued, sending, sent, failed or unknown
    list_column("parts"),  # each the spans of one message, until all have left
    integer_column("sent_count"),
    text_column("message_id"),  # of the last part
    text_column("thread"),
    _document("reply"),
    list_column("buttons"),
    sa.Column("file_ids", sa.JSON, nullable=False, server_default="[]"),  # they go with the last part
    sa.Column("is_voice", sa.Boolean, nullable=False, server_default=sa.false()),  # its one part is spoken
    text_column("approval_id"),
    text_column("replaces"),
    text_column("slot_key"),
    integer_column("tries"),
    sa.Column("due_time", Time),
    text_column("error"),
    sa.Index("outgoing_by_state", "channel_id", "state"),
    partial_index("outgoing_queued", IS_QUEUED, "channel_id"),
    id_prefix="out",
)

push_devices = owned_table(
    "push_devices",
    metadata,
    _made_by("token_id"),
    text_column("endpoint"),
    text_column("p256dh"),
    text_column("auth"),
    flag_column("shows_text"),
    text_column("problem"),
    id_prefix="dev",
)

pushes = owned_table(
    "pushes",
    metadata,
    _part_of(push_devices),
    sa.Column("body", sa.LargeBinary, nullable=False),  # only its device can read it
    sa.Column("due_time", Time, nullable=False),
)

imports = owned_table(
    "imports",
    metadata,
    text_column("kind"),
    text_column("source"),
    text_column("state"),
    list_column("connections"),
    sa.Column("is_kept", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("vouched", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("problem", sa.Text, nullable=False, server_default=""),
    id_prefix="imp",
)

# The files and folders of an import that is in step, as they were when they were last read.
import_files = owned_table(
    "import_files",
    metadata,
    _part_of(imports),
    text_column("name"),
    text_column("stamp"),
    text_column("problem"),
    sa.Index("import_files_by_name", "import_id", "name", unique=True),
)
