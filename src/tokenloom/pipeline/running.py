"""`run_sink`: one pass over a corpus, a section at a time, on threads or on a cluster."""

import os
import socket
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice, repeat
from typing import Any, Generic

from tokenloom.errors import InputError
from tokenloom.io import is_url
from tokenloom.io.spooling import SpooledList
from tokenloom.pipeline.checkpoints import Checkpoints, SectionResult
from tokenloom.pipeline.corpus import Corpus
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.duplicates import Duplicates, Repeats, places_in, without_repeats
from tokenloom.pipeline.executor import Executor, Progress, WorkerPool, on_threads
from tokenloom.pipeline.log import Log, Place, Skips, shifted
from tokenloom.pipeline.readers.spans import lines_in
from tokenloom.pipeline.sections import Request, Section, SectionReader
from tokenloom.pipeline.sink import Result, Sink
from tokenloom.pipeline.step import Step, apply_steps
from tokenloom.pipeline.steps.custom import CustomSteps
from tokenloom.pipeline.steps.dedup import Deduplicate

# Reading holds the GIL for much of its time, so more readers would only take more memory.
_MOST_READERS = 4


def run_sink(
    corpus: Corpus,
    sink: Sink[Result],
    executor: Executor,
    *,
    stage: str,
    progress: Progress | None = None,
    checkpoints: Checkpoints[Result] | None = None,
    on_section: Callable[[Result], None] = lambda result: None,
) -> Result:
    """The sink's result for the whole corpus, whose `skipped` and `dropped` are then this pass's.

    With `checkpoints`, the sections that an earlier run finished are not read again.
    `on_section` hears each section's own result, in corpus order.
    """
    request = corpus.begin_pass(label=sink.label, mixed=sink.takes_mixed, fields=sink.needs_fields)
    utf8 = sink.takes_bytes and not corpus.steps
    request = replace(request, utf8=utf8, hashes=sink.hashes_inputs)
    job = _Pass(sink, corpus.steps, request, corpus.redacts, checkpoints)
    sections = corpus.sections(request, cut=sink.cuts_files)
    sections = (replace(section, number=number) for number, section in enumerate(sections))
    if not corpus.is_files:
        executor = Executor(executor.threads)
    if executor.cluster and corpus.step(CustomSteps):
        sections = _with_lines_counted(sections)
    tasks: Iterable[_Task] = map(_Task, sections)
    duplicates = None
    if dedup := corpus.step(Deduplicate):
        duplicates = Duplicates(dedup.similarity)
        if executor.cluster or (checkpoints and checkpoints.exist()):
            # The sections will not all be read here and in order, so it takes a pass to find them.
            meter = _Meter("finding duplicates", progress, corpus.size)
            tasks = _with_repeats(corpus, job, tasks, duplicates, executor, meter)
            others = tuple(step for step in job.steps if step is not dedup)
            job, duplicates = replace(job, steps=others), None
    total, meter = sink.empty(), _Meter(stage, progress, corpus.size)
    with closing(_results(corpus, job, tasks, duplicates, executor, meter)) as results:
        for _, done, lines in results:
            for log in done.logs:
                corpus.add_log(log.shifted(lines))
            on_section(value := sink.shift_lines(done.value, lines))
            total = sink.reduce(total, value)
    corpus.end_pass()
    _give_back_freed_memory()
    return total


@dataclass(frozen=True)
class _Task:
    section: Section
    # The duplicates in each of its batches, if an earlier pass found them.
    repeats: list[Repeats] | None = None


@dataclass(frozen=True)
class _Pass(Generic[Result]):
    """What all the sections of a pass have in common."""

    sink: Sink[Result]
    steps: tuple[Step, ...]
    request: Request
    # Whether bad records, which cannot be redacted, must stay out of the log.
    redacting: bool
    checkpoints: Checkpoints[Result] | None

    def on_worker(self, task: _Task) -> tuple[Section, SectionResult[Result]]:
        _require_same_files(task.section)
        with closing(WorkerPool(1)) as pool:
            return self.run(task, pool, None, lambda section, size: None)

    def run(
        self,
        task: _Task,
        pool: WorkerPool,
        duplicates: Duplicates | None,
        on_read: Callable[[Section, int], None],
    ) -> tuple[Section, SectionResult[Result]]:
        section, sink, checkpoints = task.section, self.sink, self.checkpoints
        repeats = task.repeats or []
        if checkpoints and not duplicates and (done := checkpoints.load(section, repeats)):
            return section, done
        skips = Skips(redacting=self.redacting)
        reader, known = SectionReader(section, self.request, skips), iter(repeats or repeat({}))

        def tasks(batches: Iterator[Batch]) -> Iterator[Callable[[], tuple[Result | None, Log]]]:
            documents = 0
            for batch, log in self._cleaned(batches, pool):
                on_read(section, reader.bytes_read)
                if batch and duplicates:
                    repeats.append(duplicates.repeats_in(batch))
                    batch = without_repeats(batch, repeats[-1], log)
                elif batch:
                    batch = without_repeats(batch, next(known, {}), log)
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

        value, logs = sink.empty(), SpooledList[Log]()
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
            checkpoints.save(section, repeats, done)
        return section, done

    def _cleaned(self, batches: Iterator[Batch], pool: WorkerPool) -> Iterator[tuple[Batch, Log]]:
        clean = partial(apply_steps, self.steps)
        # Users' functions need not be safe across threads.
        in_pool = self.steps and not any(isinstance(step, CustomSteps) for step in self.steps)
        # A long document must be taken before the reader goes on.
        for is_whole, run in groupby(batches, lambda batch: batch.chunks is None):
            if in_pool and is_whole:
                yield from pool.run(partial(clean, batch) for batch in run)
            else:
                yield from map(clean, run)


def _with_log(task: Callable[[], Result | None], log: Log) -> tuple[Result | None, Log]:
    return task(), log


def _results(
    corpus: Corpus,
    job: _Pass[Result],
    tasks: Iterable[_Task],
    duplicates: Duplicates | None,
    executor: Executor,
    meter: "_Meter",
) -> Generator[tuple[Section, SectionResult[Result], int]]:
    """In corpus order, each with what its line numbers lack."""
    lines = 0

    def one_by_one() -> Generator[tuple[Section, SectionResult[Result]]]:
        for task in tasks:
            section = replace(task.section, lines_before=lines * task.section.continues)
            yield job.run(replace(task, section=section), pool, duplicates, meter.show)

    meter.report()
    with closing(WorkerPool(executor.threads)) as pool:
        if executor.cluster:
            results = executor.map(job.on_worker, tasks)
        # An iterator or a user's step may be tied to its thread, and a pipe must not block Ctrl-C.
        elif duplicates or job.sink.is_large or corpus.step(CustomSteps) or not corpus.is_files:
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


class _Signatures(Sink[list[tuple[bytes, list[Place]]]]):
    """For each batch, all that `Duplicates` needs to judge it."""

    def empty(self) -> list[tuple[bytes, list[Place]]]:
        return []

    def map(self, batch: Batch, log: Log) -> list[tuple[bytes, list[Place]]]:
        return [(b"".join(batch.signatures), places_in(batch))]

    def map_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Iterator[Any]:
        yield partial(self.map, batch, log)

    def reduce(self, total: list[Any], later: list[Any]) -> list[tuple[bytes, list[Place]]]:
        total += later
        return total


def _with_repeats(
    corpus: Corpus,
    job: _Pass[Any],
    tasks: Iterable[_Task],
    duplicates: Duplicates,
    executor: Executor,
    meter: "_Meter",
) -> SpooledList[_Task]:
    request = replace(job.request, hashes=False)
    signing = _Pass(_Signatures(), job.steps, request, job.redacting, None)
    judged = SpooledList[_Task]()
    with closing(_results(corpus, signing, tasks, None, executor, meter)) as results:
        for section, done, lines in results:
            repeats = [
                duplicates.judge(signatures, [shifted(place, lines) for place in places])
                for signatures, places in done.value
            ]
            task = _Task(replace(section, lines_before=done.lines_before + lines), repeats)
            judged.append(task, 200 * (len(section.files) + sum(map(len, repeats))))
    return judged


def _with_lines_counted(sections: Iterable[Section]) -> Iterator[Section]:
    """For users' steps, which see each document's line."""
    lines = 0
    for section in sections:
        lines *= section.continues
        yield replace(section, lines_before=lines)
        lines += lines_in(section.files[0], section.span) if section.span else 0


def _require_same_files(section: Section) -> None:
    for file in (file for file in section.files if not is_url(file.path)):
        if not os.path.isfile(file.path) or os.path.getsize(file.path) != file.size:
            raise InputError(
                f"The worker on {socket.gethostname()} does not see {file.path} as this machine "
                "did. Put the corpus at a URL or on a shared path, and let nothing write to it."
            )


def _give_back_freed_memory() -> None:
    """glibc keeps the freed batches, some 70 MB, where no later stage can use them."""
    if sys.platform == "linux":
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(ctypes.c_size_t(0))


class _Meter:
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
