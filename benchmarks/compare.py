"""Compare tokenloom's speed with its peers', on your own text."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import environments
import inputs
import report
from libraries import OURS, PEERS, REFERENCE, Job
from measure import TASKS, size_of
from processes import RunError, cpu_list, describe_machine, run_pinned, usable_cpus

import tokenloom

DEFAULT_TOKENIZERS = (
    "gpt2=openai-community/gpt2",
    "bert=google-bert/bert-base-uncased",
    "xlmr=FacebookAI/xlm-roberta-base",
)
# A peer with less than this share of the fastest peer's speed is not run again.
CONTENDING = 0.5


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    sources: dict[str, Any] = {"nargs": "+", "type": inputs.named}
    add("corpora", **sources, metavar="[NAME=]CORPUS", help="a file, a folder or a glob")
    add(
        "-t",
        "--tokenizers",
        **sources,
        default=list(map(inputs.named, DEFAULT_TOKENIZERS)),
        metavar="[NAME=]SOURCE",
        help="a hub id, a tokenizer.json or its folder (default: GPT-2, BERT and XLM-R)",
    )
    add(
        "--originals",
        **sources,
        default=[],
        metavar="NAME=FILE",
        help="a tokenizer's rank file or SentencePiece model, for tiktoken or sentencepiece",
    )
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS), help=f"besides {REFERENCE}")
    add(
        "--cpus",
        nargs="+",
        type=cpu_list,
        default=[usable_cpus()[-1:], usable_cpus()],
        metavar="N[,N...]",
        help="sets of CPUs: batch runs on each, other tasks on the first (default: one, then all)",
    )
    add("--rounds", type=inputs.positive, default=5, help="runs to take the median of (default: 5)")
    add(
        "--environments",
        **sources,
        default=[],
        metavar="NAME=FOLDER",
        help="existing virtual environments to use for `peers` or `tokenizers-1`",
    )
    add("-o", "--out", type=Path, default=Path("build/benchmark"), help="default: %(default)s")
    inputs.add_corpus_options(parser)
    options = parser.parse_args()
    for option, known in (
        ("originals", dict(options.tokenizers).keys()),
        ("environments", {peer.environment for peer in PEERS.values()}),
    ):
        if unknown := dict(getattr(options, option)).keys() - known:
            parser.error(f"--{option}: {min(unknown)} is not one of {', '.join(sorted(known))}")
    return options


def race(
    job: Job, cpus: list[int], pythons: Mapping[str, str], rounds: int, tables: str
) -> report.Cell:
    """Runs the libraries in turn, so that a change in the machine's load falls on all alike."""

    def run(name: str) -> Any:
        request = job._replace(library=name)._asdict()
        with tempfile.TemporaryDirectory() as empty:
            cache = empty if job.task == "first-load" else tables
            return run_pinned(pythons.get(name, sys.executable), "measure.py", request, cpus, cache)

    if job.task == "load":
        run(OURS)  # Fills the table cache.
    running = [REFERENCE, OURS] if job.task == "first-load" else [*pythons, OURS]
    cell: report.Cell = {"libraries": {}, "failures": {}}
    right = None
    for _ in range(rounds):
        for name in running:
            try:
                result = run(name)
            except RunError as error:
                if name in (OURS, REFERENCE):
                    raise RunError(f"{name} failed: {error}") from None
                cell["failures"][name] = str(error)
                continue
            if name == REFERENCE:
                right = result["digest"]
            fresh = {"version": result["version"], "same_ids": True, "speeds": []}
            entry = cell["libraries"].setdefault(name, fresh)
            entry["speeds"].append(result["speed"])
            entry["same_ids"] &= result["digest"] == right
        least = CONTENDING * report.speed(cell, report.fastest_peer(cell))
        running = [
            name
            for name in running
            if name not in cell["failures"]
            and (name not in PEERS or report.speed(cell, name) >= least)
        ]
    return cell


def race_all(
    options: argparse.Namespace, corpora: Mapping[str, Path], scratch: Path
) -> Iterator[report.Cell]:
    originals, files = inputs.by_name(options.originals), {}
    for number, (name, source) in enumerate(inputs.by_name(options.tokenizers).items()):
        original = originals.get(name)
        copy = inputs.copy_tokenizer(source, scratch / f"tokenizer-{number}")
        files[name] = (str(copy), original, original and inputs.pattern_of(original))
    # The reference comes first, since the others' ids are held against its own.
    peers = dict.fromkeys([REFERENCE, *options.peers])
    folder = Path(__file__).resolve().parents[1] / "build" / "benchmark-environments"
    pythons = environments.prepare(peers, folder, dict(options.environments))
    cpu_sets = list({len(cpus): cpus for cpus in options.cpus}.values())
    for task in options.tasks:
        texts = {"": Path()} if task.endswith("load") else corpora
        for cpus, name, corpus in product(cpu_sets[: None if task == "batch" else 1], files, texts):
            job = Job(OURS, task, len(cpus), str(texts[corpus]), *files[name])
            labels = {"task": task, "cores": len(cpus), "tokenizer": name, "corpus": corpus}
            yield labels | race(job, cpus, pythons, options.rounds, str(scratch / "tables"))


def compare(options: argparse.Namespace, scratch: Path) -> None:
    results: dict[str, Any] = {"machine": describe_machine(), "corpora": {}, "cells": []}
    corpora = {}
    for number, (name, source) in enumerate(inputs.by_name(options.corpora).items()):
        documents = inputs.read_documents(source, options)
        results["corpora"][name] = size_of(documents)
        corpora[name] = scratch / f"corpus-{number}.json"
        corpora[name].write_text(json.dumps(documents, ensure_ascii=False), "utf-8")
    options.out.mkdir(parents=True, exist_ok=True)
    for cell in race_all(options, corpora, scratch):
        results["cells"].append(cell)
        # After every cell, so that an interrupted run keeps what it has measured.
        (options.out / "results.json").write_text(json.dumps(results, indent=1) + "\n", "utf-8")
        (options.out / "results.md").write_text(report.markdown(results), "utf-8")
        place = (cell["task"], report.on_cores(cell["cores"]), cell["tokenizer"], cell["corpus"])
        outcome = f"{report.lead(cell):.2f} times {report.fastest_peer(cell)}"
        print(f"{', '.join(filter(None, place))}: {outcome}", file=sys.stderr)
    print(report.markdown(results), end="")
    if not all(cell["libraries"][OURS]["same_ids"] for cell in results["cells"]):
        sys.exit("tokenloom's ids differ from the reference's, which is a bug. Please report it.")


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as temporary:
            compare(parse_options(), Path(temporary))
    except (tokenloom.TokenloomError, RunError, OSError) as problem:
        sys.exit(str(problem))
