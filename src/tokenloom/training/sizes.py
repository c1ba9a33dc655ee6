"""Trains several sizes from one pass, and measures each on text that it has not seen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.pipeline import CorpusLike, Progress, as_corpus, open_executor
from tokenloom.pipeline.documents import utf8_size
from tokenloom.tokenizer import Tokenizer
from tokenloom.training.counting import Trainable
from tokenloom.training.merging import Trace
from tokenloom.training.options import training_options
from tokenloom.training.trainer import train_sizes


@dataclass(frozen=True)
class SizeResult:
    vocab_size: int
    bytes_per_token: float
    embedding_parameters: int
    tokenizer: Tokenizer


def compare_sizes(
    corpus: Trainable,
    vocab_sizes: Iterable[int],
    *,
    held_out: CorpusLike | None = None,
    width: int = 2048,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    trace: Trace | None = None,
    **keywords: Any,
) -> list[SizeResult]:
    """One result for each size, smallest first. The other options are those of `train`.

    Without `held_out`, some documents of the corpus are kept from training to measure on.
    `width` is the length of one embedding.
    """
    if not isinstance(vocab_sizes, Iterable) or not (sizes := list(vocab_sizes)):
        raise InputError("vocab_sizes is not a list of sizes. Give one such as [16000, 32000].")
    options, width = training_options(keywords), whole_number("width", width, 1)
    if held_out is None and isinstance(corpus, Mapping):
        raise _nothing_held_error()
    unseen = None if held_out is None else as_corpus(held_out)
    with open_executor(threads, scheduler) as executor:
        trained, held = train_sizes(corpus, options, sizes, executor, progress, trace, not unseen)
    texts = list(unseen) if unseen else [each.text for each in held]
    size, results = sum(map(utf8_size, texts)), []
    for tok in trained:
        if not (
            tokens := len(tok.encode_batch(texts, add_special_tokens=False, threads=threads).ids)
        ):
            raise _nothing_held_error()
        results.append(SizeResult(tok.vocab_size, size / tokens, tok.vocab_size * width, tok))
    return results


def _nothing_held_error() -> InputError:
    return InputError(
        "There is no text to measure the sizes on. Give held_out (--held-out), or a corpus of "
        "more documents that differ."
    )
