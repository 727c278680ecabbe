import sqlalchemy as sa

from housekey.common.bus.outbox import service_metadata
from housekey.common.database.engine import Time, flag_column, integer_column, list_column, owned_table, text_column
from housekey.user_data.zones import zones

metadata = service_metadata()
zones.to_metadata(metadata)

connections = owned_table(
    "connections",
    metadata,
    text_column("connector"),
    text_column("account"),
    text_column("kind"),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False, default=dict),  # for the model: a Model
    integer_column("revision"),  # counts changes of the secret
    text_column("problem"),
    sa.Column("problem_time", Time),  # when the owner was last told
    sa.Column("refresh_time", Time),
    sa.Column("lease_time", Time),  # until then, some process is refreshing it
    sa.Index("connections_by_account", "owner", "connector", "account", unique=True),
    sa.Index("connections_by_refresh_time", "refresh_time"),
    id_prefix="con",
)

# What webhooks are signed with. They are no connections, so no sandbox gets a placeholder for one.
hook_keys = owned_table(
    "hook_keys",
    metadata,
    text_column("hook_id"),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.Index("hook_keys_by_hook", "owner", "hook_id", unique=True),
)

sites = owned_table(
    "sites",
    metadata,
    text_column("scheme"),
    text_column("host"),
    text_column("user"),
    text_column("sign_in_target"),  # a digest of the form that its password first went in
    sa.Column("sealed", sa.LargeBinary, nullable=False),  # its password and cookies
    sa.Index("sites_by_host", "owner", "host", unique=True),
    id_prefix="sit",
)

authorities = owned_table(
    "authorities", metadata, text_column("certificate"), sa.Column("sealed", sa.LargeBinary, nullable=False)
)

attempts = owned_table(
    "attempts",
    metadata,
    text_column("run_id"),
    integer_column("attempt"),
    text_column("conversation_id"),
    text_column("kind"),
    text_column("routine_id"),
    text_column("routine_name"),
    text_column("parent_id"),
    sa.Column("in_clean_room", sa.Boolean, nullable=False, server_default=sa.false()),
    list_column("withheld"),  # connectors
    sa.Column("browser_state", sa.LargeBinary),  # a BrowserState
    sa.Column("browser_picture", sa.LargeBinary),  # of the page, during an act that may submit something
    text_column("credential_digest"),
    text_column("holder"),  # the process that admitted it last, which alone may send its writes
    sa.Column("placeholders", sa.JSON, nullable=False),  # each to its connector and account
    sa.Index("attempts_by_run", "run_id", unique=True),
    sa.Index("attempts_by_credential", "credential_digest", unique=True),
)

link_batches = owned_table(
    "link_batches",
    metadata,
    text_column("conversation_id"),
    sa.Column("entries", sa.JSON, nullable=False),
    sa.Index("link_batches_by_conversation", "conversation_id"),
)

stored_links = owned_table(
    "stored_links",
    metadata,
    text_column("host"),
    text_column("rest"),  # the port, path and query
    sa.Column("moment", sa.BigInteger, nullable=False),
    sa.Index("stored_links_by_host", "owner", "host"),
)

effects = owned_table(
    "effects",
    metadata,
    text_column("run_id"),
    text_column("task_id"),  # the run's parent, or else the run
    sa.Column("conversation_id", sa.Text, nullable=False, server_default=""),
    sa.Column("routine_id", sa.Text, nullable=False, server_default=""),
    integer_column("attempt"),
    text_column("action"),
    list_column("targets"),
    text_column("summary"),
    text_column("head_digest"),
    sa.Column("body_digest", sa.LargeBinary, nullable=False),
    text_column("state"),
    integer_column("status"),
    # The reply as the sandbox got it, until the run ends.
    list_column("headers"),
    sa.Column("reply", sa.LargeBinary),
    flag_column("is_in_doubt"),
    flag_column("is_decided"),
    sa.Column("approval_id", sa.Text, nullable=False, server_default=""),
    sa.Index("effects_by_run", "run_id"),
    sa.Index("effects_by_task", "task_id"),
    sa.Index("effects_by_state", "owner", "state"),
    id_prefix="eff",
)

# The drafts that the agent wrote. `message_id` holds what the service changes whenever the draft changes.
own_drafts = owned_table(
    "own_drafts",
    metadata,
    text_column("connection_id"),
    text_column("draft_id"),
    text_column("message_id"),
    sa.Index("own_drafts_by_draft", "owner", "connection_id", "draft_id", unique=True),
)

model_calls = owned_table(
    "model_calls",
    metadata,
    text_column("run_id"),
    text_column("day"),
    text_column("spender"),
    text_column("model"),
    integer_column("input_tokens"),
    integer_column("output_tokens"),
    sa.Column("micro_dollars", sa.BigInteger),  # none for a call that the first release could not price
    sa.Column("is_estimate", sa.Boolean, nullable=False),
    sa.Index("model_calls_by_day", "owner", "day"),
    sa.Index("model_calls_by_run", "run_id"),
)

# What each budget has used in its period, so that a call need not add up the others.
spending_totals = owned_table(
    "spending_totals",
    metadata,
    text_column("key"),
    integer_column("amount"),  # tokens, or millionths of a dollar
    flag_column("is_announced"),
    sa.Index("spending_totals_by_key", "owner", "key", unique=True),
)

# Those of an owner's limits that the operator has set apart from the settings, by unit and name.
budgets = owned_table("budgets", metadata, sa.Column("limits", sa.JSON, nullable=False))

# OAuth sign-ins under way.
sign_ins = owned_table("sign_ins", metadata, text_column("id"), sa.Column("sealed", sa.LargeBinary, nullable=False))

# The keys that companies verify us by. Of each purpose, the newest waits its turn and the one before it signs.
signing_keys = owned_table(
    "signing_keys",
    metadata,
    text_column("purpose"),
    sa.Column("public", sa.JSON, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

# It outlasts a connection, since a user's id at a company must be stable.
company_users = owned_table(
    "company_users",
    metadata,
    text_column("company"),  # its issuer, or else its origin
    text_column("user_id"),
    sa.Index("company_users_by_company", "owner", "company", unique=True),
)

company_sessions = owned_table(
    "company_sessions",
    metadata,
    text_column("connection_id"),
    text_column("declaration"),  # the company, version and extensions, which never change within a session
    text_column("session_id"),
    sa.Column("quiet_time", Time),  # the company has asked for no request until then
    sa.Index("company_sessions_by_connection", "connection_id", unique=True),
)

operations = owned_table(
    "operations",
    metadata,
    text_column("connection_id"),
    text_column("operation_id"),
    text_column("revision"),
    text_column("summary"),
    text_column("terms"),
    sa.Column("expire_time", Time, nullable=False),
    text_column("objection"),  # why it can no longer be approved
    sa.Index("operations_by_revision", "connection_id", "operation_id", "revision", unique=True),
    id_prefix="opr",
)
