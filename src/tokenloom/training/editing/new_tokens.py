"""The tokens that `extend` adds to a model: characters, and then merges or Unigram pieces."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from tokenloom import _kernel
from tokenloom.errors import InputError, UnfilledError
from tokenloom.pipeline import Progress
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.engine.compiling.spelling import spelling_of
from tokenloom.tokenizer.spec import AddedToken, Spec, models, normalizers, pre_tokenizers
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.vocabulary import byte_fallback_ids
from tokenloom.training.counting import Characters, word_reader
from tokenloom.training.editing.parents import Subwords, require_literal_decoding, subword_model
from tokenloom.training.merging import LIKE_A_BYTE, Merge, merges_from, reported, with_merges
from tokenloom.training.reaching import merges_for_sizes
from tokenloom.training.unigram import (
    DECIMALS,
    SEEDS_PER_TOKEN,
    Floats,
    expected_counts,
    scores_of,
    worth_of,
    worthiest,
)

# Of the new tokens, so that some are left for longer pieces.
_MOST_SHARE = 0.75
# Of all characters in the corpus: the rarest missing ones that stay bytes, where bytes can do.
_RARE_SHARE = 0.0005

_LONGEST_PIECE = 48
# By how much a piece must beat the best other way to spell it: far above rounding errors.
DETOUR_MARGIN = 0.01


@dataclass(frozen=True)
class Extension:
    model: Subwords
    # For each new token in order, ids below its own.
    parts: Sequence[Sequence[int]]


def with_tokens(model: Subwords, tokens: Sequence[str | None]) -> Subwords:
    """Unigram pieces get the lowest score there is, which leaves that of unknown text alone."""
    grown = structs.replace(model, tokens=(*model.tokens, *tokens))
    if isinstance(grown, models.Unigram):
        return structs.replace(grown, scores=(*grown.scores, *[min(grown.scores)] * len(tokens)))
    return grown


def with_added_tokens_in_model(spec: Spec) -> Spec:
    """tokenizers numbers any other added token from the model's size, so growing would move it."""
    model = subword_model(spec)
    outside = {token.id: token for token in spec.added_tokens if token.id >= len(model.tokens)}
    for token in outside.values():
        require_literal_decoding(spec, token)
    ids = range(len(model.tokens), max(outside, default=0) + 1)
    tokens = [outside[i].content if i in outside else None for i in ids]
    return structs.replace(spec, model=with_tokens(model, tokens))


def model_alone(spec: Spec) -> Tokenizer:
    """Encodes a word that is spelled as the vocabulary spells it."""
    control = [AddedToken(t.id, t.content, special=True) for t in spec.added_tokens if t.special]
    return Tokenizer(Spec(spec.model, added_tokens=tuple(control)))


def in_old_ids(parts: Sequence[Sequence[int]], first_id: int) -> list[list[int]]:
    pieces: list[list[int]] = []
    for ids in parts:
        pieces.append([old for i in ids for old in ([i] if i < first_id else pieces[i - first_id])])
    return pieces


def shortfall_error(missing: int, new_tokens: int, hint: str) -> InputError:
    return UnfilledError.at(
        new_tokens - missing,
        f"The corpus can fill only {new_tokens - missing:,} of the {new_tokens:,} new tokens asked "
        f"for. Give more text, or lower new_tokens (--new-tokens).{hint}",
    )


def space_marker(spec: Spec) -> str | None:
    for step in (*spec.splitters, *spec.normalizers):
        match step:
            case pre_tokenizers.Metaspace(replacement=marker):
                return marker
            case normalizers.Replace(Pattern(source=" "), marker) if len(marker) == 1:
                return marker
    return None


def split_at_marker(spec: Spec) -> Spec:
    """SentencePiece learns no piece across a space, though its pipeline leaves the text whole."""
    if (marker := space_marker(spec)) is None:
        return spec
    split = pre_tokenizers.Split(Pattern(marker, literal=True), "MergedWithNext")
    return structs.replace(spec, splitters=(*spec.splitters, split))


def for_learning(spec: Spec) -> Spec:
    """Its words are raw bytes for a byte-level BPE, and else spelled as the vocabulary is."""
    if (marker := space_marker(spec)) is None:
        return spec
    spec = split_at_marker(spec)
    # Nor does the pipeline show that digits were kept apart. Only the vocabulary does.
    texts = (token.removeprefix(marker) for token in spec.model.tokens if token)
    if any(len(text) > 1 and text.isascii() and text.isdigit() for text in texts):
        return spec
    return structs.replace(
        spec, splitters=(*spec.splitters, pre_tokenizers.Digits(individual=True))
    )


def with_whole_words(spec: Spec) -> Spec:
    """Without ignore_merges, the engine may cut words wherever none of the old merges crosses."""
    if isinstance(spec.model, models.BPE):
        return structs.replace(spec, model=structs.replace(spec.model, ignore_merges=True))
    return spec


def affixes_of(model: Subwords) -> tuple[str, str]:
    """What marks a token as continuing its word, and as ending it."""
    if isinstance(model, models.Unigram):
        return "", ""
    return model.continuing_prefix, model.end_suffix if isinstance(model, models.BPE) else ""


def add_characters(spec: Spec, characters: Characters, room: int) -> Extension:
    """The commonest characters that are unknown, or that take several byte tokens."""
    model = subword_model(spec)
    if spelling_of(spec).as_bytes:
        return Extension(model, [])
    prefix, suffix = affixes_of(model)
    counts: Counter[str] = Counter()
    for (code, continues, finishes), count in characters.items():
        counts[prefix * continues + chr(code) + suffix * finishes] += count
    if space_marker(spec):
        del counts["\0"]  # A .model file can have no such piece.
    spare = counts.total() * _RARE_SHARE
    missing = sorted(counts.keys() - set(model.tokens), key=lambda form: (counts[form], form))
    chosen = [
        form
        for form, ids in zip(missing, _as_bytes(model, missing), strict=True)
        if not ids or (len(ids) > 1 and (spare := spare - counts[form]) < 0)
    ]
    return with_characters(model, chosen[::-1][: math.ceil(room * _MOST_SHARE)])


def with_characters(model: Subwords, forms: Sequence[str]) -> Extension:
    unknown = [] if model.unk_id is None else [model.unk_id]
    return Extension(with_tokens(model, forms), [ids or unknown for ids in _as_bytes(model, forms)])


def _as_bytes(model: Subwords, forms: Sequence[str]) -> list[list[int]]:
    """The byte tokens of each, or none if the model lacks any of them."""
    byte_ids = byte_fallback_ids(model)
    found = ([byte_ids[byte] for byte in form.encode()] for form in forms)
    return [[] if None in ids else [i for i in ids if i is not None] for ids in found]


def merged(model: models.BPE | models.WordPiece, merges: Sequence[Merge]) -> Extension:
    new = [merge for merge in merges if merge.product >= len(model.tokens)]
    parts = [(merge.left, merge.right) for merge in new]
    if isinstance(model, models.BPE):
        return Extension(with_merges(model, merges), parts)
    return Extension(with_tokens(model, [merge.token for merge in new]), parts)


def add_merges(
    spec: Spec,
    words: _kernel.WordCounts,
    room: int,
    entries: Sequence[str],
    least_count: int,
    progress: Progress,
) -> Extension:
    """New merges run after all the old ones, so they only ever join what those leave."""
    model = spec.model
    assert isinstance(model, models.BPE | models.WordPiece)
    size = len(model.tokens)
    unmergeable = {model.unk_id, *byte_fallback_ids(model), *(t.id for t in spec.added_tokens)}
    barred = bytes(token_id in unmergeable for token_id in range(size))
    pairs = _kernel.BpeTrainer(words, word_reader(spec), False, barred, size + room, False)
    start = (
        model
        if isinstance(model, models.BPE)
        else models.BPE(model.tokens, (), continuing_prefix=model.continuing_prefix)
    )
    found = merges_from(pairs, start, least_count=least_count, whole_characters=spec.is_byte_level)
    found = reported(found, room, progress)
    (merges,) = merges_for_sizes(found, start, [size + room], entries, spec)
    progress("merging", room, room)
    return merged(model, merges)


def add_pieces(
    spec: Spec,
    words: _kernel.WordCounts,
    room: int,
    first_new_id: int,
    least_count: int,
    threads: int,
    progress: Progress,
) -> Extension:
    """Also scores the tokens that the model already has from `first_new_id` on."""
    model = spec.model
    assert isinstance(model, models.Unigram)
    alphabet = {chr(code) for code, *_ in words.characters()}
    usable = [i for i, token in enumerate(model.tokens) if token and alphabet.issuperset(token)]
    old = {model.tokens[i]: model.scores[i] for i in usable if i < first_new_id}
    settled = [*old, *(model.tokens[i] for i in usable if i >= first_new_id)]
    seeds = {p: n for p, n in _seeds(model, words, room, len(old)).items() if n >= least_count}
    pieces = [*(token.encode() for token in settled), *seeds]
    old_scores, lowest = list(old.values()), min(model.scores)

    def rescored(counts: Floats) -> Floats:
        return np.concatenate([old_scores, np.maximum(scores_of(counts)[len(old) :], lowest)])

    most = max(seeds.values(), default=1)
    counts = np.array([*[most / len(pieces)] * len(settled), *seeds.values()], np.float64)
    while True:
        for _ in range(2):
            counts = expected_counts(words, pieces, rescored(counts), threads)
        if len(pieces) - len(settled) <= room:
            break
        worth = worth_of(pieces, rescored(counts), counts)
        pieces, counts = worthiest(pieces, counts, worth, least=room, settled=len(settled))
        progress("pruning", len(seeds) + len(settled) - len(pieces), len(seeds) - room)
    learned = zip(pieces[len(old) :], rescored(counts)[len(old) :].tolist(), strict=True)
    scores = {piece.decode(): max(round(score, DECIMALS), lowest) for piece, score in learned}
    new = sorted((p.decode() for p in pieces[len(settled) :]), key=lambda t: (-scores[t], t))
    tokens = (*model.tokens, *new)
    new_scores = [scores.get(token, lowest) for token in tokens[first_new_id:]]
    grown = structs.replace(
        model, tokens=tokens, scores=(*model.scores[:first_new_id], *new_scores)
    )
    return Extension(grown, list(map(model_alone(spec).encode, new)))


def with_reachable(model: models.Unigram, favoured: Collection[str]) -> models.Unigram:
    """Raises each favoured piece's score, where needed, until it is its own best encoding."""
    parts = {t[i:j] for t in favoured for j in range(len(t) + 1) for i in range(j)}
    ids = [i for token, i in {t: i for i, t in enumerate(model.tokens)}.items() if token in parts]
    pieces = [model.tokens[i].encode() for i in ids]
    scores = np.array(model.scores)
    may_rise = np.array([model.tokens[i] in favoured for i in ids], np.bool_)
    # A raised piece can outdo a longer one that holds it, so this may take a few rounds.
    while True:
        detours = detour_scores(pieces, scores[ids])
        losing = may_rise & (scores[ids] < detours + DETOUR_MARGIN / 2)
        if not losing.any():
            return structs.replace(model, scores=tuple(scores.tolist()))
        scores[np.array(ids)[losing]] = (detours[losing] + DETOUR_MARGIN).round(DECIMALS)


def detour_scores(pieces: Sequence[bytes], scores: Floats) -> Floats:
    return np.frombuffer(_kernel.find_detours(pieces, scores), np.float64)[::2]


def _seeds(
    model: models.Unigram, words: _kernel.WordCounts, room: int, known: int
) -> dict[bytes, int]:
    """Frequent substrings, then whole words, that are new and made of known characters."""
    taken, most = set(model.tokens), SEEDS_PER_TOKEN * room
    seeds: dict[bytes, int] = {}
    found = _kernel.find_seeds(words, most + known, _LONGEST_PIECE)
    for piece, count in (*found, *words.commonest(most + known)):
        text = piece.decode()
        fits = len(piece) <= _LONGEST_PIECE and not LIKE_A_BYTE.fullmatch(text)
        if fits and len(seeds) < most and text not in taken and taken.issuperset(text):
            seeds.setdefault(piece, count)
    return seeds
