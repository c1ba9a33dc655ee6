"""Fuzzes one target under libFuzzer, or replays saved inputs. Exits 1 if it found a fault."""

import argparse
import atexit
import gc
import hashlib
import logging
import os
import re
import signal
import sys
import tempfile
import time
import traceback
import types
import warnings
from pathlib import Path
from random import Random

import msgspec

TESTS = Path(__file__).resolve().parents[1]
sys.path[0] = str(TESTS)

from fuzz import mutations, trials  # noqa: E402

MOST_SECONDS_AN_INPUT = 20
LIBFUZZER_OPTIONS = [
    "-max_len=65536",
    "-rss_limit_mb=3000",
    # For a loop in the kernel, which our own timer cannot interrupt.
    f"-timeout={MOST_SECONDS_AN_INPUT * 15}",
    "-cross_over=0",
    # More changes at once would seldom leave an input valid.
    "-mutate_depth=2",
    "-entropic_scale_per_exec_time=1",
    # libFuzzer searches its list of rare features for each feature of each input.
    "-entropic_feature_frequency_threshold=16",
]

pack = msgspec.msgpack.encode
unpack = msgspec.msgpack.Decoder(dict[str, bytes]).decode


class TooSlow(BaseException):
    """No `except Exception` in the code under test may swallow it."""


def give_up(*_):
    raise TooSlow(f"over {MOST_SECONDS_AN_INPUT} s of processor time")


class Attempts:
    """Tries inputs, and saves the first input for each kind of fault."""

    def __init__(self, check, folder):
        self.check, self.folder = check, folder
        self.count, self.accepted, self.refused, self.faults = 0, 0, set(), set()
        signal.signal(signal.SIGPROF, give_up)

    def __call__(self, data):
        self.count += 1
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS_AN_INPUT)
        try:
            if self.check(unpack(data)):
                self.accepted += 1
            else:
                self.refused.add(hash(data))
        except (Exception, TooSlow) as error:
            if (kind := kind_of(error)) not in self.faults:
                self.faults.add(kind)
                (self.folder / kind).write_bytes(data)
                print(f"Fault {self.folder / kind}:", traceback.format_exc(-4)[-2000:], flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)


def kind_of(error):
    """Faults of one type from one line of ours count as one."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [f for f in frames if "/tokenloom/" in f.filename or f.filename.startswith(str(TESTS))]
    return f"{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].lineno}"


def trace(modules, patch_code):
    """Only these, and no comparison, since tracing Python costs more than running it."""
    for each in gc.get_objects():
        if type(each) is types.FunctionType and str(each.__module__).startswith(modules):
            each.__code__ = patch_code(each.__code__, trace_dataflow=False)
    paths = (each.__file__ for name, each in sys.modules.items() if name.startswith(modules))
    source = "".join(Path(path).read_text() for path in paths)
    mutations.WORDS += sorted(set(re.findall(r'"([^\s"\\{]{2,40})"', source)))


def fuzz(target, seconds, corpus, faults):
    import atheris

    seeds = target.seeds()
    for parts in seeds:
        (corpus / hashlib.sha1(pack(parts)).hexdigest()).write_bytes(pack(parts))
        # This also imports what the package imports on first use, so that it can be traced.
        target.check(parts)
    trace(tuple(f"tokenloom.{name}" for name in getattr(target, "TRACED", ())), atheris.patch_code)
    gc.freeze()
    attempts, sound = Attempts(target.check, faults), pack(seeds[0])
    # Processor time, so that a busy machine does not shorten the search.
    start = time.process_time()

    def change_bytes(content):
        return atheris.Mutate(content or b" ", len(content) + 64)

    def mutate(data, most_bytes, seed):
        nonlocal sound
        random = Random(seed)
        # Each kind of refusal joins the corpus, where they would crowd out the valid inputs.
        if data and hash(data) not in attempts.refused:
            sound = data
        elif not data or random.random() < 0.8:
            data = sound
        changed = pack(mutations.mutated(unpack(data), target, random, change_bytes))
        return changed if len(changed) <= most_bytes else data

    def attempt(data):
        if data:
            attempts(data)
        if (spent := time.process_time() - start) > seconds:
            print(
                f"{corpus.parent.name}: {attempts.count:,} inputs in {spent:.0f} s, "
                f"{attempts.count / spent:,.0f} a second, "
                f"{attempts.accepted / attempts.count:.0%} accepted, {len(attempts.faults)} faults",
                flush=True,
            )
            # libFuzzer never returns, and temporary folders must go.
            atexit._run_exitfuncs()
            os._exit(bool(attempts.faults))

    arguments = [sys.argv[0], *LIBFUZZER_OPTIONS, f"-artifact_prefix={faults}/", str(corpus)]
    atheris.Setup(arguments, attempt, custom_mutator=mutate)
    with trials.lowered(target):
        atheris.Fuzz()


def replay(target, saved, faults):
    attempts = Attempts(lambda parts: trials.try_input(target, parts), faults)
    for path in sorted(saved.iterdir()) if saved.is_dir() else [saved]:
        attempts(path.read_bytes())
    print(
        f"{faults.parent.name}: {attempts.count:,} inputs replayed, {len(attempts.faults)} faults"
    )
    sys.exit(bool(attempts.faults))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=trials.names_in("targets"))
    parser.add_argument("saved", nargs="?", type=Path, help="an input to replay, or a folder")
    parser.add_argument("--seconds", type=int, default=600, help="of processor time")
    args = parser.parse_args()
    corpus, faults, tables = (
        TESTS.parent / "build/fuzz" / args.target / name for name in ("corpus", "faults", "tables")
    )
    corpus.mkdir(parents=True, exist_ok=True)
    faults.mkdir(exist_ok=True)
    os.environ |= {"TOKENLOOM_TABLES_DIR": str(tables), "HF_HUB_OFFLINE": "1"}
    # tokenizers panics on some texts, and each backtrace would take a second.
    os.environ |= {"RUST_BACKTRACE": "0", "OPENBLAS_NUM_THREADS": "1"}
    if os.access("/dev/shm", os.W_OK):
        tempfile.tempdir = "/dev/shm"
    warnings.simplefilter("ignore")
    logging.disable()
    target = trials.target_named(args.target)
    if args.saved:
        replay(target, args.saved, faults)
    else:
        fuzz(target, args.seconds, corpus, faults)


if __name__ == "__main__":
    main()
