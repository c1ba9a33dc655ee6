"""Measure batches in one process: their speed, their padding, the wait for a late step, and
the shards that one rank downloads.
"""

import argparse
import os
import tempfile
import time
from itertools import islice
from pathlib import Path

import fsspec
from report import table

import tokenloom as tl

SHAPES = {
    "Windows": {"window": 1024},
    "Windows, with boundaries": {"window": 1024, "boundaries": True},
    "Documents": {"max_length": 1024},
    "Documents, bucketed": {"max_length": 1024, "bucket": True},
}


def epoch(batches) -> tuple[str, str]:
    start = time.process_time()
    tokens = places = 0
    for batch in batches:
        size = batch["input_ids"].size
        # Windows with boundaries have no mask, and only the last has padding.
        tokens += int(batch["attention_mask"].sum()) if "attention_mask" in batch else size
        places += size
    return f"{tokens / (time.process_time() - start) / 1e6:.1f}", f"{1 - tokens / places:.1%}"


def downloads(url: str, steps: int | None, **options) -> str:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TOKENLOOM_SHARDS_DIR"] = cache
        for _ in islice(
            tl.batches(tl.open_dataset(url), 8, window=1024, shuffle=0, **options), steps
        ):
            pass
        return str(len(list(Path(cache).glob("*/*.bin"))))


def shares(data: tl.Dataset, corpus: list[str], tok: tl.Tokenizer) -> None:
    url = "memory://shares"
    with tempfile.TemporaryDirectory() as folder:
        size = int(data.tokens / 43.2)
        shards = tl.build(corpus, tok, folder, shuffle=0, shard_tokens=size).manifest.shards
        fsspec.filesystem("memory").put(f"{folder}/", url, recursive=True)
    rows = [
        [str(ranks)]
        + [
            downloads(url, n, world_size=ranks, shuffle_shards=k)
            for n in (10, None)
            for k in (None, 4)
        ]
        for ranks in (8, 64)
    ]
    print(f"Shards that rank 0 downloads, of {len(shards)}")
    own = "With shuffle_shards=4"
    print(table(["Ranks", "Ten steps", own, "An epoch", own], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+")
    parser.add_argument("-t", "--tokenizer", default="openai-community/gpt2")
    options = parser.parse_args()
    tok = tl.load(options.tokenizer)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        data = tl.build(options.corpus, tok, folder)
        for name, shape in SHAPES.items():
            in_order, _ = epoch(tl.batches(data, 16, **shape))
            stored, padding = epoch(tl.batches(data, 16, shuffle=0, **shape))
            raw, _ = epoch(tl.batches(options.corpus, 16, shuffle=0, tokenizer=tok, **shape))
            start = time.process_time()
            tl.batches(data, 16, shuffle=0, steps=10**9, start=10**9 - 1, **shape)[0]
            wait = f"{(time.process_time() - start) * 1e3:.1f}"
            rows.append([name, in_order, stored, raw, padding, wait])
    print(f"{len(data):,} documents, {data.tokens:,} tokens; speeds in million tokens a CPU second")
    speeds = ["Dataset, in order", "Dataset, shuffled", "Corpus, shuffled"]
    print(table(["Rows", *speeds, "Padding", "Step 10^9, ms"], rows))
    shares(data, options.corpus, tok)


if __name__ == "__main__":
    main()
