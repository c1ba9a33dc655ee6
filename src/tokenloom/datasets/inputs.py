"""The record of the files that a dataset was built from, and whether they still have those bytes.

There may be a hundred million, so the manifest lists only the first, and a side file lists all.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from tokenloom.datasets.files import BLOCK_BYTES, hashed_writing
from tokenloom.datasets.manifest import Input, InputList, Manifest, StoredFile, damaged
from tokenloom.errors import InputError, TokenloomError
from tokenloom.io import Location, is_url
from tokenloom.io.naming import PublicNames
from tokenloom.io.records import INPUTS_FILE
from tokenloom.io.spooling import SpooledDict, SpooledList, spooled_sorted
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline import log
from tokenloom.pipeline.executor import RunTasks
from tokenloom.pipeline.listing import Listing
from tokenloom.pipeline.sources import Source, cannot_read

# In a manifest, and in what `verify` gives.
MOST_LISTED = 100
_TASK_FILES = 256
_TASK_BYTES = 32 << 20

# A start, a size and a SHA-256.
Range = tuple[int, int, str]
# The starts and sizes of the ranges in which a file was read.
_Cuts = tuple[tuple[int, int], ...]
_Item = TypeVar("_Item")


class InputFile(NamedTuple):
    name: str
    # In order, each once. They say what the file holds, whatever it is called.
    ranges: tuple[Range, ...]

    @property
    def size(self) -> int:
        return max(start + size for start, size, _ in self.ranges)

    @property
    def cuts(self) -> _Cuts:
        return tuple((start, size) for start, size, _ in self.ranges)


class StoredInputs(NamedTuple):
    """For the manifest's `inputs`, `all_inputs` and `logs`."""

    first: tuple[Input, ...]
    summary: InputList | None = None
    files: tuple[StoredFile, ...] = ()


def publicly_named(inputs: Iterable[log.Input], given: Iterable[str]) -> Iterator[Input]:
    """`given` are the corpus's sources. A file keeps its folder's name, to be found again by."""
    local = (Location(name).address for name in given if not Location(name).is_remote)
    public = PublicNames(map(without_surrogates, local), least_parts=2)
    namesakes: SpooledDict[list[str]] = SpooledDict()
    for each in inputs:
        name, path = without_surrogates(public(each.name)), os.path.normpath(each.name)
        if path not in (paths := namesakes.get(name) or []):
            namesakes[name] = paths = [*paths, path]
        # Ranges are checked by name, so two files must not share one.
        if path != paths[0]:
            name += f" ({paths.index(path) + 1})"
        yield Input(name, each.start, each.size, each.sha256)


def each_once(inputs: Iterable[log.Input]) -> Iterator[log.Input]:
    """Many records may name one media file."""
    seen: SpooledDict[bool] = SpooledDict()
    for each in inputs:
        if (key := ascii(each)) not in seen:
            seen[key] = True
            yield each


def store_inputs(folder: Location, inputs: Iterable[Input]) -> StoredInputs:
    rest = iter(inputs)
    opening = list(islice(rest, MOST_LISTED + 1))
    if len(opening) <= MOST_LISTED:
        return StoredInputs(tuple(opening))
    whole = {entry.name for entry in opening}
    digest, count = hashlib.sha256(), 0
    with hashed_writing(folder, INPUTS_FILE) as file:
        for count, entry in enumerate(chain(opening, rest), 1):
            file.write(msgspec.json.encode(entry) + b"\n")
            digest.update(_unnamed(entry))
            # A reader of the manifest alone would take some of a file's ranges for all of it.
            if count > MOST_LISTED:
                whole.discard(entry.name)
    first = tuple(entry for entry in opening if entry.name in whole)
    return StoredInputs(first, InputList(count, digest.hexdigest()), (file.stored,))


def read_inputs(folder: Location, manifest: Manifest) -> Iterable[Input]:
    """All of them, in the corpus's order. Raises DamagedError unless they are the manifest's."""
    if manifest.all_inputs is None:
        return manifest.inputs
    path, digest = folder / INPUTS_FILE, hashlib.sha256()
    inputs: SpooledList[Input] = SpooledList()
    try:
        with path.open() as lines, path.explained():
            for entry in map(msgspec.json.Decoder(Input).decode, lines):
                inputs.append(entry)
                digest.update(_unnamed(entry))
    except OSError as error:
        raise damaged(path, f"it cannot be read ({error.strerror})") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise damaged(path, f"line {len(inputs) + 1:,} is no input") from error
    if InputList(len(inputs), digest.hexdigest()) != manifest.all_inputs:
        raise damaged(path, "it lists other inputs than the manifest's")
    return inputs


def _unnamed(entry: Input) -> bytes:
    """Part of the stored format. Names stay out of a dataset's id, so that a corpus can move."""
    return f"{entry.start} {entry.size} {entry.sha256}\n".encode()


def by_file(inputs: Iterable[Input]) -> Iterator[InputFile]:
    """In the order of their first ranges. A file's others need not follow at once."""

    def gathered(group: Iterable[tuple[str, int, Range]]) -> tuple[str, InputFile]:
        names, numbers, ranges = zip(*group, strict=True)
        return f"{numbers[0]:020}", InputFile(names[0], tuple(sorted(set(ranges))))

    rows = ((e.name, number, (e.start, e.size, e.sha256)) for number, e in enumerate(inputs))
    groups = groupby(spooled_sorted(rows, itemgetter(0)), itemgetter(0))
    numbered = (gathered(group) for _, group in groups)
    return (file for _, file in spooled_sorted(numbered, itemgetter(0)))


class RecordedCuts:
    """How recorded files were cut into ranges, so that another file can be hashed in that way."""

    def __init__(self, files: Iterable[InputFile]) -> None:
        self._cuts: SpooledDict[set[_Cuts]] = SpooledDict()
        for file in files:
            if file.cuts not in (known := self._cuts.get(str(file.size)) or set()):
                self._cuts[str(file.size)] = known | {file.cuts}

    def hashed(
        self, sources: Iterable[Source], run_tasks: RunTasks
    ) -> Iterator[tuple[Source, list[str]]]:
        """Each file, with the `content_key` that it has in each way that one of its size was cut.

        So only a file of a recorded size is read.
        """
        sized = ((source, _size_of(source)) for source in sources)
        work = (((s, self._cuts.get(str(size)) or set()), size) for s, size in sized)
        return chain.from_iterable(run_tasks(_hash_sources, _in_tasks(work)))


def content_key(ranges: Iterable[Range]) -> str:
    """A registry stores it."""
    return hashlib.sha256(json.dumps(list(ranges)).encode()).hexdigest()


def _size_of(source: Source) -> int:
    return Location(source.path).size() if source.size is None else source.size


def _hash_sources(task: list[tuple[Source, set[_Cuts]]]) -> list[tuple[Source, list[str]]]:
    hashed = []
    for source, ways in task:
        try:
            keys = [content_key(_hashed(Location(source.path), cuts)) for cuts in ways]
        except OSError as error:
            raise cannot_read(source.name, error) from error
        hashed.append((source, keys))
    return hashed


def _hashed(path: Location, cuts: _Cuts) -> Iterator[Range]:
    """Ranges follow each other, so that even a server without ranges can send them."""
    with path.open(seekable=False) as file, path.explained():
        for start, size in cuts:
            if start != file.tell():
                file.seek(start)
            digest, left = hashlib.sha256(), size
            while left > 0 and (block := file.read(min(left, BLOCK_BYTES))):
                digest.update(block)
                left -= len(block)
            yield start, size, digest.hexdigest()


def _in_tasks(sized: Iterable[tuple[_Item, int]]) -> Iterator[list[_Item]]:
    """A task for each small file would cost more than its hash."""
    task: list[_Item] = []
    task_bytes = 0
    for item, size in sized:
        task.append(item)
        task_bytes += size
        if len(task) == _TASK_FILES or task_bytes >= _TASK_BYTES:
            yield task
            task, task_bytes = [], 0
    if task:
        yield task


@dataclass
class InputFindings:
    """The lists hold the first few, and the numbers count all."""

    checked: int = 0
    unchecked: int = 0
    unchecked_names: list[str] = field(default_factory=list)
    _faults: list[str] = field(default_factory=list)
    _fault_count: int = 0

    def add_fault(self, fault: str) -> None:
        self._fault_count += 1
        if len(self._faults) < MOST_LISTED:
            self._faults.append(fault)

    def add_unchecked(self, name: str) -> None:
        self.unchecked += 1
        if len(self.unchecked_names) < MOST_LISTED:
            self.unchecked_names.append(name)

    @property
    def faults(self) -> list[str]:
        more = self._fault_count - len(self._faults)
        return self._faults + [f"There are {more:,} more faults of inputs."] * bool(more)


def check_in_place(
    dataset: Location, inputs: Iterable[Input], run_tasks: RunTasks
) -> InputFindings:
    """Look for each by its name, in the folders above the dataset and in the current one."""
    around = dataset.resolved().local_path
    starts = [*map(str, dict.fromkeys([*(around.parents if around else ()), Path.cwd()]))]
    tasks = _in_tasks((file, file.size) for file in by_file(inputs))
    found = InputFindings()
    for name, is_same in chain.from_iterable(run_tasks(partial(_compare, dataset, starts), tasks)):
        if is_same is None:
            found.add_unchecked(name)
            continue
        found.checked += 1
        if not is_same:
            found.add_fault(
                f"The input {name} has changed since the dataset was built. If this is another "
                "file of that name, give the right one with inputs (--input)."
            )
    return found


def _compare(
    dataset: Location, starts: list[str], files: list[InputFile]
) -> list[tuple[str, bool | None]]:
    return [(file.name, _is_same(file, _places(dataset, starts, file.name))) for file in files]


def _is_same(file: InputFile, places: Iterable[Location]) -> bool | None:
    """None if the file is out of reach."""
    is_same = None
    try:
        for place in filter(Location.is_file, places):
            is_same = place.size() == file.size and tuple(_hashed(place, file.cuts)) == file.ranges
            if is_same:
                break
    except (OSError, TokenloomError):
        return None
    return is_same


def _places(dataset: Location, starts: list[str], name: str) -> Iterator[Location]:
    if not is_url(name := name.removeprefix("file://")):
        paths = (os.path.join(start, os.path.expanduser(name)) for start in starts)
        yield from map(Location, dict.fromkeys(paths))
    # A manifest may come from anyone, so it leads to no server but the dataset's own.
    elif "::" not in name and _server(name) == _server(str(dataset)):
        # It holds no login, and the dataset's is for the same server.
        yield Location(dataset.address.removesuffix(_path(str(dataset))) + _path(name))


def _server(url: str) -> list[str]:
    return url.split("/")[:3]


def _path(url: str) -> str:
    return url.removeprefix("/".join(_server(url)))


def check_named(
    names: Iterable[str], inputs: Iterable[Input], run_tasks: RunTasks, options: Collection[str]
) -> InputFindings:
    """Match the files that `names` lead to with the inputs of a build that had these `options`."""
    if not (files := SpooledList(by_file(inputs))):
        raise InputError("This dataset has no record of its inputs. Leave out inputs (--input).")
    if (listing := Listing.of(names)).is_piped:
        raise InputError("Inputs are checked as files. Save what was piped in, and name that file.")
    is_found: SpooledDict[bool] = SpooledDict()
    for file in files:
        is_found[content_key(file.ranges)] = False
    found = InputFindings(checked=len(files))
    for source, keys in RecordedCuts(files).hashed(listing.files(), run_tasks):
        matches = [key for key in keys if key in is_found]
        for key in matches:
            is_found[key] = True
        # A folder may hold files that the build passed over, and a glob those that it excluded.
        if not (matches or source.in_folder or "exclude" in options or "gitignore" in options):
            found.add_fault(f"{source.name} is not an input of this dataset, or has changed.")
    for file in files:
        if not is_found.get(content_key(file.ranges)):
            found.add_fault(f"No named file has the bytes of the input {file.name}.")
    return found
