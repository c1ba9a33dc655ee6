"""The plain, immutable data that defines a tokenizer.

Text passes through the fields in order: added tokens, normalizers, splitters, the model, framing.
Each component means what its namesake in tokenizer.json means, unless it says otherwise.
"""

from msgspec import Struct

from tokenloom.spec.decoders import Decoder
from tokenloom.spec.models import Model
from tokenloom.spec.normalizers import Normalizer
from tokenloom.spec.splitters import Splitter


class AddedToken(Struct, frozen=True):
    """A string that is matched before the model runs."""

    id: int
    content: str
    special: bool = False
    normalized: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False


class Slot(Struct, frozen=True):
    """One place in a frame: text number `text` (0 or 1), or else the fixed `ids`."""

    text: int | None = None
    ids: tuple[int, ...] = ()
    type_id: int = 0


class Trim(Struct, frozen=True):
    """Narrows each token's offsets to leave out its outer spaces."""

    keep_prefix_space: bool


class Framing(Struct, frozen=True):
    """What surrounds one text or a pair: every post-processor comes down to this."""

    single: tuple[Slot, ...] = (Slot(0),)
    pair: tuple[Slot, ...] = (Slot(0), Slot(1, type_id=1))
    trims: tuple[Trim, ...] = ()


class Roles(Struct, frozen=True):
    """Which token plays each part."""

    bos: str | None = None
    eos: str | None = None
    unk: str | None = None
    pad: str | None = None
    sep: str | None = None
    cls: str | None = None
    mask: str | None = None


class Spec(Struct, frozen=True):
    model: Model
    normalizers: tuple[Normalizer, ...] = ()
    splitters: tuple[Splitter, ...] = ()
    added_tokens: tuple[AddedToken, ...] = ()
    framing: Framing = Framing()
    # None joins tokens with spaces; an empty chain joins them with nothing.
    decoders: tuple[Decoder, ...] | None = None
    roles: Roles = Roles()
    context_length: int | None = None
    chat_template: str | None = None
