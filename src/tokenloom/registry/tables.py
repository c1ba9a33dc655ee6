"""The tables of versions, aliases, lineage and the audit log. Times are seconds since 1970."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
)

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
