"""Keeps large requests off the event loop, and their bytes within a limit."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tokenloom.service.refusal import Refusal

T = TypeVar("T")

# Each lane takes bodies up to its size, so a request never queues behind a far larger one.
_LANE_BYTES = (32 << 10, 512 << 10, float("inf"))


class Workload:
    """For the event loop's thread only."""

    def __init__(self, most_bytes: int, most_waiting: int) -> None:
        self._most_bytes, self._most_waiting = most_bytes, most_waiting
        self.held_bytes = self._waiting = 0
        self._lanes = [(most, ThreadPoolExecutor(1, "lane")) for most in _LANE_BYTES]

    def check_room(self, size: int) -> None:
        if self.held_bytes + size > self._most_bytes:
            raise _overloaded()

    async def run(self, size: int, work: Callable[[], T]) -> T:
        # Work outlives a client that has left, so the limit on connections does not bound it.
        if self._waiting >= self._most_waiting:
            raise _overloaded()
        lane = next(lane for most, lane in self._lanes if size <= most)
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(lane, work)
        finally:
            self._waiting -= 1


def _overloaded() -> Refusal:
    message = "The server is busy with other large requests. Try again shortly."
    return Refusal(503, "overloaded", message, headers={"Retry-After": "1"})
