"""The time of `report` as a multiple of that of `build`, and its peak memory as a corpus grows.

.venv/bin/python benchmarks/reporting.py openai-community/gpt2 corpus.jsonl [more.jsonl ...]
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from processes import describe_machine, peak_bytes, run_pinned, usable_cpus

_MOST_TIMES_BUILD = 5


def measure(request: dict[str, Any]) -> dict[str, float]:
    start = time.perf_counter()
    import tokenloom as tl

    tok, out = tl.load(request["tokenizer"]), request["out"]
    if request["job"] == "build":
        tl.build(request["corpus"], tok, out)
    else:
        Path(out, "report.html").write_text(tl.report(request["corpus"], tok).to_html(), "utf-8")
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "peak": peak_bytes() / 2**20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tokenizer")
    parser.add_argument("corpora", nargs="+", type=Path, help="uncompressed JSON Lines")
    parser.add_argument("--runs", type=int, default=3, help="the best counts; default: 3")
    parser.add_argument("--copies", type=int, nargs="+", default=[1], help="of each corpus")
    arguments = parser.parse_args()
    print(f"{describe_machine()}\n")
    print("| Corpus | MB | build, s | report, s | Ratio | report's peak, MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:

        def run(job: str, corpus: Path) -> dict[str, float]:
            with tempfile.TemporaryDirectory(dir=scratch) as out:
                request = {"job": job, "corpus": str(corpus), "out": out}
                request["tokenizer"] = arguments.tokenizer
                cpus, tables = usable_cpus()[:2], f"{scratch}/tables"
                return dict(run_pinned(sys.executable, "reporting.py", request, cpus, tables))

        # Fills the cache of compiled tables.
        run("build", arguments.corpora[0])
        corpus = Path(scratch, "corpus.jsonl")
        for original, copies in ((o, c) for o in arguments.corpora for c in arguments.copies):
            with corpus.open("wb") as file:
                for _ in range(copies):
                    with original.open("rb") as source:
                        shutil.copyfileobj(source, file)
            pairs = [(run("build", corpus), run("report", corpus)) for _ in range(arguments.runs)]
            build, report = (min(pair[side]["seconds"] for pair in pairs) for side in (0, 1))
            peak, worst = max(pair[1]["peak"] for pair in pairs), max(worst, report / build)
            print(
                f"| {original.name}{f' × {copies}' * (copies > 1)} "
                f"| {corpus.stat().st_size / 1e6:.0f} | {build:.2f} | {report:.2f} "
                f"| {report / build:.1f} | {peak:.0f} |",
                flush=True,
            )
    if worst > _MOST_TIMES_BUILD:
        raise SystemExit(f"report took {worst:.1f} times as long as build.")


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("{"):
        print(json.dumps(measure(json.loads(sys.argv[1]))))
    else:
        main()
