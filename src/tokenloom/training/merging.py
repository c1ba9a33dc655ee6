"""The loop of BPE training: take the best pair, if its product is allowed, and merge it."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec import structs

from tokenloom.pipeline import Progress
from tokenloom.tokenizer.spec import models

# Called with the two tokens of each merge, and their count.
Trace = Callable[[str, str, int], None]
# The byte-fallback decoder would take such a token for a byte.
LIKE_A_BYTE = re.compile(r"<0x..>", re.DOTALL)


class PairSource(Protocol):
    def best(self) -> tuple[int, int, int] | None: ...
    def merge(self, left: int, right: int, product: int, /) -> None: ...
    def skip(self, left: int, right: int, /) -> None: ...


@dataclass(frozen=True)
class Merge:
    left: int
    right: int
    product: int
    token: str
    count: int


def with_merges(model: models.BPE, merges: Sequence[Merge]) -> models.BPE:
    tokens = list(model.tokens)
    for merge in merges:
        tokens[merge.product : merge.product + 1] = [merge.token]
    pairs = ((merge.left, merge.right) for merge in merges)
    return structs.replace(model, tokens=tuple(tokens), merges=(*model.merges, *pairs))


def reported(merges: Iterator[Merge], most: int, progress: Progress) -> Iterator[Merge]:
    for done, merge in enumerate(merges):
        if done % 256 == 0 and done < most:
            progress("merging", done, most)
        yield merge


def merges_from(
    pairs: PairSource,
    start: models.BPE,
    *,
    max_length: int | None = None,
    unused: Collection[str] = (),
) -> Iterator[Merge]:
    """Carry on from `start` until no pair is left.

    A merge that spells a token of `start` is passed over, unless that token is `unused` by any
    word; then it takes its id.
    """
    tokens = [token or "" for token in start.tokens]
    ids = {token: i for i, token in enumerate(tokens)}
    prefix, suffix, free = start.continuing_prefix, start.end_suffix, set(unused)
    while best := pairs.best():
        left, right, count = best
        token = tokens[left] + tokens[right][len(prefix) :]
        text = token.removeprefix(prefix).removesuffix(suffix)
        if (
            (token in ids and token not in free)
            or (max_length is not None and len(text) > max_length)
            # The word's own text must not pass for a marker.
            or (prefix and token.startswith(prefix) != tokens[left].startswith(prefix))
            or (
                suffix
                and (suffix in text or token.endswith(suffix) != tokens[right].endswith(suffix))
            )
            or (start.byte_fallback and LIKE_A_BYTE.fullmatch(token))
        ):
            pairs.skip(left, right)
            continue
        free.discard(token)
        product = ids.setdefault(token, len(tokens))
        if product == len(tokens):
            tokens.append(token)
        pairs.merge(left, right, product)
        yield Merge(left, right, product, token, count)
