"""`run_sink`: a job's pass over a corpus, after those that its steps need first."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from tokenloom.pipeline.checkpoints import Checkpoints
from tokenloom.pipeline.corpus import Corpus
from tokenloom.pipeline.duplicates import Verdict
from tokenloom.pipeline.executor import Executor, Progress
from tokenloom.pipeline.passes import Meter, Pass, Task, results_of
from tokenloom.pipeline.sections import Section
from tokenloom.pipeline.sink import Result, Sink
from tokenloom.pipeline.steps.dedup import Deduplicate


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
    with corpus.open_to_surveys() as corpus:
        request = corpus.begin_pass(
            label=sink.label, mixed=sink.takes_mixed, fields=sink.needs_fields
        )
        utf8 = sink.takes_bytes and not corpus.steps
        request = replace(request, utf8=utf8, hashes=sink.hashes_inputs)
        survey = corpus.survey(request, executor, progress, cut=sink.cuts_files)
        steps, duplicates = corpus.surveyed_steps(survey), None
        if checkpoints:
            learned = "".join(step.learned for step in steps)
            checkpoints = replace(checkpoints, job=checkpoints.job + learned)
        tasks: Iterable[Task] = map(Task, survey.sections())
        is_apart = (executor.cluster and corpus.is_files) or (checkpoints and checkpoints.exist())
        if corpus.step(Deduplicate) and (is_apart or corpus.earlier):
            # The sections will not all be read here and in order, so it takes a pass to find them.
            tasks = _with_verdicts(survey.sections(), survey.verdicts(steps, corpus.earlier))
            steps = steps[:-1]
        else:
            duplicates = corpus.duplicates(survey, steps)
        job = Pass(sink, steps, request, corpus.redacts, corpus.is_files, checkpoints)
        total, meter = sink.empty(), Meter(stage, progress, corpus.size)
        with closing(results_of(job, tasks, duplicates, executor, meter)) as results:
            for _, done, lines in results:
                for log in done.logs:
                    corpus.add_log(log.shifted(lines))
                on_section(value := sink.shift_lines(done.value, lines))
                total = sink.reduce(total, value)
        corpus.end_pass()
    del tasks, duplicates, results
    _give_back_freed_memory()
    return total


def _with_verdicts(sections: Iterable[Section], verdicts: Iterator[Verdict]) -> Iterator[Task]:
    verdict = next(verdicts, None)
    for section in sections:
        own = []
        while verdict and verdict.section == section.number:
            own.append(verdict)
            verdict = next(verdicts, None)
        yield Task(section, own)


def _give_back_freed_memory() -> None:
    """glibc keeps the freed batches, some 70 MB, where no later stage can use them."""
    if sys.platform == "linux":
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(ctypes.c_size_t(0))
