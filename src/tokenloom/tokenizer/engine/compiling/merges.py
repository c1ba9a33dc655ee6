"""BPE's merges as rows of numbers, and what can be known from them in advance."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenloom import _kernel, unicode
from tokenloom.tokenizer.engine.compiling import pre_tokenizing
from tokenloom.tokenizer.engine.compiling.packing import Section, among, joined, sizes_of
from tokenloom.tokenizer.engine.compiling.pre_tokenizing import ALONE, MARKER, RUN, Stage
from tokenloom.tokenizer.spec import models
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER

LEFT, RIGHT, RANK, PRODUCT = range(4)
Rows = NDArray[np.uint32]
Tokens = Sequence[bytes | None]


def as_rows(merges: Sequence[tuple[int, int, int, int]]) -> Rows:
    return np.array(merges, np.uint32).reshape(-1, 4)


def listed_merges(model: models.BPE) -> Rows:
    return np.frombuffer(model.merge_rows[0], np.uint32).reshape(len(model.merges), 4)


def pair_table(rows: Rows) -> Section:
    return _kernel.build_pair_table(np.ascontiguousarray(rows))


def edge_bytes(tokens: Tokens) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Each token's first byte, and each token's last."""
    data, bounds = joined(tokens)
    padded, spelled = np.frombuffer(data + b"\0", np.uint8), bounds[1:] > bounds[:-1]
    return padded[bounds[:-1]] * spelled, padded[bounds[1:] - spelled] * spelled


def reachable(rows: Rows, tokens: Tokens) -> Rows:
    """The merges whose parts can occur in text."""
    spelled = sizes_of(tokens) > 0
    return rows.compress(spelled[rows[:, LEFT]] & spelled[rows[:, RIGHT]], axis=0)


def merging(rows: Rows, size: int) -> NDArray[np.bool_]:
    """Whether each id below `size` is a part of some merge."""
    parts = np.zeros(size, np.bool_)
    parts[rows[:, LEFT]] = parts[rows[:, RIGHT]] = True
    return parts


def safe_cuts(rows: Rows, tokens: Tokens, alphabet: dict[int, int], lone_unknowns: bool) -> Stage:
    """Cuts a long word near its natural joints, wherever no merge could cross.

    With `lone_unknowns`, what a character outside the alphabet gets is free of its neighbours.
    """
    rows = reachable(rows, tokens)
    first, last = edge_bytes(tokens)
    bridges = np.zeros((256, 256), np.uint8)
    bridges[first[rows[:, RIGHT]], last[rows[:, LEFT]]] = 1
    is_part = merging(rows, len(tokens))
    classes = np.full(unicode.CODE_POINTS, RUN, np.uint8)
    for kind, names in enumerate((["L", "M"], ["N"], ["space"]), RUN + 1):
        for name in names:
            classes[unicode.members(name)] = kind
    classes[[code for code, token_id in alphabet.items() if not is_part[token_id]]] = ALONE
    classes[[ord(" "), ord(SPACE_MARKER)]] = MARKER
    classes[~among(alphabet)] = ALONE if lone_unknowns else RUN + 4
    tables = pre_tokenizing.run_tables(classes) | {"bridges": bridges}
    return Stage(tables, "bit masks, wherever no merge can cross", yields_words=True)
