"""Changes in how the model chooses among its tokens."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np
from msgspec import structs

from tokenloom.audit.diff.describing import described, lines_between
from tokenloom.audit.diff.results import Change, Ids
from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.spec import AddedToken, Spec, normalizers
from tokenloom.tokenizer.spec.models import BPE, Model, PieceKind, SentencePiece, Unigram, WordPiece
from tokenloom.tokenizer.spec.vocabulary import control_ids, tokens_by_id

# Every other field is an option, so that one added later cannot go unnoticed.
_COMPARED_APART = (
    "tokens",
    "merges",
    "scores",
    "kinds",
    "ignore_merges",
    "target_files",
    "dropout",
)


def model_changes(old: Spec, new: Spec, ids: Ids) -> Iterator[Change]:
    a, b = old.model, new.model
    if _kind(a) != _kind(b):
        yield Change("model", True, f"The model was {_kind(a)}, and is {_kind(b)}.")
        return
    before, after = _options(a), _options(b)
    if before != after:
        gone, came = sorted(before - after), sorted(after - before)
        yield Change("model", True, "The model's options changed.", lines_between(gone, came))
    in_place = not (ids.moved.count or ids.removed.count)
    if in_place and not ids.renamed.count:
        yield from _shared_entries(old, new)
    if isinstance(a, BPE) and isinstance(b, BPE):
        merges = list(_merges(old, a, b, in_place))
        yield from merges
        if a.dropout != b.dropout:
            stated = f"was {a.dropout or 0}, and is {b.dropout or 0}"
            yield Change("model", False, f"The stated dropout {stated}. Other libraries apply it.")
        if a.ignore_merges != b.ignore_merges:
            sound = in_place and not any(change.breaking for change in merges)
            yield _lookup(b.ignore_merges, sound and _reaches_all(old if b.ignore_merges else new))
    if isinstance(a, WordPiece) and isinstance(b, WordPiece) and in_place:
        yield from _dead_ends(old, a, b)
    if isinstance(a, Unigram | SentencePiece) and isinstance(b, Unigram | SentencePiece):
        yield from _scores(a, b, in_place)
    if isinstance(a, SentencePiece) and isinstance(b, SentencePiece):
        kinds = dict(zip(b.tokens, b.kinds, strict=True))
        if count := sum(kinds.get(t, k) != k for t, k in zip(a.tokens, a.kinds, strict=True)):
            yield Change("model", True, f"Pieces of another kind than before: {count:,}.")


def gained_ids(old: Spec, new: Spec) -> list[int]:
    """An extension's new tokens, and the old ones that its model now reaches."""
    columns = [(tokens_by_id(old), tokens_by_id(new)), (old.model.tokens, new.model.tokens)]
    ids = {i for pair in columns for i, (a, b) in enumerate(zip_longest(*pair)) if a != b}
    if isinstance(old.model, Unigram) and isinstance(new.model, Unigram):
        scores = zip(old.model.scores, new.model.scores, strict=False)
        ids.update(i for i, (a, b) in enumerate(scores) if a != b)
    return sorted(ids)


def _kind(model: Model) -> str:
    name = type(model).__name__
    return f"{name} {model.algorithm}" if isinstance(model, SentencePiece) else name


def _options(model: Model) -> set[str]:
    options = structs.asdict(model)
    if model.unk_id is None:
        options.pop("fuse_unk", None)
    return {f"{name}={described(v)}" for name, v in options.items() if name not in _COMPARED_APART}


def _shared_entries(old: Spec, new: Spec) -> Iterator[Change]:
    """An added token may be an entry of the model too. Extending makes it one."""
    controls, changed, harmful = set(control_ids(old)), 0, False
    for token in old.added_tokens:
        was, now = (_entry(spec.model, token.id) for spec in (old, new))
        if was != now:
            changed += 1
            joins = (was, now) == (None, token.content) and _decodes_alike(old, token)
            leaves = (was, now) == (token.content, None) and token.id in controls
            harmful |= not (joins or (leaves and isinstance(old.model, BPE)))
    if changed:
        summary = f"Added tokens that joined or left the model's own vocabulary: {changed:,}."
        yield Change("model", harmful, summary)


def _decodes_alike(spec: Spec, token: AddedToken) -> bool:
    from tokenloom.training.editing.parents import require_literal_decoding

    try:
        require_literal_decoding(spec, token)
    except UnsupportedError:
        return False
    return True


def _dead_ends(old: Spec, a: WordPiece, b: WordPiece) -> Iterator[Change]:
    """WordPiece never backtracks, so a new piece can end where no other goes on."""
    pieces, prefix = set(b.tokens), b.continuing_prefix
    if pieces <= set(a.tokens):
        return
    added = {token.content for token in old.added_tokens}
    inner = {c for t in a.tokens if t and t not in added for c in t.removeprefix(prefix)[1:]}
    if stranded := sorted(c for c in inner if prefix + c not in pieces):
        summary = (
            "New pieces can make a known word unknown, since no piece continues a word with "
            f"{''.join(stranded)!r:.80} alone."
        )
        yield Change("model", True, summary)


def _entry(model: Model, token_id: int) -> str | None:
    return model.tokens[token_id] if token_id < len(model.tokens) else None


def _merges(old: Spec, a: BPE, b: BPE, in_place: bool) -> Iterator[Change]:
    count = len(a.merges)
    if not (in_place and b.merges[:count] == a.merges):
        before, after = _spelled(a), _spelled(b)
        if before != after[:count]:
            was, now = set(before), set(after)
            moves = [m for m in before if m in now] != [m for m in after if m in was]
            summary = (
                f"The old merges no longer come first and unchanged: {len(was - now):,} removed, "
                f"{len(now - was):,} added, the rest in {'another' if moves else 'the same'} order."
            )
            yield Change("merges", True, summary)
            return
    if not (later := b.merges[count:]):
        return
    known, cut = set(tokens_by_id(old)), len(b.continuing_prefix)
    made = (f"{b.tokens[left]}{(b.tokens[right] or '')[cut:]}" for left, right in later)
    if remade := sum(token in known for token in made):
        yield Change("merges", True, f"New merges that make an old token: {remade:,}.")
    else:
        yield Change("merges", False, f"Merges added after all the old ones: {len(later):,}.")


def _spelled(model: BPE) -> list[tuple[str | None, str | None]]:
    tokens = model.tokens
    return [(tokens[left], tokens[right]) for left, right in model.merges]


def _lookup(now: bool, harmless: bool) -> Change:
    state = "are now" if now else "are no longer"
    effect = "changes no old token's use" if harmless else "may change which tokens a word gets"
    summary = f"Whole words {state} looked up before merging (ignore_merges), which {effect}."
    return Change("model", not harmless, summary)


def _reaches_all(spec: Spec) -> bool:
    """Whether merging alone makes every entry that can be a word."""
    from tokenloom.training.editing.glossary import merges_make_every_word

    # After these, a word may come from other text than its own, which is all that is tried.
    rewriting = normalizers.Prepend | normalizers.Replace | normalizers.ByteLevel
    if any(isinstance(step, rewriting) for step in spec.normalizers):
        return False
    return merges_make_every_word(spec)


def _scores(
    a: Unigram | SentencePiece, b: Unigram | SentencePiece, in_place: bool
) -> Iterator[Change]:
    places: Sequence[int | None] = range(min(len(a.scores), len(b.scores)))
    if not in_place:
        places = list(map({token: i for i, token in enumerate(b.tokens)}.get, a.tokens))
    changed = {
        i: was
        for i, was in zip(places, a.scores, strict=False)
        if i is not None and b.scores[i] != was
    }
    is_unigram = isinstance(b, Unigram) or b.algorithm == "unigram"
    if changed and in_place and is_unigram and _only_made_reachable(b, changed):
        summary = "Old pieces whose scores rose just enough to beat their own parts"
        yield Change("scores", False, f"{summary}: {len(changed):,}.")
    elif changed:
        yield Change("scores", True, f"Old pieces with another score: {len(changed):,}.")
    if not in_place or len(b.scores) <= len(a.scores):
        return
    if isinstance(b, SentencePiece) and b.algorithm == "bpe":
        if _outrank_old_merges(b, len(a.scores)) or PieceKind.UNUSED in b.kinds[len(a.scores) :]:
            yield Change("scores", True, "New pieces change how old ones merge.")
        return
    if _lowest_score(b) < _lowest_score(a) and not _spells_each_character(a):
        summary = "A new lowest score changes where unknown characters beat old pieces."
        yield Change("scores", True, summary)


def _ordinary_pieces(model: Unigram | SentencePiece) -> list[tuple[str, float]]:
    pieces = list(zip(model.tokens, model.scores, strict=True))
    if isinstance(model, Unigram):
        return pieces
    return [p for p, kind in zip(pieces, model.kinds, strict=True) if kind is PieceKind.NORMAL]


def _lowest_score(model: Unigram | SentencePiece) -> float:
    return min((score for _, score in _ordinary_pieces(model)), default=0.0)


def _spells_each_character(model: Unigram | SentencePiece) -> bool:
    return set("".join(model.tokens)) <= {piece for piece, _ in _ordinary_pieces(model)}


def _outrank_old_merges(model: SentencePiece, first_new_id: int) -> bool:
    merging = [i for i, kind in enumerate(model.kinds) if kind is PieceKind.NORMAL]
    scores = [(i, model.scores[i]) for i in merging if len(model.tokens[i]) > 1]
    last = min((score for i, score in scores if i < first_new_id), default=math.inf)
    return any(score >= last for i, score in scores if i >= first_new_id)


def _only_made_reachable(model: Unigram | SentencePiece, old_scores: dict[int, float]) -> bool:
    """Whether each rose as `extend` raises a term that the vocabulary already has."""
    if any(model.scores[i] < was for i, was in old_scores.items()):
        return False

    from tokenloom.training.editing.new_tokens import DETOUR_MARGIN, detour_scores

    ids = list({token: i for i, token in enumerate(model.tokens) if token}.values())
    found = detour_scores([model.tokens[i].encode() for i in ids], np.array(model.scores)[ids])
    detours = dict(zip(ids, found.tolist(), strict=True))
    return all(
        i in detours
        and was < detours[i] + DETOUR_MARGIN / 2
        and detours[i] < model.scores[i] < detours[i] + DETOUR_MARGIN * 1.5
        for i, was in old_scores.items()
    )
