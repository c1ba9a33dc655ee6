"""Tables that depend on no vocabulary and that many tokenizers share, which ship ready-made.

scripts/generate_prebuilt_tables.py chooses and writes them, and a test holds that they are current.
"""

import functools
import os
import zlib
from collections.abc import Callable, Hashable

import msgspec

from tokenloom.tokenizer.engine.compiling.packing import Section

_PATH = os.path.join(os.path.dirname(__file__), "prebuilt.msgpack")


class Archive(msgspec.Struct):
    # By call, the flat tables. Each is a number, or a list that holds its place among the arrays.
    calls: dict[str, dict[str, int | tuple[int]]] = {}
    # Each one's size, and its compressed bytes.
    arrays: list[tuple[int, bytes]] = []


def call_name(make: Callable[..., Section], arguments: tuple[Hashable, ...]) -> str:
    return f"{make.__name__}{arguments}"


def prebuilt(make: Callable[..., Section]) -> Callable[..., Section]:
    """Gives the stored tables, already flat, where there are any for the arguments."""

    @functools.lru_cache(maxsize=16)
    @functools.wraps(make)
    def get(*arguments: Hashable) -> Section:
        if (stored := _archive().calls.get(call_name(make, arguments))) is None:
            return make(*arguments)
        return {name: v if isinstance(v, int) else _array(*v) for name, v in stored.items()}

    return get


@functools.cache
def _archive() -> Archive:
    with open(_PATH, "rb") as file:
        return msgspec.msgpack.decode(file.read(), type=Archive)


@functools.cache
def _array(place: int) -> bytes:
    size, data = _archive().arrays[place]
    return zlib.decompress(data, bufsize=size)
