"""Killing a build at each of some steps, and checking what is left and what it resumes to."""

import os
import shutil

from building import jobs
from building.jobs import build, files, killed

import tokenloom as tl

EVERYTHING = {
    "cleaning": {"dedup": "exact", "min_chars": 20},
    "shuffle": 3,
    "validation": 0.2,
    "shard_tokens": 400_000,
}


def finish(job, *arguments, **options):
    """Only a kill during the very last tidying leaves nothing to resume."""
    try:
        job(*arguments, **options)
    except tl.TokenloomError as error:
        assert "already exists" in str(error)


def kill_while_building(corpus, tokenizer, tmp_path, options, steps):
    build(corpus, tokenizer, tmp_path / "whole", **options)
    whole, place = files(tmp_path / "whole"), tmp_path / "place"
    for step in steps:
        if not killed(step, build, corpus, tokenizer, place / "out", **options):
            break
        assert files(place / "out") in ({}, whole)
        finish(build, corpus, tokenizer, place / "out", **options)
        assert files(place / "out") == whole
        assert os.listdir(place) == ["out"]
        shutil.rmtree(place)
    assert step > 15


def kill_while_replacing(tokenizer, tmp_path, own_files, steps):
    for name, seed in (("old", 1), ("new", 2)):
        (tmp_path / f"{name}.jsonl").write_bytes(jobs.records(seed, 4 - seed, words=50))
        build(tmp_path / f"{name}.jsonl", tokenizer, tmp_path / name, shard_tokens=150)
        for own, content in own_files.items():
            (tmp_path / name / own).write_bytes(content)
    old, new, out = files(tmp_path / "old"), files(tmp_path / "new"), tmp_path / "out"
    job = build, tmp_path / "new.jsonl", tokenizer, out
    options = {"shard_tokens": 150, "overwrite": True}
    between = 0
    for step in steps:
        shutil.copytree(tmp_path / "old", out)
        if not killed(step, *job, **options):
            break
        assert files(out) in (old, new) or not (out / "manifest.json").exists()
        between += files(out) not in (old, new)
        finish(*job, **options)
        assert files(out) == new
        shutil.rmtree(out)
    assert between
