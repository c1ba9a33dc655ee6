"""Servers under load, while versions change, the database goes away and signals come."""

import http.client
import itertools
import json
import os
import shutil
import signal
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import postgres_server
import pytest
from servers import eventually, refused_start, serving
from service.guarded import damage
from toy_encoders import toy_model, write_json
from websockets.sync.client import connect

import tokenloom as tl
from tokenloom.registry import aliases, rollouts
from tokenloom.registry.rollouts import Plan

TEXT = "red kites and plum trees"


@pytest.fixture(scope="module")
def toks():
    """By version. Each gives other ids for TEXT."""
    corpora = {1: "red kites fly, red kites dive", 2: "plum trees and more plum trees"}
    return {
        number: tl.train(tl.Corpus.from_texts([text] * 4), vocab_size=270, chat_template="chatml")
        for number, text in corpora.items()
    }


@pytest.fixture
def location(tmp_path, toks):
    return filled(tmp_path / "registry.db", toks)


@pytest.fixture(scope="module")
def postgres():
    with postgres_server.running() as server:
        yield server


def filled(location, toks):
    registry = tl.Registry(location)
    for tok in toks.values():
        registry.publish("main", tok)
    registry.promote("main@1", "prod")
    return location


def version_at(server):
    return server.post("/v1/count", text=TEXT).json()["version"]


@contextmanager
def traffic(servers, toks):
    """Yields the versions that each client has seen. Any failed or mislabelled answer raises."""
    stop, seen = threading.Event(), [[] for _ in range(3 * len(servers))]

    def client(server, versions):
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as http:
            for number in itertools.count():
                if stop.is_set():
                    return
                # The event loop, a thread and the cache each answer some.
                text = TEXT * (1, 1000, 1)[number % 3]
                messages = [{"role": "user", "content": text}]
                if is_chat := number % 3 == 2:
                    response = http.post("/v1/chat", json={"messages": messages})
                else:
                    response = http.post("/v1/encode", json={"text": text})
                found = response.raise_for_status().json()
                tok = toks[found["version"]]
                expected = tl.encode_chat(tok, messages).ids if is_chat else tok.encode(text)
                assert (found["fingerprint"], found["ids"]) == (tok.fingerprint, expected)
                assert response.headers["x-tokenizer-fingerprint"] == tok.fingerprint
                versions.append(found["version"])

    def all_reach(version):
        for running in clients:
            if running.done():
                running.result()
        return all(versions[-6:] == [version] * 6 for versions in seen)

    with ThreadPoolExecutor(len(seen)) as pool:
        clients = [pool.submit(client, *pair) for pair in zip(itertools.cycle(servers), seen)]
        try:
            yield lambda version: eventually(lambda: all_reach(version))
        finally:
            stop.set()
    for finished in clients:
        finished.result()


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_two_replicas_follow_promotions_and_rollbacks_under_load(engine, location, toks, request):
    if engine == "postgresql":
        location = filled(request.getfixturevalue("postgres").new_database(), toks)
    assert toks[1].encode(TEXT) != toks[2].encode(TEXT)
    registry, options = tl.Registry(location), ("m=main@prod", f"--registry={location}")
    with (
        serving(*options) as first,
        serving(*options, "--workers=2") as second,
        traffic([first, second], toks) as wait_for,
    ):
        wait_for(1)
        for _ in range(5):
            registry.promote("main@2", "prod", allow_breaking=True)
            wait_for(2)
            registry.rollback("main@prod")
            wait_for(1)


def test_without_names_every_alias_is_served_as_it_appears(location):
    with serving(f"--registry={location}") as server:
        tl.Registry(location).promote("main@2", "next")
        eventually(lambda: len(server.get("/v1/models").json()["models"]) == 2)
        for name, version in {"main": 1, "main@prod": 1, "main@next": 2}.items():
            assert server.post("/v1/count", model=name, text="a").json()["version"] == version


def test_it_serves_through_an_outage_and_then_catches_up(postgres, toks):
    location = filled(postgres.new_database(), toks)
    with serving("m=main@prod", f"--registry={location}") as server:
        with traffic([server], toks) as wait_for:
            postgres.stop()
            try:
                eventually(lambda: server.get("/ready").json() == {"status": "degraded"})
                wait_for(1)
                assert server.get("/metrics").status_code == 200
            finally:
                postgres.start()
            tl.Registry(location).promote("main@2", "prod", allow_breaking=True)
            wait_for(2)
        eventually(lambda: server.get("/ready").json() == {"status": "ok"})
        assert 1 <= server.log.count("Serving what is loaded") <= 3
        assert postgres_server.PASSWORD not in server.log and "Traceback" not in server.log


def test_a_locked_database_holds_up_no_request(location, toks):
    with (
        serving("m=main@prod", f"--registry={location}") as server,
        closing(sqlite3.connect(location, timeout=60)) as blocker,
    ):
        blocker.execute("BEGIN EXCLUSIVE")
        for _ in range(300):
            assert server.post("/v1/encode", text=TEXT).json()["ids"] == toks[1].encode(TEXT)


def test_a_registry_file_that_vanishes_is_an_outage(location):
    with serving("m=main@prod", f"--registry={location}") as server:
        assert not server.get("/v1/status").json()["stale"]
        away = location.rename(location.with_suffix(".away"))
        eventually(lambda: server.get("/health").json() == {"status": "degraded"})
        assert server.get("/v1/status").json()["stale"] and version_at(server) == 1
        away.rename(location)
        eventually(lambda: server.get("/health").json() == {"status": "ok"})


def test_a_version_that_cannot_be_loaded_leaves_the_one_before(location, toks):
    registry = tl.Registry(location)
    damage(location, 2)
    with serving("m=main@prod", f"--registry={location}") as server:
        with traffic([server], toks) as wait_for:
            # A promotion would find the damage itself.
            with registry.database.write() as connection:
                aliases.move(connection, "main", "prod", 2)
            eventually(lambda: server.get("/health").json() == {"status": "degraded"})
            wait_for(1)
        assert version_at(server) == 1
        registry.rollback("main@prod")
        eventually(lambda: server.get("/health").json() == {"status": "ok"})
        assert server.log.count("is damaged") == 1 and "Traceback" not in server.log


@pytest.mark.parametrize("models", [(), ("main=main@prod", "next=main@next")])
def test_a_damaged_version_does_not_keep_a_new_server_from_serving_the_rest(
    location, toks, models, tmp_path
):
    registry, sound, damaged = tl.Registry(location), "next" if models else "main@next", "main"
    registry.promote("main@2", "next")
    damage(location, 1)
    texts = tl.Corpus.from_texts([TEXT] * 4)
    tl.profile(texts, tokenizer=toks[1]).save(baseline := tmp_path / "baseline.json")
    with serving(*models, f"--registry={location}", f"--baseline=main={baseline}") as server:
        assert server.get("/ready").json() == {"status": "degraded"}
        assert server.post("/v1/count", model=sound, text=TEXT).json()["version"] == 2
        error = server.post("/v1/count", model=damaged, text=TEXT).json()["error"]
        assert (error["code"], error["type"]) == (503, "model_unavailable")
        # The only one that is loaded must not answer in the other's place.
        assert server.post("/v1/count", text=TEXT).json()["error"]["type"] == "model_required"
        eventually(lambda: "main@1" in server.log and "is damaged" in server.log)
        registry.promote("main@2", "prod", allow_breaking=True)
        eventually(lambda: server.get("/health").json() == {"status": "ok"})
        assert server.post("/v1/count", model=damaged, text=TEXT).json()["version"] == 2


@pytest.mark.parametrize("models", [(), ("main@prod",), ("old=main@1", "new=main@2")])
def test_a_server_does_not_start_on_a_damaged_version_alone_or_by_number(location, models):
    damage(location, 1)
    assert "is damaged" in refused_start(*models, f"--registry={location}")


@pytest.mark.parametrize(("kind", "state"), [("canary", "rolled_back"), ("shadow", "stopped")])
def test_a_candidate_that_cannot_be_loaded_ends_its_rollout(location, kind, state):
    plan = Plan(kind, (1,), allow_different_ids=True)
    rollouts.start(tl.Registry(location), "main@2", "prod", plan)
    damage(location, 2)
    with serving("m=main@prod", f"--registry={location}") as server:
        (rollout,) = server.get("/v1/status").json()["rollouts"]
        assert rollout["state"] == state and "could not load" in rollout["reason"]
        assert version_at(server) == 1 and server.log.count("is damaged") == 1


def workers_of(server):
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {int(c) for c in children if b"spawn_main" in Path(f"/proc/{c}/cmdline").read_bytes()}


def replace_workers(server):
    first = workers_of(server)
    assert len(first) == 2
    for worker in first:
        os.kill(worker, signal.SIGKILL)
    eventually(lambda: not any(Path(f"/proc/{worker}").exists() for worker in first))
    eventually(lambda: len(workers_of(server)) == 2)


def test_dead_workers_are_replaced_with_their_metrics_and_the_files_of_the_start(
    location, toks, tmp_path
):
    def counted(requests):
        series = 'requests_total{model="m",route="/v1/count",status="200"}'
        assert server.post("/v1/count", model="m", text=TEXT).json()["version"] == 1
        return eventually(lambda: f"{series} {requests}.0" in server.get("/metrics").text)

    toks[1].save(folder := tmp_path / "tok")
    toy = toy_model(tmp_path / "toy")
    models = "m=main@prod", f"file={folder}", f"--encoder=toy={toy}"
    with serving(*models, f"--registry={location}", "--workers=2") as server:
        server.client.headers["Connection"] = "close"
        assert counted(1)
        assert server.post("/v1/embeddings", model="toy", input=TEXT).status_code == 200
        shutil.rmtree(folder)
        toks[2].save(folder)
        write_json(toy / "1_Pooling" / "config.json", {"pooling_mode_cls_token": True})
        replace_workers(server)
        assert counted(2)
        answer = server.post("/v1/encode", model="file", text=TEXT)
        assert answer.json()["ids"] == toks[1].encode(TEXT)
        assert server.post("/v1/embeddings", model="toy", input=TEXT).status_code == 503
        assert "has changed since the server started" in server.log
        assert server.stop() == 0


def test_latest_outlasts_a_promotion_in_old_and_new_workers(toks, tmp_path):
    registry = tl.Registry(tmp_path / "registry.db")
    registry.publish("main", toks[1])
    tl.profile(tl.Corpus.from_texts([TEXT] * 4), tokenizer=toks[1]).save(tmp_path / "baseline")
    options = f"--registry={registry.database.path}", f"--baseline=main@latest={tmp_path}/baseline"

    def served():
        return [(it["name"], it["version"]) for it in server.get("/v1/models").json()["models"]]

    def check_answers():
        for model, version in (("main@latest", 2), ("main", 1), (None, 1)):
            answer = server.post("/v1/encode", model=model, text=TEXT).json()
            assert (answer["version"], answer["ids"]) == (version, toks[version].encode(TEXT))

    with serving(*options, "--workers=2") as server:
        # One connection stays with one worker.
        assert served() == [("main@latest", 1)]
        registry.promote("main@1", "prod")
        registry.publish("main", toks[2])
        eventually(lambda: served() == [("main@latest", 2), ("main@prod", 1)])
        check_answers()
        replace_workers(server)
        assert served() == [("main@latest", 2), ("main@prod", 1)]
        check_answers()
        registry.promote("main@2", "next")
        eventually(lambda: len(served()) == 3)
        assert server.post("/v1/count", text=TEXT).json()["error"]["type"] == "model_required"
        assert "Traceback" not in server.log


def test_small_requests_are_answered_while_a_huge_one_runs(location):
    with serving("m=main@prod", f"--registry={location}") as server, ThreadPoolExecutor() as pool:
        sizes = {"max_tokens": 400, "overlap": 200}
        huge = pool.submit(server.post, "/v1/chunk", text=f"{TEXT}. " * 120_000, **sizes)
        answered = 0
        while not huge.done():
            assert server.post("/v1/count", text=TEXT * (1, 1000)[answered % 2]).status_code == 200
            answered += 1
        assert huge.result().status_code == 200
        assert answered > 20


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_lets_requests_and_streams_finish(location, toks, workers):
    body = json.dumps({"text": TEXT}).encode()
    options = (f"--registry={location}", f"--workers={workers}", "--read-seconds=60")
    with serving("m=main@prod", *options, fresh=True) as server:
        url = server.stream_url
        with (
            socket.create_connection(server.address, timeout=60) as slow,
            connect(url, proxy=None) as stream,
        ):
            head = f"Host: localhost\r\nContent-Length: {len(body)}\r\nExpect: 100-continue"
            slow.sendall(f"POST /v1/encode HTTP/1.1\r\n{head}\r\n\r\n".encode())
            assert b" 100 " in slow.recv(100)
            stream.send("{}")
            stream.recv(60)

            server.process.terminate()
            eventually(lambda: not is_listening(server))
            slow.sendall(body)
            with http.client.HTTPResponse(slow) as response:
                response.begin()
                ids = json.load(response)["ids"]
            assert ids == toks[1].encode(TEXT)
            stream.send(json.dumps({"ids": ids, "finish": True}))
            assert json.loads(stream.recv(60))["text"] == TEXT
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log


def test_what_outlasts_the_drain_is_told_so(location):
    options = (f"--registry={location}", "--drain-seconds=1", "--read-seconds=60")
    with (
        serving("m=main@prod", *options) as server,
        socket.create_connection(server.address, timeout=60) as slow,
        connect(server.stream_url, proxy=None) as stream,
    ):
        head = b"Host: localhost\r\nContent-Length: 9\r\nExpect: 100-continue"
        slow.sendall(b"POST /v1/encode HTTP/1.1\r\n%b\r\n\r\n" % head)
        assert b" 100 " in slow.recv(100)
        stream.send("{}")
        stream.recv(60)
        assert server.stop() == 0
        assert b" 503 " in slow.recv(100)
        assert json.loads(stream.recv(60))["error"]["type"] == "draining"
        assert "Traceback" not in server.log


def test_readiness_fails_first_while_notice_is_given(location):
    with serving("m=main@prod", f"--registry={location}", "--notice-seconds=60") as server:
        server.process.terminate()
        eventually(lambda: server.get("/ready").status_code == 503)
        assert version_at(server) == 1


def test_workers_end_with_a_supervisor_that_was_killed(location):
    with serving("m=main@prod", f"--registry={location}", "--workers=2") as server:
        os.kill(server.process.pid, signal.SIGKILL)
        eventually(lambda: not is_listening(server))


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(server.address) == 0
