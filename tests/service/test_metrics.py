import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import postgres_server
import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families
from servers import eventually, serve_command, serving

import tokenloom as tl
from tokenloom.registry import api_keys

SENTENCE = "the red kite flies over plum trees and a grey heron waits by cold water"
THAI = "นกกระสาสีเทารออยู่ริมน้ำ"
FRESH = {"Connection": "close"}


def sentences(count, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choices(SENTENCE.split(), k=rng.randint(4, 12))) for _ in range(count)]


def scrape(server):
    families = text_string_to_metric_families(server.get("/metrics", headers=FRESH).text)
    return [sample for family in families for sample in family.samples]


def total(samples, name, **labels):
    named = [sample for sample in samples if sample.name == f"tokenloom_{name}"]
    return sum(sample.value for sample in named if labels.items() <= sample.labels.items())


def status_of(server, name, headers=None):
    models = server.get("/v1/status", headers=headers).json()["models"]
    return next(model for model in models if model["name"] == name)


def test_figures_are_summed_over_workers(sources, tmp_path):
    context, plain = 64, tl.load(sources["bert"])
    bert = tl.Tokenizer(replace(plain.spec, context_length=context))
    bert.save(tmp_path / "bert")
    texts = [*sentences(40, 1), THAI, "ᚠᚢᚦ", "kite ☃ ☃", "a " * (context - 2), "a " * (context - 1)]
    named = f"bert={tmp_path / 'bert'}", f"chat={sources['chat']}"
    with serving(*named, "--workers=2") as server, ThreadPoolExecutor(8) as pool:
        rounds = 0

        def ask(text):
            return server.post("/v1/encode", FRESH, model="bert", text=text)

        def every_worker_has_counted():
            nonlocal rounds
            rounds += 1
            assert {answer.status_code for answer in pool.map(ask, texts)} == {200}
            return len(list(server.log_file.parent.glob("*/histogram_*.db"))) == 2

        eventually(every_worker_has_counted)
        # Over the window together, and not one by one.
        server.post("/v1/encode/batch", model="bert", texts=["a " * (context - 2)] * 2)
        for _ in range(3):
            server.post("/v1/chat", model="chat", messages=[{"role": "user", "content": "kite"}])
        server.post("/v1/encode", model="zebra", text="a")
        server.post("/v1/decode", model="bert", ids=[10**8])
        server.get("/zebra")
        rows = [bert.encode(text) for text in texts] * rounds
        unknown = sum(row.count(bert.token_to_id("[UNK]")) for row in rows)
        eventually(lambda: status_of(server, "bert")["total"]["requests"] == len(rows) + 2)
        here = {"model": "bert", "route": "/v1/encode"}
        for samples in pool.map(scrape, [server] * 6):
            assert total(samples, "requests_total", **here, status="200") == len(rows)
            assert total(samples, "request_tokens_sum", **here) == sum(map(len, rows))
            assert total(samples, "unknown_ids_total", **here) == unknown > 0
            assert total(samples, "over_context_total") == rounds
            for script in ("Thai", "other"):
                assert total(samples, "request_seconds_count", script=script) == rounds
            assert total(samples, "cache_lookups_total", model="chat", result="hit") == 2
            assert total(samples, "requests_total", status="404") == 2
            assert "zebra" not in str(samples)
        found = status_of(server, "bert")
    (encode,) = (route["total"] for route in found["routes"] if route["route"] == "/v1/encode")
    assert (encode["tokens"], encode["unknown_ids"]) == (sum(map(len, rows)), unknown)
    assert (found["total"]["refused"], found["total"]["over_context"]) == (1, rounds)
    assert 0 < encode["p50_seconds"] <= encode["p99_seconds"]
    assert sum(period["figures"]["requests"] for period in found["periods"]) == len(rows) + 2


@pytest.fixture
def baseline(sources, tmp_path):
    corpus = tl.Corpus.from_texts(sentences(500, 2))
    tl.profile(corpus, tokenizer=tl.load(sources["bert"])).save(tmp_path / "baseline.json")
    return tmp_path / "baseline.json"


def test_live_drift_is_that_of_the_same_texts_offline(sources, baseline):
    bert, sent = tl.load(sources["bert"]), []
    named = [f"{name}={source}" for name, source in sources.items()]
    baselines = f"--baseline=bert={baseline}", f"--baseline=gpt2={baseline}"
    with serving(*named, *baselines, "--workers=2") as server:

        def drift_after(texts):
            for text in texts:
                server.post("/v1/count", FRESH, model="bert", text=text)
            sent.extend(texts)

            def complete():
                drift = status_of(server, "bert")["drift"]
                return (drift["result"] or {}).get("current_documents") == len(sent) and drift

            drift = eventually(complete)
            offline = tl.drift(baseline, tl.Corpus.from_texts(sent), tokenizer=bert)
            for figure in ("divergence", "threshold", "token_divergence"):
                assert drift["result"][figure] == getattr(offline, figure)
            return drift["state"]

        states = [status_of(server, name)["drift"]["state"] for name in ("bert", "gpt2", "chat")]
        assert states == ["too_little", "other_tokenizer", "no_baseline"]
        assert drift_after(sentences(60, 3)) == "steady"
        assert drift_after(["серая цапля ждёт"] * 15) == "drifted"
        eventually(lambda: total(scrape(server), "drift_state", model="bert", state="drifted"))
        samples = scrape(server)
        assert total(samples, "drift_state", model="gpt2", state="other_tokenizer") == 1
        assert {s.labels["model"] for s in samples if "divergence" in s.name} == {"bert"}


def test_changed_tokens_are_for_admins_and_leave_with_the_window(sources, baseline, tmp_path):
    registry = tl.Registry(tmp_path / "registry.db")
    reader, admin = (
        {"Authorization": f"Bearer {api_keys.create(registry.database, s, scope=s).secret}"}
        for s in ("read", "admin")
    )
    options = f"--baseline=bert={baseline}", "--drift-seconds=5"
    with serving(
        f"bert={sources['bert']}", *options, "--registry", registry.database.path
    ) as server:
        server.post("/v1/encode/batch", admin, texts=["zebra"] * 40)
        eventually(lambda: status_of(server, "bert", reader)["drift"]["state"] == "drifted")
        assert "zebra" in server.get("/v1/status", headers=admin).text
        assert "zebra" not in server.get("/v1/status", headers=reader).text
        assert server.get("/v1/admin/rollouts", headers=reader).status_code == 403
        eventually(lambda: status_of(server, "bert", admin)["drift"]["state"] == "too_little")


def test_counts_outlast_a_database_that_is_down(sources, baseline):
    with postgres_server.running() as postgres:
        tl.Registry(url := postgres.new_database()).database.create()
        options = "--registry", url, f"--baseline=bert={baseline}"
        with serving(f"bert={sources['bert']}", *options) as server:
            assert not server.get("/v1/status").json()["stale"]
            postgres.stop()
            for text in sentences(40, 4):
                server.post("/v1/count", text=text).raise_for_status()
            eventually(lambda: server.get("/health").json()["status"] == "degraded")
            assert server.get("/v1/status").json()["stale"]
            assert total(scrape(server), "requests_total", route="/v1/count") == 40
            postgres.start()
            drift = eventually(lambda: status_of(server, "bert")["drift"]["result"])
            assert drift["current_documents"] == 40
            eventually(lambda: status_of(server, "bert")["total"]["requests"] == 40)


@pytest.mark.parametrize("option", ["other=baseline.json", "chat=missing.json"])
def test_a_wrong_baseline_is_refused_at_the_start(sources, option):
    command = serve_command(f"chat={sources['chat']}", "--baseline", option)
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "baseline" in done.stderr and "Traceback" not in done.stderr
