"""The service's limits, each at its edge and one past it, under caps on memory and time."""

import json
import resource
import sys

import pytest
from servers import serving
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has prlimit")

# The limit, the route, the body of a size, and the error's type.
REQUESTS = [
    (4 << 20, "/v1/count", lambda n: '{"text": "a"}'.ljust(n), "body_too_large"),
    (1024, "/v1/encode/batch", lambda n: {"texts": ["a"] * n}, "batch_too_large"),
    (50_000, "/tokenize", lambda n: {"prompt": "a", "x": [[]] * (n - 2)}, "too_many_values"),
    (50, "/v1/chunk", lambda n: {"text": "a", "max_tokens": 100, "overlap": n}, "bad_request"),
    (5000, "/page/tokens", lambda n: {"text": "a" * n, "models": ["mine", ""]}, "text_too_long"),
    (20_000, "/v1/chunk", lambda n: {"text": "9" * n, "max_tokens": 1}, "too_many_chunks"),
    (200_000, "/v1/chunk", lambda n: {"text": "\n" * n, "max_tokens": 500}, "too_many_lines"),
]
# The limit, a WebSocket's first message of a size, and the code with which the socket closes.
MESSAGES = [
    (16, lambda n: json.dumps({"stop": ["a"] * n}), 4400),
    (256, lambda n: json.dumps({"stop": ["a" * n]}), 4400),
    (1 << 20, "{}".ljust, 1009),
]


@pytest.fixture(scope="module")
def server(built):
    with serving(f"mine={built / 'tokenizer'}") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (2 << 30,) * 2)
        resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (30, 30))
        yield server


@pytest.mark.parametrize(("limit", "route", "body_of", "kind"), REQUESTS)
def test_a_request(server, limit, route, body_of, kind):
    within, past = (
        server.client.post(route, content=body if isinstance(body, str) else json.dumps(body))
        for body in (body_of(limit), body_of(limit + 1))
    )
    assert within.status_code == 200, within.text
    assert past.json()["error"]["type"] == kind


@pytest.mark.parametrize(("limit", "message_of", "code"), MESSAGES)
def test_a_message(server, limit, message_of, code):
    with connect(server.stream_url, proxy=None) as stream:
        stream.send(message_of(limit))
        assert json.loads(stream.recv(60))["done"] is False
    with connect(server.stream_url, proxy=None) as stream, pytest.raises(ConnectionClosed) as end:
        stream.send(message_of(limit + 1))
        assert "error" in json.loads(stream.recv(60))
        stream.recv(60)
    assert end.value.rcvd.code == code
