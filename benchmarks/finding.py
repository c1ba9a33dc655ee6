"""Measure find on one CPU, beside grep over the text that the dataset was built from."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import inputs
import processes
from report import table

import tokenloom as tl

ROUNDS = 5
# Byte-level, SentencePiece and WordPiece.
TOKENIZERS = [
    "openai-community/gpt2",
    "FacebookAI/xlm-roberta-base",
    "google-bert/bert-base-uncased",
]
TEXTS = ["The heron counted eleven lanterns on the weir", "Zq7x", "however", "the"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("corpus", help="anything that tokenloom reads")
    add("-t", "--tokenizers", nargs="+", type=inputs.named, help="SOURCE or NAME=SOURCE")
    add("--texts", nargs="+", default=TEXTS, help="each is sought alone")
    add("--pack", type=inputs.positive, help="build rows of this many ids")
    inputs.add_corpus_options(parser)
    return parser.parse_args()


def seconds(*jobs: Callable[[], object]) -> list[float]:
    """Each job's median. They take turns."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(ROUNDS):
        for job, own in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def grep(text: str, file: Path) -> None:
    # Into a pipe, since grep stops at the first match if its output is thrown away.
    command = ["grep", "--text", "--count", "--fixed-strings", "--", text, file]
    done = subprocess.run(command, env=os.environ | {"LC_ALL": "C"}, capture_output=True)
    if done.returncode > 1:
        raise SystemExit(done.stderr.decode())


def main() -> None:
    options, rows = parse_options(), []
    os.sched_setaffinity(0, processes.usable_cpus()[:1])
    documents = inputs.read_documents(options.corpus, options)
    corpus = tl.Corpus.from_texts(documents)
    tokenizers = inputs.by_name(options.tokenizers or list(map(inputs.named, TOKENIZERS)))
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "source.txt"), Path(folder, "tokens")
        megabytes = file.write_bytes("\n".join(documents).encode()) / 1e6
        for name, source in tokenizers.items():
            tok = tl.load(source)
            # A tokenizer.json alone names no EOS, and any special token will do here.
            separator = tok.id_to_token(tok.engine.decoder.special_ids()[-1])
            tl.build(corpus, tok, out, separator=separator, pack=options.pack, overwrite=True)
            for text in options.texts:
                find = partial(tl.find, out, tok, text, threads=1)
                hits = len(find())
                ours, theirs = seconds(find, partial(grep, text, file))
                speeds = (f"{megabytes / spent:,.0f}" for spent in (ours, theirs))
                rows.append([name, text, f"{hits:,}", *speeds, f"{theirs / ours:.2f}"])
    print(f"{megabytes:.0f} MB in {len(documents):,} documents; {processes.describe_machine()}")
    print(table(["Tokenizer", "Text", "Hits", "find, MB/s", "grep, MB/s", "Ratio"], rows))


if __name__ == "__main__":
    main()
