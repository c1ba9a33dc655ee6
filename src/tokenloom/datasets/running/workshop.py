"""The hidden folder in which a run works, and in which the next one finds what is done."""

import hashlib
import logging
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from tokenloom import __version__
from tokenloom.corpus.batches import without_surrogates
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.datasets.running import publishing
from tokenloom.datasets.running.locks import LOCK_NAMES, CheckLock, locked
from tokenloom.errors import InputError, TokenloomError
from tokenloom.storage import Folder, is_url, require_free_folder
from tokenloom.storage.staging import ASIDE, OUT_OF_ROOM, can_rename, cannot_write

# Work that took long is kept under these names. Without any, there is nothing to resume.
PARTS = "parts"
TRAINED = "trained"
_OUTPUT = "output-"
_PLAN = "plan.json"
_log = logging.getLogger("tokenloom")


class _Plan(msgspec.Struct, frozen=True):
    options: dict[str, Any]
    inputs: dict[str, str]
    # It ended on bad input, to which other options may be the answer.
    refused: bool = False


def key_of(*values: object) -> str:
    """A name for work that depends on these values alone, so that no other is taken for it."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Workshop:
    folder: Folder
    # An earlier run of this very job had only the publishing left, and that is now complete.
    published: bool
    _out: Folder
    _given: str
    _job: str
    _overwrite: bool
    _check_lock: CheckLock

    @property
    def output(self) -> Folder:
        """Where the job puts what is to be published."""
        return self.folder / f"{_OUTPUT}{self._job}"

    def publish(self, replaces: Collection[str] = ()) -> None:
        """`replaces` has globs for earlier output that must go even if it has no namesake."""
        self._check_lock()
        # Another program may have taken the place in the meantime.
        require_free_folder(self._given, overwrite=self._overwrite)
        source, names = f"{_OUTPUT}{self._job}", self.output.names()
        move = publishing.Move(self._job, source, names, list(replaces), self._overwrite)
        publishing.publish(self.folder, self._out, move)


@contextmanager
def workshop(
    out: str | os.PathLike[str],
    options: Mapping[str, Any],
    inputs: Snapshot,
    *,
    overwrite: bool,
) -> Iterator[Workshop]:
    """Lock the work folder of `out`. It outlives the block only if there is work to resume.

    `options` are all that shape the output.
    """
    given = os.fspath(out)
    place = Folder(given if is_url(given) else os.path.realpath(given))
    plain = msgspec.json.decode(msgspec.json.encode({**options, "tokenloom": __version__}))
    stamps = {without_surrogates(file.name): key_of(file) for file in inputs.files}
    plan = _Plan(plain, stamps)
    job = key_of(plan.options, inputs.files if inputs.can_resume else os.urandom(8))
    with ExitStack() as stack:
        with _blaming(given):
            require_free_folder(given, overwrite=True)
            work = _work_folder(place)
            stack.callback(_remove_if_empty, work)
            check_lock = stack.enter_context(locked(work, given))
            earlier_job = publishing.finish_publishing(work, place)
            if earlier_job is not None:
                _clear(work)
            if earlier_job != job:
                require_free_folder(given, overwrite=overwrite)
                _take_over(work, plan, given, overwrite)
                for name in work.names():
                    if name.startswith(_OUTPUT) and name != f"{_OUTPUT}{job}":
                        work.remove(name)
        try:
            with _blaming(given, work):
                if inputs.can_resume and earlier_job != job:
                    work.write(_PLAN, msgspec.json.encode(plan))
                yield Workshop(work, earlier_job == job, place, given, job, overwrite, check_lock)
        except BaseException as error:
            with suppress(TokenloomError, OSError):
                check_lock()
                _wind_up(work, plan if inputs.can_resume else None, error)
            raise
        _clear(work)


def _work_folder(out: Folder) -> Folder:
    """Beside a local `out`, which can then appear in one step. Inside it where that cannot be."""
    inside = out / f"{ASIDE}work"
    if not out.local_path or os.path.isdir(inside.location):
        return inside
    parent, name = os.path.split(out.location)
    beside = Folder(parent) / f"{ASIDE}{name[:40]}-{key_of(name)[:8]}"
    return beside if os.path.isdir(beside.location) or can_rename(out.location) else inside


def _take_over(work: Folder, plan: _Plan, out: str, overwrite: bool) -> None:
    """Keep what an earlier run did, if it had the same options."""
    if not (work.exists(_PLAN) and _holds_work(work)):
        _clear(work)
        return
    try:
        earlier = msgspec.json.decode(work.read(_PLAN), type=_Plan)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        earlier = _Plan({}, {}, refused=True)
    if differences := _differences(earlier.options, plan.options):
        if not (overwrite or earlier.refused):
            raise InputError(
                f"An unfinished run for {out} had other options: {'; '.join(differences)}. Give "
                "the same ones to resume it, or pass overwrite=True (--overwrite) to start afresh."
            )
        _clear(work)
        return
    work.sweep()
    old, new = earlier.inputs, plan.inputs
    changes = {
        "changed": [name for name in new if old.get(name, new[name]) != new[name]],
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
    }
    _log.warning("Resuming the unfinished run for %s.", out)
    for change, names in changes.items():
        if names:
            more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
            _log.warning("Input %s since then: %s%s.", change, ", ".join(names[:3]), more)


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{name} was {old.get(name)!r:.70} and is now {new.get(name)!r:.70}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _wind_up(work: Folder, plan: _Plan | None, error: BaseException) -> None:
    if work.exists(publishing.JOURNAL):
        return
    if plan is None or not _holds_work(work):
        _clear(work)
    elif isinstance(error, InputError):
        work.write(_PLAN, msgspec.json.encode(msgspec.structs.replace(plan, refused=True)))


def _holds_work(work: Folder) -> bool:
    return any((work / name).names() for name in (PARTS, TRAINED))


def _clear(work: Folder) -> None:
    """The plan goes first, so that what a kill leaves of the rest is never resumed."""
    work.remove(_PLAN)
    for name in sorted(work.names(), key=lambda name: name == publishing.JOURNAL):
        if name not in LOCK_NAMES:
            work.remove(name)
    work.sweep()


def _remove_if_empty(work: Folder) -> None:
    if work.local_path:
        with suppress(OSError):
            os.rmdir(work.location)


@contextmanager
def _blaming(out: str, work: Folder | None = None) -> Iterator[None]:
    """Report the system's errors as the output's: all of them, or those that concern `work`."""
    try:
        yield
    except OSError as error:
        ours = work is None or str(error.filename).startswith(work.location)
        if ours or error.errno in OUT_OF_ROOM:
            raise cannot_write(out, error) from error
        raise
