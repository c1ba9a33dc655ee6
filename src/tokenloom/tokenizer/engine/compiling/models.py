"""tokenizer.json's four models to the kernel's tables."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokenloom import _kernel
from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.engine.compiling import merges
from tokenloom.tokenizer.engine.compiling.folding import folds
from tokenloom.tokenizer.engine.compiling.merges import PRODUCT, RANK, Rows, Tokens
from tokenloom.tokenizer.engine.compiling.packing import (
    NONE,
    Section,
    heads,
    joined,
    sizes_of,
    sparse_table,
    trie,
    words,
)
from tokenloom.tokenizer.engine.compiling.pre_tokenizing import Stage
from tokenloom.tokenizer.engine.compiling.spelling import Spelling, drops_characters
from tokenloom.tokenizer.spec import models
from tokenloom.tokenizer.spec.vocabulary import byte_fallback_ids

UNKNOWN_PENALTY = 10.0
# What the kernel's last_ranks gives for a token that is too long to trace.
_UNTRACED = 2**22 - 1


class CompiledModel(Struct, frozen=True):
    tables: Section
    # Shortens words without changing their ids, for a pipeline that leaves them long.
    cuts: Stage | None = None
    # Ids after the vocabulary's own, for symbols that never come out.
    spare_ids: int = 0
    # For a pipeline that leaves phrases whole. Takes the control ids, the number of all ids, and
    # whether the pipeline cuts at all.
    superwords: Callable[[Collection[int], int, bool], Section] | None = None


def compile_model(
    model: models.BPE | models.WordPiece | models.Unigram | models.WordLevel, spelling: Spelling
) -> CompiledModel:
    match model:
        case models.BPE():
            tokens = spelling.of_all(model.tokens)
            if spelling.as_bytes:
                return _byte_bpe(model, tokens)
            return _character_bpe(model, tokens)
        case models.WordPiece():
            start, size = model.continuing_prefix, len(model.continuing_prefix)
            later = [t[size:] if t and t.startswith(start) else None for t in model.tokens]
            tables = {
                "first": trie(model.tokens),
                "later": trie(later),
                "longest_word": model.max_word_chars,
            }
            return CompiledModel({"kind": "wordpiece"} | tables | fallback(model))
        case models.Unigram():
            tokens = spelling.of_all(model.tokens)
            lowest = min(model.scores, default=0.0)
            return CompiledModel(
                unigram(tokens, model.scores, lowest, np.float64) | fallback(model)
            )
        case models.WordLevel():
            tables = {"kind": "word level", "words": trie(model.tokens), "marker": ""}
            return CompiledModel(tables | fallback(model))


def fallback(model: models.Model) -> Section:
    unknown = NONE if model.unk_id is None else model.unk_id
    return {"byte_fallback": words(byte_fallback_ids(model)), "unknown": unknown}


def unigram(
    tokens: Tokens, scores: Sequence[float], lowest: float, width: type[np.float32 | np.float64]
) -> Section:
    exact = np.array(scores, np.float64)
    if np.abs(exact).max(initial=abs(lowest)) > 1e28:
        raise UnsupportedError(
            "model.scores: a score is beyond 1e28, where sums overflow. Use log probabilities."
        )
    return {
        "kind": "unigram",
        "single_precision": width is np.float32,
        "trie": trie(tokens),
        "longest": sizes_of(tokens).max(),
        "scores": exact.astype(width),
        "unknown_score": np.array([width(lowest) - width(UNKNOWN_PENALTY)], width),
    }


def alphabet_of(tokens: Tokens, prefix: bytes = b"", suffix: bytes = b"") -> dict[int, int]:
    """The id of each character that is a token with this prefix and suffix."""
    data, bounds = joined(tokens)
    sizes = np.diff(bounds).astype(np.intp) - len(prefix) - len(suffix)
    leads = np.frombuffer(data + b"\0", np.uint8).take(bounds[:-1] + len(prefix), mode="clip")
    widths = np.searchsorted([0, 0xC0, 0xE0, 0xF0], leads, side="right")
    return {
        ord(token[len(prefix) : len(token) - len(suffix)].decode()): token_id
        for token_id in np.flatnonzero(sizes == widths).tolist()
        if (token := tokens[token_id]) and token.startswith(prefix) and token.endswith(suffix)
    }


def _traced(rows: Rows, tokens: Tokens, *, by_character: bool) -> tuple[Rows, NDArray[np.uint32]]:
    """The merges that can run, and the rank of the one that ends each token's own encoding."""
    last_ranks = np.frombuffer(_kernel.last_ranks(tokens, rows, by_character), np.uint32)
    # Of several merges that spell one token, only that one can ever run.
    wanted = last_ranks[rows[:, PRODUCT]]
    return rows[(wanted == rows[:, RANK]) | (wanted == _UNTRACED)], last_ranks


def _seeds(keys: NDArray[np.uint8], encodes_to_itself: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The cache starts with the key of each short token that is its own encoding."""
    keys[:, -1] *= (keys[:, -1] < 16) & encodes_to_itself
    return keys


def _byte_bpe(model: models.BPE, tokens: Tokens) -> CompiledModel:
    keys = heads(tokens)
    sizes = keys[:, -1].copy()
    singles = {int(keys[i, 0]): i for i in np.flatnonzero(sizes == 1).tolist()}
    byte_ids = [singles.get(byte) for byte in range(256)]
    rows, last_ranks = _traced(merges.listed_merges(model), tokens, by_character=False)
    whole_words: list[bytes | None] = []
    if model.ignore_merges:
        whole_words = [None] * len(tokens)
        for token_id in np.flatnonzero((last_ranks >= _UNTRACED) & (sizes > 1)).tolist():
            whole_words[token_id] = tokens[token_id]

    def tables(some: Rows, whole: Tokens, encodes_to_itself: NDArray[np.bool_]) -> Section:
        return {
            "kind": "bpe",
            "pairs": merges.pair_table(some),
            "whole_words": trie(whole),
            "byte_ids": words(byte_ids),
            "seeds": _seeds(keys.copy(), encodes_to_itself | (sizes == 1)),
        } | folds(some, tokens, byte_ids)

    def early_model(early: Rows) -> Section:
        return tables(early, [], last_ranks < early[:, RANK].max(initial=0) + (len(early) > 0))

    def superwords(control: Collection[int], size: int, is_cut: bool) -> Section:
        from tokenloom.tokenizer.engine.compiling.superwords import first_crossing, two_steps

        if (cut := first_crossing(rows, tokens)) is None:
            cut = 0 if is_cut else len(rows)
        # With few early merges, words would stay in many small tokens, and gain nothing.
        if cut <= min(len(rows) // 8, 1000) or not {
            *byte_ids,
            *rows[:, PRODUCT].tolist(),
        }.isdisjoint(control):
            return {}
        return two_steps(rows, cut, tokens, size, early_model)

    whole = tables(rows, whole_words, model.ignore_merges | (last_ranks < _UNTRACED))
    return CompiledModel(whole, superwords=superwords)


def _character_bpe(model: models.BPE, tokens: Tokens) -> CompiledModel:
    rows = merges.listed_merges(model)
    prefix, suffix = model.continuing_prefix.encode(), model.end_suffix.encode()
    affixes = [(b"", b""), (prefix, b""), (b"", suffix), (prefix, suffix)]
    alphabets = {pair: alphabet_of(tokens, *pair) for pair in set(affixes)}
    byte_ids = byte_fallback_ids(model)
    fallback_ids = [token_id for token_id in (model.unk_id, *byte_ids) if token_id is not None]
    # Only then is each merged token the characters that spell it.
    if is_plain := not (prefix or suffix or merges.merging(rows, len(tokens))[fallback_ids].any()):
        rows, last_ranks = _traced(rows, tokens, by_character=True)
    tables = {
        "kind": "bpe",
        "pairs": merges.pair_table(rows),
        "whole_words": trie(tokens if model.ignore_merges else []),
        "prefix": prefix,
        "suffix": suffix,
        "drops_unknown": model.unk_id is None,
        "fuses_unknown": model.fuse_unk,
        "alphabets": {
            str(affixes.index(pair)): sparse_table(alphabets[pair], NONE, np.uint32)
            for pair in dict.fromkeys(affixes)
        },
    } | fallback(model)
    if not is_plain or model.ignore_merges or drops_characters(model):
        return CompiledModel(tables)
    cuts = merges.safe_cuts(rows, tokens, alphabets[b"", b""], None not in byte_ids)
    return CompiledModel(tables | {"seeds": _seeds(heads(tokens), last_ranks < _UNTRACED)}, cuts)
