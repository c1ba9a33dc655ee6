"""The tables of rollouts and of recent traffic. Times are seconds since 1970."""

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

rollouts = Table(
    "rollouts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", String, nullable=False),
    Column("alias", String, nullable=False),
    Column("current_version", Integer, nullable=False),
    Column("candidate_version", Integer, nullable=False),
    Column("current_fingerprint", String, nullable=False),
    Column("candidate_fingerprint", String, nullable=False),
    Column("verdict", String, nullable=False),
    # A `Plan`, as JSON.
    Column("plan", String, nullable=False),
    Column("state", String, nullable=False, index=True),
    Column("step", Integer, nullable=False),
    Column("started", Double, nullable=False),
    Column("step_started", Double, nullable=False),
    Column("ended", Double),
    Column("reason", String),
)

rollout_counts = Table(
    "rollout_counts",
    metadata,
    Column("rollout", Integer, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("figure", String, primary_key=True),
    Column("amount", BigInteger, nullable=False),
)

# A period is named by its start. Rows of the next two tables are deleted as they leave the window.
traffic = Table(
    "traffic",
    metadata,
    Column("period", BigInteger, primary_key=True),
    Column("model", String, primary_key=True),
    Column("route", String, primary_key=True),
    Column("figure", String, primary_key=True),
    Column("amount", BigInteger, nullable=False),
)

live_counts = Table(
    "live_counts",
    metadata,
    Column("period", BigInteger, primary_key=True),
    Column("model", String, primary_key=True),
    Column("fingerprint", String, primary_key=True),
    # A profile's file.
    Column("profile", LargeBinary, nullable=False),
)
