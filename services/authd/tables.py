import sqlalchemy as sa

from housekey.common.database import Time, integer_column, list_column, owned_table, text_column
from housekey.common.outbox import service_metadata

metadata = service_metadata()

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
    id_prefix="con",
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
    list_column("withheld"),  # connectors
    text_column("credential_digest"),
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

effects = owned_table(
    "effects",
    metadata,
    text_column("run_id"),
    text_column("task_id"),  # the run's parent, or else the run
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
    sa.Column("is_in_doubt", sa.Boolean, nullable=False, default=False),
    sa.Column("is_decided", sa.Boolean, nullable=False, default=False),
    sa.Index("effects_by_run", "run_id"),
    sa.Index("effects_by_task", "task_id"),
    id_prefix="eff",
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
    sa.Column("micro_dollars", sa.BigInteger),  # none if the model has no known price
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
    sa.Column("is_announced", sa.Boolean, nullable=False, default=False),
    sa.Index("spending_totals_by_key", "owner", "key", unique=True),
)
