"""Fresh processes, pinned to CPUs, and a description of the machine that they run on."""

import argparse
import json
import os
import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_MOST_SECONDS = 600


class RunError(Exception):
    pass


def usable_cpus() -> list[int]:
    if not hasattr(os, "sched_getaffinity"):
        raise SystemExit("The benchmarks pin processes to CPUs, which needs Linux.")
    return sorted(os.sched_getaffinity(0))


def cpu_list(text: str) -> list[int]:
    """Parses an option such as 0,1."""
    cpus = sorted(set(map(int, text.split(","))))
    if not set(cpus) <= set(usable_cpus()):
        raise argparse.ArgumentTypeError(f"{text} is not among this machine's {usable_cpus()}")
    return cpus


def run_pinned(
    python: str, script: str, request: Mapping[str, Any], cpus: Sequence[int], tables: str
) -> Any:
    """The JSON that a script of this folder prints last. `tables` is tokenloom's cache folder."""
    try:
        done = subprocess.run(
            [python, Path(__file__).with_name(script), json.dumps(request)],
            env=os.environ | {"RAYON_NUM_THREADS": str(len(cpus)), "TOKENLOOM_TABLES_DIR": tables},
            # Before Python starts, so that no library ever sees more CPUs.
            preexec_fn=lambda: os.sched_setaffinity(0, cpus),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"took more than {_MOST_SECONDS} seconds") from None
    if done.returncode:
        errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", done.stderr, re.MULTILINE)
        raise RunError(
            errors[-1] if errors else f"exit code {done.returncode} {done.stderr[-300:]}"
        )
    return json.loads(done.stdout.splitlines()[-1])


def peak_bytes() -> int:
    # getrusage would count the memory of the process that started this one.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(names, platform.machine())
    return f"{processor}, {len(usable_cpus())} CPUs, Python {platform.python_version()}"
