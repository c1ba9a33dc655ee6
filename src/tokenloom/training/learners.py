"""From counted words to a model of each kind, at each of several sizes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from tokenloom import _kernel
from tokenloom.errors import InputError, UnfilledError
from tokenloom.pipeline import Progress
from tokenloom.tokenizer.spec import Spec, models
from tokenloom.tokenizer.spec.byte_level import BYTE_TOKENS, from_byte_level, to_byte_level
from tokenloom.training import unigram
from tokenloom.training.counting import (
    Characters,
    Counted,
    characters_of,
    withheld_hint,
    without_added_tokens,
    word_reader,
)
from tokenloom.training.fairness import FairPairs
from tokenloom.training.merging import Merge, PairSource, Trace, merges_from, reported, with_merges
from tokenloom.training.mixing import mixed
from tokenloom.training.options import TrainingOptions
from tokenloom.training.reaching import merges_for_sizes, merges_to, missing_characters
from tokenloom.training.superwords import superword_merges
from tokenloom.training.untrained import CONTINUING, is_byte_level

# Of the vocabulary's free places, so that some are left for merges.
_ALPHABET_SHARE = 0.75


@dataclass(frozen=True)
class TrainingInputs:
    """All that a model is learned from."""

    options: TrainingOptions
    untrained: Spec
    # The vocabulary sizes, smallest first.
    sizes: Sequence[int]
    counted: Counted
    parallel: Counted | None
    # The vocabulary entries of the terms.
    entries: Sequence[str]
    threads: int
    progress: Progress
    trace: Trace | None


# A model, and what tokenloom.json records about how it came out.
Learned = tuple[models.Model, dict[str, Any]]


def learn(inputs: TrainingInputs) -> list[Learned]:
    """One model for each size."""
    if inputs.parallel:
        return list(_by_merging(inputs, None))
    words, phrases, mix = mixed(inputs.counted, inputs.options)
    learners: dict[str, Callable[[TrainingInputs, _kernel.WordCounts], Iterator[Learned]]]
    learners = {"unigram": _by_pruning, "word": _by_frequency}
    if inputs.options.superwords:
        learned = _with_superwords(inputs, words, phrases)
    else:
        learned = learners.get(inputs.options.model, _by_merging)(inputs, words)
    return [(model, facts | ({"mix": mix} if mix else {})) for model, facts in learned]


def tokens_for(entries: Sequence[str], untrained: Spec) -> int:
    """How many the terms take with no help from a corpus."""
    start = untrained.model
    assert isinstance(start, models.BPE)
    characters = missing_characters(start, entries)
    start = structs.replace(start, tokens=(*start.tokens, *characters))
    return len(characters) + len(merges_to(entries, start, untrained))


def _unfilled_error(inputs: TrainingInputs, reached: int, size: int) -> InputError:
    if inputs.options.superwords:
        return UnfilledError.at(
            reached,
            "The corpus cannot fill the vocabulary with this share of superwords. Give more text, "
            f"or a vocab_size (--vocab-size) of at most {reached}." + withheld_hint(inputs.counted),
        )
    return UnfilledError.at(
        reached,
        f"The corpus can fill only {reached:,} of the {size:,} tokens asked for. "
        f"Give more text, or a vocab_size (--vocab-size) of at most {reached}."
        + withheld_hint(inputs.counted),
    )


def _by_merging(inputs: TrainingInputs, words: _kernel.WordCounts | None) -> Iterator[Learned]:
    options, start = inputs.options, inputs.untrained.model
    assert isinstance(start, models.BPE)
    facts: dict[str, Any] = {}
    if not is_byte_level(options):
        room = inputs.sizes[0] - len(start.tokens) - tokens_for(inputs.entries, inputs.untrained)
        groups = inputs.counted.words.values() if words is None else [words]
        characters = characters_of(groups, inputs.counted)
        needed = missing_characters(start, inputs.entries)
        start, facts["characters_left_out"] = _with_alphabet(
            start, characters, needed, options, room
        )
    pairs = _pair_source(inputs, start, words)
    # As in tokenizers, a byte-level merge that spells a special token takes that token's id.
    unused = [t.content for t in inputs.untrained.added_tokens] if is_byte_level(options) else []
    found = merges_from(
        pairs,
        start,
        max_length=options.max_token_length,
        unused=unused,
        afresh=True,
        least_count=inputs.counted.least_count,
        whole_characters=is_byte_level(options) and not options.partial_characters,
    )
    most = inputs.sizes[-1] - len(start.tokens)
    found = reported(found, most, inputs.progress)
    each = merges_for_sizes(found, start, inputs.sizes, inputs.entries, inputs.untrained)
    for size, merges in zip(inputs.sizes, each, strict=True):
        model: models.Model = with_merges(start, merges)
        if len(model.tokens) < size:
            raise _unfilled_error(inputs, len(model.tokens), size)
        if inputs.trace and size == inputs.sizes[-1]:
            _trace(inputs.trace, model, merges)
        if options.model == "wordpiece":
            model = models.WordPiece(model.tokens, start.unk_id)
        yield model, facts | ({"fairness": pairs.report()} if isinstance(pairs, FairPairs) else {})
    inputs.progress("merging", most, most)


def _with_superwords(
    inputs: TrainingInputs, words: _kernel.WordCounts, phrases: _kernel.WordCounts
) -> Iterator[Learned]:
    options = inputs.options
    firsts = [size - round(options.superwords * size) for size in inputs.sizes]
    # All at once, so that the words' memory is free for the phrases.
    learned = list(_by_merging(replace(inputs, sizes=firsts), words))
    for size, (start, facts) in zip(inputs.sizes, learned, strict=True):
        assert isinstance(start, models.BPE)
        own, entries = phrases, set(inputs.entries)
        if size < inputs.sizes[-1]:
            own = _kernel.WordCounts()
            own.absorb(phrases, 1)
        terms = {i for i, token in enumerate(start.tokens) if token in entries}
        room = size - len(start.tokens)
        merges = superword_merges(
            start,
            own,
            room,
            terms,
            inputs.counted.least_count,
            inputs.progress,
            max_length=options.max_token_length,
            whole_characters=not options.partial_characters,
        )
        model = with_merges(start, merges)
        if len(merges) < room:
            raise _unfilled_error(inputs, len(model.tokens), size)
        if inputs.trace and size == inputs.sizes[-1]:
            _trace(inputs.trace, model, merges)
        yield model, facts


def _trace(trace: Trace, model: models.Model, merges: Sequence[Merge]) -> None:
    for merge in merges:
        trace(model.tokens[merge.left] or "", model.tokens[merge.right] or "", merge.count)


def _pair_source(
    inputs: TrainingInputs, start: models.BPE, words: _kernel.WordCounts | None
) -> PairSource:
    reader = word_reader(structs.replace(without_added_tokens(inputs.untrained), model=start))
    by_byte = is_byte_level(inputs.options)
    byte_tokens = set(BYTE_TOKENS if start.byte_fallback else ())
    barred = bytes(
        i == start.unk_id or token in byte_tokens for i, token in enumerate(start.tokens)
    )

    def trainer_for(own: _kernel.WordCounts) -> _kernel.BpeTrainer:
        return _kernel.BpeTrainer(own, reader, by_byte, barred, inputs.sizes[-1], words is None)

    if words is not None:
        return trainer_for(words)
    assert inputs.parallel
    return FairPairs(inputs.counted, inputs.parallel, trainer_for)


def _by_pruning(inputs: TrainingInputs, words: _kernel.WordCounts) -> Iterator[Learned]:
    specials = [token.content for token in inputs.untrained.added_tokens]
    sizes = [size - len(specials) for size in reversed(inputs.sizes)]
    longest = min(
        inputs.options.max_token_length or unigram.LONGEST_PIECE, _kernel.LONGEST_UNIGRAM_WORD
    )
    seeds = unigram.seeds_for(words, sizes[0], longest)
    if (least := inputs.counted.least_count) > 1:
        seeds = Counter({piece: n for piece, n in seeds.items() if n >= least or len(piece) == 1})
    for token in specials:
        seeds.pop(from_byte_level(token) or b"", None)
    if len(seeds) < sizes[0]:
        raise _unfilled_error(inputs, len(seeds) + len(specials), inputs.sizes[-1])

    def report(left: int) -> None:
        inputs.progress("pruning", len(seeds) - left, len(seeds) - sizes[-1])

    for rows in reversed(list(unigram.prune_to(sizes, words, seeds, inputs.threads, report))):
        tokens = (*specials, *(to_byte_level(piece) for piece, _ in rows))
        scores = (*[0.0] * len(specials), *(score for _, score in rows))
        yield models.Unigram(tokens, scores, unk_id=None), {}


def _by_frequency(inputs: TrainingInputs, words: _kernel.WordCounts) -> Iterator[Learned]:
    start, longest = inputs.untrained.model, inputs.options.max_token_length
    wanted = len(words) if longest else inputs.sizes[-1]
    common = (
        word.decode() for word, n in words.commonest(wanted) if n >= inputs.counted.least_count
    )
    tokens = tuple(
        dict.fromkeys([*start.tokens, *(w for w in common if len(w) <= (longest or len(w)))])
    )
    for size in inputs.sizes:
        if len(tokens) < size:
            raise _unfilled_error(inputs, len(tokens), size)
        yield models.WordLevel(tokens[:size], start.unk_id), {}


def _with_alphabet(
    start: models.BPE,
    characters: Characters,
    needed: Sequence[str],
    options: TrainingOptions,
    room: int,
) -> tuple[models.BPE, int]:
    """The model with its characters, and how many of the rarest found no place in `room` tokens.

    The `needed` ones have places of their own.
    """
    prefix = CONTINUING if options.model == "wordpiece" else ""
    suffix = options.end_of_word or ""
    falls_back = start.unk_id is None
    bytes_ = BYTE_TOKENS if falls_back else ()
    counts: Counter[str] = Counter()
    for (code, continues, finishes), count in characters.items():
        # A character that is seen at all may yet start a word.
        for form in {chr(code), prefix * continues + chr(code) + suffix * finishes}:
            counts[form] += count
    if falls_back and options.pattern == "sentencepiece":
        del counts["\0"]  # A .model file can have no such piece, so it stays a byte.
    kept = [*needed, *_commonest(counts, [*start.tokens, *needed], room - len(bytes_))]
    model = structs.replace(
        start,
        tokens=(*start.tokens, *bytes_, *sorted(kept, key=lambda form: (len(form), form))),
        byte_fallback=falls_back,
        continuing_prefix=prefix,
        end_suffix=suffix,
    )
    return model, len(counts.keys() - kept)


def _commonest(counts: Counter[str], taken: Collection[str | None], room: int) -> list[str]:
    forms = sorted(set(counts) - set(taken), key=lambda form: (-counts[form], form))
    return (
        forms
        if len(forms) <= room * _ALPHABET_SHARE or len(forms) <= min(room, 256)
        else forms[: int(room * _ALPHABET_SHARE)]
    )
