"""A hub on the loopback address, which can fail for chosen files."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
from formats.examples import BYTE_RANKS, marian_files, sentencepiece_model, write_ranks
from huggingface_hub import constants
from huggingface_hub.hf_api import api
from huggingface_hub.utils import _http

import tokenloom as tl
from tokenloom.errors import TokenloomError

COMMIT = "c" * 40
CONFIG, TEMPLATE = "tokenizer_config.json", "additional_chat_templates/rag.jinja"
LISTING, EVERYTHING, DROPPED = "the list of files", "", 0


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server.hub
        name = self.path.partition("/resolve/")[2].partition("/")[2] or LISTING
        siblings = [{"rfilename": name} for name in hub.files]
        listing = json.dumps({"id": "me/model", "sha": COMMIT, "siblings": siblings}).encode()
        if "/tree/" in self.path:
            rows = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in hub.files]
            listing = json.dumps(rows).encode()
        body = (hub.files | ({LISTING: listing} if hub.is_real else {})).get(name)
        status = hub.failing.get(name, hub.failing.get(EVERYTHING, 200 if body else 404))
        if status == DROPPED:
            return b""
        self.send_response(status)
        if status == 200 or (status == 404 and hub.is_real):
            self.send_header("X-Repo-Commit", COMMIT)
            if body:
                self.send_header("ETag", hashlib.sha256(body).hexdigest())
            else:
                self.send_header("X-Error-Code", "EntryNotFound")
        body = body if status == 200 else b""
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Unless `is_real`, it is a mirror that keeps no lists and answers with a plain 404."""
    files = {
        "tokenizer.model": sentencepiece_model(model_type="unigram"),
        CONFIG: b'{"add_bos_token": true}',
        TEMPLATE: b"{{ documents }}",
        "additional_chat_templates/tool_use.jinja": b"{{ tools }}",
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub = SimpleNamespace(files=files, failing={}, is_real=True)
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(api, "endpoint", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        # The client pauses between its tries.
        monkeypatch.setattr(_http, "time", SimpleNamespace(sleep=lambda _: None))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.hub
        server.shutdown()


def assert_whole(templates=("rag", "tool_use")):
    tok = tl.load("me/model")
    assert (tok.encode(""), tuple(tok.spec.chat_templates)) == ([1], templates)


@pytest.mark.parametrize(
    ("name", "status"),
    [
        *((CONFIG, status) for status in (401, 403, 429, 500, 503, DROPPED)),
        *((name, 503) for name in ("tokenizer.json", "chat_template.jinja", TEMPLATE, LISTING)),
    ],
)
def test_a_failure_is_never_taken_for_absence(name, status, hub, monkeypatch):
    hub.failing[name] = status
    with pytest.raises(TokenloomError, match=f"Cannot get {name} of me/model"):
        tl.load("me/model")
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(TokenloomError, match="no copy is cached"):
            tl.load("me/model")
    hub.failing.clear()
    assert_whole()


@pytest.mark.parametrize("is_real", [True, False])
def test_what_was_loaded_once_outlasts_an_outage(is_real, hub, monkeypatch):
    hub.is_real = is_real
    templates = ("rag", "tool_use") if is_real else ("tool_use",)
    assert_whole(templates)
    for hub.failing[EVERYTHING] in (503, DROPPED):
        assert_whole(templates)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_whole(templates)


def test_a_downloaded_snapshot_outlasts_an_outage(hub):
    huggingface_hub.snapshot_download("me/model")
    hub.failing[EVERYTHING] = 503
    assert_whole()


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_cache_with_only_the_vocabulary_is_not_enough_offline(is_listed, hub, monkeypatch):
    if is_listed:
        huggingface_hub.snapshot_download("me/model", allow_patterns="*.model")
    else:
        huggingface_hub.hf_hub_download("me/model", "tokenizer.model")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(TokenloomError, match=f"{CONFIG} of me/model .* it is not cached"):
        tl.load("me/model")


def test_a_file_that_a_mirror_gains_is_no_longer_absent(hub):
    hub.is_real, config = False, hub.files.pop(CONFIG)
    assert tl.load("me/model").encode("") == []
    hub.files[CONFIG] = config
    assert_whole(("tool_use",))


@pytest.mark.parametrize("name", ["tiktoken.model", "cl100k_base.tiktoken"])
def test_a_rank_file_is_fetched_with_its_config(name, hub, tmp_path):
    del hub.files["tokenizer.model"]
    hub.files[name] = write_ranks(tmp_path / name, BYTE_RANKS).read_bytes()
    hub.files[CONFIG] = b'{"added_tokens_decoder": {"256": {"content": "<a>"}}}'
    assert tl.load("me/model", pattern="gpt2").encode("<a>") == [256]


def test_marians_model_is_fetched_with_its_ids(hub, tmp_path):
    hub.files.clear()
    hub.files.update(files := marian_files())
    tok = tl.load("me/model")
    assert tok.token_to_id("++") == json.loads(files["vocab.json"])["++"]
    tok.save(tmp_path / "saved")
    assert (tmp_path / "saved" / "target.spm").read_bytes() == files["target.spm"]
