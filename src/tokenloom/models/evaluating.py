"""`evaluate`: the bits per byte that causal language models spend on a corpus."""

import logging
import os
from collections.abc import Sequence
from typing import Any, overload

from msgspec import Struct

from tokenloom.arguments import whole_number
from tokenloom.audit.records import as_record
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.models.checkpoints import Checkpoint, open_checkpoint, own_tokenizer
from tokenloom.models.passages import (
    CONTEXT_BYTES,
    LEAST_CONTEXT_BYTES,
    Passage,
    Reader,
    for_all,
    opening_ids,
    sample_of,
    size_of,
)
from tokenloom.pipeline import CorpusLike, Progress, as_corpus
from tokenloom.tokenizer import Tokenizer

_Model = str | os.PathLike[str]
_MAX_BYTES = 200_000
# With more of the text left out, the rest would not stand for the corpus.
_MOST_LOST_SHARE = 0.2
_POSITION_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len")
_log = logging.getLogger("tokenloom")


class Score(Struct, frozen=True):
    bits_per_byte: float
    bytes: int
    tokens: int


class Evaluation(Score, frozen=True):
    """docs/evaluate.md describes the fields."""

    model: str
    languages: dict[str, Score]
    bytes_read: int
    read_all: bool
    bytes_left_out: int

    def to_dict(self) -> dict[str, Any]:
        return as_record(self)


@overload
def evaluate(
    model: _Model,
    corpus: CorpusLike,
    *,
    max_bytes: int = ...,
    context_bytes: int = ...,
    device: str | None = ...,
    dtype: str | None = ...,
    model_revision: str | None = ...,
    progress: Progress | None = ...,
) -> Evaluation: ...
@overload
def evaluate(
    model: list[_Model] | tuple[_Model, ...],
    corpus: CorpusLike,
    *,
    max_bytes: int = ...,
    context_bytes: int = ...,
    device: str | None = ...,
    dtype: str | None = ...,
    model_revision: str | None = ...,
    progress: Progress | None = ...,
) -> list[Evaluation]: ...
def evaluate(
    model: _Model | list[_Model] | tuple[_Model, ...],
    corpus: CorpusLike,
    *,
    max_bytes: int = _MAX_BYTES,
    context_bytes: int = CONTEXT_BYTES,
    device: str | None = None,
    dtype: str | None = None,
    model_revision: str | None = None,
    progress: Progress | None = None,
) -> Evaluation | list[Evaluation]:
    """Measure a causal model's `bits_per_byte` on a corpus, overall and in `languages`.

    `model` is a folder or a hub id. A list of them gives a list of results, on the very same
    passages. Up to `max_bytes` are sampled, in passages of up to `context_bytes`.
    """
    max_bytes = whole_number("max_bytes", max_bytes, LEAST_CONTEXT_BYTES)
    context_bytes = whole_number("context_bytes", context_bytes, LEAST_CONTEXT_BYTES)
    names = list(model) if isinstance(model, list | tuple) else [model]
    if not names:
        raise InputError("No model was given. Name a folder or a hub id.")
    if model_revision is not None and len(names) > 1:
        raise InputError("model_revision (--model-revision) is for one model. Give only that one.")
    corpus = as_corpus(corpus)
    from tokenloom.models import language_model

    if dtype is not None and dtype not in language_model.DTYPES:
        raise InputError(f"dtype is {dtype!r:.80}. Choose {', '.join(language_model.DTYPES)}.")
    place = language_model.device_named(device)
    dtype = dtype or ("float32" if place.type == "cpu" else "auto")
    checkpoints = [open_checkpoint(name, revision=model_revision) for name in names]
    readers = [reader_of(one, own_tokenizer(one)) for one in checkpoints]
    sample = sample_of(corpus, max_bytes, min(context_bytes, max_bytes), progress)
    passages = measurable(sample.passages, readers)
    results = []
    for checkpoint, reader in zip(checkpoints, readers, strict=True):
        with language_model.within_memory():
            loaded = language_model.load_model(checkpoint, place, dtype)
            bits = language_model.bits_of(loaded, reader, passages, reader.name, progress)
        del loaded
        rows = [(b, p.size, len(reader.ids(p))) for b, p in zip(bits, passages, strict=True)]
        groups: dict[str, list[tuple[float, int, int]]] = {}
        for passage, row in zip(passages, rows, strict=True):
            groups.setdefault(passage.group, []).append(row)
        results.append(
            Evaluation(
                *_totals(rows),
                model=reader.name,
                languages={name: Score(*_totals(groups[name])) for name in sorted(groups)},
                bytes_read=sample.bytes_read,
                read_all=sample.read_all,
                bytes_left_out=size_of(sample.passages) - size_of(passages),
            )
        )
    return results if isinstance(model, list | tuple) else results[0]


def _totals(rows: Sequence[tuple[float, int, int]]) -> tuple[float, int, int]:
    size = sum(row[1] for row in rows)
    return sum(row[0] for row in rows) / size, size, sum(row[2] for row in rows)


def reader_of(checkpoint: Checkpoint, tok: Tokenizer) -> Reader:
    from tokenloom.models.language_model import not_causal

    inner = checkpoint.config.get("text_config")
    config = {**(inner if isinstance(inner, dict) else {}), **checkpoint.config}
    if config.get("is_encoder_decoder"):
        raise not_causal(checkpoint.name, "is an encoder with a decoder")
    if "ForMaskedLM" in str(config.get("architectures")):
        raise not_causal(checkpoint.name, "is a masked language model")
    stated = [config.get("bos_token_id"), config.get("eos_token_id")]
    lengths = (config.get(key) for key in _POSITION_KEYS)
    positions = next((n for n in lengths if isinstance(n, int) and n > 0), None)
    return Reader(checkpoint.name, tok, opening_ids(checkpoint.name, tok, stated), positions)


def measurable(sampled: Sequence[Passage], readers: Sequence[Reader]) -> list[Passage]:
    """Those that every reader takes whole. A model must not gain by text that it never sees."""
    passages = for_all(sampled, readers)
    if len(passages) > len(sampled):
        _log.warning(
            "Some passages were cut shorter, to fit a model's positions. Compare these figures "
            "only with each other, or lower context_bytes (--context-bytes)."
        )
    total = size_of(passages)
    for reader in readers:
        kept = [passage for passage in passages if reader.restores(passage)]
        if len(kept) == len(passages):
            continue
        lost = size_of(passages) - size_of(kept)
        problem = (
            f"The tokenizer of {reader.name} changes or drops text in passages that hold "
            f"{lost:,} of {total:,} bytes"
        )
        if size_of(passages := kept) < total * (1 - _MOST_LOST_SHARE):
            raise UnsupportedError(
                f"{problem}, so bits per byte would flatter it. `tokenloom report` shows what "
                "is lost. Give text that it keeps, such as text that is normalized already."
            )
        _log.warning("%s. They are left out for every model.", problem)
    return passages
