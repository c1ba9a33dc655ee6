"""Results kept in a work folder, so that a second run need not repeat the tasks that are done."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from xxhash import xxh3_64, xxh3_128_digest

from tokenloom.io import Location
from tokenloom.io.spooling import SpooledList
from tokenloom.pipeline.duplicates import Verdict
from tokenloom.pipeline.log import Log
from tokenloom.pipeline.sections import Section

_Result = TypeVar("_Result")
SECTION_PREFIX = "section-"


@dataclass(frozen=True)
class SectionResult(Generic[_Result]):
    value: _Result
    logs: Iterable[Log]
    # What its line numbers count from, and the last of them.
    lines_before: int
    last_line: int


@dataclass(frozen=True)
class Checkpoints(Generic[_Result]):
    """The results of finished sections. A name depends on no other section's files.

    `job` stands for all else that a result depends on. It is kept in MessagePack, and never as a
    pickle, which would run code for whoever can write to the folder.
    """

    folder: Location
    job: str
    result_type: type[_Result]
    # Whether the files that a result names are still whole.
    still_holds: Callable[[_Result], bool]

    def exist(self) -> bool:
        return any(name.startswith(SECTION_PREFIX) for name in self.folder.names())

    def save(self, section: Section, repeats: bytes, done: SectionResult[_Result]) -> None:
        name, digest = self._name(section, repeats), xxh3_64()
        # One section may be a huge file, so its logs are never all in memory.
        with (self.folder / f"{name}.log").writing() as file:
            for log in done.logs:
                digest.update(line := msgspec.json.encode(log) + b"\n")
                file.write(line)
        rest = done.value, digest.digest(), done.lines_before, done.last_line
        (self.folder / f"{name}.done").write_checked(msgspec.msgpack.encode(rest))

    def load(self, section: Section, repeats: bytes) -> SectionResult[_Result] | None:
        name, digest, logs = self._name(section, repeats), xxh3_64(), SpooledList(kind=Log)
        stored: Any = tuple
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            value, checksum, *lines = msgspec.msgpack.decode(
                (self.folder / f"{name}.done").read_checked() or b"",
                type=stored[self.result_type, bytes, int, int],
            )
            with (self.folder / f"{name}.log").open() as file:
                for line in file:
                    digest.update(line)
                    logs.append(msgspec.json.decode(line, type=Log), len(line))
            if digest.digest() == checksum and self.still_holds(value):
                return SectionResult(value, logs, *lines)
        return None

    def _name(self, section: Section, repeats: bytes) -> str:
        stamp = ascii((section.files, section.span))
        return task_name(SECTION_PREFIX.rstrip("-"), self.job, stamp, repeats)


def with_repeats(stamp: bytes, verdict: Verdict | None) -> bytes:
    """What stands for a section's duplicates, after one more batch's."""
    return xxh3_128_digest(stamp + msgspec.msgpack.encode(verdict and verdict.repeats))


def task_name(kind: str, *inputs: object) -> str:
    """Other inputs give another name, so that no task takes another's work for its own."""
    return f"{kind}-{hashlib.sha256(msgspec.msgpack.encode(inputs)).hexdigest()[:24]}"


def once(
    work: Location,
    name: str,
    result_type: type[_Result],
    task: Callable[[], _Result],
    still_holds: Callable[[_Result], bool] = lambda result: True,
) -> _Result:
    if (result := kept(work, name, result_type)) is None or not still_holds(result):
        keep(work, name, result := task())
    return result


def keep(work: Location, name: str, result: object) -> None:
    (work / f"{name}.done").write_checked(msgspec.msgpack.encode(result))


def kept(work: Location, name: str, result_type: type[_Result]) -> _Result | None:
    # A build of this package from other sources may have had other fields.
    with suppress(msgspec.DecodeError):
        stored = (work / f"{name}.done").read_checked()
        return None if stored is None else msgspec.msgpack.decode(stored, type=result_type)
    return None
