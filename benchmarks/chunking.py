"""Compare `chunk` with semchunk and semantic-text-splitter: speed, and how full chunks are."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import inputs
from environments import install
from measure_chunking import OURS, SETUPS
from processes import RunError, describe_machine, run_pinned, usable_cpus
from report import figure, table

import tokenloom

RIVALS = ["semchunk==4.1.1", "semantic-text-splitter==0.33.1"]
THEIR_TOKENIZERS = ["tiktoken==0.14.0", "tokenizers==0.23.3"]
# A set-up that is this much slower than its library's best sits out the later rounds.
OUTRUN = 1.5


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("corpora", nargs="+", type=inputs.named, metavar="[NAME=]CORPUS")
    add("-t", "--tokenizer", default="openai-community/gpt2", help="default: %(default)s")
    add("--max-tokens", nargs="+", type=inputs.positive, default=[128, 512], help="default: both")
    add("--sample", type=inputs.positive, default=4, help="MB to chunk of each corpus (default: 4)")
    add("--rounds", type=inputs.positive, default=3, help="runs to take the median of (default: 3)")
    add("--environment", type=Path, help="an existing virtual environment with the rivals")
    add("-o", "--out", type=Path, default=Path("build/benchmark"), help="default: %(default)s")
    inputs.add_corpus_options(parser)
    return parser.parse_args()


def rank_file(tok: tokenloom.Tokenizer, file: Path) -> dict[str, Any] | None:
    """What tiktoken needs, if it can run this tokenizer."""
    try:
        return {"file": str(file), "pattern": tokenloom.convert(tok, file).pattern}
    except tokenloom.TokenloomError:
        return None


def compare(
    request: dict[str, Any], tok: tokenloom.Tokenizer, rivals: str, rounds: int, scratch: Path
) -> list[dict[str, Any]]:
    """A row for each library, in its fastest set-up."""
    speeds: dict[str, list[float]] = {
        name: [] for name in SETUPS if request["ranks"] or "tiktoken" not in name
    }
    chunks = {}

    def speed(name: str) -> float:
        return statistics.median(speeds[name] or [0])

    def best(library: str) -> str:
        return max((name for name in speeds if SETUPS[name][0] == library), key=speed)

    for _ in range(rounds):
        for name in speeds:
            if not speeds[name] or speed(name) * OUTRUN >= speed(best(SETUPS[name][0])):
                python = sys.executable if name == OURS else rivals
                job, cpus = request | {"setup": name}, usable_cpus()[-1:]
                done = run_pinned(python, "measure_chunking.py", job, cpus, str(scratch / "tables"))
                speeds[name].append(done["speed"])
                chunks[name] = done["chunks"]
    rows = []
    for name in map(best, dict.fromkeys(library for library, _ in SETUPS.values())):
        counts = list(map(tok.count, chunks[name]))
        limit = request["max_tokens"]
        rows.append(
            {
                "setup": name,
                "speed": speed(name),
                "lead": speed(OURS) / speed(name),
                "chunks": len(counts),
                "fullness": statistics.mean(counts) / limit,
                "over": sum(count > limit for count in counts),
            }
        )
    return rows


def measure_all(options: argparse.Namespace, scratch: Path) -> list[dict[str, Any]]:
    home = options.environment or Path("build/benchmark-environments/chunkers")
    if not options.environment:
        install(home, RIVALS + THEIR_TOKENIZERS)
    file = inputs.copy_tokenizer(options.tokenizer, scratch / "tokenizer")
    tok = tokenloom.load(file)
    documents = scratch / "documents.json"
    request = {
        "tokenizer": str(file),
        "ranks": rank_file(tok, scratch / "ranks.tiktoken"),
        "framing": tok.count(""),
        "documents": str(documents),
    }
    rows = []
    for name, source in inputs.by_name(options.corpora).items():
        texts = inputs.read_documents(source, options)
        step = sum(len(text.encode()) for text in texts) // (options.sample * 10**6)
        documents.write_text(json.dumps(texts[:: max(step, 1)]))
        for limit in options.max_tokens:
            print(f"{name}, {limit} tokens", file=sys.stderr)
            job, rivals = request | {"max_tokens": limit}, str(home / "bin" / "python")
            found = compare(job, tok, rivals, options.rounds, scratch)
            rows += [{"corpus": name, "max_tokens": limit, **row} for row in found]
    return rows


def main() -> None:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        rows = measure_all(options, Path(scratch))
    header = ["Corpus", "Limit", "Library", "MB/s", "Our lead", "Chunks", "Full", "Over the limit"]
    lines = (
        [
            *(row["corpus"], str(row["max_tokens"]), row["setup"], figure(row["speed"])),
            *(f"{row['lead']:.1f}×", f"{row['chunks']:,}", f"{row['fullness']:.0%}"),
            str(row["over"]),
        ]
        for row in rows
    )
    results = {"machine": describe_machine(), "tokenizer": options.tokenizer, "rows": rows}
    page = f"Machine: {results['machine']}\n\n{table(header, lines)}\n"
    (options.out / "chunking.json").write_text(json.dumps(results, indent=1) + "\n", "utf-8")
    (options.out / "chunking.md").write_text(page, "utf-8")
    print(page, end="")


if __name__ == "__main__":
    try:
        main()
    except (tokenloom.TokenloomError, RunError, OSError) as problem:
        sys.exit(str(problem))
