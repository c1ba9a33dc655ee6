"""/metrics, /v1/status and the rollouts' routes. Their `def`s run off the event loop."""

import dataclasses
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from msgspec import Meta, Struct, json
from msgspec.structs import replace
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from tokenloom.registry import rollouts
from tokenloom.registry.database import DatabaseError
from tokenloom.registry.records import ConflictError
from tokenloom.registry.rollout_records import Plan, Rollout
from tokenloom.service.parsing import parse
from tokenloom.service.refusal import Refusal
from tokenloom.service.watching.status import ModelStatus, Status

router = APIRouter()
_ROLLOUTS = "/v1/admin/rollouts"
_TURN_SECONDS = 1


class RolloutQuestion(Struct, forbid_unknown_fields=True):
    candidate: Annotated[str, Meta(description="A version in the registry, as in chat@3.")]
    plan: Plan
    alias: str = "prod"


class Rollouts(Struct):
    rollouts: list[Rollout]


# For the OpenAPI document, which the routes below refer to.
SCHEMAS = (Status, RolloutQuestion, Rollouts)


def _content(kind: type) -> dict[str, Any]:
    reference = {"$ref": f"#/components/schemas/{kind.__name__}"}
    return {"content": {"application/json": {"schema": reference}}}


def _json(answer: Struct, status: int = 200) -> Response:
    return Response(json.encode(answer), status, media_type="application/json")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request) -> Response:
    """Prometheus metrics, summed over this server's workers."""
    return Response(request.app.state.watcher.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class LastStatus:
    """One reader at a time, so that a database that hangs holds up one thread and no more."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._last: Status | None = None

    def renewed(self, read: Callable[[], Status]) -> Status:
        if self._turn.acquire(timeout=_TURN_SECONDS):
            try:
                self._last = status = read()
                return status
            except DatabaseError:
                pass
            finally:
                self._turn.release()
        if self._last is None:
            raise DatabaseError("The registry does not answer.")
        return replace(self._last, stale=True)


@router.get("/v1/status", responses={200: _content(Status)})
def status(request: Request) -> Response:
    """The last hour's traffic, drift and rollouts, over all replicas."""
    watcher, key = request.app.state.watcher, request.state.key
    found = watcher.last_status.renewed(watcher.status)
    if key and key.scope != "admin":
        found = replace(found, models=[_without_tokens(model) for model in found.models])
    return _json(found)


def _without_tokens(model: ModelStatus) -> ModelStatus:
    """The tokens that changed are other callers' words."""
    if (found := model.drift.result) is None:
        return model
    found = dataclasses.replace(found, tokens=dataclasses.replace(found.tokens, changes=()))
    return replace(model, drift=replace(model.drift, result=found))


@router.get(_ROLLOUTS, responses={200: _content(Rollouts)})
def list_rollouts(request: Request) -> Response:
    """Those that are running, and then the last that ended."""
    with request.app.state.catalog.registry.database.read() as connection:
        return _json(Rollouts(rollouts.listed(connection)))


async def _question(request: Request) -> RolloutQuestion:
    return parse(await request.body(), RolloutQuestion, request.app.state.settings.max_depth)


@router.post(
    _ROLLOUTS,
    status_code=201,
    responses={201: _content(Rollout)},
    openapi_extra={"requestBody": {"required": True, **_content(RolloutQuestion)}},
)
def start_rollout(request: Request, question: Annotated[Any, Depends(_question)]) -> Response:
    """Start a shadow or a canary."""
    registry, actor = request.app.state.catalog.registry, _actor(request)
    with _refusing():
        made = rollouts.start(
            registry, question.candidate, question.alias, question.plan, actor=actor
        )
    return _json(made, 201)


@router.post(_ROLLOUTS + "/{number}/stop", responses={200: _content(Rollout)})
def stop_rollout(request: Request, number: int) -> Response:
    """End a rollout, and leave its alias where it is."""
    database = request.app.state.catalog.registry.database
    with _refusing():
        return _json(rollouts.stop(database, number, actor=_actor(request)))


def _actor(request: Request) -> str:
    exchange = request.state.exchange
    return str(exchange.key.actor) if exchange.key else f"client {exchange.client}"


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ConflictError as error:
        raise Refusal(409, "conflict", str(error)) from None
    except rollouts.NoRolloutError as error:
        raise Refusal(404, "unknown_rollout", str(error)) from None
