"""Times one library at one task. compare.py starts this afresh for every run."""

import hashlib
import json
import math
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from time import perf_counter
from typing import Any

from libraries import LIBRARIES, Calls, Job

TASKS = {
    "batch": "one call for all documents, with cold caches",
    "warm": "one call for the last quarter of the documents, after the rest",
    "short": "one call for each line",
    "offsets": "one call for each document, with offsets",
    "decode": "one call for each document's ids",
    "load": "import, load and encode one line",
    "first-load": "import, load and encode one line, with no compiled tables on disk",
}
# What a slow library is timed on. The reference is one, so all ids are checked on this sample.
SAMPLE_BYTES = 2_000_000
CALL_BY_CALL_BYTES = 8_000_000
LONGEST_LINE = 200


def size_of(texts: list[str]) -> int:
    return sum(len(text.encode()) for text in texts)


def stride_for(texts: list[str], most_bytes: int) -> int:
    return max(1, math.ceil(size_of(texts) / most_bytes))


def workload(task: str, documents: list[str]) -> tuple[list[str], list[str]]:
    """The texts that the library sees first, and those that are timed."""
    if task == "warm":
        cut = len(documents) * 3 // 4
        return documents[:cut], documents[cut:]
    if task != "batch":
        documents = documents[:: stride_for(documents, CALL_BY_CALL_BYTES)]
    if task == "short":
        lines = (line for text in documents for line in text.splitlines())
        documents = [line[:LONGEST_LINE] for line in lines if line.strip()]
    # Starts any threads, which a long job does only once.
    return ["one", "two"], documents


def as_list(ids: Any) -> list[int]:
    return list(ids.tolist() if hasattr(ids, "tolist") else ids)


def digest(rows: Iterable[Any]) -> str:
    return hashlib.sha256(json.dumps(list(map(as_list, rows))).encode()).hexdigest()


def time_each(call: Callable[[Any], Any], items: list[Any]) -> float:
    call(items[0][:1])  # Whatever is set up on first use is no part of the rate.
    start = perf_counter()
    for item in items:
        call(item)
    return perf_counter() - start


def time_task(task: str, calls: Calls, texts: list[str], stride: int) -> tuple[float, str]:
    """The seconds taken, and a digest of the ids of one text in every `stride`."""
    if task in ("batch", "warm"):
        start = perf_counter()
        batch = calls.batch(texts)
        seconds = perf_counter() - start
        rows = calls.rows(batch)
        return seconds, digest(rows[i] for i in range(0, len(texts), stride))
    if task == "decode":
        rows = [as_list(calls.encode(text)) for text in texts]
        return time_each(calls.decode, rows), digest(rows[::stride])
    call = calls.offsets if task == "offsets" else calls.encode
    if call is None:
        raise NotImplementedError("gives no offsets")
    return time_each(call, texts), digest(map(calls.encode, texts[::stride]))


def measure(job: Job) -> dict[str, Any]:
    library = LIBRARIES[job.library]
    start = perf_counter()
    calls = library.open(job)
    if job.task.endswith("load"):
        ids = calls.encode("A first line of text.")
        return {"speed": 1 / (perf_counter() - start), "digest": digest([ids])}

    earlier, texts = workload(job.task, json.loads(Path(job.documents).read_bytes()))
    stride = stride_for(texts, SAMPLE_BYTES)
    if library.sampled:
        earlier, texts, stride = earlier[::stride], texts[::stride], 1
    calls.batch(earlier)
    seconds, checked = time_task(job.task, calls, texts, stride)
    return {"speed": size_of(texts) / 1e6 / seconds, "digest": checked}


def version_of(package: str) -> str:
    # Imported late, because it loads much that `load` would otherwise get for nothing.
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "from source"


def main() -> None:
    job = Job(**json.loads(sys.argv[1]))
    print(json.dumps(measure(job) | {"version": version_of(LIBRARIES[job.library].package)}))


if __name__ == "__main__":
    main()
