"""Parts a byte-level BPE's merges into those inside words, and the later ones that cross them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tokenloom.tokenizer.engine.compiling import merges
from tokenloom.tokenizer.engine.compiling.merges import LEFT, PRODUCT, RANK, RIGHT, Rows, Tokens
from tokenloom.tokenizer.engine.compiling.packing import Section, sizes_of


def first_crossing(rows: Rows, tokens: Tokens) -> int | None:
    """The first row that joins a word to the space after it."""
    first, last = merges.edge_bytes(tokens)
    before_space = (first[rows[:, RIGHT]] == ord(" ")) & (last[rows[:, LEFT]] > ord(" "))
    for number in np.flatnonzero(before_space).tolist():
        if not (tokens[rows[number, LEFT]] or b"").decode(errors="replace")[-1].isspace():
            return int(number)
    return None


def two_steps(
    rows: Rows, cut: int, tokens: Tokens, size: int, early_model: Callable[[Rows], Section]
) -> Section:
    """For a model of `size` ids whose late merges start at the row `cut`.

    Empty unless each token is made in one way, and before any merge takes it.
    """
    made = np.zeros(size, np.uint32)
    made[rows[:, PRODUCT]] = rows[:, RANK] + 1
    latest_part = np.maximum(made[rows[:, LEFT]], made[rows[:, RIGHT]])
    if np.count_nonzero(made) < len(rows) or (latest_part > rows[:, RANK]).any():
        return {}
    early, late = rows[:cut], rows[cut:]
    first, last = merges.edge_bytes(tokens)
    parts = np.ones((256, 256), np.uint8)
    parts[last[early[:, LEFT]], first[early[:, RIGHT]]] = parts[:, 0x80:0xC0] = 0
    ends, starts = _outermost(late, RIGHT, size), _outermost(late, LEFT, size)
    return {
        "early": early_model(early),
        "late": merges.pair_table(late),
        "parts": parts,
        "sizes": np.pad(sizes_of(tokens), (0, size - len(tokens))),
        "joinable": np.column_stack([ends[late[:, LEFT]], starts[late[:, RIGHT]]]),
    }


def _outermost(late: Rows, side: int, size: int) -> NDArray[np.uint32]:
    """For each token, the early token at that side of it."""
    outer = np.arange(size, dtype=np.uint32)
    outer[late[:, PRODUCT]] = late[:, side]
    while ((further := outer[outer]) != outer).any():
        outer = further
    return outer
