import sqlalchemy as sa

from housekey.common.bus.outbox import service_metadata
from housekey.common.database.engine import (
    Time,
    flag_column,
    integer_column,
    list_column,
    owned_table,
    position_column,
    text_column,
)
from housekey.user_data.restores import held_column
from housekey.user_data.transfer import imported

metadata = service_metadata()
imported.to_metadata(metadata)


conversations = owned_table(
    "conversations",
    metadata,
    text_column("id"),
    list_column("labels"),
    sa.Index("conversations_by_id", "owner", "id", unique=True),
)

runs = owned_table(
    "runs",
    metadata,
    text_column("id"),
    integer_column("attempt"),
    text_column("kind"),
    text_column("conversation_id"),
    text_column("routine_id"),
    text_column("routine_name"),
    integer_column("routine_revision"),
    list_column("actions"),
    list_column("sources"),
    list_column("targets"),
    flag_column("ended"),
    sa.Column("parent_id", sa.Text, nullable=False, server_default=""),
    # What its choice of links could have told strangers, with that of its children.
    sa.Column("link_bits", sa.Float, nullable=False, server_default="0"),
    sa.Index("runs_by_id", "id", unique=True),
)

approvals = owned_table(
    "approvals",
    metadata,
    text_column("state"),
    text_column("run_id"),
    text_column("digest"),
    text_column("action"),
    text_column("risk"),
    list_column("targets"),
    text_column("account"),
    text_column("summary"),
    text_column("preview"),
    text_column("reason"),
    list_column("scopes"),
    text_column("note"),
    integer_column("audit_sequence"),
    flag_column("answer_delivered"),
    # No request waits for the answer any more, since its run's place is needed.
    sa.Column("hold_ended", sa.Boolean, nullable=False, server_default=sa.false()),
    # The grants that settled it, if the owner did not answer it in person.
    sa.Column("covered_by", sa.JSON, nullable=False, server_default="[]"),
    # The writes in authd's ledger that its request may repeat.
    sa.Column("effect_ids", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("branches", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("people", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("consequence", sa.JSON(none_as_null=True)),
    sa.Column("mail_text", sa.Text),
    sa.Column("picture", sa.LargeBinary),
    sa.Column("edited_text", sa.Text, nullable=False, server_default=""),
    # A request has passed on this yes.
    sa.Column("is_used", sa.Boolean, nullable=False, server_default=sa.false()),
    # Lists of users and groups. After the owner's yes refers it, one of each list must say yes.
    sa.Column("approvers", sa.JSON, nullable=False, server_default="[]"),
    # For each list, who has said yes, or "". Empty until it is referred.
    sa.Column("seconds", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("denied_by", sa.Text, nullable=False, server_default=""),
    sa.Column("approver_note", sa.Text, nullable=False, server_default=""),
    sa.Column("settle_time", Time),
    sa.Column("expire_time", Time, nullable=False),
    sa.Index("approvals_by_run", "run_id", "state"),
    sa.Index("approvals_by_state", "state", "owner"),
    id_prefix="apr",
)

# An index from a user or a group to the approvals that wait for them as a second person.
referrals = owned_table(
    "referrals",
    metadata,
    text_column("approval_id"),
    text_column("approver"),
    sa.Index("referrals_by_approver", "approver"),
)

# A grant that is spent, revoked or over is deleted. The audit log remembers it.
grants = owned_table(
    "grants",
    metadata,
    text_column("action"),
    list_column("targets"),
    flag_column("wildcards"),
    text_column("account"),
    text_column("scope"),
    text_column("scope_id"),  # for `once`, the request's digest
    integer_column("routine_revision"),
    text_column("approval_id"),
    # The lists of approvers of which one said yes.
    sa.Column("seconded", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("expire_time", Time),
    held_column(),
    sa.Index("grants_by_scope", "scope_id"),
    sa.Index("grants_by_expiry", "expire_time"),
    id_prefix="gnt",
)

# An index from a request's targets to the few grants that could matter.
grant_keys = sa.Table(
    "grant_keys",
    metadata,
    position_column(),
    text_column("owner"),
    sa.Column("grant_position", sa.BigInteger, sa.ForeignKey("grants.position", ondelete="CASCADE"), nullable=False),
    text_column("key"),
    sa.Index("grant_keys_by_key", "key"),
    sa.Index("grant_keys_by_grant", "grant_position"),
)

delegations = owned_table(
    "delegations",
    metadata,
    text_column("borrower"),
    text_column("connector"),
    text_column("account"),
    list_column("actions"),
    sa.Column("expire_time", Time, nullable=False),
    held_column(),
    sa.Index("delegations_by_borrower", "borrower"),
    id_prefix="dlg",
)

marks = owned_table(
    "marks",
    metadata,
    text_column("target"),
    text_column("kind"),
    sa.Index("marks_by_target", "owner", "target", unique=True),
    id_prefix="mrk",
)

# The groups that the operator has put a user in.
memberships = owned_table("memberships", metadata, text_column("name"), sa.Index("memberships_by_name", "name"))

# What the gateway last said of a user. Most have no row.
standings = owned_table(
    "standings",
    metadata,
    flag_column("is_suspended"),
    flag_column("is_operator"),
    text_column("subject"),
    sa.Column("read_time", Time, nullable=False),
)

# The repeats of a poll that are not in the chain yet; see audit/polls.py.
poll_counts = owned_table(
    "poll_counts",
    metadata,
    text_column("key"),
    integer_column("first_entry"),
    text_column("action"),
    list_column("targets"),
    integer_column("repeats"),
    sa.Column("last_time", Time),
    sa.Index("poll_counts_by_key", "owner", "key", unique=True),
)

# The last good version of the operator's files, so that it outlasts a restart.
policy_versions = owned_table("policy_versions", metadata, sa.Column("files", sa.JSON, nullable=False))


def _audit_table(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    key = (sa.Column("owner", sa.Text, primary_key=True), sa.Column("sequence", sa.BigInteger, primary_key=True))
    return sa.Table(name, metadata, *key, *columns)


# Written out, since a database uses a partial index only for a query that repeats its condition.
IS_RARE_KIND = sa.column("kind") != sa.literal_column("'decision'")

audit_entries = _audit_table(
    "audit_entries",
    sa.Column("create_time", Time, nullable=False),
    text_column("kind"),
    text_column("details_hash"),
    integer_column("erases_through"),
    text_column("hash"),
    sa.Index(
        "audit_entries_by_kind", "owner", "kind", "sequence", sqlite_where=IS_RARE_KIND, postgresql_where=IS_RARE_KIND
    ),
)

# Erasable. The other columns repeat parts of `details`, for filters.
audit_details = _audit_table(
    "audit_details",
    text_column("salt"),
    text_column("details"),
    text_column("run_id"),
    text_column("action"),
    text_column("verdict"),
    sa.Index("audit_details_by_run", "run_id"),
    sa.Index("audit_details_for_filters", "owner", "sequence", "verdict", "action"),
)

audit_checkpoints = _audit_table("audit_checkpoints", text_column("hash"), text_column("signature"))

audit_heads = sa.Table(
    "audit_heads",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    integer_column("sequence"),
    text_column("hash"),
)
