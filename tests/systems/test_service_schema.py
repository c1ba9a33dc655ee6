"""schemathesis finds no 5xx, and no answer that departs from OpenAPI, on any route."""

import re
import subprocess
import sys

from servers import serving
from toy_encoders import toy_model

import tokenloom as tl
from tokenloom.registry import api_keys


def test_generated_requests(tmp_path):
    registry = tl.Registry(tmp_path / "registry.db")
    for size in (270, 275):
        corpus = tl.Corpus.from_texts(["red kites fly over the plum trees"] * 4)
        registry.publish("main", tl.train(corpus, vocab_size=size, chat_template="chatml"))
    registry.promote("main@1", "prod")
    made = api_keys.create(registry.database, "tester", scope="admin")
    secret = made.secret
    # Generated names would all be unknown, and so never reach a tokenizer. And it learns
    # ids from answers, so it would revoke its own key.
    (tmp_path / "hooks.py").write_text(f"OWN_KEY = {made.key.id!r}{HOOKS}")
    models = "main=main@prod", f"--encoder=toy={toy_model(tmp_path / 'toy')}"
    with serving(*models, f"--registry={registry.database.path}") as server:
        done = subprocess.run(
            [
                *(sys.executable, "-c", "import hooks, schemathesis.cli as c; c.schemathesis()"),
                *("run", f"{server.url}/openapi.json", "--seed=1", "--max-examples=40"),
                "--checks=not_a_server_error,response_schema_conformance",
                f"--header=Authorization: Bearer {secret}",
                "--phases=coverage,fuzzing",
                "--suppress-health-check=all",
            ],
            capture_output=True,
            text=True,
            cwd=tmp_path,
        )
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr
        assert "Traceback" not in server.log and "Authentication failed" not in done.stdout
        metrics = server.get("/metrics", headers={"Authorization": f"Bearer {secret}"}).text
        for route in ("/v1/encode", "/v1/embeddings", "/v1/admin/keys"):
            assert re.search(f'requests_total.*route="{route}",status="20', metrics)


HOOKS = """
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    if (case.path_parameters or {}).get("key_id") == OWN_KEY:
        case.path_parameters["key_id"] = "another"
    if isinstance(case.body, dict) and len(repr(case.body)) % 4:
        if not case.path.startswith("/v1/admin/"):
            case.body["model"] = "toy" if case.path == "/v1/embeddings" else "main"
        messages = case.body.get("messages")
        for message in messages if isinstance(messages, list) else ():
            if isinstance(message, dict):
                message.update(role="user", content=next(iter(message.values()), ""))
        for pin in ("fingerprint", "version"):
            if case.body.get(pin) is not None:
                case.body[pin] = None
        (case.headers or {}).pop("X-Tokenizer-Fingerprint", None)
"""
