"""A .model file's normalizer, model and special pieces to the kernel's tables."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.engine.compiling import merges
from tokenloom.tokenizer.engine.compiling.merges import Tokens
from tokenloom.tokenizer.engine.compiling.models import (
    CompiledModel,
    alphabet_of,
    fallback,
    unigram,
)
from tokenloom.tokenizer.engine.compiling.normalizing import mapping, sentencepiece_rules
from tokenloom.tokenizer.engine.compiling.packing import NONE, Section, among, sparse_table, trie
from tokenloom.tokenizer.engine.compiling.pre_tokenizing import MARKER, RUN, Stage, run_tables
from tokenloom.tokenizer.engine.compiling.spelling import Spelling
from tokenloom.tokenizer.spec import AddedToken, Spec, models, normalizers
from tokenloom.tokenizer.spec.models import Piece, PieceKind
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER, tokens_by_id

_IN_TEXT = (PieceKind.NORMAL, PieceKind.USER_DEFINED)


@dataclass(frozen=True)
class Compiled:
    normalizers: list[Section]
    model: CompiledModel
    # User-defined pieces that are matched ahead of the model, by their normalized text.
    frozen_pieces: list[tuple[str, AddedToken]]


def compile_sentencepiece(spec: Spec, model: models.SentencePiece) -> Compiled:
    match spec:
        case Spec(normalizers=(normalizers.SentencePiece() as rules,), splitters=()):
            pieces = list(zip(model.tokens, model.scores, model.kinds, strict=True))
        case _:
            raise UnsupportedError(
                "model: SentencePiece's model needs SentencePiece's own normalizer, and no other "
                "normalizer or pre-tokenizer. Remove the others."
            )
    size = len(tokens_by_id(spec))
    if isinstance(model, models.Marian):
        # Pieces without an id get spare ones, after those of the added tokens.
        gap = [("", 0.0, PieceKind.UNUSED)] * (size - len(pieces))
        pieces += [*gap, *model.unnumbered]
    # The marker must never fall back to its bytes, as it does inside an unknown whole word.
    always_known = model.algorithm != "word" and any(
        piece == SPACE_MARKER and kind is PieceKind.NORMAL for piece, _, kind in pieces
    )
    respells = rules.escape_whitespaces and always_known
    spelling = Spelling(marker=SPACE_MARKER if respells else None)
    protected = [piece for piece, _, kind in pieces if kind is PieceKind.USER_DEFINED]
    steps = [sentencepiece_rules(rules, protected)]
    if rules.escape_whitespaces:
        steps.append(mapping({ord(SPACE_MARKER): " "} if respells else {ord(" "): SPACE_MARKER}))
    tokens = spelling.of_all([piece if kind in _IN_TEXT else None for piece, _, kind in pieces])
    frozen = [
        (token.decode(), AddedToken(i, model.tokens[i]))
        for i, token in enumerate(tokens)
        if token and pieces[i][2] is PieceKind.USER_DEFINED and model.algorithm in ("bpe", "char")
    ]
    return Compiled(steps, _model(model, pieces, tokens, spelling, size), frozen)


def _model(
    model: models.SentencePiece, rows: list[Piece], tokens: Tokens, spelling: Spelling, size: int
) -> CompiledModel:
    if model.algorithm == "word":
        lookup = {"kind": "word level", "words": trie(tokens), "marker": spelling(SPACE_MARKER)}
        return CompiledModel(lookup | fallback(model))
    if model.algorithm != "unigram":
        return _bpe(model, [*tokens, *[None] * (size - len(tokens))])
    lowest = min((score for _, score, kind in rows if kind is PieceKind.NORMAL), default=0.0)
    # A user-defined piece outscores any other way to spell it.
    scores = [
        0.1 * (len(piece.encode()) - 1) if kind is PieceKind.USER_DEFINED else score * bool(token)
        for (piece, score, kind), token in zip(rows, tokens, strict=True)
    ]
    tables = unigram(tokens, scores, lowest, np.float32) | fallback(model)
    if cuts := _cuts_before_spaces(tokens) if spelling.respells else None:
        tables["carries_score"] = True
    if isinstance(model, models.Marian):
        runs = [None if kind is PieceKind.CONTROL else piece for piece, _, kind in rows[:size]]
        tables |= {"runs": trie(spelling.of_all(runs)), "piece_count": size}
    return CompiledModel(tables, cuts, spare_ids=max(len(rows) - size, 0))


def _cuts_before_spaces(tokens: Tokens) -> Stage:
    """Where no piece lies across. A space is a piece itself, so no run of unknowns does either."""
    bridges = np.zeros((256, 256), np.uint8)
    for token in tokens:
        if token and token.rfind(b" ") > 0:
            bridges[ord(" "), [a for a, b in pairwise(token) if b == ord(" ")]] = 1
    classes = np.where(among([ord(" ")]), MARKER, RUN).astype(np.uint8)
    tables = run_tables(classes) | {"bridges": bridges}
    # The ids of a word can depend on all the text before it.
    return Stage(tables, "bit masks, before spaces", yields_words=True, local=False)


def _bpe(model: models.SentencePiece, tokens: list[bytes | None]) -> CompiledModel:
    """Any two symbols that spell a piece merge, in the order of the pieces' scores."""
    piece_count = len(tokens)
    ids = {token.decode(): i for i, token in enumerate(tokens) if token}
    products = dict(ids) if model.algorithm == "bpe" else {}
    for character in sorted(set("".join(products)) - set(ids)):
        ids[character] = len(tokens)
        tokens.append(character.encode())
    _refuse_unused_products(model)
    # Positive zero goes before negative zero there, since it compares the scores' bits.
    order = {i: (-model.scores[i], bool(np.signbit(model.scores[i]))) for i in products.values()}
    ranks = {key: rank for rank, key in enumerate(sorted(set(order.values())))}
    # Trying every place would cost the square of a long piece's length.
    lengths = sorted(set(map(len, ids)))
    rows = merges.as_rows(
        [
            (ids[piece[:cut]], ids[piece[cut:]], ranks[order[i]], i)
            for piece, i in products.items()
            for cut in lengths[: bisect_left(lengths, len(piece))]
            if piece[:cut] in ids and piece[cut:] in ids
        ]
    )
    alphabet = alphabet_of(tokens)
    tables = {
        "kind": "bpe",
        "pairs": merges.pair_table(rows),
        "whole_words": trie([]),
        "alphabet": sparse_table(alphabet, NONE, np.uint32),
        "piece_count": piece_count,
    } | fallback(model)
    # Without byte fallback, a character that is only a part of pieces may fuse with any unknown.
    spare_ids = len(tokens) - piece_count
    if spare_ids and not model.byte_fallback:
        return CompiledModel(tables, None, spare_ids)
    return CompiledModel(
        tables, merges.safe_cuts(rows, tokens, alphabet, model.byte_fallback), spare_ids
    )


def _refuse_unused_products(model: models.SentencePiece) -> None:
    if model.algorithm != "bpe" or PieceKind.UNUSED not in model.kinds:
        return
    usable = {p for p, kind in zip(model.tokens, model.kinds, strict=True) if kind in _IN_TEXT}
    for piece, kind in zip(model.tokens, model.kinds, strict=True):
        halves = ((piece[:cut], piece[cut:]) for cut in range(1, len(piece)))
        if kind is PieceKind.UNUSED and any(
            all(len(half) == 1 or half in usable for half in pair) for pair in halves
        ):
            raise UnsupportedError(
                f"pieces: {piece!r:.80} is UNUSED, yet BPE can make it. sentencepiece then takes "
                "it apart in a way that depends on the rest of the text. Use the model as it was "
                "before its vocabulary was restricted."
            )
