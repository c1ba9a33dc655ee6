"""Measure tokenloom's speed, memory and growth on single long texts, hard and ordinary."""

import argparse
import json
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import inputs
from processes import RunError, describe_machine, run_pinned, usable_cpus
from report import figure, on_cores, table

import tokenloom

Row = dict[str, Any]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tokenizers", nargs="+", type=inputs.named, metavar="[NAME=]TOKENIZER")
    add("--corpus", help="also measure this corpus, joined into one text, on one core and on all")
    add("--size", type=inputs.positive, default=10, help="MB of each hard input (default: 10)")
    add("--rounds", type=inputs.positive, default=3, help="runs to take the median of (default: 3)")
    add("-o", "--out", type=Path, default=Path("build/benchmark"), help="default: %(default)s")
    inputs.add_corpus_options(parser)
    return parser.parse_args()


def hard_texts(size: int) -> Iterator[tuple[str, str | bytes]]:
    chance = random.Random(1)

    def drawn_from(first: int, last: int) -> str:
        alphabet = list(map(chr, range(first, last + 1)))
        return "".join(chance.choices(alphabet, k=size // len(alphabet[0].encode())))

    yield "one letter", "a" * size
    yield "spaces", " " * size
    yield "digits", drawn_from(ord("0"), ord("9"))
    yield "unspaced Chinese", drawn_from(0x4E00, 0x9FA5)
    yield "combining marks", drawn_from(0x300, 0x36F)
    yield "random bytes", chance.randbytes(size)


def write_text(stem: Path, text: str | bytes) -> str:
    file = stem.with_suffix(".bin" if isinstance(text, bytes) else ".txt")
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(file)


def write_inputs(options: argparse.Namespace, folder: Path) -> dict[str, tuple[str, str]]:
    """For each input, a file with a tenth of it and a file with all of it."""
    pairs = {
        name: (text[: len(text) // 10], text) for name, text in hard_texts(options.size * 10**6)
    }
    if options.corpus:
        documents = inputs.read_documents(options.corpus, options)
        pairs["corpus"] = ("\n\n".join(documents[::10]), "\n\n".join(documents))
    return {
        name: (write_text(folder / f"{name} tenth", tenth), write_text(folder / name, whole))
        for name, (tenth, whole) in pairs.items()
    }


def measure_all(options: argparse.Namespace, scratch: Path) -> tuple[list[Row], list[Row]]:
    files = write_inputs(options, scratch)
    one, every = usable_cpus()[-1:], usable_cpus()

    def run(source: str, file: str, cpus: list[int], call: str = "encode") -> Any:
        request = {"tokenizer": source, "file": file, "call": call}
        return run_pinned(sys.executable, "measure_text.py", request, cpus, str(scratch / "tables"))

    def alternate(*runs: tuple[Any, ...]) -> list[Row]:
        rounds = [[run(*arguments) for arguments in runs] for _ in range(options.rounds)]
        return [
            {key: statistics.median(result[key] for result in results) for key in results[0]}
            for results in zip(*rounds, strict=True)
        ]

    growth, sharing = [], []
    for name, source in inputs.by_name(options.tokenizers).items():
        # Fills the table cache, so that no peak is the compiler's.
        run(source, write_text(scratch / "short", "A line."), one)
        for kind, (tenth, whole) in files.items():
            print(f"{name}, {kind}", file=sys.stderr)
            small, large = alternate((source, tenth, one), (source, whole, one))
            # From speeds, since a tenth of the documents is only about a tenth of the bytes.
            ratio = 10 * small["speed"] / large["speed"]
            growth.append({"tokenizer": name, "input": kind, **large, "time_ratio": ratio})
        for call in ("encode", "encode_batch") if options.corpus else ():
            text = files["corpus"][1]
            alone, shared = alternate((source, text, one, call), (source, text, every, call))
            speeds = {"one_core": alone["speed"], "all_cores": shared["speed"]}
            sharing.append({"tokenizer": name, "call": call, **speeds})
    return growth, sharing


def markdown(growth: list[Row], sharing: list[Row], size: int) -> str:
    parts = [
        f"Machine: {describe_machine()}",
        f"`encode` on one core, on {size} MB of each hard input. The peak is the whole process's.",
        table(
            ["Tokenizer", "Input", "MB/s", "Peak MB", "Time for ten times the text"],
            (
                [
                    row["tokenizer"],
                    row["input"],
                    figure(row["speed"]),
                    f"{row['peak']:.0f}",
                    f"{row['time_ratio']:.1f}×",
                ]
                for row in growth
            ),
        ),
    ]
    if sharing:
        header = ["Tokenizer", "Call", "1 core", on_cores(len(usable_cpus())), "Gain"]
        rows = (
            [
                row["tokenizer"],
                f"`{row['call']}`",
                figure(row["one_core"]),
                figure(row["all_cores"]),
                f"{row['all_cores'] / row['one_core']:.2f}×",
            ]
            for row in sharing
        )
        parts += ["The corpus as one text, in MB/s.", table(header, rows)]
    return "\n\n".join(parts) + "\n"


def main() -> None:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        growth, sharing = measure_all(options, Path(scratch))
    results = {"machine": describe_machine(), "inputs": growth, "long_text": sharing}
    tables = markdown(growth, sharing, options.size)
    (options.out / "hard_inputs.json").write_text(json.dumps(results, indent=1) + "\n", "utf-8")
    (options.out / "hard_inputs.md").write_text(tables, "utf-8")
    print(tables, end="")


if __name__ == "__main__":
    try:
        main()
    except (tokenloom.TokenloomError, RunError, OSError) as problem:
        sys.exit(str(problem))
