"""`tune`: searches the options of training on a sample, within a time budget."""

import math
import time
from collections.abc import Iterable, Iterator
from numbers import Real
from pathlib import Path
from typing import Any

from tokenloom.arguments import whole_number
from tokenloom.audit import figures
from tokenloom.audit.tuning import choosing, sampling
from tokenloom.audit.tuning.measuring import Bench, Trial
from tokenloom.audit.tuning.recipes import cautions
from tokenloom.audit.tuning.results import Tuning
from tokenloom.audit.tuning.space import Setting, Space, neighbours, the_rest
from tokenloom.errors import InputError
from tokenloom.io.temporary import temporary_folder
from tokenloom.pipeline import CorpusLike, Progress, as_corpus, open_executor

# Shares of the time: the most for reading, and what is kept for a step that cannot be stopped.
_READING, _READING_HELD_OUT, _RESERVE = 1 / 3, 1 / 12, 1 / 20
# With this much sample for each second, one core has time for the whole search.
_MB_A_SECOND, _LEAST_MB, _MOST_MB = 0.15, 0.5, 100
_FEW_DOCUMENTS = 20


def tune(
    corpus: CorpusLike,
    held_out: CorpusLike | None = None,
    *,
    vocab_size: int | Iterable[int] | None = None,
    model: str | Iterable[str] | None = None,
    pattern: str | Iterable[str] | None = None,
    digits: str | Iterable[str] | None = None,
    superwords: float | Iterable[float] | None = None,
    seconds: float = 120,
    sample_mb: float | None = None,
    translations: CorpusLike | None = None,
    width: int = 2048,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Tuning:
    """Train candidates on a sample of a corpus, and recommend the one that suits a model best.

    One value fixes `vocab_size`, `model`, `pattern`, `digits` or `superwords`, and a list narrows
    the search. Other `options` of `train` apply to every candidate. Candidates are judged by a
    bigram model's bits per byte on `held_out`, or on a tenth of the sample. Languages are compared
    on `translations` of one text, or else byte for byte. `width` is the length of one embedding.
    """
    start, seconds = time.monotonic(), _amount("seconds", seconds)
    if sample_mb is None:
        sample_mb = min(max(seconds * _MB_A_SECOND, _LEAST_MB), _MOST_MB)
    room, width = int(_amount("sample_mb", sample_mb) * 1e6), whole_number("width", width, 1)
    source = as_corpus(corpus)
    unseen, translated = (c if c is None else as_corpus(c) for c in (held_out, translations))
    if source.chat and options.get("chat_template") is None:
        raise InputError(
            "The recipe for chats needs a template. Give one with chat_template='chatml' "
            "(--chat-template chatml), or your own."
        )
    searched = (vocab_size, superwords, pattern, model, digits)
    space = Space(dict(zip(Setting._fields, searched, strict=True)), options)
    with open_executor(threads, None) as executor, temporary_folder() as scratch:
        sample = sampling.draw(source, room, seconds * _READING, space.label, progress)
        if unseen is None:
            train, test = sampling.split(sample.excerpts)
            notes = []
        else:
            drawn = sampling.draw(unseen, room // 4, seconds * _READING_HELD_OUT, None, None)
            train = sampling.without(sample.excerpts, drawn.excerpts)
            test = sampling.in_enough_documents(drawn.excerpts)
            notes = _held_out_notes(drawn, len(sample.excerpts) - len(train))
        # A name that the whole corpus lacks is a mistake, which training reports.
        named = (name for name in space.weighted if name in sample.labels or not sample.read_all)
        undrawn = set(named) - {each.label for each in train}
        bench = Bench(source, train, test, translated, undrawn, executor, Path(scratch))
        search = _Search(space, bench, start, seconds, progress)
        search.run()
    candidates = choosing.ranked(search.trials, bench.sizes, width)
    chosen, reason = choosing.recommend(candidates, width)
    return Tuning(
        candidates,
        chosen,
        reason,
        notes=[
            *choosing.trade_offs(chosen, candidates),
            *_limits(sample, bench, search),
            *notes,
            *cautions(source, chosen.training),
        ],
        left_out=search.left_out,
        sample_bytes=bench.train_bytes,
        held_out_bytes=int(bench.sizes.sum()),
        held_out_documents=len(bench.sizes),
        seconds=time.monotonic() - start,
        corpus=source,
    )


class _OutOfTimeError(Exception):
    pass


class _Search:
    """Varies one option at a time from the best setting so far, until none improves on it."""

    def __init__(
        self, space: Space, bench: Bench, start: float, seconds: float, progress: Progress | None
    ) -> None:
        self._space, self._bench, self._progress = space, bench, progress
        self._start, self._seconds = start, seconds
        self._settings = space.settings(bench.train_bytes)
        self.trials: list[Trial] = []
        self.left_out: dict[str, str] = {}
        self.ran_out = False
        self._training_seconds = 0.0

    def run(self) -> None:
        tried: set[Setting] = set()
        for setting in self._wanted():
            if setting not in tried:
                tried.add(setting)
                self._try(setting)
        if not self.trials:
            sample = figures.size(self._bench.train_bytes)
            if self.ran_out:
                raise InputError(
                    f"No candidate could be trained on {sample} within {self._seconds:g} s. Give "
                    "more seconds (--seconds), or a smaller sample_mb (--sample-mb)."
                )
            name, fault = next(iter(self.left_out.items()))
            raise InputError(f"On a sample of {sample}, {name} cannot be trained. {fault}")

    def _wanted(self) -> Iterator[Setting]:
        leader, before = self._settings[0], None
        while leader != before:
            before = leader
            for field in Setting._fields:
                yield from neighbours(self._settings, leader, field)
                leader = choosing.leader_of(self.trials).setting if self.trials else leader
        yield from the_rest(self._settings)

    def _try(self, setting: Setting) -> None:
        began = time.monotonic()
        try:
            # Parts of a training cannot be stopped, so none starts without the time that most take.
            self._tick(self._training_seconds / max(len(self.trials), 1))
            options = self._space.training_options(setting)
            self.trials.append(self._bench.measure(setting, options, self._tick))
            self._training_seconds += time.monotonic() - began
        except _OutOfTimeError:
            self.left_out[str(setting)], self.ran_out = "The time ran out.", True
        except InputError as error:
            self.left_out[str(setting)] = str(error)

    def _tick(self, needed: float = 0) -> None:
        spent = time.monotonic() - self._start
        if spent + needed > self._seconds * (1 - _RESERVE):
            raise _OutOfTimeError
        if self._progress:
            self._progress("searching", int(spent), math.ceil(self._seconds))


def _limits(sample: sampling.Sample, bench: Bench, search: _Search) -> Iterator[str]:
    if search.ran_out:
        yield "The time ran out before the search ended. Give more seconds, or a smaller sample."
    if not sample.read_all:
        yield (
            f"There was time to read only {figures.size(sample.bytes_read)} of the corpus, and a "
            "pipe or a compressed file is read from its start. Give more seconds to draw on all."
        )
    if bench.undrawn:
        yield (
            f"The sample has no text of {', '.join(bench.undrawn)}, so only the recipe gives that "
            "its weight. Give a larger sample."
        )
    if (count := len(bench.sizes)) < _FEW_DOCUMENTS:
        yield (
            f"Only {figures.counted(count, 'document')} could be held out, so the intervals are "
            "not to be trusted. Give more text."
        )


def _held_out_notes(drawn: sampling.Sample, shared: int) -> list[str]:
    notes = {
        f"There was time to read only {figures.size(drawn.bytes_read)} of the held-out text.": (
            not drawn.read_all
        ),
        f"The corpus holds some of the held-out text, so {figures.counted(shared, 'excerpt')} "
        "had to be left out of the sample.": shared,
    }
    return [note for note, applies in notes.items() if applies]


def _amount(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        flag = name.replace("_", "-")
        raise InputError(f"{name} (--{flag}) is {value!r:.80}. Give a number above 0.")
    return float(value)
