"""The processor time and peak memory of each job on a tenth of a corpus, and on all of it.

.venv/bin/python benchmarks/growth.py openai-community/gpt2 FacebookAI/xlm-roberta-base corpus.jsonl
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from processes import describe_machine, peak_bytes, run_pinned, usable_cpus
from report import table

import tokenloom as tl


@dataclass(frozen=True)
class Material:
    folder: Path
    tok: tl.Tokenizer
    other: str

    @property
    def corpus(self) -> Path:
        return self.folder / "corpus.jsonl"

    def text(self) -> str:
        return (self.folder / "joined.txt").read_bytes().decode()

    def dataset(self) -> tl.Dataset:
        return tl.open_dataset(self.folder / "dataset")


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


JOBS: dict[str, Callable[[Material], object]] = {
    "`train`, BPE": lambda m: tl.train(m.corpus),
    "`train`, WordPiece": lambda m: tl.train(m.corpus, model="wordpiece"),
    "`train`, Unigram": lambda m: tl.train(m.corpus, model="unigram"),
    "`extend`": lambda m: tl.extend(m.tok, m.corpus),
    "`prune`": lambda m: tl.prune(m.tok, m.corpus, vocab_size=m.tok.vocab_size // 2),
    "`encode`, as one text": lambda m: m.tok.encode(m.text()),
    "`chunk`, as one text": lambda m: drain(tl.chunk(m.tok, m.text(), 512)),
    "Near duplicates": lambda m: drain(tl.Corpus(m.corpus, dedup="near")),
    "Redaction": lambda m: drain(tl.Corpus(m.corpus, redact=["all"])),
    "`build`": lambda m: tl.build(m.corpus, m.tok, m.folder / "out"),
    "`verify`": lambda m: tl.verify(m.dataset()),
    "`batches`, one epoch": lambda m: drain(tl.batches(m.dataset(), 16, window=1024, shuffle=0)),
    "`report`": lambda m: tl.report(m.corpus, m.tok),
    "`diff`": lambda m: tl.diff(m.tok, tl.load(m.other), m.corpus),
    "`drift`": lambda m: tl.drift(m.corpus, m.corpus, tokenizer=m.tok),
}


def measure(job: str, folder: str, tokenizer: str, other: str) -> dict[str, float]:
    material = Material(Path(folder), tl.load(tokenizer), other)
    start = time.process_time()
    JOBS[job](material)
    found = {"seconds": time.process_time() - start, "peak": peak_bytes() / 1e6}
    shutil.rmtree(material.folder / "out", ignore_errors=True)
    return found


def prepare(texts: list[str], tok: tl.Tokenizer, folder: Path) -> float:
    """Writes what the jobs read, and gives the megabytes of text."""
    folder.mkdir()
    with open(folder / "corpus.jsonl", "w", encoding="utf-8") as file:
        file.writelines(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    tl.build(folder / "corpus.jsonl", tok, folder / "dataset")
    return (folder / "joined.txt").write_bytes("\n\n".join(texts).encode()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tokenizer")
    parser.add_argument("other", help="a second tokenizer, for diff")
    parser.add_argument("corpus", nargs="+", help="100 MB or more in all")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    texts, rows = list(tl.Corpus(options.corpus)), []
    with tempfile.TemporaryDirectory() as scratch:
        sizes = {f"{scratch}/tenth": texts[::10], f"{scratch}/all": texts}
        tok = tl.load(options.tokenizer)
        small, large = (prepare(some, tok, Path(folder)) for folder, some in sizes.items())
        print(f"{describe_machine()}; {small:.1f} and {large:.1f} MB of text\n")

        def run(job: str, folder: str) -> dict[str, float]:
            request = {"job": job, "folder": folder}
            request |= {"tokenizer": options.tokenizer, "other": options.other}
            return run_pinned(sys.executable, "growth.py", request, usable_cpus(), f"{scratch}/t")

        run("`diff`", f"{scratch}/tenth")  # compiles both tokenizers' tables
        for job in JOBS:
            rounds = [[run(job, folder) for folder in sizes] for _ in range(options.rounds)]
            row = [job]
            for key, digits in (("seconds", 2), ("peak", 0)):
                tenth, whole = (statistics.median(r[size][key] for r in rounds) for size in (0, 1))
                row += [f"{tenth:,.{digits}f}", f"{whole:,.{digits}f}", f"{whole / tenth:.1f}"]
            rows.append(row)
    print(
        table(["Job", "CPU s, a tenth", "All", "Ratio", "Peak MB, a tenth", "All", "Ratio"], rows)
    )


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("{"):
        print(json.dumps(measure(**json.loads(sys.argv[1]))))
    else:
        main()
