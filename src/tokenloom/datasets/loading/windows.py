"""A dataset's ids laid end to end, and cut to one length."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, SupportsIndex

from numpy.typing import NDArray

from tokenloom.arguments import whole_number
from tokenloom.errors import TokenloomError

if TYPE_CHECKING:
    from tokenloom.datasets.dataset import Dataset


class NoSuchIndexError(TokenloomError, IndexError):
    pass


class Windows:
    """Read-only arrays of `length` ids. `leftover` counts the ids after the last of them."""

    def __init__(self, data: Dataset, length: int) -> None:
        self._data = data
        self.length = whole_number("length", length, 1, flag=False)
        self._count, self.leftover = divmod(data.tokens, self.length)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]:
        start = place_among(self._count, index, "window") * self.length
        return self._data.span(start, start + self.length)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.__getitem__, range(self._count))

    def __repr__(self) -> str:
        return f"<{self._count:,} windows of {self.length:,} ids, and {self.leftover:,} left over>"


def place_among(count: int, index: SupportsIndex, noun: str) -> int:
    number = operator.index(index)
    if not -count <= number < count:
        raise NoSuchIndexError(f"There is no {noun} {number} among {count:,}.")
    return number % count
