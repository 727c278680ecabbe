import sqlalchemy as sa

from housekey.common.database import Time, list_column, owned_table, text_column
from housekey.common.outbox import service_metadata

metadata = service_metadata()

users = owned_table("users", metadata, sa.Index("users_by_name", "owner", unique=True))

tokens = owned_table(
    "tokens",
    metadata,
    text_column("digest"),
    text_column("name"),
    list_column("scopes"),
    sa.Column("expire_time", Time),
    sa.Index("tokens_by_digest", "digest", unique=True),
    id_prefix="tok",
)

notices = owned_table(
    "notices", metadata, text_column("kind"), text_column("text"), text_column("subject_id"), id_prefix="ntc"
)
