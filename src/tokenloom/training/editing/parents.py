"""What every edit takes from the tokenizer that it starts from."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer import Tokenizer, require_tokenizer
from tokenloom.tokenizer.formats.sentencepiece import translation
from tokenloom.tokenizer.spec import AddedToken, Spec, decoders, models
from tokenloom.tokenizer.spec.byte_level import from_byte_level
from tokenloom.tokenizer.spec.validation import ID_LIMIT
from tokenloom.training.editing import pieces

Subwords = models.BPE | models.WordPiece | models.Unigram


def editable_spec(tok: Tokenizer) -> Spec:
    """The tokenizer in tokenizer.json's components. Give what is made of it to `finished`."""
    require_tokenizer("tok", tok)
    spec = tok.spec
    if isinstance(spec.model, models.Marian):
        raise UnsupportedError(
            "A Marian tokenizer cannot be edited, since its pieces and its ids are kept apart. "
            "Train a new tokenizer."
        )
    if not isinstance(spec.model, models.SentencePiece):
        return spec
    return _exact_spec(spec) or pieces.likeness(spec, spec.model)


def finished(parent: Tokenizer, spec: Spec, old_ids: Sequence[int] | None = None) -> Tokenizer:
    """`old_ids` has the parent's id for each of the Spec's, if they have moved."""
    if (exact := _exact_spec(parent.spec)) is None:
        return Tokenizer(pieces.restored(parent.spec, spec, old_ids or range(ID_LIMIT)))
    whole, bare = translation.without_user_defined(exact)
    if whole:
        # The splits that go with user-defined pieces depend on all the tokens and merges.
        with suppress(UnsupportedError):
            fresh = structs.replace(spec, splitters=bare.splitters)
            spec = translation.with_user_defined(
                fresh, [t for t in whole if t in spec.model.tokens]
            )
    return Tokenizer(spec)


def _exact_spec(spec: Spec) -> Spec | None:
    if not isinstance(spec.model, models.SentencePiece):
        return spec
    try:
        return translation.as_plain_bpe(spec, spec.model)
    except UnsupportedError:
        return None


def subword_model(spec: Spec) -> Subwords:
    if not isinstance(spec.model, Subwords):
        raise UnsupportedError(
            "A word-level tokenizer has no smaller pieces to build words from or to fall back on. "
            "Train a new one at the size that you need."
        )
    return spec.model


def require_literal_decoding(spec: Spec, token: AddedToken) -> None:
    """For an added token that is about to be an entry of the model too."""
    reads_bytes = (spec.decoders or ())[:1] == (decoders.ByteLevel(),)
    data = from_byte_level(token.content)
    if reads_bytes and not token.special and data not in (None, token.content.encode()):
        raise UnsupportedError(
            f"The added token {token.content!r:.80} has to be in the model's vocabulary to keep "
            "its id, and there its letters would be decoded as bytes. Make it a special token, "
            "or give it a name in ASCII."
        )
