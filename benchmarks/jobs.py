"""Compare whole jobs with their peers, from files to files, and time short documents."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import inputs
from environments import install
from libraries import OURS, PEERS
from measure import workload
from processes import RunError, cpu_list, describe_machine, run_pinned, usable_cpus
from report import figure, on_cores, table

import tokenloom

RIVALS = [f"gigatoken=={PEERS['gigatoken'].version}", "gigabpe==0.1.0"]
# Each job of ours, and its rivals' job, as measure_job.py names them.
RACES = {"run": "gigabpe + gigatoken", "build": "gigatoken"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("corpus")
    add("-t", "--tokenizer", default="openai-community/gpt2", help="default: %(default)s")
    add("--vocab-size", type=inputs.positive, default=32_000, help="default: %(default)s")
    add("--cpus", type=cpu_list, default=usable_cpus(), metavar="N[,N...]", help="default: all")
    add("--rounds", type=inputs.positive, default=3, help="runs to take the median of (default: 3)")
    add("--environment", type=Path, help="an existing virtual environment with the rivals")
    inputs.add_corpus_options(parser)
    return parser.parse_args()


def write_records(file: Path, texts: Iterable[str]) -> str:
    with open(file, "w", encoding="utf-8") as out:
        out.writelines(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    return str(file)


def compare(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    home = options.environment or Path("build/benchmark-environments/jobs")
    if not options.environment:
        install(home, RIVALS)
    documents = inputs.read_documents(options.corpus, options)
    (scratch / "corpus.txt").write_text("\n".join(documents), "utf-8")
    request = {
        "records": write_records(scratch / "corpus.jsonl", documents),
        "text": str(scratch / "corpus.txt"),
        "tokenizer": str(inputs.copy_tokenizer(options.tokenizer, scratch / "tokenizer")),
        "vocab_size": options.vocab_size,
    }

    def run(job: str, cpus: list[int]) -> Any:
        python = str(home / "bin" / "python") if job in RACES.values() else sys.executable
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            given = request | {"job": job, "threads": len(cpus), "out": out}
            return run_pinned(python, "measure_job.py", given, cpus, str(scratch / "tables"))

    def medians(jobs: Iterable[str], cpus: list[int]) -> list[dict[str, float]]:
        rounds = [[run(job, cpus) for job in jobs] for _ in range(options.rounds)]
        return [
            {key: statistics.median(found[key] for found in runs) for key in runs[0]}
            for runs in zip(*rounds, strict=True)
        ]

    run("build", options.cpus)  # Fills the table cache.
    size, rows = (scratch / "corpus.jsonl").stat().st_size / 1e6, []
    for job, rival in RACES.items():
        ours, theirs = medians((job, rival), options.cpus)
        for name, found in ((OURS, ours), (rival, theirs)):
            speed, lead = size / found["seconds"], found["seconds"] / ours["seconds"]
            rows.append([f"`{job}`", name, figure(speed), f"{lead:.2f}×", f"{found['peak']:.0f}"])
    yield f"{figure(size)} MB of JSON Lines, on {on_cores(len(options.cpus))}:"
    yield table(["Job", "Library", "MB/s", "Our lead", "Peak MB"], rows)

    _, lines = workload("short", documents)
    request["records"] = write_records(scratch / "lines.jsonl", lines)
    (found,) = medians(["short"], options.cpus[-1:])
    mean = sum(len(line.encode()) for line in lines) / len(lines)
    yield f"{len(lines):,} documents of {mean:.0f} bytes, on 1 core:"
    steps = ([step, f"{found[step] / len(lines) * 1e6:.2f}"] for step in ("building", "iterating"))
    yield table(["Step", "µs a document"], steps)


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as temporary:
            parts = compare(parse_options(), Path(temporary))
            print(f"Machine: {describe_machine()}", *parts, sep="\n\n")
    except (tokenloom.TokenloomError, RunError, OSError) as problem:
        sys.exit(str(problem))
