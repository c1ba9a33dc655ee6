"""The routes that use no tokenizer: models, health, metrics, status and administration.

FastAPI serves them, and runs each plain `def` off the event loop. The app has checked the key.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from msgspec import Meta, Struct, json, structs
from msgspec.structs import replace
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from tokenloom.errors import InputError
from tokenloom.registry import api_keys, audit_log, rollouts, samples, usage
from tokenloom.registry.records import Move, Version
from tokenloom.registry.registry import Registry
from tokenloom.registry.rollouts import Plan, Rollout
from tokenloom.registry.usage import Usage
from tokenloom.service.errors import draining
from tokenloom.service.monitoring.status import ModelStatus, Status, alarms_of
from tokenloom.service.parsing import parse

router = APIRouter()
# The types that the routes name, for the OpenAPI document.
SCHEMAS: list[type] = []

Note = Annotated[str, Meta(max_length=1000)]


def _documented(response: type, body: type | None = None, status: int = 200) -> dict[str, Any]:
    """A route's options for OpenAPI, since FastAPI cannot describe msgspec's types."""

    def content(kind: type) -> dict[str, Any]:
        reference = {"$ref": f"#/components/schemas/{kind.__name__}"}
        return {"content": {"application/json": {"schema": reference}}}

    SCHEMAS.extend(filter(None, (response, body)))
    extra = {"requestBody": {"required": True, **content(body)}} if body else None
    return {"status_code": status, "responses": {status: content(response)}, "openapi_extra": extra}


def _json_body(kind: type) -> Any:
    async def parsed(request: Request) -> Any:
        return parse(await request.body(), kind, request.app.state.settings.max_depth)

    return Depends(parsed)


def _json_response(response: Struct, status: int = 200) -> Response:
    headers = {"Cache-Control": "no-store"}
    return Response(json.encode(response), status, headers, media_type="application/json")


def _registry(request: Request) -> Registry:
    registry: Registry = request.app.state.catalog.registry
    return registry


@dataclass
class Model:
    name: str
    version: int
    fingerprint: str
    vocab_size: int
    context_length: int | None
    chat: bool
    follows: str | None


@dataclass
class OpenAIModel:
    id: str
    object: str = "model"
    created: int = 0
    owned_by: str = "tokenloom"


@dataclass
class ModelsResponse:
    models: list[Model]
    # The encoders, where OpenAI's clients look for them.
    data: list[OpenAIModel]
    object: str = "list"


@dataclass
class Health:
    status: Literal["ok", "degraded"]


@router.get("/v1/models")
async def models(request: Request) -> ModelsResponse:
    """The names that requests may give, and the version that each has now."""
    loaded = request.app.state.catalog.models.values()
    return ModelsResponse(
        [
            Model(
                model.name,
                model.version,
                model.fingerprint,
                model.tokenizer.vocab_size,
                model.context_length,
                bool(model.tokenizer.spec.chat_templates),
                model.alias and f"{model.registered}@{model.alias}",
            )
            for model in loaded
        ],
        [OpenAIModel(model.name) for model in loaded if model.encoder],
    )


@router.head("/health", include_in_schema=False)
@router.get("/health")
async def health(request: Request) -> Health:
    """200 while the worker answers. It is degraded while it cannot keep up with the registry."""
    state = request.app.state
    cannot_load = any(entry.load_error for entry in state.catalog.entries.values())
    return Health("degraded" if state.background.is_behind or cannot_load else "ok")


@router.head("/ready", include_in_schema=False)
@router.get("/ready")
async def ready(request: Request) -> Health:
    """As /health, but 503 once the server was told to stop."""
    if request.state.server.lame_duck:
        raise draining()
    return await health(request)


class RolloutRequest(Struct, forbid_unknown_fields=True):
    candidate: Annotated[str, Meta(description="A version in the registry, as in chat@3.")]
    plan: Plan
    alias: str = "prod"


class RolloutsResponse(Struct):
    rollouts: list[Rollout]


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request) -> Response:
    """Prometheus metrics, summed over this server's workers."""
    return Response(request.app.state.monitor.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/status", **_documented(Status))
def status(request: Request) -> Response:
    """Alarms, and the last hour's traffic, drift and rollouts, over all replicas."""
    state, key = request.app.state, request.state.key
    found = state.monitor.last_status.renewed()
    found = replace(found, alarms=alarms_of(found, is_behind=state.background.is_behind))
    if key and key.scope != "admin":
        found = replace(found, models=[_without_tokens(model) for model in found.models])
    return _json_response(found)


def _without_tokens(model: ModelStatus) -> ModelStatus:
    """The tokens that changed are other callers' words."""
    if (found := model.drift.result) is None:
        return model
    found = dataclasses.replace(found, tokens=dataclasses.replace(found.tokens, changes=()))
    return replace(model, drift=replace(model.drift, result=found))


@router.get("/v1/admin/rollouts", **_documented(RolloutsResponse))
def list_rollouts(request: Request) -> Response:
    """Those that are running, and then the last that ended."""
    with _registry(request).database.read() as connection:
        return _json_response(RolloutsResponse(rollouts.listed(connection)))


@router.post("/v1/admin/rollouts", **_documented(Rollout, RolloutRequest, 201))
def start_rollout(request: Request, body: Annotated[Any, _json_body(RolloutRequest)]) -> Response:
    """Start a shadow or a canary."""
    registry, actor = _registry(request), request.state.key.actor
    made = rollouts.start(registry, body.candidate, body.alias, body.plan, actor=actor)
    return _json_response(made, 201)


@router.post("/v1/admin/rollouts/{number}/stop", **_documented(Rollout))
def stop_rollout(request: Request, number: int) -> Response:
    """End a rollout, and leave its alias where it is."""
    database = _registry(request).database
    return _json_response(rollouts.stop(database, number, actor=request.state.key.actor))


class PromoteRequest(Struct, forbid_unknown_fields=True):
    reference: Annotated[str, Meta(description="A version in the registry, as in chat@3.")]
    alias: str
    allow_breaking: bool = False
    replay_samples: bool = False
    expect: int | None = None
    note: Note = ""


class RollbackRequest(Struct, forbid_unknown_fields=True):
    reference: Annotated[str, Meta(description="An alias, as in chat@prod.")]
    expect: int | None = None
    note: Note = ""


class KeyRequest(Struct, forbid_unknown_fields=True):
    name: str
    scope: api_keys.Scope = "read"
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None


class Replay(Struct):
    prompts: int
    changed: int
    old_tokens: int
    new_tokens: int


class PromoteResponse(Struct):
    """Figures only: no sample's text leaves the server."""

    version: Version
    alias: str
    previous: int | None
    verdict: str | None
    replay: Replay | None


class KeysResponse(Struct):
    keys: list[api_keys.Key]


class UsageResponse(Struct):
    usage: Sequence[Usage]


class AuditResponse(Struct):
    entries: list[audit_log.Entry]


@router.post("/v1/admin/promote", **_documented(PromoteResponse, PromoteRequest))
def promote(request: Request, body: Annotated[Any, _json_body(PromoteRequest)]) -> Response:
    """Point an alias at a version. A breaking change gets 409, unless it is allowed."""
    registry, actor, prompts = _registry(request), request.state.key.actor, None
    if body.replay_samples:
        if (key := request.app.state.guard.sample_key) is None:
            raise InputError("This server cannot read samples. Start it with --sample-key.")
        name = registry.resolve(body.reference).name
        prompts = samples.past_prompts(registry.database, key, name, actor=actor)
    done = registry.promote(
        body.reference,
        body.alias,
        allow_breaking=body.allow_breaking,
        replay=prompts,
        expect=body.expect,
        note=body.note,
        actor=actor,
    )
    verdict, replay = done.diff.verdict if done.diff else None, None
    if done.diff and done.diff.corpus:
        total = done.diff.corpus.total
        replay = Replay(total.prompts, total.changed, total.old_tokens, total.new_tokens)
    return _json_response(PromoteResponse(done.version, done.alias, done.previous, verdict, replay))


@router.post("/v1/admin/rollback", **_documented(Move, RollbackRequest))
def rollback(request: Request, body: Annotated[Any, _json_body(RollbackRequest)]) -> Response:
    """Undo an alias's last promotion."""
    registry, actor = _registry(request), request.state.key.actor
    return _json_response(registry.rollback(**structs.asdict(body), actor=actor))


@router.get("/v1/admin/keys", **_documented(KeysResponse))
def list_keys(request: Request) -> Response:
    """Every key, the revoked too, without its secret."""
    return _json_response(KeysResponse(api_keys.listed(_registry(request).database)))


@router.post("/v1/admin/keys", **_documented(api_keys.NewKey, KeyRequest))
def create_key(request: Request, body: Annotated[Any, _json_body(KeyRequest)]) -> Response:
    """Make a key. Its secret is in this response and nowhere else."""
    database, actor = _registry(request).database, request.state.key.actor
    return _json_response(api_keys.create(database, **structs.asdict(body), actor=actor))


@router.post("/v1/admin/keys/{key_id}/revoke", **_documented(api_keys.Key))
def revoke_key(request: Request, key_id: str) -> Response:
    """End a key for good."""
    database, actor = _registry(request).database, request.state.key.actor
    return _json_response(api_keys.revoke(database, key_id, actor=actor))


@router.get("/v1/admin/usage", **_documented(UsageResponse))
def list_usage(request: Request, since: str | None = None, until: str | None = None) -> Response:
    """Requests and tokens by UTC day, key and model. Both days are included."""
    return _json_response(
        UsageResponse(usage.listed(_registry(request).database, since=since, until=until))
    )


@router.get("/v1/admin/audit", **_documented(AuditResponse))
def list_audit(
    request: Request, limit: int = 100, before: int | None = None, action: str | None = None
) -> Response:
    """The audit log, newest first. For the next page, give the last id as `before`."""
    database = _registry(request).database
    return _json_response(
        AuditResponse(audit_log.listed(database, limit=limit, before=before, action=action))
    )
