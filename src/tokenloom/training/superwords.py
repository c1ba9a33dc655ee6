"""Superwords: merges that cross spaces, learned after all others (SuperBPE, arXiv 2503.13423)."""

from collections.abc import Collection, Sequence
from itertools import islice

from msgspec import structs

from tokenloom import _kernel
from tokenloom.pipeline import Progress
from tokenloom.tokenizer.engine.compiling.spelling import spelling_of
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec import Spec, models, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import from_byte_level
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.training.counting import word_reader, words_of
from tokenloom.training.digits import with_digits
from tokenloom.training.merging import Merge, merges_from, reported
from tokenloom.training.terms import keeping_whole

MOST_WORDS = 4


def reads_bytes(spec: Spec) -> bool:
    """Whether it is a byte-level BPE that can do without its split pattern."""
    return (
        isinstance(spec.model, models.BPE)
        and spelling_of(spec).as_bytes
        and isinstance(last := spec.splitters[-1], pre_tokenizers.ByteLevel)
        and not last.add_prefix_space
    )


def keeps_phrases(spec: Spec) -> bool:
    return reads_bytes(spec) and len(words_of("a b", spec)) == 1


def for_phrases(spec: Spec, terms: Sequence[str]) -> Spec:
    """With a split that leaves words together, and treats digits and marks as its own does."""
    if keeps_phrases(spec):
        return spec
    groups = words_of("1234", spec)
    digits = {4: "single", 2: "three-right"}.get(len(groups)) if groups[0] == b"1" else None
    # A pattern that cuts at marks gains nothing from ours, and GGUF has a name for SuperBPE's.
    is_usual = not digits and len(words_of("a\u0301", spec)) > 1
    split = pre_tokenizers.Split(Pattern(published.SUPERBPE if is_usual else published.LOOSE))
    steps = with_digits((split, pre_tokenizers.ByteLevel()), digits)
    return structs.replace(
        spec,
        splitters=keeping_whole(steps, terms, spec.splitters),
        model=structs.replace(spec.model, ignore_merges=False),
    )


def for_words(spec: Spec, terms: Sequence[str]) -> Spec:
    """Cuts its phrases into words, so that the final split cuts no token that is learned."""
    usual = (pre_tokenizers.Split(Pattern(published.DEFAULT)), pre_tokenizers.ByteLevel())
    words = usual if keeps_phrases(spec) else spec.splitters
    return structs.replace(spec, splitters=(*for_phrases(spec, terms).splitters[:-1], *words))


def superword_merges(
    model: models.BPE,
    phrases: _kernel.WordCounts,
    count: int,
    apart: Collection[int],
    least_count: int,
    progress: Progress,
    *,
    max_length: int | None = None,
    whole_characters: bool = True,
) -> list[Merge]:
    """Up to `count`, none of which takes a token that is kept `apart`. It empties `phrases`."""
    reader = word_reader(Spec(model, splitters=(pre_tokenizers.ByteLevel(),)))
    size = len(model.tokens)
    barred = bytes(token_id in apart for token_id in range(size))
    pairs = _kernel.BpeTrainer(phrases, reader, False, barred, size + count, False)
    found = merges_from(
        pairs,
        model,
        max_length=max_length,
        least_count=least_count,
        whole_characters=whole_characters,
        unwanted=_is_unwanted,
    )
    merges = list(islice(reported(found, count, progress, "superwords"), count))
    progress("superwords", count, count)
    return merges


def _is_unwanted(token: str) -> bool:
    text = (from_byte_level(token) or b"").decode(errors="replace")
    # Many prompts end in a colon or a line break, which must then be where a token ends.
    return len(text.split()) > MOST_WORDS or ": " in text or "\n" in text.rstrip()
