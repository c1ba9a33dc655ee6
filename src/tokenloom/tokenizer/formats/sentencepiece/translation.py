"""A SentencePiece BPE model rebuilt from tokenizer.json's components, with the same ids."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise

from msgspec import structs

from tokenloom._kernel import derive_merges
from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.spec import AddedToken, Spec, decoders, normalizers, pre_tokenizers
from tokenloom.tokenizer.spec.merges import Pair
from tokenloom.tokenizer.spec.models import BPE, PieceKind, SentencePiece
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER

MARK_SPACES = normalizers.Replace(Pattern(" ", literal=True), SPACE_MARKER)
# The last is for a model that starts a text with a space of its own.
JOINS: tuple[decoders.Decoder, ...] = (
    decoders.Replace(Pattern(SPACE_MARKER, literal=True), " "),
    decoders.ByteFallback(),
    decoders.Fuse(),
    decoders.Strip(" ", start=1, stop=0),
)
_CHOICE = re.compile(r"(?:\\.|[^\\|])+")
_OTHER_ALGORITHMS = {
    "unigram": "tokenizers adds Unigram scores in wider floats, which breaks ties differently",
    "word": "its word model has no counterpart there",
    "char": "its character model has no counterpart there",
}


def as_plain_bpe(spec: Spec, model: SentencePiece) -> Spec:
    if model.algorithm != "bpe":
        raise _unsupported(_OTHER_ALGORITHMS[model.algorithm])
    match spec:
        case Spec(normalizers=(normalizers.SentencePiece() as rules,), splitters=()):
            pass
        case _:
            raise _unsupported("it has steps besides SentencePiece's own")
    if any(isinstance(step, decoders.Denormalize) for step in spec.decoders or ()):
        raise _unsupported("it has no decoder for the denormalization rules")
    if rules.charsmap:
        raise _unsupported("tokenizers applies its character map differently to decomposed text")
    if rules.whitespace_as_suffix or not rules.escape_whitespaces:
        raise _unsupported("it does not mark spaces with a leading U+2581")
    tokens, added = tokens_and_added(spec, model, (PieceKind.CONTROL,))
    if len(set(tokens)) != len(tokens):
        raise _unsupported("two of its pieces have the same spelling")
    merges = merges_of(model)
    _require_same_merging(model, merges)
    strips = rules.add_dummy_prefix or rules.remove_extra_whitespaces
    plain = structs.replace(
        spec,
        model=bpe_of(model, tokens, merges),
        normalizers=space_steps(rules),
        added_tokens=added,
        decoders=JOINS if strips else JOINS[:-1],
    )
    return with_user_defined(plain, _pieces(model, PieceKind.USER_DEFINED))


def tokens_and_added(
    spec: Spec, model: SentencePiece, kinds: Collection[PieceKind]
) -> tuple[tuple[str, ...], tuple[AddedToken, ...]]:
    """The pieces as the added tokens respell them; and those tokens, with the pieces of `kinds`."""
    tokens = list(model.tokens)
    added = {
        number: AddedToken(number, tokens[number], special=kind is not PieceKind.USER_DEFINED)
        for number, kind in enumerate(model.kinds)
        if kind in kinds
    }
    for token in spec.added_tokens:
        added[token.id] = token
        if token.id < len(tokens):
            tokens[token.id] = token.content
    return tuple(tokens), tuple(added[number] for number in sorted(added))


def bpe_of(model: SentencePiece, tokens: tuple[str, ...], merges: tuple[Pair, ...]) -> BPE:
    return BPE(tokens, merges, model.unk_id, fuse_unk=True, byte_fallback=model.byte_fallback)


def space_steps(rules: normalizers.SentencePiece) -> tuple[normalizers.Normalizer, ...]:
    """All that the rules do after their character map, if spaces lead their words."""
    marker = SPACE_MARKER if rules.escape_whitespaces else " "
    steps: list[normalizers.Normalizer] = [structs.replace(MARK_SPACES, content=marker)]
    if rules.remove_extra_whitespaces:
        steps.insert(0, normalizers.Replace(Pattern(r"\A +"), ""))
        steps.insert(1, normalizers.Replace(Pattern(" {2,}"), " "))
        steps.append(normalizers.Replace(Pattern(rf"{marker}+\z"), ""))
    if rules.add_dummy_prefix:
        steps.append(normalizers.Prepend(marker))
    return tuple(steps)


def _pieces(model: SentencePiece, *kinds: PieceKind) -> list[str]:
    return [token for token, kind in zip(model.tokens, model.kinds, strict=True) if kind in kinds]


def merges_of(model: SentencePiece) -> tuple[Pair, ...]:
    tokens = model.tokens
    by_score = {score: rank for rank, score in enumerate(sorted(set(model.scores), reverse=True))}
    ranks = [
        by_score[score] if kind is PieceKind.NORMAL else -1
        for score, kind in zip(model.scores, model.kinds, strict=True)
    ]
    merges = derive_merges([token.encode() for token in tokens], ranks, True)
    # Among equal scores the leftmost merge wins. A fixed order can say that only for runs of one
    # character, such as indentation: the longest run is the one that has been growing.
    merges.sort(key=lambda merge: (ranks[merge[2]], -len(tokens[merge[2]])))
    return tuple([(left, right) for left, right, _ in merges])


def _require_same_merging(model: SentencePiece, merges: tuple[Pair, ...]) -> None:
    tokens = model.tokens
    if unused := _pieces(model, PieceKind.UNUSED):
        raise _unsupported(f"it merges through unused pieces such as {unused[0]!r:.80}")
    if lacking := set("".join(_pieces(model, PieceKind.NORMAL))) - set(tokens):
        raise _unsupported(f"its pieces hold {min(lacking)!r}, which is no piece itself")
    scores = dict(zip(tokens, model.scores, strict=True))
    for first, second in pairwise(tokens[left] + tokens[right] for left, right in merges):
        if scores[first] == scores[second] and len(set(first + second)) > 1:
            raise _unsupported(f"{first!r:.80} and {second!r:.80} tie in score")


def with_user_defined(spec: Spec, whole: Sequence[str]) -> Spec:
    """Added tokens would each get a dummy prefix after them, so these pieces are split off instead.

    They are then looked up whole. So is the text between them, which must therefore be cut up
    whenever it spells a piece that merging cannot make, such as <0x41>.
    """
    if not whole:
        return spec
    model = spec.model
    assert isinstance(model, BPE)
    tokens = [token or "" for token in model.tokens]
    made = {tokens[left] + tokens[right] for left, right in model.merges}
    unreachable = {t for t in set(tokens) - set(whole) if len(t) > 1 and t not in made}
    rests: dict[str, list[str]] = {}
    for token in sorted(unreachable):
        if at := _safe_cut(token, made, unreachable):
            rests.setdefault(_escaped(token[:at]), []).append(_escaped(token[at:]))
        # An added token is never looked up: it is matched earlier, or not at all.
        elif all(token != added.content for added in spec.added_tokens):
            raise _unsupported(f"it has user-defined pieces, and no merge reaches {token!r:.80}")
    heads = [rf"{head}(?=(?:{'|'.join(tails)})\z)" for head, tails in rests.items()]
    patterns = ["|".join(map(_escaped, sorted(whole, key=len, reverse=True)))]
    if heads:
        patterns.append(rf"\A(?:{'|'.join(heads)})")
    splits = (pre_tokenizers.Split(Pattern(pattern)) for pattern in patterns)
    return structs.replace(
        spec, model=structs.replace(model, ignore_merges=True), splitters=(*spec.splitters, *splits)
    )


def without_user_defined(spec: Spec) -> tuple[list[str], Spec]:
    """What `with_user_defined` makes this very Spec from."""
    if isinstance(model := spec.model, BPE) and model.ignore_merges:
        for at, step in enumerate(spec.splitters):
            if not isinstance(step, pre_tokenizers.Split):
                continue
            whole = [re.sub(r"\\(.)", r"\1", part) for part in _CHOICE.findall(step.pattern.source)]
            merging = structs.replace(model, ignore_merges=False)
            bare = structs.replace(spec, model=merging, splitters=spec.splitters[:at])
            with suppress(UnsupportedError):
                if set(whole) <= set(model.tokens) and with_user_defined(bare, whole) == spec:
                    return whole, bare
    return [], spec


def _safe_cut(token: str, made: set[str], unreachable: set[str]) -> int | None:
    """A place in the token that no merge crosses."""
    for at in range(1, len(token)):
        across = (token[start:end] for start in range(at) for end in range(at + 1, len(token) + 1))
        if made.isdisjoint(across) and unreachable.isdisjoint((token[:at], token[at:])):
            return at
    return None


def _escaped(text: str) -> str:
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", text)


def _unsupported(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"tokenizer.json cannot give this SentencePiece model's ids: {reason}. "
        "Keep the .model file, which tokenloom reads directly."
    )
