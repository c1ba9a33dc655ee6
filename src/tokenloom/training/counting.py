"""Counts a corpus's words as it streams past, within a memory limit if there is one."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, groupby, islice
from numbers import Integral
from operator import attrgetter
from typing import Any

from msgspec import structs

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline import (
    Batch,
    CorpusLike,
    Executor,
    Log,
    Progress,
    Sink,
    as_corpus,
    run_sink,
)
from tokenloom.pipeline.documents import Origins, utf8_size
from tokenloom.pipeline.redaction.private import findings_in, shifted
from tokenloom.pipeline.redaction.quoting import Quoter
from tokenloom.pipeline.sink import Stretch, stretches
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.engine.compiling import compile_encoding
from tokenloom.tokenizer.engine.host_finder import find_matches
from tokenloom.tokenizer.spec import PostProcessor, Roles, Spec, models
from tokenloom.training.holding import Held, Reserve, distinct, set_aside
from tokenloom.training.withholding import Findings, public_texts, with_findings

Trainable = CorpusLike | Mapping[str, int]
# By a character's code, whether it follows another, and whether it ends its word.
Characters = Counter[tuple[int, bool, bool]]

# Under a limit: what Python, the reader and one batch of text take, besides the words.
_RESERVE = 300 * 10**6
# What a distinct word and each of its bytes may come to take, in counting and then in learning.
_COST_PER_WORD, _COST_PER_BYTE = 48, 56
# The same for a phrase's bytes, and the most that phrases take: about 100 MB of them are kept.
_COST_PER_PHRASE_BYTE, _PHRASE_BUDGET = 10, 1100 * 10**6
_LONGEST_WORD_UNDER_LIMIT = 256
_LONGEST_TEXT_UNDER_LIMIT = 1 << 22
_MOST_THREADS_UNDER_LIMIT = 2
NO_LIMIT = 2**31
# As a factor for `absorb`, which lets no count fall below 1.
_ONCE = 0
_LABEL = attrgetter("label")


@dataclass(frozen=True)
class Counted:
    """Words and bytes of text by label. Without labels, the only one is ""."""

    words: dict[str, _kernel.WordCounts]
    # For superwords. Of a large corpus, a sample with its counts scaled up.
    phrases: dict[str, _kernel.WordCounts]
    sizes: dict[str, int]
    documents: dict[str, int]
    # Of the texts that hold private values, if the model has an unknown token. A single character
    # tells nothing, and one that no other text has, such as @, would be unknown without these.
    characters: dict[str, Characters]
    # What tokenloom.json records about the corpus.
    record: dict[str, Any]
    # What it calls a label.
    shown: Callable[[str], str]
    # Nothing that is counted less often may become a token.
    least_count: int
    # Distinct texts that were kept from the counts, if that was asked for.
    held_out: list[Held]


def word_reader(spec: Spec) -> _kernel.WordReader:
    """Cuts text into the Spec's words, and spells a word with its model."""
    return _kernel.WordReader(compile_encoding(spec), find_matches)


def words_of(text: str, spec: Spec) -> list[bytes | int]:
    """As the pre-tokenizers alone cut it."""
    bare = Spec(models.WordLevel(("",), unk_id=0), splitters=spec.splitters)
    return _kernel.Engine(compile_encoding(bare), find_matches, 0).pieces(text, False)


def without_added_tokens(spec: Spec) -> Spec:
    """A special token's text in a corpus is text like any other."""
    return structs.replace(spec, added_tokens=(), framing=PostProcessor(), roles=Roles())


def count_words(
    corpus: Trainable,
    spec: Spec,
    *,
    executor: Executor,
    learn_private: bool,
    label: str | None = None,
    longest_word: int = NO_LIMIT,
    memory_mb: int | None = None,
    cost_factor: int = 1,
    hold_out: int = 0,
    phrases: Spec | None = None,
    min_documents: int = 1,
    progress: Progress | None = None,
) -> Counted:
    """Words as `spec` cuts them.

    With `hold_out`, a sample of the texts is set aside instead, if it comes to that many bytes.
    A learner that needs more memory than BPE does gives a `cost_factor`. Superwords need the
    text as `phrases` cuts it too.
    """
    budget = None if memory_mb is None else (memory_mb * 10**6 - _RESERVE) // cost_factor
    if budget is not None:
        longest_word = min(longest_word, _LONGEST_WORD_UNDER_LIMIT)
        executor = Executor(min(executor.threads, _MOST_THREADS_UNDER_LIMIT), executor.cluster)
        # Phrases wait beside the words' learner, and are then learned from alone.
        budget = budget * 3 // 4 if phrases else budget
    counter = _WordCounter(
        Tokenizer(spec),
        phrases,
        longest_word,
        budget,
        learn_private,
        hold_out > 0,
        min_documents > 1,
        label,
    )
    if isinstance(corpus, Mapping):
        quoter = Quoter()
        if label is not None:
            raise InputError("Word counts have no sources or fields to mix by. Give a corpus.")
        if min_documents > 1:
            raise InputError("Word counts have no documents. Leave out min_documents.")
        if phrases:
            raise InputError("Word counts do not say which words are neighbours. Give a corpus.")
        tally, record = _from_word_counts(corpus, counter, executor.threads)
    else:
        source = as_corpus(corpus)
        tally = run_sink(source, counter, executor, stage="counting", progress=progress)
        tally = counter.settled(tally, hold_out)
        if not tally.sizes.total():
            raise source.empty_error()
        quoter, record = source.quoter(), source.recorded_contents()
    record["bytes"] = sum(tally.sizes.values())
    if held := tally.reserve.texts:
        record["held_out_bytes"] = sum(utf8_size(each.text) for each in held)
        record["bytes"] += record["held_out_bytes"]
    if tally.withheld:
        record["withheld"] = dict(sorted(tally.withheld.items()))
    if budget is not None:
        record["dropped"] = {"words": tally.dropped_words, "bytes": tally.dropped_bytes}
    if min_documents > 1:
        record["rare_words"] = _drop_rare_words(tally, spec, min_documents)
    names = sorted(tally.words)
    return Counted(
        {name: tally.words[name] for name in names},
        dict(sorted(tally.phrases.items())),
        {name: tally.sizes[name] for name in names},
        dict(tally.documents),
        dict(sorted(tally.characters.items())),
        record,
        quoter.label,
        min_documents,
        distinct(held),
    )


def characters_of(groups: Iterable[_kernel.WordCounts], counted: Counted) -> Characters:
    """Those of the words, and those that only the texts with private values have."""
    public: Characters = Counter()
    for words in groups:
        for code, continues, finishes, count in words.characters():
            public[code, continues, finishes] += count
    return Counter({**sum(counted.characters.values(), Counter()), **public})


def withheld_hint(counted: Counted) -> str:
    """For the end of an error that says that the corpus is too small."""
    hints = {
        "withheld": " Its keys, addresses and private numbers count only with learn_private "
        "(--learn-private).",
        "rare_words": " A lower min_documents (--min-documents) lets more of its words count.",
    }
    return "".join(hint for key, hint in hints.items() if key in counted.record)


@dataclass
class _Tally:
    """By label."""

    words: dict[str, _kernel.WordCounts] = field(default_factory=dict)
    phrases: dict[str, _kernel.WordCounts] = field(default_factory=dict)
    sizes: Counter[str] = field(default_factory=Counter)
    documents: Counter[str] = field(default_factory=Counter)
    characters: dict[str, Characters] = field(default_factory=dict)
    # By kind.
    withheld: Counter[str] = field(default_factory=Counter)
    reserve: Reserve = field(default_factory=Reserve)
    dropped_words: int = 0
    dropped_bytes: int = 0
    # For each word of any label, how many documents hold it.
    frequencies: _kernel.WordCounts = field(default_factory=_kernel.WordCounts)
    # The words so far of a long document, which count once when it has ended.
    unfinished: _kernel.WordCounts = field(default_factory=_kernel.WordCounts)
    finishes: bool = False


@dataclass(frozen=True)
class _WordCounter(Sink[_Tally]):
    tok: Tokenizer
    phrases: Spec | None
    longest_word: int
    budget: int | None
    learn_private: bool
    hold_out: bool
    counts_documents: bool
    label: str | None

    takes_mixed = hashes_inputs = True
    # A tokenizer's record holds the hash of each whole file.
    cuts_files = False

    @property
    def is_large(self) -> bool:
        return self.budget is not None

    def empty(self) -> _Tally:
        return _Tally()

    def map(self, batch: Batch, log: Log) -> _Tally:
        found = findings_in(batch.texts) if self._finds_private else {}
        labels = batch.labels or [""] * len(batch)
        tally = self._tally(batch.texts, batch.sizes, labels, batch.origins, found, are_whole=True)
        tally.documents.update(labels)
        return tally

    def map_long(
        self, batch: Batch, chunks: Iterator[str], log: Log
    ) -> Iterator[Callable[[], _Tally]]:
        longest = None if self.budget is None else _LONGEST_TEXT_UNDER_LIMIT
        cut = stretches(batch, chunks, self.tok, longest)
        marked = with_findings(cut, longest) if self._finds_private else ((s, {}) for s in cut)
        label = batch.labels[0] if batch.labels else ""
        return (partial(self._map_stretch, s, label, batch.origins, found) for s, found in marked)

    def reduce(self, total: _Tally, later: _Tally) -> _Tally:
        for groups, more in ((total.words, later.words), (total.phrases, later.phrases)):
            for name, words in more.items():
                if groups.setdefault(name, words) is not words:
                    groups[name].absorb(words, 1)
                    words.clear()
        total.frequencies.absorb(later.frequencies, 1)
        total.unfinished.absorb(later.unfinished, 1)
        if later.finishes:
            total.frequencies.absorb(total.unfinished, _ONCE)
            total.unfinished.clear()
        for name, characters in later.characters.items():
            total.characters.setdefault(name, Counter()).update(characters)
        total.sizes.update(later.sizes)
        total.documents.update(later.documents)
        total.withheld.update(later.withheld)
        total.dropped_words += later.dropped_words
        total.dropped_bytes += later.dropped_bytes
        if surplus := total.reserve.add(later.reserve):
            return self.reduce(total, self._given_back(surplus))
        self._shrink(total)
        return total

    def settled(self, total: _Tally, least_held: int) -> _Tally:
        if surplus := total.reserve.settle(least_held):
            total = self.reduce(total, self._given_back(surplus))
        # The held text will be encoded too, and must not be lost for want of its characters.
        for label, group in groupby(sorted(total.reserve.texts, key=_LABEL), _LABEL):
            characters = self.characters_in(held.text for held in group)
            total.characters.setdefault(label, Counter()).update(characters)
        return total

    def words_in(
        self, texts: Iterable[str], times: Sequence[int] = (), threads: int = 1
    ) -> _kernel.WordCounts:
        words = _kernel.WordCounts()
        words.add(self._reader, tuple(texts), times, self.longest_word, threads)
        return words

    def characters_in(self, texts: Iterable[str]) -> Characters:
        if self.tok.spec.model.unk_id is None:
            return Counter()
        return Counter({row[:3]: row[3] for row in self.words_in(texts).characters()})

    @cached_property
    def _reader(self) -> _kernel.WordReader:
        return word_reader(self.tok.spec)

    @cached_property
    def _phrase_reader(self) -> _kernel.WordReader | None:
        return word_reader(self.phrases) if self.phrases else None

    @property
    def _finds_private(self) -> bool:
        """A report quotes held text, and must know what is private in it."""
        return self.hold_out or not self.learn_private

    def _map_stretch(
        self, stretch: Stretch, label: str, origins: Origins, found: Findings
    ) -> _Tally:
        parts = stretch.parts
        sizes = list(map(utf8_size, parts))
        sizes[-1] += stretch.size - sum(sizes)
        labels, origins = [label] * len(parts), origins.select([0] * len(parts))
        tally = self._tally(parts, sizes, labels, origins, found, are_whole=False)
        tally.frequencies, tally.unfinished = tally.unfinished, tally.frequencies
        tally.finishes = stretch.last
        tally.documents[label] += stretch.last
        return tally

    def _tally(
        self,
        texts: list[str],
        sizes: list[int],
        labels: list[str],
        origins: Origins,
        found: Findings,
        *,
        are_whole: bool,
    ) -> _Tally:
        if not self.hold_out:
            return self._count(texts, sizes, labels, found, {})
        reserve, left = set_aside(texts, sizes, labels, origins, found, are_whole=are_whole)
        tally = self._count(texts, sizes, labels, found, left)
        tally.reserve = reserve
        for held in reserve.texts:
            tally.sizes[held.label] -= utf8_size(held.text)
        return tally

    def _given_back(self, held: list[Held]) -> _Tally:
        tally = _Tally()
        for is_whole in (True, False):
            some = [each for each in held if each.is_whole == is_whole]
            texts, labels = [each.text for each in some], [each.label for each in some]
            found = {row: each.private for row, each in enumerate(some) if each.private}
            counted = self._count(texts, [*map(utf8_size, texts)], labels, found, {})
            if not is_whole:
                # A passage is no further document for its words.
                counted.frequencies.clear()
            tally = self.reduce(tally, counted)
        return tally

    def _count(
        self,
        texts: list[str],
        sizes: list[int],
        labels: list[str],
        found: Findings,
        left: Mapping[int, list[tuple[int, int]]],
    ) -> _Tally:
        """Of the rows in `left`, only those spans count."""
        tally, found = _Tally(), {} if self.learn_private else found
        groups: dict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(labels):
            groups[name].append(row)

        def parts_of(row: int) -> Iterator[str]:
            for start, end in left.get(row, [(0, len(texts[row]))]):
                findings = shifted(found.get(row, []), start, end)
                yield from public_texts(texts[row][start:end], findings, tally.withheld)

        for name, rows in groups.items():
            plain = [texts[row] for row in rows if row not in found and row not in left]
            private = [row for row in rows if row in found]
            parted = [list(parts_of(row)) for row in rows if row in found or row in left]
            public = tuple(chain(plain, *parted))
            tally.words[name] = self.words_in(public)
            if self._phrase_reader:
                tally.phrases[name] = _kernel.WordCounts()
                tally.phrases[name].add(self._phrase_reader, public, (), self.longest_word, 1)
            for document in chain(zip(plain), parted) if self.counts_documents else ():
                tally.frequencies.absorb(self.words_in(document), _ONCE)
            tally.characters[name] = self.characters_in(texts[row] for row in private)
            tally.sizes[name] = sum(map(sizes.__getitem__, rows))
        return tally

    def _shrink(self, tally: _Tally) -> None:
        """Words are dropped only as results are joined, so what stays is the same anywhere."""
        budget = min(self.budget or _PHRASE_BUDGET, _PHRASE_BUDGET)
        for phrases, share in _over_budget(tally.phrases, budget, _COST_PER_PHRASE_BYTE):
            phrases.thin(share, _COST_PER_WORD, _COST_PER_PHRASE_BYTE)
        if self.budget is None:
            return
        for words, share in _over_budget(tally.words, self.budget, _COST_PER_BYTE):
            before = len(words)
            tally.dropped_bytes += words.shrink(share, _COST_PER_WORD, _COST_PER_BYTE)
            tally.dropped_words += before - len(words)
        # Nothing is learned from these, so each word takes far less than it is charged.
        for each in (tally.frequencies, tally.unfinished):
            for words, share in _over_budget({"": each}, self.budget, _COST_PER_BYTE // 2):
                words.shrink(share, _COST_PER_WORD, _COST_PER_BYTE // 2)


def _over_budget(
    groups: Mapping[str, _kernel.WordCounts], budget: int, cost_per_byte: int
) -> Iterator[tuple[_kernel.WordCounts, int]]:
    """Each group that the caller must cut down, and to what cost."""

    def cost(name: str) -> int:
        return _COST_PER_WORD * len(groups[name]) + cost_per_byte * groups[name].distinct_bytes

    if sum(map(cost, groups)) <= budget:
        return
    # Small groups stay whole, and the others share what is left. A quarter stays free.
    left = budget * 3 // 4
    for done, name in enumerate(sorted(groups, key=lambda name: (cost(name), name))):
        if cost(name) > (share := left // (len(groups) - done)):
            yield groups[name], share
        left -= cost(name)


def _drop_rare_words(tally: _Tally, spec: Spec, min_documents: int) -> int:
    """Gives how many went. Their characters stay, where they would else be unknown.

    A rare word that no document repeats stays, since in Chinese or Thai most words are such, and
    their parts are common. Its count is then too low to earn a token.
    """
    dropped, kept = 0, _kernel.WordCounts()
    for name, words in tally.words.items():
        if spec.model.unk_id is not None:
            tally.characters[name].update({row[:3]: row[3] for row in words.characters()})
        dropped += len(words)
        words.drop_bursts(tally.frequencies, min_documents)
        dropped -= len(words)
        if tally.phrases:
            kept.absorb(words, 1)
    for phrases in tally.phrases.values():
        phrases.cut_at_unknown(word_reader(structs.replace(spec, normalizers=())), kept)
    return dropped


def _from_word_counts(
    counts: Mapping[str, int], counter: _WordCounter, threads: int
) -> tuple[_Tally, dict[str, Any]]:
    for word, count in counts.items():
        if not isinstance(word, str) or not isinstance(count, Integral) or count < 0:
            raise InputError(
                f"The word counts hold {word!r:.80}: {count!r:.40}. "
                "Give texts with whole numbers from 0 up."
            )
    rows = iter(sorted((without_surrogates(w), int(n)) for w, n in counts.items() if w and n))
    tally, digest, total = _Tally(), hashlib.sha256(), 0
    while batch := list(islice(rows, 100_000)):
        size = sum(utf8_size(word) * count for word, count in batch)
        if (total := total + size) >= 2**56:
            raise InputError("The word counts come to over 2**56 bytes. Divide them by a constant.")
        found = {} if counter.learn_private else findings_in([word for word, _ in batch])
        kept = [row for number, row in enumerate(batch) if number not in found]
        for number, findings in found.items():
            word, count = batch[number]
            kept += [(text, count) for text in public_texts(word, findings, tally.withheld)]
        words = counter.words_in((word for word, _ in kept), [count for _, count in kept], threads)
        characters = counter.characters_in(batch[number][0] for number in found)
        later = _Tally({"": words}, sizes=Counter({"": size}), characters={"": characters})
        tally = counter.reduce(tally, later)
        digest.update("".join(f"{count} {len(word)} {word}" for word, count in batch).encode())
    if not total:
        raise InputError("The word counts hold no word with a count above 0. Give at least one.")
    return tally, {"sha256": digest.hexdigest()}
