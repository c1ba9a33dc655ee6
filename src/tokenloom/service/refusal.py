"""How the service says no."""

from collections.abc import Mapping

from msgspec import Struct, json

from tokenloom.errors import TokenloomError


class Fault(Struct):
    """`type` is a stable name for programs, and `code` the HTTP status, as vLLM has them."""

    message: str
    type: str
    code: int
    param: str | None = None


class Failure(Struct):
    error: Fault


class Refusal(TokenloomError):
    """Raised anywhere in a request, it becomes the answer. `code` is a name for programs."""

    def __init__(
        self, status: int, code: str, message: str, *, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message
        self.headers = dict(headers or {})

    @property
    def body(self) -> bytes:
        message = self.message.encode(errors="replace").decode()
        return json.encode(Failure(Fault(message, self.code, self.status)))

    @property
    def raw_headers(self) -> list[tuple[bytes, bytes]]:
        return [(name.lower().encode(), value.encode()) for name, value in self.headers.items()]
