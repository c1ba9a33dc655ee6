"""What `batches` is given to read, as mixes of datasets that follow one another."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple

from tokenloom.arguments import whole_number
from tokenloom.datasets.dataset import Dataset
from tokenloom.errors import InputError

Weights = Dataset | Mapping[Dataset, float]


class Phase(NamedTuple):
    # None for one epoch.
    steps: int | None
    weights: Mapping[Dataset, float]


def phases_of(source: object, steps: int | None) -> list[Phase]:
    """Checked. There are none if it is a corpus."""
    if isinstance(source, Dataset | Mapping):
        phases = [Phase(steps, _mapping(source))]
    elif isinstance(source, list | tuple | set) and any(
        isinstance(each, Dataset | Mapping | list | tuple) for each in source
    ):
        phases = [_phase(number, each) for number, each in enumerate(source, 1)]
        if isinstance(source, set):
            raise InputError("Phases follow one another, and a set has no order. Give a list.")
        if steps is not None:
            raise InputError("Each phase has its own number of steps. Leave out steps=.")
    else:
        return []
    for phase in phases:
        _check_mix(phase, next(iter(phases[0].weights), None))
    return phases


def _phase(number: int, given: Any) -> Phase:
    match given:
        case steps, Dataset() | Mapping() as mix:
            steps = whole_number(f"The length of phase {number}", steps, 1, flag=False)
            return Phase(steps, _mapping(mix))
    raise InputError(
        "A mix maps datasets to weights, as in {web: 1, code: 1}, and phases are a list of "
        f"(steps, mix), as in [(900, web), (100, {{web: 1, code: 1}})]. {given!r:.80} is neither."
    )


def _mapping(mix: Weights) -> Mapping[Dataset, float]:
    return {mix: 1} if isinstance(mix, Dataset) else mix


def identity(data: Dataset) -> tuple[int, int, str]:
    """Sizes lead, so that a dataset keeps its place in a mix when rebuilt in another layout."""
    return -data.tokens, -len(data), data.id


def in_one_order(weights: Mapping[Dataset, float]) -> dict[Dataset, Fraction]:
    """Without what has no weight. Copies of a dataset count as one, with their weights added."""
    used = sorted((data for data in weights if weights[data]), key=identity)
    groups = (list(copies) for _, copies in groupby(used, identity))
    return {
        copies[0]: sum((Fraction(float(weights[data])) for data in copies), Fraction())
        for copies in groups
    }


def _check_mix(phase: Phase, first: Dataset | None) -> None:
    weights: Mapping[Dataset, object] = phase.weights
    for data, weight in weights.items():
        if not isinstance(data, Dataset) or first is None:
            raise InputError(
                f"A mix maps datasets to weights, and {data!r:.80} is not a dataset. "
                "Open it with open_dataset."
            )
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(f"The weight of {data} is {weight!r:.80}. Give a number from 0 up.")
        if data.fingerprint != first.fingerprint:
            raise InputError(
                f"{first} and {data} come from different tokenizers, so their ids mean different "
                "things. Build both with one tokenizer."
            )
    if not any(weights.values()):
        raise InputError("This mix is empty. Give at least one dataset a weight above 0.")
    if len(weights) > 1 and phase.steps is None:
        raise InputError(
            "A mix has no end of its own, as its datasets run out at different times. "
            "Say how long it is with steps=."
        )
