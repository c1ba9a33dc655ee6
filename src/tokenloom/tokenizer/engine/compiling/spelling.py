"""How the text that reaches the model is spelled.

Respelling the vocabulary once is cheaper than respelling every text: where the ids allow it, the
model reads plain bytes instead of the byte-level alphabet, and spaces instead of their marker.
"""

from collections.abc import Sequence

from msgspec import Struct

from tokenloom import _kernel
from tokenloom.tokenizer.spec import Spec, models, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import ALPHABET
from tokenloom.tokenizer.spec.vocabulary import byte_fallback_ids, control_ids


class Spelling(Struct, frozen=True):
    as_bytes: bool = False
    # Reaches the model as a space.
    marker: str | None = None

    def __call__(self, token: str | None) -> bytes | None:
        return self.of_all([token])[0] or None

    def of_all(self, tokens: Sequence[str | None]) -> list[bytes | None]:
        """None, or no bytes, for a token that no text can reach."""
        if self.as_bytes:
            return _kernel.to_bytes(tokens, ALPHABET)
        if (marker := self.marker) is None:
            return [token.encode() if token else None for token in tokens]
        return [t.replace(marker, " ").encode() if t and " " not in t else None for t in tokens]

    @property
    def respells(self) -> bool:
        return self != Spelling()


def spelling_of(spec: Spec) -> Spelling:
    model = spec.model
    last = spec.splitters[-1] if spec.splitters else None
    plain = isinstance(model, models.BPE) and not (model.continuing_prefix or model.end_suffix)
    if isinstance(model, models.BPE) and plain and isinstance(last, pre_tokenizers.ByteLevel):
        drops = model.unk_id is None and not model.byte_fallback
        return Spelling(as_bytes=drops or set(model.tokens).issuperset(ALPHABET))
    if isinstance(last, pre_tokenizers.Metaspace) and last.replacement != " ":
        # A character that gets no token shifts spans by bytes, so the marker must keep its size.
        suits = isinstance(model, models.Unigram) or (plain and not drops_characters(model))
        known = last.replacement in model.tokens
        if suits and known and model.tokens.index(last.replacement) not in control_ids(spec):
            return Spelling(marker=last.replacement)
    return Spelling()


def drops_characters(model: models.Model) -> bool:
    return model.unk_id is None and None in byte_fallback_ids(model)
