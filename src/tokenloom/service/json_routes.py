"""What FastAPI's routes need to take and give msgspec types."""

from typing import Any

from fastapi import Depends, Request, Response
from msgspec import Struct, json

from tokenloom.registry.registry import Registry
from tokenloom.service.parsing import parse


def described(answer: type, question: type | None = None, status: int = 200) -> dict[str, Any]:
    """A route's options for OpenAPI. Its types must be among its module's SCHEMAS."""

    def content(kind: type) -> dict[str, Any]:
        reference = {"$ref": f"#/components/schemas/{kind.__name__}"}
        return {"content": {"application/json": {"schema": reference}}}

    body = {"requestBody": {"required": True, **content(question)}} if question else None
    return {"status_code": status, "responses": {status: content(answer)}, "openapi_extra": body}


def body_of(kind: type) -> Any:
    async def parsed(request: Request) -> Any:
        return parse(await request.body(), kind, request.app.state.settings.max_depth)

    return Depends(parsed)


def reply(answer: Struct, status: int = 200) -> Response:
    headers = {"Cache-Control": "no-store"}
    return Response(json.encode(answer), status, headers, media_type="application/json")


def registry_of(request: Request) -> Registry:
    registry: Registry = request.app.state.catalog.registry
    return registry
