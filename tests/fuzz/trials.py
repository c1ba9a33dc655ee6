"""Finds the fuzz targets, and tries one on one input.

A target is a module in `targets`. Its `seeds()` are small valid inputs, each a dict of file names
to contents. Its `check(files, folder)` finds them written in the folder, and raises on a fault. It
may have a `mutate(name, content, random)`, which returns None to leave a file to `mutations`.
"""

import importlib
import tempfile
from pathlib import Path

NAMES = sorted(path.stem for path in Path(__file__).with_name("targets").glob("[a-z]*.py"))


def target_named(name):
    return importlib.import_module(f"fuzz.targets.{name}")


def try_input(target, files):
    with tempfile.TemporaryDirectory(prefix="tokenloom-fuzz-") as scratch:
        for name, content in files.items():
            path = Path(scratch, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        target.check(files, Path(scratch))
