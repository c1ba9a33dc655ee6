"""Stores and finds versions, inside the caller's transaction.

A version's content is its Spec in MessagePack, so no format's limits can cost it anything.
"""

import hashlib
import json
import time
import zlib
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, func, select

from tokenloom.errors import InputError
from tokenloom.registry import aliases, audit_log, schema
from tokenloom.registry.database import insert_new
from tokenloom.registry.locations import LATEST, parse_reference
from tokenloom.registry.records import Version
from tokenloom.registry.schema import contents, versions
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.history import codebooks, published
from tokenloom.tokenizer.spec import Spec

# Twice the largest file that a tokenizer is read from.
_LARGEST_BYTES = 1 << 30
# Schema 1 lacked these fields. A Spec that has no use for them keeps the digest that it had then.
_UNSAID = (
    *(("named_templates", ()), ("named_tokens", ()), ("extra_special_tokens", ())),
    ("settings_json", "{}"),
)
_ALL = select(*(versions.c[field] for field in Version.__struct_fields__))


class Content(NamedTuple):
    digest: str
    fingerprint: str
    vocab_size: int
    packed: bytes
    provenance: str


def pack(tok: Tokenizer) -> Content:
    fields = msgspec.structs.asdict(tok.spec)
    data = msgspec.msgpack.encode({k: v for k, v in fields.items() if (k, v) not in _UNSAID})
    if len(data) > _LARGEST_BYTES:
        raise InputError(
            f"This tokenizer takes over {_LARGEST_BYTES:,} bytes, so it could not be loaded from "
            "a registry. Make its vocabulary or its templates smaller."
        )
    digest, provenance = hashlib.sha256(data).hexdigest(), json.dumps(published(tok.history))
    return Content(digest, tok.fingerprint, tok.vocab_size, zlib.compress(data, 3), provenance)


def unpack(content: Content, place: str) -> Tokenizer:
    try:
        # What is cut off here fails the digest.
        data = zlib.decompressobj().decompress(content.packed, _LARGEST_BYTES)
        if hashlib.sha256(data).hexdigest() != content.digest:
            raise ValueError("its content does not match its digest")
        provenance = msgspec.convert(json.loads(content.provenance), dict[str, Any])
        tok = Tokenizer(msgspec.msgpack.decode(data, type=Spec), provenance)
        if tok.fingerprint != content.fingerprint:
            raise ValueError("its content does not match its fingerprint")
    except (zlib.error, ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"{place} is damaged, or from a newer tokenloom: {error}. Restore a backup, or upgrade."
        ) from None
    return tok


def content_of(connection: Connection, version: Version) -> Content:
    query = select(contents.c.packed, versions.c.provenance).select_from(
        versions.outerjoin(contents)
    )
    query = query.where(versions.c.name == version.name, versions.c.number == version.number)
    packed, provenance = connection.execute(query).one()
    return Content(version.digest, version.fingerprint, version.vocab_size, packed, provenance)


def add(
    connection: Connection, name: str, content: Content, actor: str | None, note: str
) -> Version:
    """A new version, unless the name already has one with this content and its codebooks."""
    same = _ALL.where(versions.c.name == name, versions.c.digest == content.digest)
    rows = connection.execute(same.add_columns(versions.c.provenance).order_by(versions.c.number))
    for *fields, provenance in rows.all():
        if _modalities(provenance) >= _modalities(content.provenance):
            return Version(*fields)
    version = Version(
        name=name,
        number=(_highest(connection, name) or 0) + 1,
        digest=content.digest,
        fingerprint=content.fingerprint,
        vocab_size=content.vocab_size,
        time=time.time(),
        actor=audit_log.actor_or_user(actor),
        note=audit_log.storable(note),
    )
    schema.step_up(connection)
    insert_new(connection, contents, [{"digest": content.digest, "packed": content.packed}])
    row_values = msgspec.structs.asdict(version) | {"provenance": content.provenance}
    connection.execute(versions.insert(), row_values)
    detail = {"digest": version.digest, "fingerprint": version.fingerprint}
    audit_log.record(connection, "publish", version.reference, actor=actor, detail=detail)
    return version


def listed(connection: Connection, name: str | None = None) -> list[Version]:
    query = _ALL if name is None else _ALL.where(versions.c.name == name)
    found = [Version(*row) for row in connection.execute(query)]
    # Here, since the two databases order text differently.
    return sorted(found, key=lambda version: (version.name, version.number))


def pointers(connection: Connection) -> dict[tuple[str, str], int]:
    highest = select(versions.c.name, func.max(versions.c.number)).group_by(versions.c.name)
    latest = {(name, LATEST): number for name, number in connection.execute(highest)}
    return latest | aliases.all_current(connection)


def resolve(connection: Connection, reference: str) -> Version:
    name, pick = parse_reference(reference)
    if isinstance(pick, int):
        number: int | None = pick
    elif pick == LATEST:
        number = _highest(connection, name)
    else:
        number = aliases.current(connection, name, pick)
    query = _ALL.where(versions.c.name == name, versions.c.number == number)
    if row := connection.execute(query).first():
        return Version(*row)
    known = pointers(connection)
    if (name, LATEST) not in known:
        names = ", ".join(sorted({each for each, _ in known})[:20])
        remedy = f"Publish it, or use one of: {names}" if names else "Publish it first"
        raise InputError(f"The registry has no tokenizer named {name!r}. {remedy}.")
    named = ", ".join(sorted(alias for each, alias in known if each == name))
    raise InputError(
        f"The registry has no {reference}. Use a version from 1 to {known[name, LATEST]}, "
        f"or one of: {named}."
    )


def _modalities(provenance: str) -> set[str]:
    """Those that it holds a codebook for. A bare tokenizer.json has the same Spec, and none."""
    stored = json.loads(provenance)
    return {modality for modality in ("image", "audio") if any(codebooks(stored, modality))}


def _highest(connection: Connection, name: str) -> int | None:
    query = select(func.max(versions.c.number)).where(versions.c.name == name)
    number: int | None = connection.scalar(query)
    return number
