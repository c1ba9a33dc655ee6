"""From cleaned text to a part: encoded, and between its separators."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.corpus.batches import Batch, Origins, utf8_size
from tokenloom.corpus.feeding import Portion
from tokenloom.datasets import megatron
from tokenloom.datasets.manifest import Separators
from tokenloom.datasets.parts import Part
from tokenloom.errors import InputError

if TYPE_CHECKING:
    from tokenloom.engine.tokenizer import Tokenizer


def text_part(batch: Batch, tok: Tokenizer, separators: Separators) -> Part:
    encoded = tok.encode_batch(batch.texts, add_special_tokens=False, threads=1)
    ids = encoded.ids.astype(_id_type(tok), copy=False)
    return _framed(batch, ids, encoded.bounds, separators)


def streamed_part(portion: Portion, tok: Tokenizer, separators: Separators, first: bool) -> Part:
    own = tok.encode_batch(portion.texts, add_special_tokens=False, threads=1).ids
    pieces = separators.before * first, own, separators.after * portion.last
    ids = np.concatenate(pieces, dtype=_id_type(tok), casting="unsafe")
    return Part(
        ids,
        np.array([len(ids)]),
        np.array([portion.size]),
        origins_of(portion),
        streamed=True,
        continues=not first,
        unfinished=not portion.last,
    )


def chat_part(
    batch: Batch, tok: Tokenizer, separators: Separators, longest: int | None
) -> tuple[Part, dict[int, str]]:
    """The chats that can be used, and what is wrong with each of the others, by its row."""
    from tokenloom.prompts.chat import encode_chat

    ids: list[NDArray[Any]] = []
    masks: list[NDArray[np.bool_]] = []
    faults: dict[int, str] = {}
    for row, record in enumerate(batch.chats):
        try:
            chat = encode_chat(tok, record.messages, tools=record.tools)
            mask = chat.assistant_mask
        except InputError as error:
            faults[row] = str(error).removesuffix(".")
            continue
        length = len(chat.ids) + len(separators.after)
        if longest and length > longest:
            faults[row] = f"the chat has {length:,} tokens, and pack (--pack) is {longest:,}"
            continue
        ids.append(np.fromiter(chain(chat.ids, separators.after), _id_type(tok), length))
        masks.append(np.array(mask + [0] * len(separators.after), np.bool_))
    kept = batch.select([row for row in range(len(batch.chats)) if row not in faults])
    part = Part(
        np.concatenate([np.empty(0, _id_type(tok)), *ids]),
        np.array(list(map(len, ids)), np.int64),
        _sizes(kept),
        origins_of(kept),
        mask=np.concatenate([np.empty(0, np.bool_), *masks]),
    )
    return part, faults


def origins_of(batch: Batch) -> Origins:
    assert batch.origins is not None, "A section is always read with its origins."
    return batch.origins


def _framed(
    batch: Batch, ids: NDArray[Any], bounds: NDArray[np.int64], separators: Separators
) -> Part:
    frame = np.array(separators.before + separators.after, ids.dtype)
    edges = np.stack([bounds[:-1], bounds[1:]], axis=1)
    places = edges.repeat([len(separators.before), len(separators.after)], axis=1).ravel()
    framed = np.insert(ids, places, np.tile(frame, len(edges)))
    return Part(framed, np.diff(bounds) + len(frame), _sizes(batch), origins_of(batch))


def _sizes(batch: Batch) -> NDArray[np.int64]:
    return np.fromiter(map(utf8_size, batch.texts), np.int64, len(batch.texts))


def _id_type(tok: Tokenizer) -> np.dtype[Any]:
    return megatron.stored_type(megatron.dtype_for(tok.vocab_size))
