"""Moving finished output to its place, so that the next run can complete a move that was cut."""

import os
from fnmatch import fnmatchcase

import msgspec

from tokenloom.datasets.manifest import MANIFEST_FILE
from tokenloom.datasets.receipts import read_note, write_note
from tokenloom.storage import Folder
from tokenloom.storage.staging import entries, require_free, swap_in

JOURNAL = "publishing"


class Move(msgspec.Struct, frozen=True):
    # Tells one job, with its options and inputs, from any other.
    job: str
    # The folder, in the work folder, that holds the output, and the names in it.
    source: str
    names: list[str]
    replaces: list[str]
    overwrite: bool
    done: bool = False


def publish(work: Folder, out: Folder, move: Move) -> None:
    (work / move.source).sweep()
    write_note(work, JOURNAL, msgspec.json.encode(move))
    _carry_out(work, out, move)


def finish_publishing(work: Folder, out: Folder) -> str | None:
    """Complete the move that an earlier run began, if one did, and give its job."""
    if (journal := read_note(work, JOURNAL)) is None:
        # A damaged one must move and remove nothing, so its job is done again.
        return "" if work.exists(JOURNAL) else None
    move = msgspec.json.decode(journal, type=Move)
    if not move.done:
        _carry_out(work, out, move)
    # The user may have removed the output since.
    return move.job if set(move.names) <= set(out.names()) else ""


def _carry_out(work: Folder, out: Folder, move: Move) -> None:
    if out.local_path:
        _rename(work, out, move)
    else:
        _copy(work / move.source, out, move)
        write_note(work, JOURNAL, msgspec.json.encode(msgspec.structs.replace(move, done=True)))


def _rename(work: Folder, out: Folder, move: Move) -> None:
    new, old = (work / move.source).location, (work / f"old-{os.urandom(4).hex()}").location
    left = entries(new)
    if left == set(move.names):
        try:
            require_free(out.location, move.overwrite)
            swap_in(new, out.location, old, move.replaces, MANIFEST_FILE)
        except BaseException:
            if entries(new) == left and not entries(old):
                work.remove(JOURNAL)
            raise
    elif left:
        # Some have arrived, so all that they replace has left.
        swap_in(new, out.location, old, (), MANIFEST_FILE)


def _copy(new: Folder, out: Folder, move: Move) -> None:
    """A store cannot rename. The manifest goes first and comes last, so none names a mixture."""
    for name in sorted(out.names(), key=lambda name: name != MANIFEST_FILE):
        if name in move.names or any(fnmatchcase(name, glob) for glob in move.replaces):
            out.remove(name)
    for name in sorted(move.names, key=lambda name: name == MANIFEST_FILE):
        new.copy(name, out, last=MANIFEST_FILE)
