"""Every cleaning step gives the same bytes on threads, on Dask and after a kill."""

import gzip
import json
import random
import shutil
import tarfile
import zipfile
from itertools import count

import pytest
from building import jobs
from building.jobs import files, killed
from building.test_cluster import client  # noqa: F401
from cleaning.pages import WORDS
from cleaning.samples import PROSE

from tokenloom.pipeline import duplicates

REASONS = {"contaminated", "other_language", "top_2_gram", "exact_duplicate", "near_duplicate"}


@pytest.fixture
def crawl(tmp_path):
    """Sources of every kind, and the options that clean them."""
    rng = random.Random(0)
    words = rng.choices(WORDS, k=10_000)

    def pages(count):
        for start in rng.choices(range(0, 9000, 50), k=count):
            body = " ".join(words[start : start + rng.choice([300, 303])])
            odd = [PROSE["de"], "the cheap kites " * 99, f"{body} {PROSE['en']}"]
            body = rng.choice([*odd, *[f"{body} Ask ann@example.com or bob@example.org."] * 9])
            yield f"Home\nAbout us\n{body}"

    def lines(count):
        return "".join(
            json.dumps({"text": page, "n": n}) + "\n" for n, page in enumerate(pages(count))
        )

    (folder := tmp_path / "crawl").mkdir()
    (folder / "a.jsonl").write_text(lines(150))
    (folder / "b.min.js").write_text("var a")
    wet = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: {}\r\n\r\n{}\r\n\r\n"
    records = (wet.format(len(page.encode()), page).encode() for page in pages(20))
    (folder / "c.warc.wet.gz").write_bytes(b"".join(map(gzip.compress, records)))
    (member := tmp_path / "d.jsonl").write_text(lines(20) * 2)
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as zipped:
        zipped.writestr("d.jsonl", lines(20))
    with tarfile.open(tmp_path / "e.tar.gz", "w:gz") as tarred:
        tarred.add(member, "e.jsonl")
    (tmp_path / "exam.txt").write_text(PROSE["en"])
    return [folder, zipped.filename, tarred.name], {
        "exclude": "*.min.js",
        "decontaminate": tmp_path / "exam.txt",
        "dedup_lines": True,
        "languages": "en",
        "quality": True,
        "redact": "all",
        "redact_allow": "example.org",
        "dedup": "near",
    }


@pytest.mark.parametrize("layout", ["jsonl", "parquet"])
def test_threads_workers_and_blocks_change_no_byte(crawl, client, tmp_path, monkeypatch, layout):  # noqa: F811
    done = jobs.clean(*crawl, tmp_path / "one", layout=layout, threads=1)
    assert set(done.cleaning.dropped) >= REASONS
    assert (done.cleaning.removed_lines > 300, done.documents > 30) == (True, True)
    client.run(jobs.make_tasks_small)
    monkeypatch.setitem(duplicates.BLOCK_DOCUMENTS, "near", 16)
    for name, where in {"threads": 3, "scheduler": client.scheduler.address}.items():
        jobs.clean(*crawl, tmp_path / name, layout=layout, **{name: where})
        assert files(tmp_path / name) == files(tmp_path / "one")


def test_a_killed_job_resumes_to_the_same_bytes(crawl, tmp_path):
    jobs.clean(*crawl, tmp_path / "whole", compression="gzip")
    out, reused = tmp_path / "place/out", 0
    for step in count(1, 6):
        if not killed(step, jobs.clean, *crawl, out, compression="gzip"):
            break
        reused += bool(jobs.parts(out.parent))
        jobs.clean(*crawl, out, compression="gzip", overwrite=True)
        assert files(out) == files(tmp_path / "whole")
        shutil.rmtree(out.parent)
    assert reused > 1
