"""`resize(fit=...)`: which text trains the new rows, for how long, and what it gained."""

import logging
import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.errors import InputError
from tokenloom.models.checkpoints import Checkpoint, Role
from tokenloom.models.evaluating import measurable, reader_of
from tokenloom.models.passages import CONTEXT_BYTES, Passage, Reader, for_all, sample_of, size_of
from tokenloom.pipeline import Corpus, Progress
from tokenloom.tokenizer import Tokenizer

MINUTES = 10.0
_MOST_BYTES = 64_000_000
# More passes over a small corpus would only learn it by heart.
_MOST_PASSES = 3
_HELD_OUT_SHARE = 0.1
_ANCHORING_SHARE = 0.1
# Measuring must leave most of the time to training.
_HELD_OUT_BYTES_A_MINUTE, _MOST_HELD_OUT_BYTES = 1500, 100_000
_log = logging.getLogger("tokenloom")


@dataclass(frozen=True)
class Fit:
    """Bits per byte on held-out text: of the source, and of the new model before and after."""

    original: float
    before: float
    after: float
    held_out_bytes: int
    trained_tokens: int
    seconds: float


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    rows: Mapping[Role, Mapping[int, NDArray[np.float64]]]
    # The ids that the training read.
    trained: set[int]


class Fitting:
    """Made before the model is written, so that whatever can be refused is refused early."""

    def __init__(
        self,
        source: Checkpoint,
        own: Tokenizer,
        tok: Tokenizer,
        ids: Collection[int],
        corpus: Corpus,
        minutes: float,
        device: str | None,
        progress: Progress | None,
    ) -> None:
        from tokenloom.models.language_model import device_named
        from tokenloom.models.row_training import SEQUENCE_TOKENS

        self._source, self._progress, self._seconds = source, progress, minutes * 60
        self._device = device_named(device)
        self._old = reader_of(source, own)
        self._tok = tok
        # The new config's ids are not known yet, and only the length matters here.
        new = replace(self._old, name="the new model", tok=tok)
        wanted = int(min(_MOST_HELD_OUT_BYTES, minutes * _HELD_OUT_BYTES_A_MINUTE))
        passages = sample_of(corpus, _MOST_BYTES, CONTEXT_BYTES, progress).passages
        new_ids = set(ids)
        telling = [passage for passage in passages if not new_ids.isdisjoint(new.ids(passage))]
        if not telling:
            raise InputError(
                "The text to fit on has none of the new tokens. Give the corpus that they are for."
            )
        held_out = _held_out(telling, wanted, [self._old, new])
        training = _apart_from(held_out, passages)
        self._held_out = for_all(held_out, [self._old, new])
        self._length = min(SEQUENCE_TOKENS, (new.positions or 1 << 30) - len(new.opening))
        self._texts = [np.array(new.ids(passage), np.int32) for passage in training]
        self._counts = np.bincount(
            np.concatenate([np.zeros(0, int), *self._texts]), minlength=tok.vocab_size
        )
        self._ids = sorted(i for i in ids if self._counts[i])
        if not self._ids:
            raise InputError(
                "The text to fit on has too little with the new tokens to hold some out. "
                "Give it a megabyte or so."
            )

    def run(self, resized: Checkpoint) -> Fitted:
        from tokenloom.models.language_model import quietly, within_memory

        with within_memory(), quietly():
            return self._run(resized)

    def _run(self, resized: Checkpoint) -> Fitted:
        from tokenloom.models.language_model import bits_of, load_model
        from tokenloom.models.row_training import RowTrainer, fast_dtype

        new = replace(reader_of(resized, self._tok), name="the new model")
        held_out = measurable(self._held_out, [self._old, new])
        dtype, size = fast_dtype(self._device), size_of(held_out)
        model = load_model(self._source, self._device, dtype)
        start = time.monotonic()
        original = sum(bits_of(model, self._old, held_out, "the original", self._progress)) / size
        del model
        # On a CPU, the fused attention's gradient is slow for short sequences.
        attention = {"attn_implementation": "eager"} if self._device.type == "cpu" else {}
        model = load_model(resized, self._device, dtype, **attention)
        measuring = time.monotonic()
        before = sum(bits_of(model, new, held_out, "before fitting", self._progress)) / size
        # As much time is kept for measuring again.
        deadline = start + self._seconds - (time.monotonic() - measuring)

        rows = len(model.get_input_embeddings().weight)
        tokens = {i: self._tok.token_bytes(i) for i in self._ids}
        trainer = RowTrainer(model, tokens, np.pad(self._counts, (0, rows - len(self._counts))))
        anchored_by = min(deadline, time.monotonic() + self._seconds * _ANCHORING_SHARE)
        most = int(self._counts.sum())
        trainer.anchor(new.opening, self._length, self._has_no_new_token, most, anchored_by)
        uses = self._train(trainer, new.opening, deadline)
        trainer.store()
        after = sum(bits_of(model, new, held_out, "after fitting", self._progress)) / size
        fit = Fit(original, before, after, size, int(uses.sum()), time.monotonic() - start)
        if after >= before:
            _log.warning(
                "Fitting did not help on held-out text (%.3f bits per byte, from %.3f), so the new "
                "rows are left as they started. Give it more text, or more time.",
                *(after, before),
            )
            return Fitted(replace(fit, after=before), {}, set())
        roles: dict[Role, Any] = {"embedding": trainer.inputs, "head": trainer.outputs}
        fitted = {
            role: dict(zip(self._ids, one.values.detach().cpu().double().numpy(), strict=True))
            for role, one in roles.items()
        }
        return Fitted(fit, fitted, {i for i in self._ids if uses[i]})

    def _has_no_new_token(self, ids: list[int]) -> bool:
        """Once their text is encoded afresh."""
        text = self._tok.decode(ids, skip_special_tokens=True, skip_unknown=True)
        return set(self._ids).isdisjoint(self._tok.encode(text, add_special_tokens=False))

    def _train(self, trainer: Any, opening: list[int], deadline: float) -> NDArray[np.int64]:
        """Until the time or the text runs out, and at least one step. Gives each id's uses."""
        uses = np.zeros_like(self._counts)
        start, most = time.monotonic(), _MOST_PASSES * int(self._counts.sum())
        done, tokens = 0.0, 0
        for batch in _batches(self._texts, opening, self._length, trainer.batch_size):
            trainer.step(batch, 1 - done)
            read = batch[:, len(opening) :]
            np.add.at(uses, read[read >= 0], 1)
            tokens += int((read >= 0).sum())
            done = max(tokens / most, (time.monotonic() - start) / max(deadline - start, 1e-9))
            if self._progress:
                self._progress("fitting", min(100, int(done * 100)), 100)
            if done >= 1:
                break
        return uses


def _held_out(passages: Sequence[Passage], wanted: int, readers: Sequence[Reader]) -> list[Passage]:
    """At least one passage, and only such as every reader takes whole."""
    chosen, left = [], min(wanted, size_of(passages) * _HELD_OUT_SHARE)
    for passage in passages:
        if all(reader.restores(passage) for reader in readers):
            chosen.append(passage)
            if (left := left - passage.size) <= 0:
                break
    # If there is none, this says which tokenizer loses text.
    return chosen or measurable(passages, readers)


def _apart_from(held_out: Sequence[Passage], passages: Sequence[Passage]) -> list[Passage]:
    documents, texts = {p.document for p in held_out}, {p.text for p in held_out}
    others = [passage for passage in passages if passage.text not in texts]
    apart = [passage for passage in others if passage.document not in documents]
    # A corpus of a few long documents cannot spare whole ones.
    return apart if size_of(apart) >= size_of(others) / 2 else others


def _batches(
    texts: Sequence[NDArray[np.int32]], opening: list[int], length: int, size: int
) -> Iterator[NDArray[np.int64]]:
    """Without end: shuffled stretches of the texts, each after `opening` and padded with -1."""
    random = np.random.default_rng(0)
    stretches = [
        stretch
        for ids in texts
        if len(ids)
        for stretch in np.array_split(ids, math.ceil(len(ids) / length))
    ]
    while True:
        order = random.permutation(len(stretches))
        for first in range(0, len(order), size):
            chosen = [stretches[number] for number in order[first : first + size]]
            batch = np.full((len(chosen), len(opening) + length), -1, np.int64)
            for row, stretch in zip(batch, chosen, strict=True):
                row[: len(opening) + len(stretch)] = [*opening, *stretch]
            yield batch
