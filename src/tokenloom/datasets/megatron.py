"""Megatron's .idx file, which says where each sequence lies in the bare ids of a .bin file."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.datasets.manifest import DType

# A sequence's length is a signed 32-bit number.
MAX_SEQUENCE_TOKENS = 2**31 - 1

_HEADER = struct.Struct("<9sQBQQ")
_DTYPE_CODES = {"uint16": 8, "int32": 4}


def dtype_for(vocab_size: int) -> DType:
    return "uint16" if vocab_size <= 1 << 16 else "int32"


def stored_type(dtype: DType) -> np.dtype[Any]:
    return np.dtype(dtype).newbyteorder("<")


def header(dtype: DType, sequences: int) -> bytes:
    return _HEADER.pack(b"MMIDIDX", 1, _DTYPE_CODES[dtype], sequences, sequences + 1)


def index_parts(dtype: DType, lengths: NDArray[np.int32]) -> Iterator[bytes]:
    """The file's consecutive parts. Each sequence is a document of its own."""
    yield header(dtype, len(lengths))
    yield lengths.astype("<i4").tobytes()
    starts = np.cumsum(lengths, dtype=np.int64) - lengths
    yield (starts * stored_type(dtype).itemsize).astype("<i8").tobytes()
    yield np.arange(len(lengths) + 1, dtype="<i8").tobytes()


def index_size(sequences: int) -> int:
    return _HEADER.size + 20 * sequences + 8


def read_index(
    data: NDArray[np.uint8], sequences: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Views of the sequences' lengths in tokens, and of their starts in bytes."""
    lengths = np.frombuffer(data, "<i4", sequences, _HEADER.size)
    return lengths, np.frombuffer(data, "<i8", sequences, _HEADER.size + lengths.nbytes)
