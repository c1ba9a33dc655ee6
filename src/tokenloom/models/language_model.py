"""A causal language model in torch, and the bits that it spends on passages."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tokenloom.errors import InputError, TokenloomError, UnsupportedError
from tokenloom.models.checkpoints import Checkpoint
from tokenloom.models.passages import Passage, Reader, size_of
from tokenloom.pipeline import Progress

try:
    import torch
    import transformers
except ImportError as error:
    raise InputError(
        f"Running a model needs {error.name or 'torch'}. "
        "Install it: pip install 'tokenloom[torch]'."
    ) from error

DTYPES = ("float32", "bfloat16", "float16")
# Bounds a batch's memory, most of which is its logits.
_BATCH_LOGITS = 1 << 25


def device_named(name: str | None) -> torch.device:
    """By default a GPU, if there is one."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        torch.ones(1, device=(device := torch.device(name))).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(
            f"The device {name!r:.80} cannot be used ({_gist(error)}). "
            "Give one that torch has, such as cpu or cuda:0."
        ) from None
    return device


def load_model(checkpoint: Checkpoint, device: torch.device, dtype: str, **options: Any) -> Any:
    """Frozen, and proved to read from left to right."""
    for name in checkpoint.headers:
        checkpoint.files.path(name)
    source = checkpoint.files.repository or checkpoint.files.folder
    if checkpoint.files.repository:
        options["revision"] = checkpoint.files.commit
    loader: Any = transformers.AutoModelForCausalLM
    try:
        with quietly():
            model, report = loader.from_pretrained(
                source, dtype=dtype, trust_remote_code=False, output_loading_info=True, **options
            )
    except MemoryError:
        raise
    # Its errors for a damaged or unfamiliar model are of many types.
    except Exception as error:
        raise UnsupportedError(
            f"transformers cannot load {checkpoint.name} as a causal language model "
            f"({_gist(error)}). Give one that AutoModelForCausalLM loads without code of its own."
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise not_causal(checkpoint.name, f"has no weights for {missing[0]}")
    model = model.eval().requires_grad_(False).to(device)
    # One at a time, since rounding differs between the rows of a batch.
    probes = torch.tensor([[[3, 4, 5]], [[3, 4, 6]]], device=device)
    with torch.no_grad(), quietly():
        one, other = (model(input_ids=ids, use_cache=False).logits[0, :2].float() for ids in probes)
    # It still does where the last token changes how many tokens an expert gets.
    rounding = max(4 * torch.finfo(model.dtype).eps, 1e-4)
    if (one - other).abs().max() > rounding * one.abs().max():
        raise not_causal(checkpoint.name, "sees the tokens that it is to predict")
    return model


def not_causal(name: str, evidence: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} {evidence}, so it gives a text no probability. "
        "Give a causal language model, such as GPT-2 or Llama."
    )


def bits_of(
    model: Any, reader: Reader, passages: Sequence[Passage], stage: str, progress: Progress | None
) -> list[float]:
    """For each passage, the bits of all its ids."""
    rows = [reader.opening + reader.ids(passage) for passage in passages]
    embedded = model.get_input_embeddings().weight.shape[0]
    if (largest := max(map(max, rows))) >= embedded:
        raise InputError(
            f"{reader.name} has {embedded:,} rows, and its tokenizer gives the id {largest:,}. "
            "Run `tokenloom resize`, or put the model's own tokenizer beside it."
        )
    waiting = sorted(range(len(rows)), key=lambda number: len(rows[number]))
    bits, first = [0.0] * len(rows), len(reader.opening)
    done, total = 0, size_of(passages)
    while waiting:
        width = len(rows[waiting[-1]])
        count = max(1, min(len(waiting), _BATCH_LOGITS // (embedded * width)))
        batch = [waiting.pop() for _ in range(count)]
        # No token sees what follows it, so padding on the right needs no mask.
        padded = [rows[n] + rows[n][-1:] * (width - len(rows[n])) for n in batch]
        ids = torch.tensor(padded, device=model.device)
        with torch.no_grad(), quietly():
            logits = model(input_ids=ids[:, :-1], use_cache=False).logits
        for row, number in enumerate(batch):
            end = len(rows[number])
            # A few positions at a time stay in the processor's cache.
            parts = logits[row, first - 1 : end - 1].split(32), ids[row, first:end].split(32)
            nats = sum(
                torch.nn.functional.cross_entropy(scores.float(), targets, reduction="sum")
                for scores, targets in zip(*parts, strict=True)
            )
            bits[number] = float(nats) / math.log(2)
            done += passages[number].size
        if progress:
            progress(stage, done, total)
    if not math.isfinite(sum(bits)):
        raise TokenloomError(
            f"{reader.name} gives logits that are not finite in {model.dtype}. "
            "Check its weights, or run it in float32."
        )
    return bits


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise TokenloomError(
            "The device is out of memory. Choose another, as with --device cpu."
        ) from None


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' own bars and advice."""
    logging: Any = transformers.utils.logging
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
