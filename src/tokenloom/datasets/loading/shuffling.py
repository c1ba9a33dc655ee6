"""A seeded order of any number of rows, worked out one place at a time."""

import hashlib
import struct

_WORD = (1 << 64) - 1


class Order:
    """`order[place]` is the row at that place. Without a seed, each row stays in its own.

    A Feistel network permutes the numbers below a power of four, and a result that is too large
    goes through it again. Checkpoints rely on the order, so it uses no library's generator.
    """

    def __init__(self, size: int, seed: int | None, *purpose: int | str) -> None:
        self._size = size
        # Narrower halves leave too few round functions to mix well.
        self._half = max(3, ((size - 1).bit_length() + 1) // 2)
        digest = hashlib.blake2b(repr((seed, *purpose)).encode()).digest()
        self._keys: tuple[int, ...] = () if seed is None else struct.unpack("<8Q", digest)

    def __getitem__(self, place: int) -> int:
        if not 0 <= place < self._size:
            raise IndexError(place)
        half = self._half
        while True:
            left, right = divmod(place, 1 << half)
            for key in self._keys:
                mixed = (right ^ key) * 0xBF58476D1CE4E5B9 & _WORD
                mixed = (mixed ^ mixed >> 32) * 0x94D049BB133111EB & _WORD
                left, right = right, left ^ mixed >> 64 - half
            place = left << half | right
            if place < self._size:
                return place


def row_order(size: int, seed: int | None, epoch: int, *, source: int = 0, block: int = 0) -> Order:
    """One epoch's order of a mix's `source`, or of a corpus's `block`."""
    return Order(size, seed, "rows", epoch, source, block)
