"""How tasks are run: the interface that every executor has, and the local one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Protocol, TypeVar

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_TASKS_PER_THREAD = 16
_WAKE_SECONDS = 0.1


class RunTasks(Protocol):
    """Gives `function(argument)` for each argument, in order, with only a few in flight.

    A task may run on another machine and more than once, so the function is a top-level one,
    its argument and result can be pickled, and running it again leaves the same files.
    """

    def __call__(
        self, function: Callable[[Argument], Result], arguments: Iterable[Argument], /
    ) -> Generator[Result]: ...


def on_threads(
    threads: int,
    *,
    waiting: Callable[[], None] = lambda: None,
    stop: Callable[[], None] = lambda: None,
) -> RunTasks:
    """The caller's thread calls `waiting` now and then, and `stop` if it gives up."""

    def result(future: Future[Result]) -> Result:
        while not wait([future], _WAKE_SECONDS).done:
            waiting()
        return future.result()

    def run_tasks(
        function: Callable[[Argument], Result], arguments: Iterable[Argument], /
    ) -> Generator[Result]:
        pool = ThreadPoolExecutor(threads, "tokenloom-task")
        begun: deque[Future[Result]] = deque()
        try:
            for argument in arguments:
                begun.append(pool.submit(function, argument))
                if len(begun) > _TASKS_PER_THREAD * threads:
                    yield result(begun.popleft())
            while begun:
                yield result(begun.popleft())
        except BaseException:
            stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    return run_tasks
