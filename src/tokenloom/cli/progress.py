"""Progress bars on stderr, one for each stage, and only on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenloom.pipeline import Progress

_STAGES_NOT_IN_BYTES = {"merging", "pruning", "searching"}


@contextmanager
def progress_bars() -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, progress.TaskID] = {}

    def report(stage: str, done: int, total: int | None) -> None:
        amount = _amount(stage, done, total)
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total, amount=amount)
        bars.update(tasks[stage], completed=done, total=total, amount=amount)

    with bars:
        yield report


def _amount(stage: str, done: int, total: int | None) -> str:
    if stage == "fitting":
        return f"{done}%"
    numbers = [done] if total is None else [done, total]
    if stage in _STAGES_NOT_IN_BYTES:
        return " of ".join(f"{number:,}" for number in numbers)
    return " of ".join(f"{number / 1e6:,.1f}" for number in numbers) + " MB"
