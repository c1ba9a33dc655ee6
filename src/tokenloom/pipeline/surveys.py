"""Passes that come before a job's own, to learn what no section can tell alone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.duplicates import Earlier, Signed, SpilledDuplicates, Verdict
from tokenloom.pipeline.executor import Executor, Progress
from tokenloom.pipeline.log import Log, shifted
from tokenloom.pipeline.passes import Meter, Pass, Task, results_of
from tokenloom.pipeline.sections import Request, Section
from tokenloom.pipeline.sink import Sink
from tokenloom.pipeline.step import Step, apply_steps
from tokenloom.pipeline.steps.dedup import Deduplicate, DeduplicateAsStored
from tokenloom.pipeline.steps.dedup_lines import DeduplicateLines

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Survey:
    """What it takes to read a corpus again, in the same batches as the job will."""

    sections: Callable[[], Iterable[Section]]
    request: Request
    is_files: bool
    executor: Executor
    progress: Progress | None
    size: int | None

    def knowing_lines(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        """The steps, among which `dedup_lines` now knows the lines that repeat."""
        for at, step in enumerate(steps):
            if isinstance(step, DeduplicateLines):
                from tokenloom.pipeline.repeated_lines import LineCounts, lines_of

                counts = LineCounts(step.line_documents)
                self._run("finding repeated lines", steps[:at], lines_of, counts.add)
                return *steps[:at], step.knowing(counts.repeated(self.executor)), *steps[at + 1 :]
        return steps

    def verdicts(self, steps: tuple[Step, ...], earlier: Earlier | None) -> Iterator[Verdict]:
        """On the duplicates in each batch."""
        *cleaning, dedup = steps
        assert isinstance(dedup, Deduplicate)
        spilled = SpilledDuplicates(dedup)
        if earlier:
            for batches in self.executor.map(partial(_signed, dedup), earlier.parts):
                for signed in batches:
                    spilled.add_earlier(signed)
            if earlier.as_stored:
                dedup = DeduplicateAsStored(dedup.dedup, dedup.similarity, earlier.as_stored)
        self._run("finding duplicates", (*cleaning, dedup), Signed.of, spilled.add, _moved)
        return spilled.verdicts(self.executor)

    def _run(
        self,
        stage: str,
        steps: tuple[Step, ...],
        measure: Callable[[Batch], _Value],
        take: Callable[[_Value], None],
        moved: Callable[[_Value, int], _Value] = lambda value, lines: value,
    ) -> None:
        """Gives `take` each batch's measure, in corpus order."""
        is_remote = self.executor.cluster and self.is_files
        sink = _Measures(measure, None if is_remote else take)
        job = Pass(sink, steps, replace(self.request, hashes=False), True, self.is_files)
        tasks, meter = map(Task, self.sections()), Meter(stage, self.progress, self.size)
        with closing(results_of(job, tasks, None, self.executor, meter)) as results:
            for _, done, lines in results:
                for value in done.value:
                    take(moved(value, lines))


@dataclass(frozen=True)
class _Measures(Sink[list[_Value]], Generic[_Value]):
    measure: Callable[[Batch], _Value]
    # In the job's own process, values are handed over as they come, so that none pile up.
    take: Callable[[_Value], None] | None

    needs_position = True

    @property
    def is_large(self) -> bool:
        return True

    def empty(self) -> list[_Value]:
        return []

    def map(self, batch: Batch, log: Log) -> list[_Value]:
        return [self.measure(batch)]

    def map_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Iterator[Any]:
        yield partial(self.map, batch, log)

    def reduce(self, total: list[_Value], later: list[_Value]) -> list[_Value]:
        for value in later:
            (self.take or total.append)(value)
        return total


def _signed(dedup: Deduplicate, part: Callable[[], Iterable[Batch]]) -> list[Signed]:
    batches = (batch if batch.signatures else apply_steps([dedup], batch)[0] for batch in part())
    return [Signed.of(batch) for batch in batches]


def _moved(signed: Signed, lines: int) -> Signed:
    return signed._replace(places=[shifted(place, lines) for place in signed.places])
