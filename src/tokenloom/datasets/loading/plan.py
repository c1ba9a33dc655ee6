"""The options of `batches`, and how they deal a run of rows to steps and ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tokenloom.arguments import whole_number
from tokenloom.datasets.loading.shuffling import Order
from tokenloom.errors import InputError

# Rows are sorted by length among this many steps: more would pad less, and mix less.
POOL_STEPS = 64
_LEAST = {"batch_size": 1, "world_size": 1, "rank": 0, "epoch": 0, "start": 0}
_LEAST_IF_GIVEN = {
    "window": 1,
    "max_length": 1,
    "shuffle": 0,
    "steps": 1,
    "pad_id": 0,
    "shuffle_shards": 1,
}
_Row = TypeVar("_Row")


@dataclass(frozen=True, kw_only=True)
class BatchPlan:
    batch_size: int
    window: int | None
    max_length: int | None
    bucket: bool
    boundaries: bool
    shuffle: int | None
    shuffle_shards: int | None
    epoch: int
    steps: int | None
    start: int
    rank: int
    world_size: int
    drop_last: bool
    pad_id: int | None

    def __post_init__(self) -> None:
        if isinstance(self.shuffle, bool):
            raise InputError("shuffle is a seed, such as 0. Leave it out to keep the order.")
        for name, least in (_LEAST | _LEAST_IF_GIVEN).items():
            if (value := getattr(self, name)) is not None or name in _LEAST:
                # As a plain int, so that a NumPy seed gives the same order.
                object.__setattr__(self, name, whole_number(name, value, least, flag=False))
        whole_number("rank", self.rank, 0, self.world_size - 1, flag=False)
        if self.shuffle_shards and self.shuffle is None:
            object.__setattr__(self, "shuffle", 0)
        if self.window and (self.max_length or self.bucket):
            other = "max_length" if self.max_length else "bucket"
            raise InputError(
                f"window makes rows of one length, and {other} is for rows that are whole "
                "documents. Choose one."
            )

    @property
    def step_rows(self) -> int:
        """The rows of one step, on all ranks together."""
        return self.batch_size * self.world_size

    @property
    def pool_rows(self) -> int:
        return self.step_rows * self.pool_steps

    @property
    def pool_steps(self) -> int:
        return POOL_STEPS if self.bucket else 1

    def kept(self, rows: int) -> int:
        return rows - rows % self.step_rows if self.drop_last else rows

    def deal(
        self, pool: Sequence[_Row], number: int, length: Callable[[_Row], int]
    ) -> list[Sequence[_Row]]:
        """This rank's rows for each step of the pool that has this `number`."""
        size = self.step_rows
        if self.bucket:
            pool = sorted(pool, key=length)
        steps = [pool[first : first + size] for first in range(0, len(pool), size)]
        if self.bucket:
            full = len(pool) // size
            order = Order(full, self.shuffle, "steps", self.epoch, number)
            steps[:full] = [steps[order[place]] for place in range(full)]
        return [self._share(rows) for rows in steps]

    def check_steps(self, steps: int, rows: int) -> None:
        if not steps:
            raise InputError(
                f"drop_last leaves nothing: there are {rows:,} rows, and a step takes "
                f"{self.step_rows:,}. Leave drop_last out, or lower batch_size."
            )
        if self.start > steps:
            raise InputError(
                f"start is {self.start:,}, and there are only {steps:,} steps. Count start from "
                "the beginning of this epoch, or give steps= to go on through more epochs."
            )

    def _share(self, rows: Sequence[_Row]) -> Sequence[_Row]:
        each, extra = divmod(len(rows), self.world_size)
        first = self.rank * each + min(self.rank, extra)
        return rows[first : first + each + (self.rank < extra)]
