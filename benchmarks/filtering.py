"""The rules of quality against datatrove's filters of the same names: verdicts, and speed.

Both are timed as whole processes on one CPU, from JSON Lines through the three sets of rules to
JSON Lines. No document has a `lang`, so tokenloom must also tell that it is English.
"""

import argparse
import hashlib
import json
import sys
import time
from pathlib import Path

from cleaning import run_race
from inputs import read_documents
from processes import describe_machine, run_pinned, usable_cpus

import tokenloom

SETS = ("gopher_repetition", "gopher_quality", "c4")
BUILD = Path(__file__).parents[1] / "build"


def our_reasons(texts: list[str], **options: object) -> list[str | None]:
    corpus = tokenloom.Corpus.from_texts(texts, **options)
    list(corpus)
    reasons = {row.document.line: row.reason for row in corpus.dropped}
    return [reasons.get(line) for line in range(1, len(texts) + 1)]


def compare(texts: list[str], theirs: dict[str, list[str | None]]) -> None:
    ours = {name: our_reasons(texts, quality_rules=name) for name in SETS}
    ours["all three"] = our_reasons(texts, quality_rules=SETS)
    ours["quality=True"] = our_reasons(texts, quality=True)
    first = [a or b or c for a, b, c in zip(*map(theirs.get, SETS), strict=True)]
    print("| Rules | datatrove drops | Same verdict | Same reason |\n|---|--:|--:|--:|")
    for name, reasons in ours.items():
        pairs = list(zip(theirs.get(name, first), reasons, strict=True))
        verdicts = sum(bool(a) == bool(b) for a, b in pairs) / len(pairs)
        same = sum(a == b for a, b in pairs) / len(pairs)
        print(f"| {name} | {sum(bool(a) for a, _ in pairs):,} | {verdicts:.1%} | {same:.1%} |")


def race(options: argparse.Namespace, scratch: Path) -> None:
    texts, cpus = read_documents(options.corpus, options), usable_cpus()[:1]
    content = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    (corpus := scratch / "corpus").mkdir()
    (corpus / "0.jsonl").write_bytes(content)
    print(f"{describe_machine()}; {len(content) / 1e6:.1f} MB, {len(texts):,} documents")
    peer = str(options.environment / "bin" / "python"), "filtering_datatrove.py"

    # datatrove takes minutes, and its verdicts do not change.
    cache = BUILD / f"verdicts-{hashlib.sha256(content).hexdigest()[:16]}.json"
    if not cache.exists():
        BUILD.mkdir(exist_ok=True)
        cache.write_text(json.dumps(run_pinned(*peer, {"corpus": str(corpus)}, cpus, "")))
    compare(texts, json.loads(cache.read_text()))
    if options.no_timing:
        return

    seconds = {}
    print("\n| | Seconds | Documents kept |\n|---|--:|--:|")
    for name, side in {
        "tokenloom": (sys.executable, "filtering_tokenloom.py"),
        "datatrove": peer,
    }.items():
        request = {"corpus": str(corpus), "out": str(scratch / name)}
        start = time.perf_counter()
        kept = run_pinned(*side, request, cpus, str(scratch / "tables"))
        seconds[name] = time.perf_counter() - start
        print(f"| {name} | {seconds[name]:.2f} | {kept:,} |")
    print(f"tokenloom is {seconds['datatrove'] / seconds['tokenloom']:.0f}x as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="English web pages")
    parser.add_argument("--no-timing", action="store_true", help="only compare the verdicts")
    run_race(race, parser, megabytes=10)


if __name__ == "__main__":
    main()
