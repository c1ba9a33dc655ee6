"""Moving a finished folder of output to its place.

A new local folder takes one rename. Any other takes a move for each file, so a journal is written
first, from which the next run completes what a kill cut short.

A revision replaces only some files of a dataset, which must open at every moment. So those first
get second names, and a manifest that reads them there. The new files then take the first names,
and the new manifest ends it.
"""

import hashlib
import os
from contextlib import suppress

import msgspec

from tokenloom.errors import InputError
from tokenloom.io.disk import sync
from tokenloom.io.location import Location
from tokenloom.io.outputs import Output
from tokenloom.io.records import MANIFEST_FILE, OUTGOING, dataset_files, with_outgoing

# In the work folder: the journal, the new output, and the earlier output once it has made way.
JOURNAL = "publishing"
NEW = "output"
OLD = "replaced"


class _Journal(msgspec.Struct, frozen=True):
    # Tells one job, with its options and inputs, from any other.
    job: str
    incoming: list[str]
    # With their sizes. Noted here because the manifest that lists them is the first to go.
    outgoing: dict[str, int]
    # Of a revision: the hashes of the manifest before, during and after it.
    manifests: tuple[str, ...] = ()


def publish(work: Location, out: Output, job: str, *, revises: bool = False) -> None:
    """With `revises`, the files that the new manifest lists and `work` lacks are in `out`."""
    (work / NEW).sweep()
    incoming = (work / NEW).files()
    # Another program may have taken the place since the job began.
    leaving = out.outgoing(incoming)
    manifests: tuple[str, ...] = ()
    if revises:
        staying = dataset_files(work / NEW).keys() - incoming
        leaving = [name for name in leaving if name != MANIFEST_FILE and name not in staying]
        old, new = ((folder / MANIFEST_FILE).read() for folder in (out.folder, work / NEW))
        manifests = tuple(map(_hash, (old, with_outgoing(old, {*leaving} & {*incoming}), new)))
    journal = _Journal(job, incoming, {n: _size(out.folder / n) for n in leaving}, manifests)
    (work / JOURNAL).write_checked(msgspec.json.encode(journal))
    (_revise if revises else _carry_out)(work, out.folder, journal)


def finish_publishing(work: Location, out: Output) -> str | None:
    """Complete the move that an earlier run began. Gives its job, if its output is now in place."""
    # A damaged journal must move and remove nothing, so its job is done again.
    if (content := (work / JOURNAL).read_checked()) is None:
        return None
    journal = msgspec.json.decode(content, type=_Journal)
    if journal.manifests:
        return journal.job if _revise(work, out.folder, journal) else None
    _carry_out(work, out.folder, journal)
    # The user may have removed the output since.
    return journal.job if set(journal.incoming) <= set(out.folder.files()) else None


def _carry_out(work: Location, folder: Location, journal: _Journal) -> None:
    """All the earlier files leave before a new one arrives, so the two are never mixed."""
    new, old = work / NEW, work / OLD
    if not (left := new.files()):
        return
    # Once a file has arrived, all that the output replaces has left. Until then, the user may
    # have put a file of their own under one of those names.
    noted = journal.outgoing if left == journal.incoming else {}
    ours = (name for name, size in noted.items() if _size(folder / name) == size)
    leaving = sorted(ours, key=_arrival, reverse=True)
    arriving = [(new / name, folder / name) for name in sorted(left, key=_arrival)]
    if folder.is_remote:
        for name in leaving:
            (folder / name).unlink()
        for source, goal in arriving:
            # A store moves by copying, so an earlier attempt may have left this very file.
            if goal.exists() and goal.size() != source.size():
                raise _appeared(goal)
            source.move_to(goal)
        return
    if folder.exists():
        old.remove_tree()
        aside = [(folder / name, old / name) for name in leaving if (folder / name).exists()]
        _move_all(aside + arriving)
    else:
        _move_all([(new, folder)])
    for parent in {os.path.dirname(name) for name in leaving} - {""}:
        with suppress(OSError):
            os.rmdir((folder / parent).address)
    for parent in {folder.parent.address, *(goal.parent.address for _, goal in arriving)}:
        sync(parent)


def _revise(work: Location, folder: Location, journal: _Journal) -> bool:
    """Goes on from what the manifest shows. False if the user has put another dataset there."""
    manifest, new = folder / MANIFEST_FILE, work / NEW
    found = manifest.read() if manifest.is_file() else b""
    before, during, after = (_hash(found) == each for each in journal.manifests)
    replaced, left = journal.outgoing.keys() & journal.incoming, new.files()
    if before and left == journal.incoming:
        try:
            for name in sorted(replaced):
                (folder / name).copy_to(folder / (name + OUTGOING))
            (work / MANIFEST_FILE).write(with_outgoing(found, replaced))
        except BaseException:
            for name in replaced:
                (folder / (name + OUTGOING)).unlink()
            raise
        _move_for_good(work / MANIFEST_FILE, manifest)
    elif not (after or (during and MANIFEST_FILE in left)):
        return False
    if not after:
        # All leave first, or another program might read new ids by an old index.
        for name in sorted(replaced) if left == journal.incoming else ():
            (folder / name).unlink()
        for name in sorted({*left} - {MANIFEST_FILE}):
            (new / name).move_to(folder / name)
        _move_for_good(new / MANIFEST_FILE, manifest)
    for name in journal.outgoing:
        (folder / (name + OUTGOING * (name in replaced))).unlink()
    return True


def _move_for_good(source: Location, goal: Location) -> None:
    """After a power cut too, it comes after all earlier changes to the folder, and before later."""
    if not goal.is_remote:
        sync(goal.parent.address)
    source.move_to(goal)
    if not goal.is_remote:
        sync(goal.parent.address)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _arrival(name: str) -> tuple[int, str]:
    """The order in which files arrive. They leave in the opposite one.

    A tokenizer's record comes first, so that a folder that was cut short is still known as ours.
    Last come the files without which nothing loads: the vocabulary, and then a manifest.
    """
    vocabularies = dict.fromkeys(("tokenizer.json", "tokenizer.model", "source.spm"), 1)
    ranks = {"tokenloom.json": -1, **vocabularies, "manifest.json": 2}
    return ranks.get(os.path.basename(name), 0), name


def _move_all(moves: list[tuple[Location, Location]]) -> None:
    """Make every move, or none."""
    begun = []
    try:
        for source, goal in moves:
            if goal.exists():
                raise _appeared(goal)
            begun.append((source, goal))
            source.move_to(goal)
    except BaseException:
        for source, goal in reversed(begun):
            if not source.exists():
                goal.move_to(source)
        raise


def _appeared(file: Location) -> InputError:
    return InputError(f"{file} appeared while the output was written. Move it away, and run again.")


def _size(file: Location) -> int:
    return file.size() if file.is_file() else -1
