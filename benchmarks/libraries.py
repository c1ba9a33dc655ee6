"""How each library is called: its fastest documented way, with no special tokens added.

This runs in the peers' environments too, so each library is imported only when it is opened.
"""

import base64
import json
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

OURS = "tokenloom"
REFERENCE = "tokenizers-0.23"


class Job(NamedTuple):
    library: str
    task: str
    threads: int
    documents: str
    tokenizer: str
    # The file that `tokenizer` was converted from, and its split pattern if it is a rank file.
    original: str | None
    pattern: str | None


class Calls(NamedTuple):
    encode: Callable[[str], Any]
    batch: Callable[[list[str]], Any]
    decode: Callable[[list[int]], Any]
    # Turns what `batch` gave into a sequence of rows of ids. It is never timed.
    rows: Callable[[Any], Any] = lambda batch: batch
    offsets: Callable[[str], Any] | None = None


def _tokenloom(job: Job) -> Calls:
    import tokenloom

    tok = tokenloom.load(job.tokenizer)
    # The reference parses special tokens, so we must too if the ids are to be compared.
    return Calls(
        lambda text: tok.encode(text, add_special_tokens=False, parse_special=True),
        lambda texts: tok.encode_batch(
            texts, add_special_tokens=False, parse_special=True, threads=job.threads
        ),
        tok.decode,
        offsets=lambda text: (
            tok.encode_with_offsets(text, add_special_tokens=False, parse_special=True).offsets
        ),
    )


def _reference(job: Job) -> Calls:
    from tokenizers import Tokenizer, models

    tok = Tokenizer.from_file(job.tokenizer)
    if not job.task.endswith("load") and isinstance(tok.model, models.Unigram):
        # Its JSON parser can be a bit off in a score, which flips ties. transformers avoids it too.
        saved = json.loads(Path(job.tokenizer).read_bytes())["model"]
        pieces = list(map(tuple, saved["vocab"]))
        tok.model = models.Unigram(pieces, saved["unk_id"], saved.get("byte_fallback", False))
    return Calls(
        lambda text: tok.encode(text, add_special_tokens=False).ids,
        lambda texts: tok.encode_batch_fast(texts, add_special_tokens=False),
        tok.decode,
        _rows_of_encodings,
        lambda text: tok.encode(text, add_special_tokens=False).offsets,
    )


def _tokenizers_1(job: Job) -> Calls:
    from tokenizers import Tokenizer

    tok = Tokenizer.from_file(job.tokenizer).compile()
    return Calls(
        lambda text: tok.encode(text, add_special_tokens=False).ids,
        lambda texts: tok.encode_batch(texts, add_special_tokens=False),
        tok.decode,
        _rows_of_encodings,
    )


def _gigatoken(job: Job) -> Calls:
    from gigatoken import Tokenizer

    tok = Tokenizer(job.tokenizer)
    return Calls(
        tok.encode,
        lambda texts: tok.encode_batch(texts, parallel=job.threads > 1),
        lambda ids: tok.decode(ids).decode(errors="replace"),
    )


def _nanotoken(job: Job) -> Calls:
    from nanotoken import Tokenizer

    tok = Tokenizer(job.tokenizer)
    return Calls(
        lambda text: tok.encode(text, add_special_tokens=False),
        lambda texts: tok.encode_batch(texts, add_special_tokens=False),
        tok.decode,
    )


def _fastokens(job: Job) -> Calls:
    from fastokens import Tokenizer

    return _flat_calls(Tokenizer.from_file(job.tokenizer))


def _snaptokens(job: Job) -> Calls:
    from snaptokens import Tokenizer

    return _flat_calls(Tokenizer.from_file(job.tokenizer))


def _splintr(job: Job) -> Calls:
    from splintr import from_json

    tok = from_json(job.tokenizer)

    def rows(batch: tuple[bytes, bytes]) -> list[Any]:
        # Its batch always adds the special tokens, which costs it next to nothing.
        framed, bare = tok.encode("a"), tok.encode_raw("a")
        before, after = framed.index(bare[0]), framed[::-1].index(bare[-1])
        return [row[before : len(row) - after] for row in _rows_of_buffers(batch)]

    return Calls(tok.encode_raw, tok.encode_batch_flat, tok.decode, rows)


def _tokie(job: Job) -> Calls:
    from tokie import Tokenizer

    tok = Tokenizer.from_json(job.tokenizer)
    return _flat_calls(tok)._replace(
        rows=lambda batch: np.split(batch[0], np.cumsum(batch[1], dtype=np.int64)[:-1]),
        offsets=lambda text: tok.encode_with_offsets(text, add_special_tokens=False).offsets,
    )


def _tiktoken(job: Job) -> Calls:
    if not job.original or not job.pattern:
        raise NotImplementedError("needs a rank file, given with --originals")
    from tiktoken import Encoding

    words = Path(job.original).read_bytes().split()
    ranks = dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))
    tok = Encoding("timed", pat_str=job.pattern, mergeable_ranks=ranks, special_tokens={})
    return Calls(
        tok.encode_ordinary,
        lambda texts: tok.encode_ordinary_batch(texts, num_threads=job.threads),
        tok.decode,
    )


def _sentencepiece(job: Job) -> Calls:
    if not job.original or job.pattern:
        raise NotImplementedError("needs a SentencePiece model, given with --originals")
    from sentencepiece import SentencePieceProcessor

    tok = SentencePieceProcessor(model_file=job.original)
    return Calls(tok.encode, lambda texts: tok.encode(texts, num_threads=job.threads), tok.decode)


def _flat_calls(tok: Any) -> Calls:
    return Calls(
        lambda text: tok.encode(text, add_special_tokens=False).ids,
        lambda texts: tok.encode_batch_flat(texts, add_special_tokens=False),
        tok.decode,
        _rows_of_buffers,
    )


def _rows_of_buffers(batch: tuple[bytes, bytes]) -> list[Any]:
    ids, bounds = np.frombuffer(batch[0], "<u4"), np.frombuffer(batch[1], "<u8")
    return [ids[start:end] for start, end in pairwise(bounds)]


def _rows_of_encodings(batch: list[Any]) -> list[Any]:
    return [encoding.ids for encoding in batch]


class Library(NamedTuple):
    open: Callable[[Job], Calls]
    package: str
    version: str = ""
    environment: str = "peers"
    # Slow, and no faster on more text, so a sample gives its speed.
    sampled: bool = False


PEERS = {
    REFERENCE: Library(_reference, "tokenizers", "0.23.3", sampled=True),
    "tokenizers-1.0": Library(_tokenizers_1, "tokenizers", "1.0.0", "tokenizers-1"),
    "tiktoken": Library(_tiktoken, "tiktoken", "0.14.0", sampled=True),
    "sentencepiece": Library(_sentencepiece, "sentencepiece", "0.2.3", sampled=True),
    "gigatoken": Library(_gigatoken, "gigatoken", "0.10.0"),
    "fastokens": Library(_fastokens, "fastokens", "0.3.5"),
    "snaptokens": Library(_snaptokens, "snaptokens", "0.2.6"),
    "nanotoken": Library(_nanotoken, "nanotoken", "0.1.0"),
    "splintr": Library(_splintr, "splintr-rs", "0.22.0"),
    "tokie": Library(_tokie, "tokie", "0.1.4"),
}
LIBRARIES = {OURS: Library(_tokenloom, "tokenloom")} | PEERS
