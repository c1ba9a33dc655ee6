"""Compiles a Spec into the flat tables that the kernel runs."""

import functools
import re
from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct

from tokenloom import _kernel, unicode
from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.engine.compiling import normalizing
from tokenloom.tokenizer.engine.compiling.dropout import compile_for_dropout
from tokenloom.tokenizer.engine.compiling.models import CompiledModel, compile_model
from tokenloom.tokenizer.engine.compiling.packing import (
    NONE,
    Section,
    among,
    class_table,
    code_table,
    flatten,
    trie,
    words,
)
from tokenloom.tokenizer.engine.compiling.pre_tokenizing import Stage, compile_pre_tokenizer, uncut
from tokenloom.tokenizer.engine.compiling.spelling import spelling_of
from tokenloom.tokenizer.engine.compiling.stored import prebuilt
from tokenloom.tokenizer.engine.host_finder import find_matches
from tokenloom.tokenizer.spec import AddedToken, Spec, models, normalizers
from tokenloom.tokenizer.spec.vocabulary import (
    control_ids,
    control_pieces,
    ids_around_text,
    tokens_by_id,
)

_MOST_STEPS = 32
_SPANS_A_SPACE = re.compile(r"\S\s|\s\S")

_ADDED_TOKEN = np.dtype([("id", np.uint32), ("flags", np.uint8, 4)])


class _Parts(Struct, frozen=True):
    raw_tokens: list[AddedToken]
    normalizers: list[Section]
    normalized_tokens: list[tuple[str, AddedToken]]
    stages: list[Stage]
    model: CompiledModel


def compile_encoding(spec: Spec, *, sampled: bool = False) -> dict[str, bytes | int]:
    for name, steps in (("normalizers", spec.normalizers), ("splitters", spec.splitters)):
        if len(steps) > _MOST_STEPS:
            raise UnsupportedError(f"{name}: there are over {_MOST_STEPS} steps. Use fewer.")
    parts = _parts_of(spec, sampled)
    vocab_size = len(tokens_by_id(spec))
    added_ids = {token.id for token in spec.added_tokens}
    control = {*control_ids(spec), *(t.id for t in parts.raw_tokens if t.id not in added_ids)}
    id_limit = vocab_size + parts.model.spare_ids
    stages, superwords = _with_words(parts, control, id_limit)
    raw_tokens = [(token.content, token) for token in parts.raw_tokens]
    texts = [text for text, _ in raw_tokens + parts.normalized_tokens]
    local = (
        all(stage.local for stage in stages)
        and normalizing.are_local(spec.normalizers)
        and not any(map(_SPANS_A_SPACE.search, texts))
    )
    reach = 64 + max(map(len, texts), default=0) + sum(stage.reach for stage in stages)
    is_control = np.zeros(id_limit, np.bool_)
    is_control[list(control)] = True
    opening, closing = ids_around_text(spec)
    return flatten(
        {
            "vocab_size": vocab_size,
            "id_limit": id_limit,
            "control": is_control,
            "model_has_control": any(token_id < len(spec.model.tokens) for token_id in control),
            "raw_tokens": _added_token_matcher(raw_tokens, control),
            "normalizers": parts.normalizers,
            "normalized_tokens": _added_token_matcher(parts.normalized_tokens, control),
            "stages": [stage.tables for stage in stages],
            "model": parts.model.tables,
            "superwords": superwords,
            "cached_stage": _cached_stage(stages),
            "word_stage": len(parts.stages),
            "keeps_bytes": normalizers.ByteLevel() in spec.normalizers or spec.is_byte_level,
            "needs_origin": _needs_origin(parts.normalizers, stages),
            "opening": words(opening),
            "closing": words(closing),
            "trims": len(spec.framing.trims),
            "split_paths": "\n".join(stage.path for stage in stages if stage.path),
            # How far to either side of a seam text can matter. 0 where there is no such bound.
            "seam_reach": reach if local else 0,
        }
    )


def normalize(spec: Spec, text: str) -> str:
    return _normalizer(spec.normalizers).normalize(text) if spec.normalizers else text


@functools.lru_cache(maxsize=4)
def _normalizer(steps: tuple[normalizers.Normalizer, ...]) -> _kernel.Engine:
    bare = Spec(models.WordLevel(("",), unk_id=0), normalizers=steps)
    return _kernel.Engine(compile_encoding(bare), find_matches, 0)


def _parts_of(spec: Spec, sampled: bool) -> _Parts:
    if isinstance(spec.model, models.SentencePiece):
        from tokenloom.tokenizer.engine.compiling.sentencepiece import compile_sentencepiece

        compiled = compile_sentencepiece(spec, spec.model)
        raw_tokens = [*spec.added_tokens, *control_pieces(spec)]
        return _Parts(raw_tokens, compiled.normalizers, compiled.frozen_pieces, [], compiled.model)
    spelling = spelling_of(spec)
    stages = []
    for number, step in enumerate(spec.splitters, 1):
        takes_over = spelling.respells and number == len(spec.splitters)
        stages += compile_pre_tokenizer(step, model_takes_over=takes_over)
    return _Parts(
        [token for token in spec.added_tokens if not token.normalized],
        normalizing.compile_normalizers(spec.normalizers),
        [(_normalized_content(spec, t), t) for t in spec.added_tokens if t.normalized],
        stages,
        compile_for_dropout(spec.model, spelling)
        if sampled and isinstance(spec.model, models.BPE)
        else compile_model(spec.model, spelling),
    )


def _with_words(parts: _Parts, control: set[int], id_limit: int) -> tuple[list[Stage], Section]:
    """If the pre-tokenizers leave more than words, the model may cut them for the cache."""
    stages, model = parts.stages, parts.model
    if any(stage.yields_words for stage in stages):
        return stages, {}
    if model.cuts:
        return [*stages, model.cuts], {}
    is_cut = any(stage.path for stage in stages)
    if not (tables := model.superwords and model.superwords(control, id_limit, is_cut)):
        return stages, {}
    return [*stages, *[uncut()] * (not stages or not stages[-1].path)], tables


def _normalized_content(spec: Spec, token: AddedToken) -> str:
    if text := normalize(spec, token.content):
        return text
    raise UnsupportedError(
        f"added_tokens: the normalizer deletes all of {token.content!r:.80}, and tokenizers would "
        'then find it between any two bytes. Remove it, or set its "normalized" to false.'
    )


def _cached_stage(stages: Sequence[Stage]) -> int:
    """The stage whose pieces are cached: the first that yields words, or else the last that cuts.

    It cannot come before a stage that treats the text's first piece apart, since the ids of a
    cached piece must not depend on its place.
    """
    start = max((i for i, stage in enumerate(stages) if "first_only" in stage.tables), default=0)
    splitting = [i for i in range(start, len(stages)) if stages[i].path]
    return next(
        (i for i in splitting if stages[i].yields_words), splitting[-1] if splitting else NONE
    )


def _needs_origin(normalizer_tables: Sequence[Section], stages: Sequence[Stage]) -> bool:
    """After any rewriting, only origins can tell whether a piece starts the caller's text."""
    rewritten = bool(normalizer_tables)
    for stage in stages:
        if rewritten and "first_only" in stage.tables:
            return True
        rewritten = rewritten or stage.path is None
    return False


def _added_token_matcher(
    tokens: Sequence[tuple[str, AddedToken]], control: Collection[int]
) -> Section:
    """Finds each token by the text that is paired with it."""
    if not tokens:
        return {}
    entries = [(t.id, (t.id in control, t.single_word, t.lstrip, t.rstrip)) for _, t in tokens]
    return {
        "entries": np.array(entries, _ADDED_TOKEN),
        "trie": trie(text.encode() for text, _ in tokens),
        "starters": class_table(among({ord(text[0]) for text, _ in tokens})),
        "neighbours": _neighbours(),
    }


@prebuilt
def _neighbours() -> Section:
    return code_table(unicode.members("rust_word") + np.uint8(2) * unicode.members("space"))
