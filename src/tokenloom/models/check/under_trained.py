"""Tokens that a model hardly saw in training, told from its embedding alone.

The indicators are those of Land and Bartolo, "Fishing for Magikarp" (cohere-ai/magikarp).
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tokenloom.errors import TokenloomError
from tokenloom.models.check.results import Unchecked, UnderTrained
from tokenloom.models.checkpoints import Checkpoint
from tokenloom.models.embedding_rows import STORED_AS, as_numbers
from tokenloom.models.tensor_headers import Tensor
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec.byte_level import ALPHABET, BYTE_TOKENS, TEXT_BYTES
from tokenloom.tokenizer.spec.vocabulary import control_ids, tokens_by_id

CHECK = "under_trained"
# A token is listed if its indicator is below this share of the median, and among the lowest.
_OF_MEDIAN, _OF_VOCABULARY = 0.5, 0.02
_SPARE = re.compile(r"\[unused\d+\]|<unused\d+>|<\|reserved_\w+\|>")
_BLOCK_BYTES = 1 << 22
_MOST_REFERENCES = 16


def under_trained(tok: Tokenizer, checkpoint: Checkpoint) -> tuple[UnderTrained, ...] | Unchecked:
    """The least trained first. `tok` says which token each row is for."""
    found = {one.role: one.tensor for one in checkpoint.token_tensors if one.role != "bias"}
    tensor = found.get("embedding")
    if not (tensor and tensor.size and len(tensor.shape) == 2 and tensor.dtype in STORED_AS):
        return Unchecked(CHECK, "The model has no embedding of plain floats in safetensors.")
    tokens = tokens_by_id(tok.spec)[: tensor.shape[0]]
    unused = _never_in_text(tok, len(tokens))
    rows = partial(_rows, checkpoint, tensor)
    try:
        if _has_own_head(checkpoint, tensor, found.get("head")):
            if checkpoint.config.get("is_encoder_decoder"):
                return Unchecked(
                    CHECK, "Models such as T5 learn without the weight decay that tells."
                )
            # Only weight decay reaches an input row whose token never comes.
            scores = np.concatenate([np.linalg.norm(x, axis=1) for x in rows(0, len(tokens))])
        elif unused:
            # A head pushes all tokens that never come in the same direction.
            references = [next(rows(i, i + 1)) for i in unused[:_MOST_REFERENCES]]
            lost = _units(np.sum(references, axis=0))[0]
            scores = np.concatenate([1 - _units(x) @ lost for x in rows(0, len(tokens))])
        else:
            return Unchecked(CHECK, "No token is known to be unused, to compare the others with.")
    except FileNotFoundError:
        return Unchecked(CHECK, "The weights are not in the cache, and the hub is offline.")
    except TokenloomError as error:
        # The list is advice, so the lack of it must not fail a check.
        return Unchecked(CHECK, str(error))
    is_plain = np.array([token is not None for token in tokens]) & np.isfinite(scores)
    is_plain[[i for i in (*unused, *control_ids(tok.spec)) if i < len(tokens)]] = False
    if not is_plain.any() or (median := np.median(scores[is_plain])) < 1e-4:
        return Unchecked(CHECK, "The embedding's rows are too much alike to be told apart.")
    low = np.flatnonzero(is_plain & (scores < _OF_MEDIAN * median))
    ranked = low[np.argsort(scores[low], kind="stable")][: int(_OF_VOCABULARY * len(tokens))]
    return tuple(
        UnderTrained(
            i,
            tok.token_bytes(i).decode(errors="backslashreplace"),
            round(float(scores[i] / median), 4),
        )
        for i in ranked.tolist()
    )


def _has_own_head(checkpoint: Checkpoint, embedding: Tensor, head: Tensor | None) -> bool:
    """Some files store a tied head a second time, and a config may leave the default unsaid."""
    if head is None or checkpoint.config.get("tie_word_embeddings") is True:
        return False
    if (head.shape, head.dtype) != (embedding.shape, embedding.dtype):
        return True
    row = head.shape[0] // 2
    ours, theirs = (next(_rows(checkpoint, one, row, row + 1)) for one in (embedding, head))
    return not np.array_equal(ours, theirs)


def _never_in_text(tok: Tokenizer, size: int) -> list[int]:
    """The bytes that UTF-8 never has and spare tokens, or else rare control characters."""
    spelling = ALPHABET if tok.spec.is_byte_level else BYTE_TOKENS

    def with_rows(ids: Iterable[int | None]) -> list[int]:
        return [i for i in ids if i is not None and i < size]

    never = (tok.token_to_id(spelling[byte]) for byte in range(256) if byte not in TEXT_BYTES)
    spare = (i for i, token in enumerate(tokens_by_id(tok.spec)) if _SPARE.fullmatch(token or ""))
    seldom = (tok.token_to_id(spelling[byte]) for byte in (*range(1, 8), *range(0x0E, 0x1B)))
    return with_rows([*never, *spare]) or with_rows(seldom)


def _rows(
    checkpoint: Checkpoint, tensor: Tensor, first: int, stop: int
) -> Iterator[NDArray[np.float64]]:
    row_bytes = tensor.size // tensor.shape[0]
    blocks = checkpoint.files.blocks(
        tensor.file,
        tensor.start + first * row_bytes,
        (stop - first) * row_bytes,
        max(_BLOCK_BYTES // row_bytes, 1) * row_bytes,
    )
    return (as_numbers(block, tensor.dtype).reshape(-1, tensor.shape[1]) for block in blocks)


def _units(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths, lengths, 1))
