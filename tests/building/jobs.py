"""Small jobs with many tasks, and child processes that run them and come to grief."""

import gzip
import json
import multiprocessing
import os
import random
import resource
import signal
import sys
from pathlib import Path
from pydoc_data.topics import topics

import tokenloom as tl
from tokenloom.pipeline import documents, sections

WORDS = " ".join(topics.values()).split()[:20_000]
# So that a few megabytes make several sections, and a section several parts.
SMALL = [(documents, "BATCH_BYTES", 1), (sections, "SECTION_BYTES", 100_000)]

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["pytest", "pyarrow", "tokenloom.job", "tokenloom.audit.report", "xxhash", "pydoc_data.topics"]
)


def records(seed, count, words=200):
    """Every tenth repeats one that all seeds share."""
    rng = random.Random(seed)
    starts = [n % 7 if n % 10 == 0 else rng.randrange(len(WORDS) - words) for n in range(count)]
    return b"".join(
        json.dumps({"id": f"{seed}-{n}", "text": " ".join(WORDS[at : at + words])}).encode() + b"\n"
        for n, at in enumerate(starts)
    )


def write_corpus(folder):
    """A file that is cut into sections, one that cannot be, and a small one."""
    folder.mkdir()
    (folder / "a.jsonl").write_bytes(records(1, 200))
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(records(2, 100, words=3500), 1))
    (folder / "c.txt").write_text("One more, with 猫.")
    return folder


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def parts(near):
    """When each finished part in a work folder under `near` was written."""
    return {path.name: path.stat().st_mtime_ns for path in Path(near).glob("**/parts/[!.]*")}


def start(job, *arguments, **options):
    process = processes.Process(target=_child, args=(job, arguments, options))
    process.start()
    return process


def killed(step, job, *arguments, **options):
    """Whether the job got as far as its `step`th change to a file's name, where it is killed."""
    process = start(_dying, step, job, *arguments, **options)
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return bool(process.exitcode)


def build(corpus, tokenizer, out, cleaning=None, **options):
    return tl.build(tl.Corpus(corpus, **cleaning or {}), tl.load(tokenizer), out, **options)


def clean(corpus, cleaning, out, **options):
    return tl.clean(tl.Corpus(corpus, **cleaning), out, **options)


def remove(data, documents):
    return tl.remove(data, documents, data, overwrite=True)


def stop_after_encoding(stage, done, total):
    if stage == "encoding" and done == total:
        raise KeyboardInterrupt


def build_on_a_small_disk(room, told, *job):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        build(*job)
    except tl.TokenloomError as error:
        told.put(str(error))
    else:
        told.put("It fitted.")


def build_and_wait(begun, go_on, *job):
    def wait(*progress):
        begun.set()
        go_on.wait()

    build(*job, progress=wait)


def make_tasks_small():
    for setting in SMALL:
        setattr(*setting)


def _child(job, arguments, options):
    make_tasks_small()
    job(*arguments, **options)


def _dying(step, job, *arguments, **options):
    steps = iter(range(sys.maxsize))

    def watch(event, details):
        if event in ("os.rename", "os.rmdir") and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    job(*arguments, **options)
