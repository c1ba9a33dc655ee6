"""Notes in the work folder of steps that are done, so that a second run need not repeat them."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from tokenloom.storage import Folder

_Result = TypeVar("_Result")


def step_name(kind: str, *inputs: object) -> str:
    """Other inputs give another name, so that no step takes another's work for its own."""
    return f"{kind}-{hashlib.sha256(msgspec.msgpack.encode(inputs)).hexdigest()[:24]}"


def once(
    work: Folder,
    name: str,
    result_type: type[_Result],
    step: Callable[[], _Result],
    still_holds: Callable[[_Result], bool] = lambda result: True,
) -> _Result:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        result = msgspec.msgpack.decode(work.read(f"{name}.done"), type=result_type)
        if still_holds(result):
            return result
    result = step()
    work.write(f"{name}.done", msgspec.msgpack.encode(result))
    return result
