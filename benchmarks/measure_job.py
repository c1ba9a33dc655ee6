"""One timed run of one job, imports included. It runs in the rivals' environment too."""

import json
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

from processes import peak_bytes

Job = dict[str, Any]


def _run(job: Job) -> None:
    import tokenloom

    tokenloom.run(job["records"], job["out"], vocab_size=job["vocab_size"], threads=job["threads"])


def _build(job: Job) -> None:
    import tokenloom

    tok = tokenloom.load(job["tokenizer"])
    tokenloom.build(job["records"], tok, job["out"], threads=job["threads"])


def _gigatoken(job: Job) -> None:
    import awkward
    import gigatoken

    tok = gigatoken.Tokenizer(job["tokenizer"])
    ids = awkward.flatten(tok.encode_files(gigatoken.JsonlFileSource([job["records"]])))
    dtype = "<u2" if tok.vocab_size <= 1 << 16 else "<u4"
    awkward.to_numpy(ids).astype(dtype).tofile(Path(job["out"], "tokens.bin"))


def _gigabpe_and_gigatoken(job: Job) -> None:
    import gigabpe

    size, threads = job["vocab_size"], job["threads"]
    gigabpe.train_bpe([job["text"]], vocab_size=size, pretokenizer="bytelevel", threads=threads)
    _gigatoken(job)


def _short(job: Job) -> dict[str, float]:
    import tokenloom

    tok = tokenloom.load(job["tokenizer"])
    # So that nothing is imported while the clock runs.
    tokenloom.build(tokenloom.Corpus.from_texts(["A line."]), tok, Path(job["out"], "first"))
    start = perf_counter()
    data = tokenloom.build(job["records"], tok, Path(job["out"], "timed"), threads=1)
    built = perf_counter()
    for _ in data:
        pass
    return {"building": built - start, "iterating": perf_counter() - built}


JOBS = {
    "run": _run,
    "gigabpe + gigatoken": _gigabpe_and_gigatoken,
    "build": _build,
    "gigatoken": _gigatoken,
    "short": _short,
}


def measure(job: Job) -> dict[str, float]:
    start = perf_counter()
    steps = JOBS[job["job"]](job) or {}
    return {"seconds": perf_counter() - start, "peak": peak_bytes() / 1e6, **steps}


if __name__ == "__main__":
    print(json.dumps(measure(json.loads(sys.argv[1]))))
