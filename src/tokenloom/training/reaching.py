"""Merges that make one token of each entry, which is a term as the vocabulary spells it.

They run after all others, so they only join what those leave, and a word that is one token stays
so. No engine needs `ignore_merges` for them, and ranks or scores in id order say the same.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import structs

from tokenloom.errors import InputError
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec import Spec, models
from tokenloom.tokenizer.spec.vocabulary import byte_fallback_ids
from tokenloom.training.merging import Merge, merges_from, with_merges

_Pair = tuple[int, int]


def missing_characters(model: models.BPE, entries: Sequence[str]) -> list[str]:
    """The tokens that the model must gain before merges can make the entries."""
    prefix = model.continuing_prefix
    forms = {prefix * (at > 0) + c for entry in entries for at, c in enumerate(entry)}
    return sorted(forms.difference(model.tokens))


def merges_to(
    entries: Sequence[str], model: models.BPE, spec: Spec, *, straddling: bool = False
) -> list[Merge]:
    """For a model that has the entries' characters, and the added tokens of `spec`."""
    if not entries:
        return []
    model = structs.replace(model, ignore_merges=False)
    pairs = _EntryPairs(entries, model)
    # A pair that is left can spell an old token only if merging never makes that token.
    reserved = {model.unk_id, *byte_fallback_ids(model), *(t.id for t in spec.added_tokens)}
    unused = [token for i, token in enumerate(model.tokens) if token and i not in reserved]
    old_pairs, merges = set(model.merges), []
    whole_characters = spec.is_byte_level and not straddling
    for merge in merges_from(pairs, model, unused=unused, whole_characters=whole_characters):
        merges.append(merge)
        if merge.product < len(model.tokens) and pairs.any_of(old_pairs):
            # The old token has woken an old merge, so the entries have to be encoded afresh.
            return merges + merges_to(entries, with_merges(model, merges), spec)
    if whole_characters and any(len(word) > 1 for word in pairs.words):
        # An old token with parts of two characters can leave no other way to an entry.
        return merges + merges_to(entries, with_merges(model, merges), spec, straddling=True)
    for entry, word in zip(entries, pairs.words, strict=True):
        if len(word) > 1:
            raise InputError(
                f"The term {entry!r:.80} cannot be one token: its merges would spell a special "
                "token, a byte's token or a marker. Leave it out."
            )
    return merges


def merges_for_sizes(
    found: Iterator[Merge],
    start: models.BPE,
    sizes: Sequence[int],
    entries: Sequence[str],
    spec: Spec,
) -> Iterator[list[Merge]]:
    """For each size, a corpus's merges and then the entries', to exactly that many tokens.

    The corpus goes first since its pieces serve the entries too, whereas theirs would spoil its
    choices. Fewer tokens come only if `found` runs out.
    """
    learned: list[Merge] = []
    # The size of the vocabulary after each number of those.
    reached = [len(start.tokens)]

    def learn(size: int) -> int:
        while reached[-1] < size and (merge := next(found, None)):
            learned.append(merge)
            reached.append(max(reached[-1], merge.product + 1))
        return reached.index(min(size, reached[-1]))

    def ended(kept: int) -> tuple[list[Merge], int]:
        last = merges_to(entries, with_merges(start, learned[:kept]), spec) if entries else []
        return learned[:kept] + last, max([reached[kept], *(m.product + 1 for m in last)])

    alone = ended(0)
    for size in sizes:
        kept, (merges, total) = 0, alone
        # The more the corpus has merged, the less the entries need, which leaves it more room.
        while total < size and (more := learn(reached[kept] + size - total)) > kept:
            merges, total = ended(kept := more)
        # Now and then they need more, as a merge takes apart what several of them shared.
        while total > size and kept:
            merges, total = ended(kept := max(kept - (total - size), 0))
        if total < size:
            # A later pair of tokens that were kept is still a pair after the entries' merges.
            made, merges = {merge.token for merge in merges}, list(merges)
            for merge in learned[kept : learn(size)]:
                is_new = merge.product >= reached[kept] and merge.token not in made
                if total < size and is_new and max(merge.left, merge.right) < reached[kept]:
                    merges.append(structs.replace(merge, product=total))
                    total += 1
        yield merges


class _EntryPairs:
    """The pairs that are left in the entries, in the order that is best to join them."""

    def __init__(self, entries: Sequence[str], model: models.BPE) -> None:
        batch = Tokenizer(Spec(model)).encode_batch(entries, threads=1)
        self.words: list[list[int]] = [[] for _ in entries]
        self._tokens = {i: token or "" for i, token in enumerate(model.tokens)}
        self._cut = len(model.continuing_prefix)
        self._unwanted = set(model.tokens).difference(entries)
        self._rows: dict[_Pair, set[int]] = defaultdict(set)
        self._counts: Counter[_Pair] = Counter()
        self._queue: list[tuple[bool, bool, int, int, str, _Pair]] = []
        self._skipped: set[_Pair] = set()
        self._respell({row: batch[row].tolist() for row in range(len(entries))})

    def best(self) -> tuple[int, int, int] | None:
        while self._queue:
            _, _, negated, _, _, pair = self._queue[0]
            if self._counts[pair] == -negated and pair not in self._skipped:
                return *pair, -negated
            heapq.heappop(self._queue)
        return None

    def merge(self, left: int, right: int, product: int, /) -> None:
        self._tokens[product] = self._spelled(left, right)
        words: dict[int, list[int]] = {}
        for row in self._rows.pop((left, right)):
            word = words.setdefault(row, [])
            for token in self.words[row]:
                if token == right and word[-1:] == [left]:
                    word[-1] = product
                else:
                    word.append(token)
        self._respell(words)

    def skip(self, left: int, right: int, /) -> None:
        self._skipped.add((left, right))

    def any_of(self, pairs: set[_Pair]) -> bool:
        return not pairs.isdisjoint(+self._counts)

    def _spelled(self, left: int, right: int) -> str:
        return self._tokens[left] + self._tokens[right][self._cut :]

    def _respell(self, words: dict[int, list[int]]) -> None:
        changes: Counter[_Pair] = Counter()
        for row, word in words.items():
            changes.subtract(pairwise(self.words[row]))
            changes.update(pairwise(word))
            self.words[row] = word
            for pair in pairwise(word):
                self._rows[pair].add(row)
        self._counts.update(changes)
        for pair, change in changes.items():
            if change and (count := self._counts[pair]):
                token = self._spelled(*pair)
                # Last come old entries that would wake, and digits, which would respell numbers.
                # A shared pair saves tokens, and a long one is rare in other words.
                order = token in self._unwanted, token.isdigit(), -count, -len(token)
                heapq.heappush(self._queue, (*order, token, pair))
