"""`tokenloom build` with near-duplicate removal and redaction, against datatrove's like pipeline.

Both are timed as whole processes on the same CPUs, from the same JSON Lines files to tokens on
disk. tokenloom redacts every kind that it knows; datatrove knows e-mail and IP addresses.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from environments import install
from inputs import add_corpus_options, copy_tokenizer, positive, read_documents
from processes import RunError, cpu_list, describe_machine, run_pinned, usable_cpus

import tokenloom

# datatrove hashes strings, which xxhash 4 refuses.
PEER = ["datatrove==0.10.1", "tokenizers==0.23.3", "xxhash<4", "nltk", "orjson", "regex", "spacy"]


def write_sample(documents: list[str], folder: Path, files: int) -> int:
    """Adds a copy of one document in ten, half of them with a line more. Gives their total."""
    rng = random.Random(0)
    copies = rng.sample(documents, len(documents) // 10)
    texts = documents + [text + "\nPrinted copy" * (i % 2) for i, text in enumerate(copies)]
    rng.shuffle(texts)
    # datatrove gives each worker whole files, so they are made equally large.
    parts: list[list[str]] = [[] for _ in range(files)]
    sizes = [0] * files
    for number, text in enumerate(texts):
        smallest = sizes.index(min(sizes))
        parts[smallest].append(json.dumps({"id": str(number), "text": text}, ensure_ascii=False))
        sizes[smallest] += len(text.encode())
    folder.mkdir()
    for number, lines in enumerate(parts):
        (folder / f"{number}.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return len(texts)


def run_tokenloom(request: dict[str, str], cpus: list[int], tables: str) -> None:
    command = [sys.executable, "-m", "tokenloom", "build", request["corpus"], "-o", request["out"]]
    command += ["-t", request["tokenizer"], "--separator", request["separator"]]
    done = subprocess.run(
        [*command, "--dedup", "near", "--redact", "all"],
        env=os.environ | {"TOKENLOOM_TABLES_DIR": tables},
        preexec_fn=lambda: os.sched_setaffinity(0, cpus),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RunError(done.stderr)


def race(options: argparse.Namespace, scratch: Path) -> None:
    cpus, out, tables = options.cpus, scratch / "out", str(scratch / "tables")
    total = write_sample(read_documents(options.corpus, options), scratch / "corpus", len(cpus))
    megabytes = sum(file.stat().st_size for file in (scratch / "corpus").iterdir()) / 1e6
    request = {
        "corpus": str(scratch / "corpus"),
        "tokenizer": str(copy_tokenizer(options.tokenizer, scratch / "tokenizer")),
        "separator": options.separator,
        "out": str(out),
    }
    python = str(options.environment / "bin" / "python")
    seconds: dict[str, list[float]] = {"tokenloom": [], "datatrove": []}
    kept = {}
    for _ in range(options.rounds):
        start = time.perf_counter()
        run_tokenloom(request, cpus, tables)
        seconds["tokenloom"].append(time.perf_counter() - start)
        kept["tokenloom"] = len(tokenloom.open_dataset(out))
        shutil.rmtree(out)

        start = time.perf_counter()
        peer_request = request | {"workers": len(cpus)}
        result = run_pinned(python, "cleaning_datatrove.py", peer_request, cpus, tables)
        seconds["datatrove"].append(time.perf_counter() - start)
        kept["datatrove"] = result["documents"]
        shutil.rmtree(out)

    print(f"{describe_machine()}; on {len(cpus)} of them; {megabytes:.0f} MB, {total:,} documents")
    print("| | Seconds | MB/s | Documents kept |\n|---|--:|--:|--:|")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"| {name} | {median:.2f} | {megabytes / median:.1f} | {kept[name]:,} |")
    print(f"tokenloom is {medians['datatrove'] / medians['tokenloom']:.1f}x as fast.")


def run_race(
    race: Callable[[argparse.Namespace, Path], None],
    parser: argparse.ArgumentParser,
    megabytes: int,
) -> None:
    """With datatrove installed, and a scratch folder."""
    parser.add_argument(
        "--environment", type=Path, help="an existing virtual environment that has datatrove"
    )
    add_corpus_options(parser)
    parser.set_defaults(megabytes=megabytes)
    options = parser.parse_args()
    if options.environment is None:
        options.environment = Path(__file__).parents[1] / "build/benchmark-environments/datatrove"
        install(options.environment, PEER)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            race(options, Path(scratch))
        except RunError as error:
            raise SystemExit(f"A run failed: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="English text, as datatrove is set to split that")
    parser.add_argument("-t", "--tokenizer", default="openai-community/gpt2")
    parser.add_argument("--separator", default="<|endoftext|>")
    parser.add_argument("--cpus", type=cpu_list, default=usable_cpus(), help="such as 0,1")
    parser.add_argument("--rounds", type=positive, default=1)
    run_race(race, parser, megabytes=40)


if __name__ == "__main__":
    main()
