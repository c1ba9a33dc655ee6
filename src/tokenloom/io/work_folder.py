"""The hidden, locked folder in which every job makes its output, and from which it is published.

`work_folder` is for a long job, which a second run resumes. `staged` is for one that starts afresh.
"""

import hashlib
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from tokenloom import __version__
from tokenloom.errors import InputError, TokenloomError
from tokenloom.io import publishing
from tokenloom.io.disk import ASIDE, sync
from tokenloom.io.location import Location
from tokenloom.io.locks import LOCK_NAMES, CheckLock, locked
from tokenloom.io.outputs import Output
from tokenloom.io.temporary import temporary_folder

PARTS = "parts"
# Work without a plan of this name is not resumed. Raise the number when the same options come to
# mean other work, as when a file is read in another way.
_PLAN = "plan-4"
_log = logging.getLogger("tokenloom")


class _Plan(msgspec.Struct, frozen=True):
    options: dict[str, Any]
    inputs: str | None
    # It ended on bad input, to which other options may be the answer.
    refused: bool = False


@dataclass(frozen=True)
class WorkFolder:
    folder: Location
    # An earlier run of this very job had only the publishing left, and that is now complete.
    published: bool
    _out: Output
    _job: str
    _check_lock: CheckLock

    @property
    def parts(self) -> Location:
        """For work that took long. Without any, there is nothing to resume."""
        return self.folder / PARTS

    @property
    def output(self) -> Location:
        """For what is to be published. It is emptied when the inputs change."""
        return self.folder / publishing.NEW

    def publish(self, *, revises: bool = False) -> None:
        self._check_lock()
        publishing.publish(self.folder, self._out, self._job, revises=revises)


def key_of(*values: object) -> str:
    """A name for work that depends on these values alone, so that no other is taken for it."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


@contextmanager
def work_folder(
    out: Output, options: Mapping[str, Any], inputs: str | None
) -> Iterator[WorkFolder]:
    """The work folder of `out`. It outlives the block only if there is work to resume.

    `options` are all that shape the output. `inputs` is a hash that changes when they do, or None
    if that cannot be told, as of a pipe.
    """
    plain = msgspec.json.decode(msgspec.json.encode({**options, "tokenloom": __version__}))
    plan = _Plan(plain, inputs)
    with _entered(_place(out, "work"), out, key_of(plain, inputs or os.urandom(8))) as work:
        if not work.published:
            with out.blamed():
                _take_over(work, plan, out)
        try:
            with out.blamed(work.folder):
                if not work.published:
                    _write_plan(work, plan)
                yield work
        except BaseException as error:
            with suppress(TokenloomError, OSError):
                work._check_lock()
                _wind_up(work, plan, error)
            raise
        _clear(work.folder)


@contextmanager
def staged(out: Output) -> Iterator[Path]:
    """A local folder whose files are published only if the block succeeds.

    An output that is taken is refused at once, so enter this before the work.
    """
    with ExitStack() as stack:
        if out.folder.is_remote:
            folder = Location(stack.enter_context(temporary_folder())) / "work"
        else:
            # Its own, so that saving a tokenizer leaves an unfinished build there alone.
            folder = _place(out, "saving")
        work = stack.enter_context(_entered(folder, out, key_of(os.urandom(8))))
        new = Path(work.output.address)
        try:
            with out.blamed():
                _clear(folder)
                new.mkdir()
            with out.blamed(work.output):
                yield new
            with out.blamed():
                for path in new.rglob("*"):
                    sync(path)
                work.publish()
        finally:
            # If a failed move could not be undone, the next run completes it.
            if not (work.output.files() and (folder / publishing.OLD).files()):
                with suppress(OSError):
                    _clear(folder)


def _place(out: Output, kind: str) -> Location:
    """Beside a local `out`, which can then appear in one step. Inside it where that cannot be."""
    folder = out.folder
    with out.blamed():
        out.require_folder()
        if folder.is_remote or (folder / f"{ASIDE}{kind}").exists():
            return folder / f"{ASIDE}{kind}"
        beside = folder.parent / f"{ASIDE}{folder.name[:40]}-{key_of(folder.name, kind)[:8]}"
        return beside if beside.exists() or _has_room_beside(folder) else folder / f"{ASIDE}{kind}"


def _has_room_beside(folder: Location) -> bool:
    """False for a mounted volume, the current folder, and one with a read-only parent."""
    if not os.path.exists(path := folder.address):
        return True
    is_fixed = os.path.ismount(path) or os.path.samefile(path, os.curdir)
    return not is_fixed and os.access(os.path.dirname(path), os.W_OK)


@contextmanager
def _entered(folder: Location, out: Output, job: str) -> Iterator[WorkFolder]:
    """Lock the folder, complete what a killed run was publishing, and check that `out` is free."""
    with ExitStack() as stack:
        with out.blamed():
            stack.callback(_remove_if_empty, folder)
            check_lock = stack.enter_context(locked(folder, out.folder))
            published = publishing.finish_publishing(folder, out) == job
            if (folder / publishing.JOURNAL).exists():
                _clear(folder)
            if not published:
                out.outgoing()
        yield WorkFolder(folder, published, out, job, check_lock)


def _take_over(work: WorkFolder, plan: _Plan, out: Output) -> None:
    """Keep what an earlier run did, if it had the same options."""
    stored = (work.folder / _PLAN).read_checked()
    earlier = msgspec.json.decode(stored, type=_Plan) if stored else None
    if earlier is None or earlier.inputs is None or not work.parts.names():
        _clear(work.folder)
    elif differences := _differences(earlier.options, plan.options):
        if not (out.overwrite or earlier.refused):
            raise InputError(
                f"An unfinished run for {out.folder} had other options: {'; '.join(differences)}. "
                "Give the same ones to resume it, or pass overwrite=True (--overwrite) to start "
                "afresh."
            )
        _clear(work.folder)
    else:
        work.folder.sweep()
        _log.warning("Resuming the unfinished run for %s.", out.folder)
        if earlier.inputs != plan.inputs:
            _log.warning("Its inputs have changed since then, and those that have are read anew.")
            work.output.remove_tree()


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{name} was {old.get(name)!r:.70} and is now {new.get(name)!r:.70}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _write_plan(work: WorkFolder, plan: _Plan) -> None:
    (work.folder / _PLAN).write_checked(msgspec.json.encode(plan))


def _wind_up(work: WorkFolder, plan: _Plan, error: BaseException) -> None:
    """After a failure, keep only what a second run can use."""
    if (work.folder / publishing.JOURNAL).exists():
        return
    if plan.inputs is None or not work.parts.names():
        _clear(work.folder)
    elif isinstance(error, InputError):
        _write_plan(work, msgspec.structs.replace(plan, refused=True))


def _clear(folder: Location) -> None:
    """The plan goes first, so that what a kill leaves of the rest is never resumed.

    The journal goes last, so that the next run knows its job to be done. But if output is still
    here, it goes first, or the next run would publish what a kill left of that.
    """
    (folder / _PLAN).remove_tree()
    if (folder / publishing.NEW).files():
        (folder / publishing.JOURNAL).unlink()
    for name in sorted(folder.names(), key=lambda name: name == publishing.JOURNAL):
        if name not in LOCK_NAMES:
            (folder / name).remove_tree()
    folder.sweep()


def _remove_if_empty(folder: Location) -> None:
    if not folder.is_remote:
        with suppress(OSError):
            os.rmdir(folder.address)
