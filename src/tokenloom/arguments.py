"""Checks of the values that callers pass."""

import sys
from collections.abc import Iterable
from typing import Any

from tokenloom.errors import InputError


def is_whole(value: object) -> bool:
    """True for NumPy's integers too, but not for True and False."""
    return hasattr(value, "__index__") and not isinstance(value, bool)


def is_many(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def one_or_many(given: Any) -> list[Any]:
    """The values of an option that takes None, one value or several."""
    return list(given) if is_many(given) else [] if given is None else [given]


def whole_number(
    name: str, value: Any, least: int, most: int | None = None, *, flag: bool = True
) -> int:
    """`flag` says that the command line has an option of this name."""
    if is_whole(value) and least <= value and (most is None or value <= most):
        return int(value)
    place = f"{name} (--{name.replace('_', '-')})" if flag else name
    # A bound that only a machine's word sets is worth naming only to one who passed it.
    is_open = most is None or (most >= sys.maxsize and not (is_whole(value) and value > most))
    end = "up" if is_open else f"to {most}"
    raise InputError(f"{place} is {value!r:.80}. Give a whole number from {least} {end}.")
