"""The layouts that the kernel's tables share."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom import _kernel
from tokenloom.unicode import CODE_POINTS

NONE = 0xFFFFFFFF
_BLOCKS = CODE_POINTS // 64

# Numbers, bytes, text, arrays, and sections or lists of sections within.
Section = dict[str, Any]


def flatten(section: Mapping[str, Any], path: str = "") -> dict[str, bytes | int]:
    """Dotted names for the numbers and bytes that the kernel takes."""
    flat: dict[str, bytes | int] = {}
    for name, value in section.items():
        if isinstance(value, list):
            value = {str(number): item for number, item in enumerate(value)}
        if isinstance(value, dict):
            flat |= flatten(value, f"{path}{name}.")
        elif isinstance(value, np.ndarray):
            flat[path + name] = value.tobytes()
        elif isinstance(value, str):
            flat[path + name] = value.encode()
        else:
            flat[path + name] = value if isinstance(value, bytes) else int(value)
    return flat


def words(numbers: Iterable[int | None]) -> NDArray[np.uint32]:
    return np.array([NONE if number is None else number for number in numbers], np.uint32)


def code_table(values: NDArray[Any]) -> Section:
    """A value for each code point, with equal blocks of 64 stored once."""
    rows = np.ascontiguousarray(values).view(np.uint64).reshape(-1, 8 * values.itemsize)
    # Most blocks repeat the one before, so only the first of each run is looked up.
    changed = np.flatnonzero(rows[1:] != rows[:-1]) // rows.shape[1] + 1
    starts = np.append(0, changed[np.diff(changed, prepend=0) > 0])
    return _runs_of_blocks(starts, rows[starts])


def sparse_table(values: Mapping[int, int], default: int, dtype: type[np.integer[Any]]) -> Section:
    """As `code_table`, where most code points have the `default`."""
    codes = np.fromiter(values, np.intp, len(values))
    return scattered_table(codes, np.fromiter(values.values(), dtype, len(values)), default)


def scattered_table(codes: NDArray[np.intp], values: NDArray[Any], default: int) -> Section:
    """As `sparse_table`, from arrays."""
    blocks = codes >> 6
    starts_run = np.zeros(_BLOCKS + 1, np.bool_)
    starts_run[0] = starts_run[blocks] = starts_run[1:][blocks] = True
    starts = np.flatnonzero(starts_run[:-1])
    rows = np.full((len(starts), 64), default, values.dtype)
    rows[(np.cumsum(starts_run) - 1)[blocks], codes & 63] = values
    return _runs_of_blocks(starts, rows)


def _runs_of_blocks(starts: NDArray[Any], rows: NDArray[Any]) -> Section:
    numbers: dict[bytes, int] = {}
    whole_rows = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
    firsts = [numbers.setdefault(row, len(numbers)) for row in whole_rows]
    blocks = np.repeat(np.array(firsts, np.uint16), np.diff(starts, append=_BLOCKS))
    return {"blocks": blocks, "values": b"".join(numbers)}


def class_table(classes: NDArray[Any]) -> Section:
    """A class below 16 for each code point, for the vector classifier."""
    beyond = classes[128:]
    shared = int(beyond[0]) if (beyond == beyond[0]).all() else NONE
    return code_table(classes.astype(np.uint8, copy=False)) | {"beyond_ascii": shared}


def among(codes: Iterable[int]) -> NDArray[np.bool_]:
    members = np.zeros(CODE_POINTS, np.bool_)
    members[list(codes)] = True
    return members


def trie(keys: Iterable[str | bytes | None]) -> bytes:
    """Maps each key to its position."""
    return _kernel.build_trie(keys)


def joined(strings: Iterable[str | bytes | None]) -> tuple[bytes, NDArray[np.uint32]]:
    """Their bytes end to end, and where each starts, followed by the end."""
    data, bounds = _kernel.join(strings)
    return data, np.frombuffer(bounds, np.uint32)


def sizes_of(strings: Iterable[str | bytes | None]) -> NDArray[np.uint32]:
    return np.diff(joined(strings)[1])


def heads(strings: Iterable[str | bytes | None]) -> NDArray[np.uint8]:
    """A row for each: its first 15 bytes, padded, and then its size, or 16 if that is more."""
    return np.frombuffer(bytearray(_kernel.heads(strings)), np.uint8).reshape(-1, 16)
