"""The loop of BPE training: take the best pair, if its product is allowed, and merge it."""

import codecs
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct, structs

from tokenloom import _kernel
from tokenloom.pipeline import Progress
from tokenloom.tokenizer.spec import models
from tokenloom.tokenizer.spec.byte_level import from_byte_level

# Called with the two tokens of each merge, and their count.
Trace = Callable[[str, str, int], None]
# The byte-fallback decoder would take such a token for a byte.
LIKE_A_BYTE = re.compile(r"<0x..>", re.DOTALL)
# The kernel makes up to this many merges in a call, without the GIL.
_RUN = 2048


class PairSource(Protocol):
    def best(self) -> tuple[int, int, int] | None: ...
    def merge(self, left: int, right: int, product: int, /) -> None: ...
    def skip(self, left: int, right: int, /) -> None: ...


class Merge(Struct, frozen=True, gc=False):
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


def reported(
    merges: Iterator[Merge], most: int, progress: Progress, stage: str = "merging"
) -> Iterator[Merge]:
    for done, merge in enumerate(merges):
        if done % 256 == 0 and done < most:
            progress(stage, done, most)
        yield merge


def _is_whole(token: str) -> bool:
    """Whether a byte-level token is whole characters."""
    data = from_byte_level(token) or b""
    return data.decode(errors="ignore").encode() == data


def _straddles(token: str) -> bool:
    """Whether a byte-level token is neither whole characters nor the start of a single one."""
    data = from_byte_level(token) or b""
    try:
        _, whole = codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        return True
    return 0 < whole < len(data)


def _harmless(start: models.BPE) -> list[int]:
    """The characters of which no merge can spell a marker, a byte's token or a special token.

    Nor can it spell an earlier merge's token, since equal text is merged alike in every word.
    """
    prefix, suffix = start.continuing_prefix, start.end_suffix
    if any(marker and marker in start.tokens for marker in (prefix, suffix)):
        # The text holds a marker, so a merge with it can spell what two harmless tokens do later.
        return []
    texts = [(token or "").removeprefix(prefix).removesuffix(suffix) for token in start.tokens]
    # One character of each will do, and signs are rarer than letters.
    wary = {max(text, key=lambda c: (not c.isalnum(), c)) for text in texts if len(text) > 1}
    wary.update(prefix[:1], suffix[:1], ">" * start.byte_fallback)
    return [i for i, text in enumerate(texts) if len(text) == 1 and text not in wary]


def merges_from(
    pairs: PairSource,
    start: models.BPE,
    *,
    max_length: int | None = None,
    unused: Collection[str] = (),
    afresh: bool = False,
    least_count: int = 1,
    unwanted: Callable[[str], bool] | None = None,
    whole_characters: bool = False,
) -> Iterator[Merge]:
    """Carry on from `start` until no pair of `least_count` is left.

    A merge that spells a token of `start` is passed over, unless that token is `unused` by any
    word; then it takes its id. With `afresh`, the words start as single characters. With
    `whole_characters`, tokens are byte-level, and a merge builds one character from the left or
    gives whole ones.
    """
    tokens = [token or "" for token in start.tokens]
    ids = {token: i for i, token in enumerate(tokens)}
    prefix, suffix, free = start.continuing_prefix, start.end_suffix, set(unused)
    trainer = pairs if afresh and isinstance(pairs, _kernel.BpeTrainer) else None
    harmless = {tokens[i] for i in _harmless(start)} if trainer else set()

    def trust(candidates: Iterable[int]) -> None:
        # Whole characters join into whole characters, so the kernel needs no rule of its own.
        if trainer:
            trainer.trust([i for i in candidates if not whole_characters or _is_whole(tokens[i])])

    trust(ids[token] for token in harmless)
    longest = min(max_length or 2**31, 2**31)
    while True:
        for left, right, count in trainer.run(len(tokens), _RUN, longest) if trainer else ():
            if count < least_count:
                return
            token = tokens[left] + tokens[right][len(prefix) :]
            ids[token] = product = len(tokens)
            tokens.append(token)
            yield Merge(left, right, product, token, count)
        if not (best := pairs.best()) or best[2] < least_count:
            return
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
            or (unwanted and unwanted(token))
            or (whole_characters and _straddles(text))
        ):
            pairs.skip(left, right)
            continue
        free.discard(token)
        product = ids.setdefault(token, len(tokens))
        if product == len(tokens):
            tokens.append(token)
        pairs.merge(left, right, product)
        if whole_characters and harmless.issuperset(token):
            trust([product])
        yield Merge(left, right, product, token, count)
