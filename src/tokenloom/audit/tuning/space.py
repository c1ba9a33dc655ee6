"""The settings that are searched, and the order in which they are tried."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tokenloom.arguments import one_or_many, whole_number
from tokenloom.errors import InputError
from tokenloom.tokenizer.spec.validation import ID_LIMIT
from tokenloom.training.mixing import OTHERS
from tokenloom.training.options import TrainingOptions, training_options
from tokenloom.training.untrained import needs_unknown, untrained_spec

# As a value of `digits`: the pattern's own rule.
OWN_DIGITS = "pattern"
# The first of each is what `train` takes by default.
_USUAL: dict[str, tuple[Any, ...]] = {
    "superwords": (0, 0.2),
    "pattern": ("default", "code", "o200k", "gpt2"),
    "model": ("bpe", "unigram"),
    "digits": (OWN_DIGITS, "single", "three-right"),
}
_SIZES = (500, 1000, 2000, 4000, 8000, 16_000, 32_000, 64_000, 128_000)
_USUAL_SIZE, _SIZES_TRIED = 32_000, 5
# A sample with fewer bytes for each token of a vocabulary would not fill it.
_BYTES_FOR_A_TOKEN = 100
# No larger than this, a search tries every combination.
_FEW = 16


class Setting(NamedTuple):
    vocab_size: int
    superwords: float
    pattern: str
    model: str
    digits: str

    def options(self) -> dict[str, Any]:
        """For `train`: the size, the model, and whatever else is not its default."""
        values = self._asdict()
        unusual = {name: values[name] for name, own in _USUAL.items() if values[name] != own[0]}
        return {"vocab_size": self.vocab_size, "model": self.model} | unusual

    def __str__(self) -> str:
        _, _, *others = self.options().items()
        named = (f"{name} {value}" for name, value in others)
        return ", ".join([f"{self.model} {self.vocab_size:,}", *named])


class Space:
    """`given` has a value, several or None for each field of a Setting. It is checked at once."""

    def __init__(self, given: Mapping[str, Any], fixed: Mapping[str, Any]) -> None:
        self._fixed = fixed
        lists = {name: _listed(name, each) for name, each in given.items() if each is not None}
        if "digits" in lists:
            lists["digits"] = [OWN_DIGITS if each is None else each for each in lists["digits"]]
        sizes = [whole_number("vocab_size", n, 1, ID_LIMIT) for n in lists.pop("vocab_size", ())]
        self._sizes = sorted(set(sizes))
        self._shapes: list[Setting] = []
        faults: list[tuple[Setting, InputError]] = []
        for values in itertools.product(*(lists.get(name, own) for name, own in _USUAL.items())):
            shape = Setting(0, *values)
            try:
                _require_comparable(self.training_options(shape))
                self._shapes.append(shape)
            except InputError as error:
                faults.append((shape, error))
        # A default that does not suit the other options is passed over. What was asked for is not.
        for shape, fault in faults:
            tried = {name: [getattr(each, name) for each in self._shapes] for name in lists}
            if not self._shapes or any(getattr(shape, name) not in tried[name] for name in lists):
                raise fault
        # What a mix goes by, which is the same for all.
        first = self.training_options(self._shapes[0])
        self.label, self.weighted = first.label, set(first.weights or ()) - {OTHERS}

    def training_options(self, setting: Setting) -> TrainingOptions:
        options = {**self._fixed, **setting.options()}
        del options["vocab_size"]
        return training_options(options)

    def settings(self, sample_bytes: int) -> list[Setting]:
        """Every combination. The first is where the search starts."""
        filled = [size for size in _SIZES if size * _BYTES_FOR_A_TOKEN <= sample_bytes]
        sizes = self._sizes or filled[-_SIZES_TRIED:] or [_SIZES[0]]
        first = max((size for size in sizes if size <= _USUAL_SIZE), default=sizes[0])
        ordered = sorted(sizes, key=lambda size: size != first)
        return [shape._replace(vocab_size=size) for size in ordered for shape in self._shapes]


def neighbours(settings: list[Setting], leader: Setting, field: str) -> Iterator[Setting]:
    """For each value of the field, the setting that has it and is most like the leader."""
    for value in dict.fromkeys(getattr(each, field) for each in settings):
        having = (each for each in settings if getattr(each, field) == value)
        yield min(having, key=lambda each: changes(each, leader))


def the_rest(settings: list[Setting]) -> list[Setting]:
    return settings if len(settings) <= _FEW else []


def changes(setting: Setting, other: Setting) -> int:
    return sum(ours != theirs for ours, theirs in zip(setting, other, strict=True))


def _listed(name: str, given: Any) -> list[Any]:
    values = one_or_many(given)
    if not values:
        raise InputError(f"{name} is an empty list. Give one value or more, or leave it out.")
    return values


def _require_comparable(options: TrainingOptions) -> None:
    if needs_unknown(options):
        name = "end_of_word" if options.end_of_word else f"The model {options.model}"
        raise InputError(
            f"{name} loses text, and what is lost costs no bits, so tune cannot judge it. Tune "
            "bpe, char-bpe or unigram, or compare sizes with compare_sizes (train --vocab-size)."
        )
    untrained_spec(options)
