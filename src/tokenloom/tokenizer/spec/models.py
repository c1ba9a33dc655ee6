"""Models turn one word into ids. In each, `tokens[i]` spells id i, or is None where i is unused."""

from enum import IntEnum
from functools import cached_property
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from tokenloom import _kernel


class _Model(Struct, frozen=True, tag=True):
    pass


class BPE(_Model, frozen=True, dict=True):
    tokens: tuple[str | None, ...]
    # Pairs of ids, in the order that they apply.
    merges: tuple[tuple[int, int], ...]
    unk_id: int | None = None
    fuse_unk: bool = False
    byte_fallback: bool = False
    ignore_merges: bool = False
    continuing_prefix: str = ""
    end_suffix: str = ""
    # What its file states, kept only to be saved again. Unset, it leaves a packed Spec as it was.
    dropout: float | UnsetType = UNSET

    @cached_property
    def merge_rows(self) -> tuple[bytes, bool]:
        """Each merge's parts, rank and product as uint32, and whether any merge is listed twice.

        The rows stop at a merge with a part or a product that no token has. As in tokenizers, the
        right part loses the prefix's length whether or not it starts with it.
        """
        return _kernel.merge_rows(self.tokens, self.merges, len(self.continuing_prefix.encode()))


class WordPiece(_Model, frozen=True):
    tokens: tuple[str | None, ...]
    unk_id: int | None
    continuing_prefix: str = "##"
    max_word_chars: int = 100


class Unigram(_Model, frozen=True):
    tokens: tuple[str, ...]
    scores: tuple[float, ...]
    unk_id: int | None
    byte_fallback: bool = False


class WordLevel(_Model, frozen=True):
    tokens: tuple[str | None, ...]
    unk_id: int | None


class PieceKind(IntEnum):
    """Numbered as in a SentencePiece .model file."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


# Its text, its score and its kind.
Piece = tuple[str, float, PieceKind]


class SentencePiece(_Model, frozen=True):
    """A .model file's model, with that library's own arithmetic and tie rules."""

    algorithm: Literal["unigram", "bpe", "word", "char"]
    tokens: tuple[str, ...]
    scores: tuple[float, ...]
    kinds: tuple[PieceKind, ...]
    unk_id: int | None
    byte_fallback: bool


MARIAN_TARGET_NAMES = ("target.spm", "target_vocab.json")


class Marian(SentencePiece, frozen=True):
    """Splits as sentencepiece does, and then looks each piece up among `tokens` by its text.

    So a run of unknown characters may have an id, which is that of an UNUSED piece.
    """

    # Pieces that take part in splitting but have no id. Each gives one unknown token.
    unnumbered: tuple[Piece, ...]
    # The target language's files by name. They decide no id, and a saved folder needs them.
    target_files: tuple[tuple[str, bytes], ...]


Model = BPE | WordPiece | Unigram | WordLevel | SentencePiece | Marian
