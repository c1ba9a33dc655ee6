"""Aliases, keys, usage and the audit log over HTTP. The Front admits only admin keys here."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct, structs

from tokenloom.errors import InputError
from tokenloom.registry import api_keys, audit_entries, samples, usage
from tokenloom.registry.records import Move, Version
from tokenloom.service.json_routes import body_of, described, registry_of, reply

router = APIRouter(prefix="/v1/admin")
Note = Annotated[str, Meta(max_length=1000)]


class PromoteQuestion(Struct, forbid_unknown_fields=True):
    reference: Annotated[str, Meta(description="A version in the registry, as in chat@3.")]
    alias: str
    allow_breaking: bool = False
    replay_samples: bool = False
    expect: int | None = None
    note: Note = ""


class RollbackQuestion(Struct, forbid_unknown_fields=True):
    reference: Annotated[str, Meta(description="An alias, as in chat@prod.")]
    expect: int | None = None
    note: Note = ""


class KeyQuestion(Struct, forbid_unknown_fields=True):
    name: str
    scope: api_keys.Scope = "read"
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None


class Replay(Struct):
    prompts: int
    changed: int
    old_tokens: int
    new_tokens: int


class Promoted(Struct):
    """Figures only: no sample's text leaves the server."""

    version: Version
    alias: str
    previous: int | None
    verdict: str | None
    replay: Replay | None


class Keys(Struct):
    keys: list[api_keys.Key]


class Usages(Struct):
    usage: Sequence[usage.Usage]


class Entries(Struct):
    entries: list[audit_entries.Entry]


# For the OpenAPI document, which the routes below refer to.
SCHEMAS = (
    *(PromoteQuestion, RollbackQuestion, KeyQuestion),
    *(Promoted, Move, api_keys.NewKey, api_keys.Key, Keys, Usages, Entries),
)


@router.post("/promote", **described(Promoted, PromoteQuestion))
def promote(request: Request, asked: Annotated[Any, body_of(PromoteQuestion)]) -> Response:
    """Point an alias at a version. A breaking change gets 409, unless it is allowed."""
    registry, actor, prompts = registry_of(request), request.state.key.actor, None
    if asked.replay_samples:
        if (key := request.app.state.guard.sample_key) is None:
            raise InputError("This server cannot read samples. Start it with --sample-key.")
        name = registry.resolve(asked.reference).name
        prompts = samples.past_prompts(registry.database, key, name, actor=actor)
    done = registry.promote(
        asked.reference,
        asked.alias,
        allow_breaking=asked.allow_breaking,
        replay=prompts,
        expect=asked.expect,
        note=asked.note,
        actor=actor,
    )
    verdict, replay = done.diff.verdict if done.diff else None, None
    if done.diff and done.diff.corpus:
        total = done.diff.corpus.total
        replay = Replay(total.prompts, total.changed, total.old_tokens, total.new_tokens)
    return reply(Promoted(done.version, done.alias, done.previous, verdict, replay))


@router.post("/rollback", **described(Move, RollbackQuestion))
def rollback(request: Request, asked: Annotated[Any, body_of(RollbackQuestion)]) -> Response:
    """Undo an alias's last promotion."""
    registry, actor = registry_of(request), request.state.key.actor
    return reply(registry.rollback(**structs.asdict(asked), actor=actor))


@router.get("/keys", **described(Keys))
def list_keys(request: Request) -> Response:
    """Every key, the revoked too, without its secret."""
    return reply(Keys(api_keys.listed(registry_of(request).database)))


@router.post("/keys", **described(api_keys.NewKey, KeyQuestion))
def create_key(request: Request, asked: Annotated[Any, body_of(KeyQuestion)]) -> Response:
    """Make a key. Its secret is in this answer and nowhere else."""
    database, actor = registry_of(request).database, request.state.key.actor
    return reply(api_keys.create(database, **structs.asdict(asked), actor=actor))


@router.post("/keys/{key_id}/revoke", **described(api_keys.Key))
def revoke_key(request: Request, key_id: str) -> Response:
    """End a key for good."""
    database, actor = registry_of(request).database, request.state.key.actor
    return reply(api_keys.revoke(database, key_id, actor=actor))


@router.get("/usage", **described(Usages))
def list_usage(request: Request, since: str | None = None, until: str | None = None) -> Response:
    """Requests and tokens by UTC day, key and model. Both days are included."""
    return reply(Usages(usage.listed(registry_of(request).database, since=since, until=until)))


@router.get("/audit", **described(Entries))
def list_audit(
    request: Request, limit: int = 100, before: int | None = None, action: str | None = None
) -> Response:
    """The audit log, newest first. For the next page, give the last id as `before`."""
    database = registry_of(request).database
    return reply(Entries(audit_entries.listed(database, limit=limit, before=before, action=action)))
