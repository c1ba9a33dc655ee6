"""Forked processes with mounts of their own, in which a disk can fill and other users can run.

No other process sees these mounts, and they end with the last process that has them.
"""

import ctypes
import functools
import gc
import logging
import multiprocessing
import os
import resource
import sys
import tempfile
import traceback
from pathlib import Path

import published
import pytest

from tokenloom import cli

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 1 << 12, 1 << 14, 1 << 18
GROUP = 54320
_processes = multiprocessing.get_context("fork")


class NotPermittedError(Exception):
    pass


def start(function, *arguments):
    """Calls it in a fork. Gives a function that waits for the result."""
    receiver, sender = _processes.Pipe(duplex=False)

    def child():
        # As in a new process, which looks for its temporary folder when it needs one.
        tempfile.tempdir = None
        try:
            sender.send((function(*arguments), None))
        except NotPermittedError as error:
            sender.send((None, error))
        except BaseException:
            sender.send((None, AssertionError(traceback.format_exc())))

    def result():
        try:
            value, error = receiver.recv()
        except EOFError:
            process.join()
            raise AssertionError(f"The process died with {process.exitcode}.") from None
        process.join()
        if error:
            raise error
        return value

    (process := _processes.Process(target=child)).start()
    sender.close()
    return result


def isolated(test):
    """Runs a test in a fork with mounts of its own."""

    def inside(arguments):
        _unshare()
        test(**arguments)

    @functools.wraps(test)
    def outside(**arguments):
        if sys.platform != "linux":
            pytest.skip("only Linux has mount namespaces")
        try:
            start(inside, arguments)()
        except NotPermittedError as error:
            published.missing(str(error))

    return outside


def command(line, **env):
    """Runs `tokenloom` in a fork. Gives its exit status, and what it told on stderr."""

    def run():
        os.environ.update({name: str(value) for name, value in env.items()})
        for number, name in enumerate(("stdout", "stderr"), 1):
            os.dup2(os.memfd_create(name), number)
            setattr(sys, name, os.fdopen(number, "w", 1, closefd=False))
        logging.getLogger().handlers.clear()
        sys.argv, sys.unraisablehook = ["tokenloom", *line.split()], sys.__unraisablehook__
        with pytest.raises(SystemExit) as end:
            cli.main()
        status = end.value.code or 0
        # What fails as it is cleaned up would be told too.
        del end
        gc.collect()
        return status, os.pread(2, 1 << 20, 0).decode()

    return start(run)()


class Disk:
    """An empty file system in memory, at `path`."""

    def __init__(self, path):
        self.path = Path(path).absolute()
        self.path.mkdir()
        _mount("tmpfs", self.path, "size=256m,nr_inodes=9999")
        # To tmpfs, a size of nothing means no limit.
        (self.path / ".ballast").write_bytes(b"x")

    def used(self):
        disk = os.statvfs(self.path)
        return {"pages": disk.f_blocks - disk.f_bfree, "inodes": disk.f_files - disk.f_ffree}

    def leave(self, pages=60_000, inodes=9000):
        """Makes the disk so large that this much is free."""
        used = self.used()
        sizes = f"nr_blocks={used['pages'] + pages},nr_inodes={used['inodes'] + inodes}"
        _mount("tmpfs", self.path, sizes, _REMOUNT)

    def make_read_only(self):
        _mount("tmpfs", self.path, "", _REMOUNT | _READ_ONLY)


def cap(megabytes, seconds):
    """For a fork: it may take this much more memory, and this much processor time."""
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (held + (megabytes << 20),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))


def as_user(user, function, *arguments, umask=0o022):
    """Starts it under this number, which needs no account. All such users are in `GROUP`."""

    def run():
        try:
            os.setgroups([GROUP])
            os.setgid(user)
            os.setuid(user)
        except OSError as error:
            raise NotPermittedError(f"root, to run as other users ({error})") from None
        os.umask(umask)
        return function(*arguments)

    return start(run)


def open_to_all(*folders):
    """Lets any user reach these folders, by covering each closed folder above them."""
    held = {path: os.open(path, os.O_PATH) for path in map(Path, map(os.path.realpath, folders))}
    for path, descriptor in sorted(held.items()):
        for parent in reversed(path.parents):
            if parent.exists() and not parent.stat().st_mode & 0o001:
                _mount("tmpfs", parent, "mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            _mount(f"/proc/self/fd/{descriptor}", path, "", _BIND)


def _unshare():
    if not (user := os.geteuid()):
        _call("unshare", _NEW_MOUNTS)
    else:
        maps = {"setgroups": "deny", "uid_map": f"0 {user} 1", "gid_map": f"0 {os.getegid()} 1"}
        _call("unshare", _NEW_MOUNTS | _NEW_USERS)
        try:
            for name, text in maps.items():
                Path("/proc/self", name).write_text(text)
        except PermissionError as error:
            raise NotPermittedError(f"a user namespace ({error})") from None
    _mount("none", "/", "", _RECURSIVE | _PRIVATE)


def _mount(source, path, options, flags=0):
    flags = ctypes.c_ulong(flags)
    _call("mount", source.encode(), os.fsencode(path), b"tmpfs", flags, options.encode())


def _call(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise NotPermittedError(f"leave to {name} ({os.strerror(ctypes.get_errno())})")
