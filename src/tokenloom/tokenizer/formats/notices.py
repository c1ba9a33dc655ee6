"""Warnings about a tokenizer's files, which a start from the cache must give again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_noted: ContextVar[list[str]] = ContextVar("noted")


def warn(message: str) -> None:
    import logging

    _noted.get([]).append(message)
    logging.getLogger("tokenloom").warning("%s", message)


@contextmanager
def noted() -> Iterator[list[str]]:
    """The warnings that this thread gives meanwhile."""
    messages: list[str] = []
    before = _noted.set(messages)
    try:
        yield messages
    finally:
        _noted.reset(before)
