"""Bigram bits per byte of the sample. A model of each half of its documents predicts the other."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenloom.audit import bigrams
from tokenloom.audit.report.passages import Encoded, Numbers, Sheet, ranges
from tokenloom.audit.report.results import BitsPerByte, Interval
from tokenloom.audit.report.sampling import Passage
from tokenloom.pipeline.documents import utf8_size
from tokenloom.tokenizer.engine import Batch

NOTE = (
    "Bits per byte are what a bigram model of the tokens needs for sampled text that it was not "
    "fitted to, with a 95% interval. Fewer are better. The figure screens out poor tokenizers, and "
    "does not say which of the good ones makes the best model. Compare it only within one report."
)
LOSS_NOTE = "Each byte that does not come back from decoding adds 16 bits."
# More than a token that was never seen costs, so that losing text does not pay.
_LOST_BYTE = 16
# With fewer documents, passages stand for them. With fewer passages, there is no figure.
_LEAST_UNITS = 10
# Resampling fewer documents gives an interval that is far too narrow.
_LEAST_RESAMPLED = 5


class Screen:
    """Every tokenizer is fitted to the same passages, so that their figures can be compared."""

    def __init__(self, sheet: Sheet, samples: Iterable[Sequence[Passage]]) -> None:
        passages = list(chain.from_iterable(samples))
        numbers, keys = sheet.numbers_of(passages), [each.document for each in passages]
        if len(set(keys)) < _LEAST_UNITS:
            keys = [xxh3_64_intdigest(each.text.encode()) for each in passages]
        distinct, units = np.unique(np.array(keys, np.uint64), return_inverse=True)
        self._has_enough = len(distinct) >= _LEAST_UNITS
        self._units = np.zeros(len(sheet.texts), np.int64)
        self._units[numbers] = units
        self._halves = [np.unique(numbers[units % 2 == half]) for half in (0, 1)]
        self._sizes = np.fromiter(map(utf8_size, sheet.texts), np.int64, len(sheet.texts))

    def bits_of(self, encoded: Encoded) -> NDArray[np.float64]:
        """For each passage of the sheet, in two rows: all its bits, and those for lost text."""
        bits, lengths = np.zeros((2, len(self._sizes))), np.diff(encoded.bounds)
        batches = [
            Batch(encoded.ids[ranges(encoded.bounds, half)], np.append(0, np.cumsum(lengths[half])))
            for half in self._halves
        ]
        size = encoded.subject.tok.vocab_size
        for half, test, train in zip(self._halves, batches, reversed(batches), strict=True):
            bits[0, half] = bigrams.held_out_bits(train, test, size)
        for number in encoded.decoded:
            bits[:, number] += _LOST_BYTE * _lost_bytes(encoded, number)
        return bits

    def figure(self, bits: NDArray[np.float64], passages: Numbers) -> BitsPerByte | None:
        """`bits` may be the difference between two tokenizers'."""
        _, units = np.unique(self._units[passages], return_inverse=True)
        sizes = np.bincount(units, self._sizes[passages])
        if not (self._has_enough and sizes.sum()):
            return None
        found = ratio_of(np.bincount(units, bits[0, passages]), sizes)
        for_loss = float(bits[1, passages].sum() / sizes.sum())
        return BitsPerByte(found.value, found.low, found.high, for_loss)


def ratio_of(above: NDArray[Any], below: NDArray[Any]) -> Interval:
    """Of two sums over documents."""
    value, low, high = bigrams.bits_per_byte(above, below)
    if np.count_nonzero(below) < _LEAST_RESAMPLED:
        return Interval(value, None, None)
    return Interval(value, low, high)


def comparisons(differences: Sequence[Interval], names: Sequence[str]) -> Iterator[str]:
    for name, found in zip(names[1:], differences, strict=False):
        if found.low is None or found.high is None or found.low <= 0 <= found.high:
            yield f"Bits per byte do not tell {name} from {names[0]}."
        else:
            low, high = sorted((abs(found.low), abs(found.high)))
            yield (
                f"{name} needs {abs(found.value):.3f} {'more' if found.value > 0 else 'fewer'} "
                f"bits per byte than {names[0]} ({low:.3f} to {high:.3f}, on the same documents)."
            )


def _lost_bytes(encoded: Encoded, number: int) -> int:
    """White space counts too: a tokenizer that drops line ends has less to predict."""
    text, decoded = encoded.sheet.texts[number], encoded.decoded[number]
    lost = {mark: text.count(mark) - decoded.count(mark) for mark in set(text) if mark.isspace()}
    lost |= encoded.lost.get(number, {})
    return sum(utf8_size(character) * count for character, count in lost.items() if count > 0)
