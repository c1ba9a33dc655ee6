"""The speed and peak memory of `build` on a JSON Lines file, and on ten times as much.

.venv/bin/python benchmarks/building.py openai-community/gpt2 corpus.jsonl
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

from processes import describe_machine, peak_bytes, run_pinned, usable_cpus

# Each case's cores, copies of the corpus, and options of `Corpus` and of `build`.
CASES: dict[str, tuple[int, int, dict[str, Any], dict[str, Any]]] = {
    "Two cores": (2, 1, {}, {}),
    "Two cores, ten times the corpus": (2, 10, {}, {}),
    "One core": (1, 1, {}, {}),
    "One core, shuffled": (1, 1, {}, {"shuffle": 1}),
    "One core, cleaned": (1, 1, {"dedup": "near", "redact": ["all"]}, {}),
}


def measure(request: dict[str, Any]) -> dict[str, float]:
    start = time.perf_counter()
    import tokenloom as tl

    corpus = tl.Corpus(request["corpus"], **request["reading"])
    tl.build(corpus, tl.load(request["tokenizer"]), request["out"], **request["writing"])
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "cpu": time.process_time(), "peak": peak_bytes() / 2**20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tokenizer")
    parser.add_argument("corpus", type=Path, help="uncompressed, and of 100 MB or more")
    parser.add_argument("--files", type=int, nargs="*", default=[], help="counts of tiny files")
    parser.add_argument(
        "--records", type=int, nargs="*", default=[], help="counts of short records"
    )
    arguments = parser.parse_args()
    print(f"{describe_machine()}\n\n| Case | MB/s | Peak MiB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        corpus, out, tables = (f"{scratch}/{name}" for name in ("corpus.jsonl", "out", "tables"))
        # The first case runs twice, and only fills the cache of compiled tables the first time.
        for number, name in enumerate([next(iter(CASES)), *CASES]):
            cores, copies, reading, writing = CASES[name]
            with open(corpus, "wb") as file:
                for _ in range(copies):
                    with arguments.corpus.open("rb") as source:
                        shutil.copyfileobj(source, file)
                size = file.tell()
            request = {"tokenizer": arguments.tokenizer, "corpus": corpus, "out": out}
            request |= {"reading": reading, "writing": writing}
            found = run_pinned(
                sys.executable, "building.py", request, usable_cpus()[:cores], tables
            )
            shutil.rmtree(out)
            if number:
                print(f"| {name} | {size / 1e6 / found['seconds']:.0f} | {found['peak']:.0f} |")
        for count in arguments.files:
            many_files(arguments.tokenizer, Path(scratch), count)
        for count in arguments.records:
            short_records(arguments.tokenizer, arguments.corpus, Path(scratch), count)


def many_files(tokenizer: str, scratch: Path, count: int) -> None:
    corpus, out = scratch / "files", scratch / "out"
    for number in range(count):
        (folder := corpus / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"This is file number {number}.")
    request = {"tokenizer": tokenizer, "corpus": str(corpus), "out": str(out)}
    request |= {"reading": {}, "writing": {}}
    tables = str(scratch / "tables")
    found = run_pinned(sys.executable, "building.py", request, usable_cpus()[:2], tables)
    size = (out / "manifest.json").stat().st_size
    print(
        f"{count:,} files: {found['seconds']:.0f} s, {found['peak']:.0f} MiB, manifest {size:,} B"
    )
    shutil.rmtree(corpus)
    shutil.rmtree(out)


def short_records(tokenizer: str, source: Path, scratch: Path, count: int) -> None:
    """Texts of 85 bytes from the corpus's words. One in 20 is a copy, and one has an address."""
    corpus, out, rng = scratch / "records.jsonl", scratch / "out", random.Random(0)
    with source.open() as lines:
        texts = (json.loads(line)["text"] for line in islice(lines, 2000))
        words = [word for text in texts for word in text.split() if word.isascii()]
    with corpus.open("w") as file:
        earlier = ["Kites"] * 1000
        for number in range(count):
            text = f"user{number}@example.com " * (number % 20 == 1)
            text = (text + " ".join(rng.choices(words, k=24)))[:85]
            text = earlier[rng.randrange(1000)] = text if number % 20 else rng.choice(earlier)
            print(json.dumps({"text": text}), file=file)
    request = {"tokenizer": tokenizer, "corpus": str(corpus), "out": str(out)}
    request |= {"reading": CASES["One core, cleaned"][2], "writing": {}}
    tables = str(scratch / "tables")
    found = run_pinned(sys.executable, "building.py", request, usable_cpus()[:2], tables)
    figures = "{seconds:.1f} s, {cpu:.1f} s of CPU, {peak:.0f} MiB".format(**found)
    print(f"{count:,} records: {figures}")
    shutil.rmtree(out)


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("{"):
        print(json.dumps(measure(json.loads(sys.argv[1]))))
    else:
        main()
