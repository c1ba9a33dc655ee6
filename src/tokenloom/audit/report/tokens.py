"""What kind of token each id is, and how tokens lie on a text."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tokenloom.audit.page.token_view import Piece
from tokenloom.audit.report.results import Example
from tokenloom.io.naming import usable
from tokenloom.io.text import without_surrogates
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.engine.offsets import Encoding
from tokenloom.tokenizer.spec import pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import BYTE_TOKENS, to_byte_level
from tokenloom.tokenizer.spec.models import PieceKind, SentencePiece
from tokenloom.tokenizer.spec.vocabulary import control_ids, tokens_by_id

# ASIDE is for control tokens, and for ids that no token has. The kernel counts kinds 1 and 2.
PLAIN, BYTES, UNKNOWN, ASIDE = range(4)
_FALLBACK = frozenset(BYTE_TOKENS)
_EXAMPLE_CHARACTERS = 160


@dataclass(frozen=True)
class Subject:
    """A tokenizer under report. `spellings` and `kinds` are by id."""

    name: str
    tok: Tokenizer
    spellings: list[bytes]
    kinds: NDArray[np.uint8]
    missing_bytes: bytes

    def text_of(self, *ids: int) -> str:
        return b"".join(self.spellings[id_] for id_ in ids).decode(errors="backslashreplace")

    def example(self, text: str) -> Example:
        if len(text) > _EXAMPLE_CHARACTERS:
            end = max(text.rfind(mark, 0, _EXAMPLE_CHARACTERS) for mark in " \n")
            text = text[: end if end > _EXAMPLE_CHARACTERS // 2 else _EXAMPLE_CHARACTERS].rstrip()
        placed = place(self.tok, text)
        decoded = self.tok.decode(placed.ids)
        return Example(pieces_of(text, placed, self.kinds), None if decoded == text else decoded)


def place(tok: Tokenizer, text: str) -> Encoding:
    """Without framing, and with spans that are not trimmed of their spaces."""
    return tok.engine.encode_untrimmed(text)


def pieces_of(text: str, placed: Encoding, kinds_by_id: NDArray[np.uint8]) -> tuple[Piece, ...]:
    # Each is a start, an end, the gravest kind and the ids of tokens that share characters.
    runs: list[tuple[int, int, int, tuple[int, ...]]] = []
    kinds = kinds_by_id[placed.ids].tolist()
    for id_, (start, end), kind in zip(
        placed.ids.tolist(), placed.offsets.tolist(), kinds, strict=True
    ):
        if runs and start < runs[-1][1]:
            first, last, worst, ids = runs.pop()
            runs.append((first, max(last, end), max(worst, kind), (*ids, id_)))
        else:
            runs.append((start, end, kind, (id_,)))
    names: tuple[Literal["token", "bytes", "unknown"], ...] = ("token", "bytes", "unknown")
    pieces, done = [], 0
    for start, end, kind, ids in runs:
        if start > done:
            pieces.append(Piece(text[done:start], (), "dropped"))
        pieces.append(Piece(text[start:end], ids, names[kind % ASIDE]))
        done = end
    if done < len(text):
        pieces.append(Piece(text[done:], (), "dropped"))
    return tuple(pieces)


def subject_of(name: str, tok: Tokenizer) -> Subject:
    model, tokens = tok.spec.model, tokens_by_id(tok.spec)
    spellings = _spellings(tok)
    kinds = np.zeros(len(tokens), np.uint8)
    missing = b""
    has_fallback = getattr(model, "byte_fallback", False)
    if any(isinstance(step, pre_tokenizers.ByteLevel) for step in tok.spec.splitters):
        kinds[[i for i, data in enumerate(spellings) if not _is_text(data)]] = BYTES
        if model.unk_id is None and not has_fallback:
            known = set(model.tokens)
            missing = bytes(
                byte for byte in range(256) if to_byte_level(bytes([byte])) not in known
            )
    if has_fallback:
        kinds[[i for i, token in enumerate(tokens) if token in _FALLBACK]] = BYTES
    kinds[[i for i, token in enumerate(tokens) if token is None] + control_ids(tok.spec)] = ASIDE
    if isinstance(model, SentencePiece):
        kinds[[i for i, kind in enumerate(model.kinds) if kind == PieceKind.CONTROL]] = ASIDE
    if model.unk_id is not None:
        kinds[model.unk_id] = UNKNOWN
    return Subject(without_surrogates(usable(name)), tok, spellings, kinds, missing)


def _spellings(tok: Tokenizer) -> list[bytes]:
    joined, bounds = tok.engine.decoder.all_token_bytes()
    data = bytes(joined)
    return [data[start:end] for start, end in itertools.pairwise(bounds.tolist())]


def _is_text(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data
