"""Steps that turn tokens back into text."""

from msgspec import Struct

from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.pre_tokenizers import PrependScheme


class _Decoder(Struct, frozen=True, tag=True):
    pass


class ByteLevel(_Decoder, frozen=True):
    pass


class ByteFallback(_Decoder, frozen=True):
    pass


class Fuse(_Decoder, frozen=True):
    pass


class Metaspace(_Decoder, frozen=True):
    replacement: str
    prepend_scheme: PrependScheme


class WordPiece(_Decoder, frozen=True):
    prefix: str
    cleanup: bool


class EndOfWord(_Decoder, frozen=True):
    """tokenizer.json's BPEDecoder."""

    suffix: str


class CTC(_Decoder, frozen=True):
    pad_token: str
    word_delimiter: str
    cleanup: bool


class Replace(_Decoder, frozen=True):
    pattern: Pattern
    content: str


class Strip(_Decoder, frozen=True):
    content: str
    start: int
    stop: int


class SentencePiece(_Decoder, frozen=True):
    """A .model file's decoding, which also follows its model's piece kinds and its normalizer."""

    unk_surface: str


class Denormalize(_Decoder, frozen=True):
    """A .model file's second normalizer, which rewrites the text that its decoding gives."""

    charsmap: bytes
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    escape_whitespaces: bool


Decoder = (
    ByteLevel
    | ByteFallback
    | Fuse
    | Metaspace
    | WordPiece
    | EndOfWord
    | CTC
    | Replace
    | Strip
    | SentencePiece
    | Denormalize
)
