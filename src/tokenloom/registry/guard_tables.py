"""The tables of API keys, their usage and sampled prompts. Times are seconds since 1970."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
)

metadata = MetaData()

# No row is ever deleted: bills name revoked keys, and a server stays closed while there is a row.
api_keys = Table(
    "api_keys",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("digest", String, nullable=False, unique=True),
    Column("scope", String, nullable=False),
    Column("requests_per_minute", BigInteger),
    Column("tokens_per_minute", BigInteger),
    Column("created", Double, nullable=False),
    Column("revoked", Double),
)

# Running totals, from which each worker learns what the others let through.
key_spending = Table(
    "key_spending",
    metadata,
    Column("key_id", String, primary_key=True),
    Column("requests", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
)

key_usage = Table(
    "key_usage",
    metadata,
    Column("key_id", String, primary_key=True),
    Column("day", String, primary_key=True),
    Column("model", String, primary_key=True),
    Column("requests", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
)

# Each worker's last batch of usage, so that one whose answer was lost is not billed twice.
usage_batches = Table(
    "usage_batches",
    metadata,
    Column("worker", String, primary_key=True),
    Column("number", BigInteger, nullable=False),
)

samples = Table(
    "samples",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("model", String, nullable=False),
    Column("expires", Double, nullable=False, index=True),
    Column("sealed", LargeBinary, nullable=False),
)
