"""The tables of the registry and of the service. Times are seconds since 1970.

After a release, a change to any table needs a new VERSION and a step up from the one before.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    inspect,
    select,
)

from tokenloom.errors import InputError, UnsupportedError

metadata = MetaData()
# SQLite numbers rows by itself only in a column of this exact type.
_Serial = BigInteger().with_variant(Integer, "sqlite")

contents = Table(
    "contents",
    metadata,
    Column("digest", String, primary_key=True),
    Column("packed", LargeBinary, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("name", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("digest", ForeignKey(contents.c.digest), nullable=False),
    Column("fingerprint", String, nullable=False),
    Column("vocab_size", Integer, nullable=False),
    Column("provenance", String, nullable=False),
    Column("time", Double, nullable=False),
    Column("actor", String, nullable=False),
    Column("note", String, nullable=False),
)

# An alias points where its last move left it.
moves = Table(
    "moves",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("name", String, nullable=False, index=True),
    Column("alias", String, nullable=False),
    Column("action", String, nullable=False),
    Column("version", Integer, nullable=False),
    Column("previous", Integer),
    Column("verdict", String),
    Column("time", Double, nullable=False),
    Column("actor", String, nullable=False),
    Column("note", String, nullable=False),
    ForeignKeyConstraint(["name", "version"], [versions.c.name, versions.c.number]),
)

# What a corpus or a dataset was called. A tokenizer's id is its fingerprint.
labels = Table(
    "labels",
    metadata,
    Column("kind", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("label", String, primary_key=True),
)

links = Table(
    "links",
    metadata,
    Column("source_kind", String, primary_key=True),
    Column("source_id", String, primary_key=True),
    Column("product_kind", String, primary_key=True),
    Column("product_id", String, primary_key=True),
    Column("relation", String, primary_key=True),
    # The version that a checkpoint was recorded against, or "".
    Column("version", String, primary_key=True),
)

corpus_files = Table(
    "corpus_files",
    metadata,
    Column("corpus", String, primary_key=True),
    # A hash of `ranges`, which may be too long to index.
    Column("key", String, primary_key=True),
    Column("size", BigInteger, nullable=False),
    # JSON: the start, size and SHA-256 of each part of the file.
    Column("ranges", String, nullable=False),
)

audit_log = Table(
    "audit_log",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("actor", String, nullable=False),
    Column("action", String, nullable=False),
    Column("subject", String, nullable=False),
    # A JSON object.
    Column("detail", String, nullable=False),
)

APPEND_ONLY = (contents, versions, moves, audit_log)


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

# Each worker's last batch of usage, so that one whose response was lost is not billed twice.
usage_batches = Table(
    "usage_batches",
    metadata,
    Column("worker", String, primary_key=True),
    Column("number", BigInteger, nullable=False),
)

samples = Table(
    "samples",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("model", String, nullable=False),
    Column("expires", Double, nullable=False, index=True),
    Column("sealed", LargeBinary, nullable=False),
)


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

# In 2, a version's content holds all its settings and its history is flat. The tables are 1's.
VERSION = 2

stamp = Table("tokenloom_schema", metadata, Column("version", Integer, nullable=False))


def exists(connection: Connection) -> bool:
    return inspect(connection).has_table(stamp.name)


def check(connection: Connection, place: str) -> None:
    version = connection.scalar(select(stamp.c.version))
    if not isinstance(version, int) or version < 1:
        raise InputError(f"The registry {place} has lost its schema version. Restore a backup.")
    if version > VERSION:
        raise UnsupportedError(
            f"The registry {place} has schema version {version}, and this tokenloom reads up to "
            f"version {VERSION}. Upgrade tokenloom."
        )


def step_up(connection: Connection) -> None:
    """Before a version is added: a release that knows only schema 1 would drop its settings."""
    connection.execute(stamp.update().values(version=VERSION))


def create(connection: Connection, place: str) -> None:
    present = set(inspect(connection).get_table_names())
    is_sqlite = connection.dialect.name == "sqlite"
    # A file with any table is another program's; a server's database may well be shared.
    if foreign := present if is_sqlite else present & set(metadata.tables):
        raise InputError(
            f"{place} is not a registry, and already has the table {min(foreign)!r}. "
            "Give the registry a database of its own."
        )
    metadata.create_all(connection, checkfirst=False)
    for statement in _sqlite_triggers() if is_sqlite else _postgresql_triggers():
        connection.exec_driver_sql(statement)
    connection.execute(stamp.insert().values(version=VERSION))


def _sqlite_triggers() -> list[str]:
    return [
        f"CREATE TRIGGER {table.name}_no_{change} BEFORE {change} ON {table.name} "
        f"BEGIN SELECT RAISE(ABORT, '{table.name} is append-only'); END"
        for table in APPEND_ONLY
        for change in ("update", "delete")
    ]


def _postgresql_triggers() -> list[str]:
    function = (
        "CREATE OR REPLACE FUNCTION tokenloom_refuse() RETURNS trigger LANGUAGE plpgsql AS $$ "
        "BEGIN RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' is append-only'; END $$"
    )
    return [function] + [
        f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table.name} "
        "FOR EACH STATEMENT EXECUTE FUNCTION tokenloom_refuse()"
        for table in APPEND_ONLY
    ]


# The database's own clock, so that one host with a wrong date cannot empty a shared audit log.
_NOW = {"sqlite": "strftime('%s', 'now')", "postgresql": "floor(extract(epoch FROM now()))"}


def now(connection: Connection) -> int:
    return int(connection.exec_driver_sql(f"SELECT {_NOW[connection.dialect.name]}").scalar_one())


def protect_audit_log(connection: Connection, seconds: int | None, kept: tuple[str, str]) -> None:
    """Let entries be deleted once they are `seconds` old, unless their action is in `kept`.

    Only triggers and indexes change, so every release reads and writes the registry as before.
    """
    dialect = connection.dialect.name
    is_young = "1 = 1" if seconds is None else f"OLD.time >= {_NOW[dialect]} - {seconds}"
    guard = (
        "CREATE TRIGGER audit_log_no_delete BEFORE DELETE ON audit_log "
        f"FOR EACH ROW WHEN ({is_young} OR OLD.action IN {kept})"
    )
    triggers = {
        "sqlite": [
            "DROP TRIGGER IF EXISTS audit_log_no_delete",
            f"{guard} BEGIN SELECT RAISE(ABORT, 'audit_log is append-only'); END",
        ],
        "postgresql": [
            "DROP TRIGGER IF EXISTS audit_log_no_delete ON audit_log",
            f"{guard} EXECUTE FUNCTION tokenloom_refuse()",
            "DROP TRIGGER IF EXISTS append_only ON audit_log",
            "CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON audit_log "
            "FOR EACH STATEMENT EXECUTE FUNCTION tokenloom_refuse()",
        ],
    }
    for statement in (
        "CREATE INDEX IF NOT EXISTS audit_log_by_action ON audit_log (action, id)",
        "CREATE INDEX IF NOT EXISTS audit_log_by_time ON audit_log (time)",
        *triggers[dialect],
    ):
        connection.exec_driver_sql(statement)


def has_had_retention(connection: Connection) -> bool:
    """Without the index, a search for the period would read the whole log at every sync."""
    return inspect(connection).has_index(audit_log.name, "audit_log_by_action")
