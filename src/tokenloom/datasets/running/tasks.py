"""How tasks are run: the interface that every executor has, and the local one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

Argument = TypeVar("Argument")
Result = TypeVar("Result")


class RunTasks(Protocol):
    """Gives `function(argument)` for each argument, in order, with only a few in flight.

    A task may run on another machine and more than once, so the function is a top-level one,
    its argument and result can be pickled, and running it again leaves the same files.
    """

    def __call__(
        self, function: Callable[[Argument], Result], arguments: Iterable[Argument], /
    ) -> Iterator[Result]: ...


def on_threads(threads: int) -> RunTasks:
    def run_tasks(
        function: Callable[[Argument], Result], arguments: Iterable[Argument], /
    ) -> Iterator[Result]:
        pool = ThreadPoolExecutor(threads, "tokenloom-task")
        begun: deque[Future[Result]] = deque()
        try:
            for argument in arguments:
                begun.append(pool.submit(function, argument))
                if len(begun) > 4 * threads:
                    yield begun.popleft().result()
            while begun:
                yield begun.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    return run_tasks
