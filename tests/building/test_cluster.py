"""The same tasks on Dask, with every socket on loopback."""

import json
import os
import signal
import socket
import threading

import pytest
from building import jobs
from building.jobs import build, files
from distributed import Client, LocalCluster
from media_samples import picture, saved

import tokenloom as tl
from tokenloom import media


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            **loopback,
            scheduler_kwargs={"dashboard": False},
            processes=True,
            n_workers=2,
            threads_per_worker=1,
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def test_an_error_on_a_worker_names_its_place(client, corpus, tokenizer, tmp_path):
    (corpus / "0.jsonl").write_bytes(jobs.records(4, 200) + b"oops\n")
    with pytest.raises(tl.TokenloomError, match=r"0\.jsonl, line 201"):
        build(corpus, tokenizer, tmp_path / "out", scheduler=client.scheduler.address)


def test_losing_a_worker_changes_no_byte(client, corpus, tokenizer, tmp_path):
    options = {"cleaning": {"dedup": "near"}, "shuffle": 5, "validation": 0.1}
    (corpus / "d.jsonl").write_bytes(jobs.records(4, 1500))
    build(corpus, tokenizer, tmp_path / "local", **options)
    workers, lost = client.run(os.getpid), []

    def kill_a_busy_worker(stage, done, total):
        busy = [worker for worker, tasks in client.processing().items() if tasks]
        if done and busy and not lost:
            lost.append(workers[busy[0]])
            os.kill(lost[0], signal.SIGKILL)

    options |= {"scheduler": client.scheduler.address, "progress": kill_a_busy_worker}
    build(corpus, tokenizer, tmp_path / "cluster", **options)
    assert lost
    assert files(tmp_path / "cluster") == files(tmp_path / "local")


def test_mixed_records_give_the_same_bytes_on_workers(client, tokenizer, tmp_path):
    (pictures := tmp_path / "pictures").mkdir()
    for number in range(3):
        (pictures / f"{number}.png").write_bytes(saved(picture(number)))
    tok = media.learn(tl.load(tokenizer), pictures, codes=4, image_size=32, patch_size=8)
    # There is no 3.png. The texts are long enough to make two sections.
    rows = [{"parts": [f"{n} " * 4000, {"image": f"pictures/{n % 4}.png"}]} for n in range(12)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    corpus = tl.Corpus(tmp_path / "a.jsonl", mixed=True, skip_bad=True)
    tl.build(corpus, tok, tmp_path / "local")
    data = tl.build(corpus, tok, tmp_path / "cluster", scheduler=client.scheduler.address)
    assert (len(data), [skip.line for skip in corpus.skipped]) == (9, [4, 8, 12])
    assert files(tmp_path / "cluster") == files(tmp_path / "local")

    # An append knows the stored records by their ids.
    more = [*rows[:3], {"parts": ["New", {"image": "pictures/1.png"}]}]
    (tmp_path / "b.jsonl").write_text("".join(json.dumps(row) + "\n" for row in more))
    corpus = tl.Corpus(tmp_path / "b.jsonl", mixed=True, dedup="exact")
    tl.build(corpus, tok, data.path, append=True, scheduler=client.scheduler.address)
    assert (len(tl.open_dataset(data.path)), tl.verify(data.path).faults) == (10, ())


def test_a_mix_an_append_and_a_removal_give_the_same_bytes(client, corpus, tokenizer, tmp_path):
    (tmp_path / "d.jsonl").write_bytes(jobs.records(4, 50))
    for name, scheduler in (("local", None), ("cluster", client.scheduler.address)):
        out, options = tmp_path / name, {"tokens": 90_000, "shard_tokens": 30_000, "pack": 128}
        build(corpus / "a.jsonl", tokenizer, out, {"dedup": "near"}, scheduler=scheduler, **options)
        build(tmp_path / "d.jsonl", tokenizer, out, append=True, scheduler=scheduler)
        tl.remove(out, [9], out, record_id="4-1", overwrite=True, scheduler=scheduler)
    assert files(tmp_path / "cluster") == files(tmp_path / "local")


def odd_lines(document):
    return f"{document.line}: {document.text}" if (document.line or 1) % 2 else None


@pytest.mark.parametrize("cleaning", [{}, {"dedup": "exact", "steps": [odd_lines]}])
def test_every_job_gives_what_it_gives_on_one_machine(client, corpus, tokenizer, cleaning):
    tok = tl.load(tokenizer)

    def results(**where):
        source = tl.Corpus(corpus, **cleaning)
        return (
            tl.train(source, vocab_size=400, **where).fingerprint,
            tl.train(source, vocab_size=330, superwords=0.1, min_documents=2, **where).fingerprint,
            tl.extend(tl.train(source, vocab_size=300), source, new_tokens=20, **where).fingerprint,
            tl.count(source, tok, **where),
            tl.report(source, tok, **where),
            tl.profile(source, tokenizer=tok, **where),
            list(source.dropped),
        )

    before = len(client.get_task_stream())
    assert results(scheduler=client.scheduler.address) == results()
    assert len(client.get_task_stream()) > before + 5


def test_the_main_job_gives_the_same_bytes_and_is_verified_there(client, corpus, tmp_path):
    out, there = tmp_path / "out", {"scheduler": client.scheduler.address}
    tl.run(corpus, out, vocab_size=400, shard_tokens=5000)
    local = files(out.rename(tmp_path / "local"))
    tl.run(corpus, out, vocab_size=400, shard_tokens=5000, **there)
    assert files(out) == local
    assert tl.verify(out / "tokens", **there) == tl.verify(out / "tokens")
    shard = out / "tokens" / "shard-00001.bin"
    shard.write_bytes(shard.read_bytes()[::-1])
    found = tl.verify(out / "tokens", **there)
    assert "shard-00001.bin" in found.faults[0]
    assert found == tl.verify(out / "tokens")


def test_workers_of_another_release_are_refused(client, corpus, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(tl, "__version__", "99.0")
    with pytest.raises(tl.TokenloomError, match=r"this machine has tokenloom 99\.0.*same release"):
        build(corpus, tokenizer, tmp_path / "out", scheduler=client.scheduler.address)


def test_a_lost_scheduler_is_named(corpus, tokenizer, monkeypatch):
    monkeypatch.setattr("tokenloom.pipeline.cluster._CONNECT_SECONDS", 1)
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(**loopback, n_workers=0, processes=True) as cluster:
        address = cluster.scheduler_address
        # With no worker, the job waits until then.
        closing = threading.Timer(1, cluster.close)
        with pytest.raises(tl.TokenloomError, match=f"Lost the Dask scheduler at {address}"):
            tl.count(
                corpus, tl.load(tokenizer), scheduler=address, progress=lambda *_: closing.start()
            )
        closing.join()


def test_a_scheduler_that_is_not_there_is_named(corpus, tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenloom.pipeline.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(tl.TokenloomError, match=f"Cannot reach a Dask scheduler at {address}"):
            build(corpus, tokenizer, tmp_path / "out", scheduler=address)
    assert os.listdir(tmp_path) == ["corpus"]
