"""Keeps a target in its scratch folder, since a changed input may name any path or URL."""

import os
import site
import sys
import tempfile
from contextlib import chdir, contextmanager
from unittest import mock

import tokenloom

# For each of Python's audit events, how many of its first arguments are paths.
PATH_EVENTS = {
    **dict.fromkeys(["open", "os.listdir", "os.scandir", "os.mkdir", "os.chmod"], 1),
    **dict.fromkeys(["os.remove", "os.rmdir", "os.truncate", "shutil.rmtree"], 1),
    **dict.fromkeys(["os.rename", "os.link", "os.symlink"], 2),
}
BARRED_EVENTS = ("socket.", "subprocess.", "os.exec", "os.posix_spawn", "os.system", "os.kill")
# Ours and those that it depends on read their own data.
PACKAGES = [
    os.path.realpath(path) + os.sep for path in (*tokenloom.__path__, *site.getsitepackages())
]

_fences = []


class EscapeError(AssertionError):
    pass


@contextmanager
def confined(folder):
    """Raises before any access to another folder or a socket, and again if that was swallowed."""
    own = os.path.join(folder, ".own")
    os.makedirs(own, exist_ok=True)
    caches = {"TOKENLOOM_SHARDS_DIR": f"{own}/shards", "TOKENLOOM_TABLES_DIR": f"{own}/tables"}
    escapes = []
    with chdir(folder), mock.patch.dict(os.environ, caches):
        usual, tempfile.tempdir = tempfile.tempdir, own
        _fences.append((os.path.join(os.path.realpath(folder), ""), escapes))
        try:
            yield
        finally:
            _fences.pop()
            tempfile.tempdir = usual
    if escapes:
        raise escapes[0]


def _watch(event, arguments):
    if not _fences:
        return
    inside, escapes = _fences[-1]
    if event in PATH_EVENTS:
        reads = event == "os.scandir" or (event == "open" and not arguments[2] & os.O_ACCMODE)
        allowed = (inside, *PACKAGES) if reads else inside
        paths = (path for path in arguments[: PATH_EVENTS[event]] if not isinstance(path, int))
        if all(_resolved(path).startswith(allowed) for path in paths) or _is_importing():
            return
    elif not event.startswith(BARRED_EVENTS):
        return
    escapes.append(EscapeError(f"{event} {arguments!r:.200}"))
    raise escapes[-1]


def _resolved(path):
    return os.path.join(os.path.realpath(os.fsdecode(path or os.curdir)), "")


def _is_importing():
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


sys.addaudithook(_watch)
