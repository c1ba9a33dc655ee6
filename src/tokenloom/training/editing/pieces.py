"""A .model file that no tokenizer.json equals is edited as a likeness, and then made one again.

The likeness only serves to choose the pieces. Its ids may differ at ties and in decomposed text.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.formats.sentencepiece import translation
from tokenloom.tokenizer.spec import Spec, models, normalizers
from tokenloom.tokenizer.spec.merges import product_ids
from tokenloom.tokenizer.spec.models import PieceKind

_RESERVED = (PieceKind.CONTROL, PieceKind.UNKNOWN, PieceKind.UNUSED, PieceKind.USER_DEFINED)


def likeness(spec: Spec, model: models.SentencePiece) -> Spec:
    (rules,) = spec.normalizers
    assert isinstance(rules, normalizers.SentencePiece)
    if model.algorithm not in ("bpe", "unigram"):
        raise _uneditable(f"is a {model.algorithm} model, which builds no words from pieces")
    if rules.whitespace_as_suffix:
        raise _uneditable("puts a space at the end of its word (treat_whitespace_as_suffix)")
    tokens, added = translation.tokens_and_added(spec, model, _RESERVED)
    if added and added[-1].id >= len(tokens) + sum(t.id >= len(tokens) for t in added):
        raise _uneditable("has added tokens whose ids follow a gap")
    plain: models.Model
    if model.algorithm == "bpe":
        plain = translation.bpe_of(model, tokens, translation.merges_of(model))
    else:
        # Only ordinary pieces count for the lowest score, which new ones never go below.
        rows = list(zip(model.scores, model.kinds, strict=True))
        lowest = min((score for score, kind in rows if kind is PieceKind.NORMAL), default=0.0)
        scores = tuple(score if kind is PieceKind.NORMAL else lowest for score, kind in rows)
        plain = models.Unigram(tokens, scores, model.unk_id, model.byte_fallback)
    mapped = (normalizers.Precompiled(rules.charsmap),) if rules.charsmap else ()
    return structs.replace(
        spec,
        model=plain,
        normalizers=(*mapped, *translation.space_steps(rules)),
        added_tokens=added,
        decoders=translation.JOINS,
    )


def restored(parent: Spec, edited: Spec, old_ids: Sequence[int]) -> Spec:
    """`edited` in the parent's own components. `old_ids` has the parent's id for each new one."""
    old, new = parent.model, edited.model
    assert isinstance(old, models.SentencePiece) and isinstance(new, models.BPE | models.Unigram)
    added = {token.id: token for token in parent.added_tokens}
    scores = _scores(old, new, old_ids)
    rows = []
    for token, score, number in zip(new.tokens, scores, old_ids, strict=False):
        if number >= len(old.tokens):
            # An added token from beyond the model keeps its id by a piece that nothing yields.
            kind = PieceKind.UNUSED if number in added else PieceKind.NORMAL
        else:
            kind = old.kinds[number]
            score = score if kind is PieceKind.NORMAL else old.scores[number]
            if number in added and added[number].content != old.tokens[number]:
                token = old.tokens[number]
        rows.append((token, score, kind))
    tokens, floats, kinds = zip(*rows, strict=True)
    return structs.replace(
        edited,
        model=structs.replace(old, tokens=tokens, scores=floats, kinds=kinds, unk_id=new.unk_id),
        normalizers=parent.normalizers,
        added_tokens=tuple(t for t in edited.added_tokens if old_ids[t.id] in added),
        decoders=parent.decoders,
    )


def _scores(
    old: models.SentencePiece, new: models.BPE | models.Unigram, old_ids: Sequence[int]
) -> list[float]:
    """As narrow as the file's floats, so that saving changes none."""
    if isinstance(new, models.Unigram):
        return list(map(float, np.array(new.scores, np.float32)))
    scores = [old.scores[i] if i < len(old.scores) else 0.0 for i in old_ids[: len(new.tokens)]]
    lowest = np.float32(min(old.scores))
    # New merges run after all the old ones, and in their own order.
    for number in dict.fromkeys([*product_ids(new), *range(len(new.tokens))]):
        if old_ids[number] >= len(old.scores):
            lowest = min(lowest - np.float32(1), np.nextafter(lowest, np.float32("-inf")))
            scores[number] = float(lowest)
    return scores


def _uneditable(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"This SentencePiece model cannot be edited, since it {reason}. Train a new tokenizer, or "
        "edit the tokenizer.json that is published with it."
    )
