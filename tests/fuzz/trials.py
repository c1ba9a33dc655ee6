"""Finds the fuzz targets, and tries one on one input. CONTRIBUTING.md says what a target has."""

import functools
import importlib
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock


def names_in(folder):
    return sorted(path.stem for path in Path(__file__).with_name(folder).glob("[a-z]*.py"))


def target_named(name):
    folder = "targets" if name in names_in("targets") else "slow"
    return importlib.import_module(f"fuzz.{folder}.{name}")


@contextmanager
def written(parts):
    with tempfile.TemporaryDirectory(prefix="tokenloom-fuzz-") as scratch:
        for name, content in parts.items():
            path = Path(scratch, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        yield Path(scratch)


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="tokenloom-fuzz-")


def put(name, content):
    """Writes over a file in a folder that stays, which is far quicker than `written`."""
    with open(path := f"{_scratch().name}/{name}", "wb", buffering=0) as file:
        file.write(content)
    return path


@contextmanager
def lowered(target):
    """Under a sanitizer, a buffer of the usual size costs more than reading a small file does."""
    with ExitStack() as stack:
        for name, value in getattr(target, "LOWERED", {}).items():
            stack.enter_context(mock.patch(f"tokenloom.{name}", value))
        yield


def try_input(target, parts):
    """Through every check that the target has."""
    if hasattr(target, "check"):
        with lowered(target):
            target.check(parts)
    if hasattr(target, "check_files"):
        with written(parts) as folder:
            target.check_files(parts, folder)
