"""One pass over a corpus's sections, on threads or on a cluster."""

import os
import socket
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby, islice
from typing import Generic

from tokenloom.errors import InputError
from tokenloom.io import is_url
from tokenloom.io.spooling import SpooledList
from tokenloom.pipeline.checkpoints import Checkpoints, SectionResult, with_repeats
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.duplicates import Duplicates, Verdict, without_repeats
from tokenloom.pipeline.executor import Executor, Progress, WorkerPool, on_threads
from tokenloom.pipeline.log import Log, Skips
from tokenloom.pipeline.readers.spans import lines_in
from tokenloom.pipeline.sections import Request, Section, SectionReader
from tokenloom.pipeline.sink import Result, Sink
from tokenloom.pipeline.step import Step, apply_steps
from tokenloom.pipeline.steps.custom import CustomSteps

# Reading holds the GIL for much of its time, so more readers would only take more memory.
_MOST_READERS = 4


@dataclass(frozen=True)
class Task:
    section: Section
    # On the duplicates in each of its batches, if an earlier pass found them.
    verdicts: list[Verdict] | None = None


@dataclass(frozen=True)
class Pass(Generic[Result]):
    """What all the sections of a pass have in common."""

    sink: Sink[Result]
    steps: tuple[Step, ...]
    request: Request
    # Whether bad records, which cannot be redacted, must stay out of the log.
    redacting: bool
    # Whether other threads and processes can read the sections.
    is_files: bool
    checkpoints: Checkpoints[Result] | None = None

    @property
    def has_own_steps(self) -> bool:
        return any(isinstance(step, CustomSteps) for step in self.steps)

    def on_worker(self, task: Task) -> tuple[Section, SectionResult[Result]]:
        _require_same_files(task.section)
        with closing(WorkerPool(1)) as pool:
            return self.run(task, pool, None, lambda section, size: None)

    def run(
        self,
        task: Task,
        pool: WorkerPool,
        duplicates: Duplicates | None,
        on_read: Callable[[Section, int], None],
    ) -> tuple[Section, SectionResult[Result]]:
        section, sink, checkpoints = task.section, self.sink, self.checkpoints
        if checkpoints and not duplicates:
            stamp = reduce(with_repeats, task.verdicts or [], b"")
            if done := checkpoints.load(section, stamp):
                return section, done
        skips = Skips(redacting=self.redacting)
        reader, known = SectionReader(section, self.request, skips), iter(task.verdicts or [])
        stamp = b""

        def tasks(batches: Iterator[Batch]) -> Iterator[Callable[[], tuple[Result | None, Log]]]:
            nonlocal stamp
            documents = 0
            for batch, log in self._cleaned(batches, pool, duplicates):
                on_read(section, reader.bytes_read)
                if batch and (duplicates or task.verdicts is not None):
                    verdict = duplicates.verdict_on(batch) if duplicates else next(known, None)
                    batch, stamp = (
                        without_repeats(batch, verdict, log),
                        with_repeats(stamp, verdict),
                    )
                if sink.needs_position:
                    batch = replace(batch, position=(section.number, documents))
                    documents += len(batch)
                if batch and batch.chunks is None:
                    yield partial(_with_log, partial(sink.map, batch, log), log)
                    continue
                for piece in (
                    () if batch.chunks is None else sink.map_long(batch, batch.chunks, log)
                ):
                    on_read(section, reader.bytes_read)
                    yield partial(_with_log, piece, Log())
                yield partial(_with_log, lambda: None, log)

        value, logs = sink.empty(), SpooledList(kind=Log)
        with closing(iter(reader)) as batches:
            for result, log in pool.run(tasks(batches)):
                if log.skipped and not self.request.options.skip_bad:
                    log.shifted(section.uncounted_lines()).require_no_bad_record()
                logs.append(log.without_content() if self.redacting else log, log.size)
                value = value if result is None else sink.reduce(value, result)
        logs.append(Log(inputs=reader.inputs))
        bad_records = iter(skips)
        while some := list(islice(bad_records, 1000)):
            log = Log(skipped=some)
            logs.append(log.without_content() if self.redacting else log, log.size)
        done = SectionResult(value, logs, section.lines_before or 0, reader.lines)
        if checkpoints:
            checkpoints.save(section, stamp, done)
        return section, done

    def _cleaned(
        self, batches: Iterator[Batch], pool: WorkerPool, duplicates: Duplicates | None
    ) -> Iterator[tuple[Batch, Log]]:
        def clean(batch: Batch) -> tuple[Batch, Log]:
            return apply_steps(duplicates.needed(self.steps) if duplicates else self.steps, batch)

        # Users' functions need not be safe across threads.
        in_pool = self.steps and not self.has_own_steps
        # A long document must be taken before the reader goes on.
        for is_whole, run in groupby(batches, lambda batch: batch.chunks is None):
            if in_pool and is_whole:
                yield from pool.run(partial(clean, batch) for batch in run)
            else:
                yield from map(clean, run)


def _with_log(task: Callable[[], Result | None], log: Log) -> tuple[Result | None, Log]:
    return task(), log


def results_of(
    job: Pass[Result],
    tasks: Iterable[Task],
    duplicates: Duplicates | None,
    executor: Executor,
    meter: "Meter",
) -> Generator[tuple[Section, SectionResult[Result], int]]:
    """In corpus order, each with what its line numbers lack."""
    lines = 0

    def one_by_one() -> Generator[tuple[Section, SectionResult[Result]]]:
        for task in tasks:
            section = replace(task.section, lines_before=lines * task.section.continues)
            yield job.run(replace(task, section=section), pool, duplicates, meter.show)

    meter.report()
    with closing(WorkerPool(executor.threads)) as pool:
        if executor.cluster and job.is_files:
            counted = _with_lines_counted(tasks) if job.has_own_steps else tasks
            results = executor.map(job.on_worker, counted)
        # An iterator or a user's step may be tied to its thread, and a pipe must not block Ctrl-C.
        elif duplicates or job.sink.is_large or job.has_own_steps or not job.is_files:
            results = one_by_one()
        else:
            run = partial(job.run, pool=pool, duplicates=None, on_read=meter.note)
            readers = min(executor.threads, _MOST_READERS)
            results = on_threads(run, tasks, readers, waiting=meter.report, stop=pool.stop)
        with closing(results):
            for section, done in results:
                lacking = lines * section.continues - done.lines_before
                lines = done.last_line + lacking
                yield section, done, lacking
                meter.end(section)
    meter.finish()


def _with_lines_counted(tasks: Iterable[Task]) -> Iterator[Task]:
    """For users' steps, which see each document's line."""
    lines = 0
    for task in tasks:
        section = task.section
        lines *= section.continues
        yield replace(task, section=replace(section, lines_before=lines))
        lines += lines_in(section.files[0], section.span) if section.span else 0


def _require_same_files(section: Section) -> None:
    for file in (file for file in section.files if not is_url(file.path)):
        if not os.path.isfile(file.path) or os.path.getsize(file.path) != file.size:
            raise InputError(
                f"The worker on {socket.gethostname()} does not see {file.path} as this machine "
                "did. Put the corpus at a URL or on a shared path, and let nothing write to it."
            )


class Meter:
    """Adds up the stored bytes that have been read. Only the caller's thread reports them."""

    def __init__(self, stage: str, progress: Progress | None, total: int | None) -> None:
        self._stage, self._progress = stage, progress
        self._total, self._ended = total, 0
        self._under_way: dict[int, int] = {}

    def note(self, section: Section, size: int) -> None:
        self._under_way[id(section)] = size

    def show(self, section: Section, size: int) -> None:
        self.note(section, size)
        self.report()

    def end(self, section: Section) -> None:
        read = self._under_way.pop(id(section), 0)
        self._ended += section.size or read
        self.report()

    def report(self) -> None:
        done = self._ended + sum(self._under_way.copy().values())
        # The total is for the end, when all is done.
        if self._progress and (self._total is None or done < self._total):
            self._progress(self._stage, done, self._total)

    def finish(self) -> None:
        total = self._total or self._ended
        if self._progress:
            self._progress(self._stage, total, total)
