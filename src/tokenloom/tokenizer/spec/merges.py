"""Questions about a BPE model's merges."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from tokenloom.tokenizer.spec import models

Pair = tuple[int, int]


def product_ids(model: models.BPE) -> list[int]:
    """What each merge makes."""
    tokens = [token or "" for token in model.tokens]
    ids, cut = {token: i for i, token in enumerate(tokens)}, len(model.continuing_prefix)
    return [ids[tokens[left] + tokens[right][cut:]] for left, right in model.merges]


def merged_to_a_pair(
    symbols: list[int], ranks: Mapping[Pair, int], products: Sequence[int]
) -> Pair | None:
    """The last two symbols that merging leaves, if it gets that far."""
    while len(symbols) > 2:
        found = [(ranks[pair], at) for at, pair in enumerate(pairwise(symbols)) if pair in ranks]
        if not found:
            return None
        rank, at = min(found)
        symbols[at : at + 2] = [products[rank]]
    return next(pairwise(symbols), None)
