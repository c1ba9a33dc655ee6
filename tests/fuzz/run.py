"""Fuzzes one target under libFuzzer, or replays one saved input. Exits 1 if it found a fault."""

import argparse
import hashlib
import operator
import os
import shutil
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path
from random import Random

import atheris
import msgspec
import numpy as np

TESTS = Path(__file__).resolve().parents[1]
sys.path[0] = str(TESTS)

from fuzz import mutations, trials  # noqa: E402

MOST_SECONDS_AN_INPUT = 20
MOST_MEGABYTES = 3000
MOST_INPUT_BYTES = 1 << 18

pack = msgspec.msgpack.encode
unpack = msgspec.msgpack.Decoder(dict[str, bytes]).decode


class TooSlow(BaseException):
    """No `except Exception` in the code under test may swallow it."""


def give_up(*_):
    raise TooSlow(f"over {MOST_SECONDS_AN_INPUT} s of processor time")


def change_bytes(content):
    return atheris.Mutate(content or b" ", len(content) + 64)


def spare_arrays_from_tracing():
    """atheris never frees the result of a comparison that it traces, and an array's is an array."""
    trace = atheris._trace_cmp
    plain = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)

    def compare(left, right, kind, place, is_constant):
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            return plain[kind](left, right)
        return trace(left, right, kind, place, is_constant)

    atheris._trace_cmp = compare


def kind_of(error):
    """Faults of one type from one line of ours count as one."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [f for f in frames if "/tokenloom/" in f.filename or "/targets/" in f.filename] or frames
    return f"{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].lineno}"


def fuzz(target, seconds, folder):
    corpus, faults = folder / "corpus", folder / "faults"
    corpus.mkdir(parents=True, exist_ok=True)
    faults.mkdir(exist_ok=True)
    seeds = [pack(files) for files in target.seeds()]
    for seed in seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    found, runs = set(), 0
    # Processor time, so that a busy machine does not shorten the search.
    deadline = time.process_time() + seconds

    def mutate(data, most_bytes, seed):
        random = Random(seed)
        files = unpack(data if data else random.choice(seeds))
        changed = pack(mutations.mutated(files, target, random, change_bytes))
        return changed if len(changed) <= most_bytes else data

    def attempt(data):
        nonlocal runs
        if not data:
            return
        if not runs:
            spare_arrays_from_tracing()  # no sooner, since starting the fuzzer resets its hooks
        runs += 1
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS_AN_INPUT)
        try:
            trials.try_input(target, unpack(data))
        except (Exception, TooSlow) as error:
            if (kind := kind_of(error)) not in found:
                found.add(kind)
                (faults / kind).write_bytes(data)
                print(f"Fault {faults / kind}: {error!r:.300}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        shutil.rmtree(folder / "tables", ignore_errors=True)
        if time.process_time() > deadline:
            print(f"{folder.name}: {runs:,} inputs in {seconds} s, {len(found)} faults", flush=True)
            os._exit(bool(found))  # libFuzzer never returns

    signal.signal(signal.SIGPROF, give_up)
    options = [
        f"-artifact_prefix={faults}/",
        f"-max_len={MOST_INPUT_BYTES}",
        f"-rss_limit_mb={MOST_MEGABYTES}",
        # For a loop in the kernel, which our own timer cannot interrupt.
        f"-timeout={MOST_SECONDS_AN_INPUT * 15}",
        "-cross_over=0",
    ]
    atheris.Setup([sys.argv[0], *options, str(corpus)], attempt, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=trials.NAMES)
    parser.add_argument("saved", nargs="?", type=Path, help="an input to replay")
    parser.add_argument("--seconds", type=int, default=600, help="of processor time")
    args = parser.parse_args()
    folder = TESTS.parent / "build" / "fuzz" / args.target
    os.environ |= {"TOKENLOOM_TABLES_DIR": str(folder / "tables"), "HF_HUB_OFFLINE": "1"}
    warnings.simplefilter("ignore")
    if args.saved:
        trials.try_input(trials.target_named(args.target), unpack(args.saved.read_bytes()))
        return
    # The package imports its parts on first use, so the hook stays for the whole run.
    with atheris.instrument_imports(include=["tokenloom"]):
        fuzz(trials.target_named(args.target), args.seconds, folder)


if __name__ == "__main__":
    main()
