"""Writing shards' ids while later sections are still encoded, so that the disk never idles."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from queue import SimpleQueue

from tokenloom.datasets.options import Writing
from tokenloom.datasets.parts import PartInfo
from tokenloom.datasets.planning import Choice, Planner, Stretch, StretchReader
from tokenloom.datasets.sharding import Files, ids_receipt, write_ids
from tokenloom.io import Location
from tokenloom.pipeline.checkpoints import keep


class HeadStart:
    """One thread that follows the parts in corpus order. Assembly writes what it has not begun.

    Shards are planned from the front, so those of the first parts are those of the whole corpus.
    """

    def __init__(self, work: Location, target: Location, writing: Writing) -> None:
        self._work, self._target, self._writing = work, target, writing
        self._planner = Planner(work, writing.most_in_a_shard)
        # None follows the last part.
        self._parts: SimpleQueue[PartInfo | None] = SimpleQueue()
        self._thread = ThreadPoolExecutor(1, "tokenloom-writer")
        self._written: Future[dict[str, Files]] | None = None
        self._lock = threading.Lock()
        self._begun = 0
        self._has_all = self._is_closed = False

    def add(self, parts: Sequence[PartInfo]) -> None:
        for part in parts:
            self._parts.put(part)
        if parts and not self._written:
            self._begun = 1
            self._written = self._thread.submit(self._write, parts[0].masked)
        if self._written and self._written.done():
            # It can only have failed, as on a full disk, and encoding on would be in vain.
            self._written.result()

    def stop(self) -> int:
        """Says that no part follows. Gives how many shards it has begun, and will finish."""
        with self._lock:
            self._has_all = True
        self._parts.put(None)
        return self._begun

    def files(self) -> dict[str, Files]:
        """Waits for those shards, after `stop`."""
        return self._written.result() if self._written else {}

    def close(self) -> None:
        """Gives up an unfinished shard."""
        self._is_closed = True
        self.stop()
        self._thread.shutdown()

    def _write(self, masked: bool) -> dict[str, Files]:
        reader, plans = StretchReader(self._work, {}), self._planner.plans
        written: dict[str, Files] = {}
        while (number := len(written)) < self._begun:
            stem = self._writing.stem(number, held_out=False)
            written[stem] = write_ids(self._target, stem, self._stretches(number), reader, masked)
            keep(self._work, ids_receipt(stem, plans[number]), written[stem])
            with self._lock:
                self._begun += not self._has_all
        return written

    def _stretches(self, number: int) -> Iterator[Stretch]:
        plans, taken = self._planner.plans, 0
        while not self._is_closed:
            if taken < len(plans[number].stretches):
                yield plans[number].stretches[taken]
                taken += 1
            elif number + 1 < len(plans):
                return
            elif (part := self._parts.get()) is not None:
                self._planner.add(Choice(part))
            elif not self._is_closed:
                return
        raise CancelledError
