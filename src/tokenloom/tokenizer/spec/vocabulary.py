"""Questions about a Spec's tokens, model and added ones together."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress, count

from msgspec import structs

from tokenloom.tokenizer.spec import AddedToken, Spec, models
from tokenloom.tokenizer.spec.byte_level import BYTE_TOKENS

# How SentencePiece spells a space.
SPACE_MARKER = "▁"
# Unicode's White_Space. Python's own would also take the separators U+001C to U+001F.
WHITE_SPACE = (
    " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    "\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
)


def tokens_by_id(spec: Spec) -> list[str | None]:
    """Each id's spelling, up to the largest id; None where an id is unused."""
    tokens: list[str | None] = list(spec.model.tokens)
    size = max((token.id + 1 for token in spec.added_tokens), default=0)
    tokens += [None] * (size - len(tokens))
    for token in spec.added_tokens:
        tokens[token.id] = token.content
    return tokens


def ids_among(tokens: Sequence[str | None], wanted: Iterable[str]) -> dict[str, int]:
    """The last id of each wanted token that is there, without a dict of them all."""
    if not (sought := set(wanted)):
        return {}
    return {tokens[i] or "": i for i in compress(count(), map(sought.__contains__, tokens))}


def control_ids(spec: Spec) -> list[int]:
    """The ids that text may yield only when the caller asks for it."""
    return [t.id for t in spec.added_tokens if t.special and t.id != spec.model.unk_id]


def ids_around_text(spec: Spec) -> tuple[list[int], list[int]]:
    """The ids before a single text, and those after it."""
    slots = spec.framing.single
    text = next(i for i, slot in enumerate(slots) if slot.text is not None)
    opening = [token_id for slot in slots[:text] for token_id in slot.ids]
    return opening, [token_id for slot in slots[text + 1 :] for token_id in slot.ids]


def gives_type_ids(spec: Spec) -> bool:
    """Whether the post-processor marks a pair's segments, as for a model that embeds them."""
    return any(slot.type_id for slot in spec.framing.pair if slot.ids)


def byte_fallback_ids(model: models.Model) -> list[int | None]:
    if not getattr(model, "byte_fallback", False):
        return [None] * 256
    # They usually stand in a row, and in BPE no token has two ids.
    if isinstance(model, models.BPE) and BYTE_TOKENS[0] in model.tokens:
        first = model.tokens.index(BYTE_TOKENS[0])
        if model.tokens[first : first + 256] == BYTE_TOKENS:
            return list(range(first, first + 256))
    return list(map(ids_among(model.tokens, BYTE_TOKENS).get, BYTE_TOKENS))


def control_pieces(spec: Spec) -> list[AddedToken]:
    """A .model file's control pieces, other than those whose ids added tokens have taken."""
    if not isinstance(model := spec.model, models.SentencePiece):
        return []
    taken = {token.id for token in spec.added_tokens}
    return [
        AddedToken(i, model.tokens[i], special=True)
        for i, kind in enumerate(model.kinds)
        if kind is models.PieceKind.CONTROL and i not in taken
    ]


class Vocabulary:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.tokens = tokens_by_id(spec)

    @cached_property
    def ids(self) -> dict[str, int]:
        spelled = {token: i for i, token in enumerate(self._spec.model.tokens) if token is not None}
        return spelled | {token.content: token.id for token in self._spec.added_tokens}

    @cached_property
    def role_ids(self) -> dict[str, int]:
        roles = structs.asdict(self._spec.roles)
        return {role: self.ids[token] for role, token in roles.items() if token in self.ids}
