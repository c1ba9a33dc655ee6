"""A Spec's decoders to the tables of `layout`, wherever those can express them."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from tokenloom import _kernel
from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.engine.compiling.packing import heads
from tokenloom.tokenizer.engine.decoding import layout, rewriting
from tokenloom.tokenizer.engine.decoding.rewriting import Rewrite, decodable_tokens, steps_of
from tokenloom.tokenizer.spec import Spec, decoders, models, normalizers
from tokenloom.tokenizer.spec.models import PieceKind
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER, tokens_by_id

_MOST_GROWTH = 1000

# A str stands for its UTF-8.
_Spellings = Sequence[str | bytes]
_ToBytes = Callable[[list[str]], _Spellings]


class _Plan(Struct, frozen=True):
    """A chain of the shape: rewrite each token, take its bytes, join, drop one leading byte."""

    rewrites: tuple[Rewrite, ...]
    to_bytes: _ToBytes
    leading_byte: bytes


class _Spelled(Struct, frozen=True):
    flags: bytearray
    middle: _Spellings
    opening: _Spellings | None
    closing: _Spellings | None
    byte_fallback: bool


def compile_decoding(spec: Spec) -> dict[str, bytes | int]:
    """Only the flags, if the chain has to run step by step."""
    steps = steps_of(spec)
    if math.prod(map(rewriting.most_growth, steps), start=1.0) > _MOST_GROWTH:
        raise UnsupportedError(
            f"decoders: together they could make a text over {_MOST_GROWTH:,} times as long. "
            "Remove the replacements that multiply it."
        )
    if any(isinstance(step, decoders.SentencePiece | decoders.Denormalize) for step in steps):
        tables = _pack(_spell_sentencepiece(spec))
        if isinstance(last := steps[-1], decoders.Denormalize):
            # A damaged map is refused now, and not at the first text that meets the damage.
            _kernel.charsmap_triggers(last.charsmap)
            tables[layout.DENORMALIZES] = 1
        return tables
    tokens, flags = decodable_tokens(spec)
    plan = _plan(steps)
    if plan is None:
        return {layout.FLAGS: bytes(flags), layout.STEPWISE: 1}
    return _pack(_spell(plan, tokens, flags))


def _plan(steps: Sequence[decoders.Decoder]) -> _Plan | None:
    rewrites: list[Rewrite] = []
    for step in steps:
        # Searching a whole vocabulary for a regular expression would slow every first load.
        searches = isinstance(step, decoders.Replace) and not step.pattern.literal
        if searches or not isinstance(step, Rewrite):
            break
        rewrites.append(step)
    rest = steps[len(rewrites) :]
    to_bytes: _ToBytes = list
    match rest:
        case [decoders.ByteLevel(), *rest]:
            to_bytes, rest = rewriting.all_byte_level_bytes, [decoders.Fuse(), *rest]
        case [decoders.ByteFallback(), *rest]:
            to_bytes = _fallback_bytes
    joined = bool(rest) and rest[0] == decoders.Fuse()
    match [step for step in rest if step != decoders.Fuse()]:
        case []:
            leading_byte = b""
        case [decoders.Strip(content, start=1, stop=0)] if joined and content.isascii():
            leading_byte = content.encode()
        case _:
            return None
    minds_first = any(map(rewriting.minds_first, rewrites))
    minds_last = any(map(rewriting.minds_last, rewrites))
    if minds_first + minds_last + bool(leading_byte) > 1:
        return None
    return _Plan(tuple(rewrites), to_bytes, leading_byte)


def _fallback_bytes(tokens: list[str]) -> list[bytes]:
    return [("<0x" in t and rewriting.fallback_byte(t)) or t.encode() for t in tokens]


def _spell(plan: _Plan, tokens: list[str], flags: bytearray) -> _Spelled:
    def spellings(*, first: bool = False, last: bool = False) -> _Spellings:
        rewritten = tokens
        for step in plan.rewrites:
            rewritten = rewriting.rewrite(step, rewritten, first=first, last=last)
        return plan.to_bytes(rewritten)

    middle = spellings()
    opening = spellings(first=True) if any(map(rewriting.minds_first, plan.rewrites)) else None
    closing = spellings(last=True) if any(map(rewriting.minds_last, plan.rewrites)) else None
    if plan.leading_byte:
        encoded = (data.encode() if isinstance(data, str) else data for data in middle)
        opening = [data.removeprefix(plan.leading_byte) for data in encoded]
        for token_id, data in enumerate(middle):
            if not data:
                flags[token_id] |= layout.KEEPS_OPENING
    return _Spelled(flags, middle, opening, closing, plan.to_bytes is _fallback_bytes)


def _spell_sentencepiece(spec: Spec) -> _Spelled:
    match spec:
        case Spec(
            model=models.SentencePiece() as model,
            normalizers=(normalizers.SentencePiece() as rules,),
            decoders=(decoders.SentencePiece() as decoder,)
            | (decoders.SentencePiece() as decoder, decoders.Denormalize()),
        ):
            size = len(tokens_by_id(spec))
        case _:
            raise UnsupportedError(
                "decoders: SentencePiece's decoder works only with SentencePiece's own model and "
                "normalizer, and no other step. Remove the others."
            )
    flags = bytearray(len(model.tokens)).ljust(size, bytes([layout.UNUSED]))
    drops_space = rules.add_dummy_prefix or rules.remove_extra_whitespaces
    pieces = [*model.tokens, *[""] * (size - len(model.tokens))]
    middle = [piece.replace(SPACE_MARKER, " ").encode() for piece in pieces]
    pairs = zip(pieces, middle, strict=True)
    opening = [data[1:] if drops_space and p[:1] == SPACE_MARKER else data for p, data in pairs]
    # Looking up a member of an enum is slow.
    normal = PieceKind.NORMAL
    for token_id, (piece, kind) in enumerate(zip(model.tokens, model.kinds, strict=True)):
        if kind is normal and piece != SPACE_MARKER:
            continue
        if kind is PieceKind.CONTROL or kind is PieceKind.UNKNOWN:
            data = b"" if kind is PieceKind.CONTROL else decoder.unk_surface.encode()
            middle[token_id] = opening[token_id] = data
            flags[token_id] = layout.SPECIAL | (0 if data else layout.KEEPS_OPENING)
        elif kind is PieceKind.BYTE:
            middle[token_id] = opening[token_id] = rewriting.fallback_byte(piece) or piece.encode()
        elif piece == SPACE_MARKER and rules.remove_extra_whitespaces:
            flags[token_id] = layout.KEEPS_OPENING
    for added in spec.added_tokens:
        middle[added.id] = opening[added.id] = added.content.encode()
        flags[added.id] = layout.SPECIAL if added.special else 0
    return _Spelled(flags, middle, opening, None, byte_fallback=True)


def _pack(spelled: _Spelled) -> dict[str, bytes | int]:
    tables: dict[str, bytes | int] = {
        layout.FLAGS: bytes(spelled.flags),
        layout.ROWS: _rows(spelled.middle, spelled.flags),
        layout.BYTE_FALLBACK: int(spelled.byte_fallback),
    }
    for key, spellings in (
        (layout.MIDDLE, spelled.middle),
        (layout.OPENING, spelled.opening),
        (layout.CLOSING, spelled.closing),
    ):
        if spellings is not None:
            tables[key], tables[key + layout.BOUNDS] = _kernel.join(spellings)
    return tables


def _rows(spellings: _Spellings, flags: bytearray) -> bytes:
    rows = heads(spellings)
    lengths = rows[:, -1]
    may_be_skipped = np.frombuffer(flags, np.uint8) & (layout.UNUSED | layout.SPECIAL)
    has_row = (lengths > 0) & (lengths < layout.ROW_SIZE) & (may_be_skipped == 0)
    rows[:, -1] = np.where(has_row, lengths, layout.NO_ROW)
    return rows.tobytes()
