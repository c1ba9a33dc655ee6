"""One timed run of one chunker, with cold caches. It runs in the rivals' environment too."""

import base64
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Job = dict[str, Any]
Chunker = Callable[[str], list[str]]
Counter = Callable[[str], int]

OURS = "tokenloom"


def _tokenloom(job: Job) -> Chunker:
    import tokenloom

    tok = tokenloom.load(job["tokenizer"])
    return lambda text: [chunk.text for chunk in tokenloom.chunk(tok, text, job["max_tokens"])]


def _tiktoken(job: Job) -> Counter:
    import tiktoken

    lines = map(bytes.split, Path(job["ranks"]["file"]).read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    encode = tiktoken.Encoding(
        "ranks", pat_str=job["ranks"]["pattern"], mergeable_ranks=ranks, special_tokens={}
    ).encode_ordinary
    return lambda text: len(encode(text))


def _tokenizers(job: Job) -> Counter:
    from tokenizers import Tokenizer

    encode = Tokenizer.from_file(job["tokenizer"]).encode_batch_fast
    return lambda text: len(encode([text], add_special_tokens=False)[0])


def _room(job: Job) -> int:
    """The rivals count no special tokens."""
    return int(job["max_tokens"] - job["framing"])


def _semchunk(counter: Callable[[Job], Counter], job: Job) -> Chunker:
    import semchunk

    # The length of a long token lets it rule out long texts without encoding them whole.
    return semchunk.chunkerify(counter(job), _room(job), max_token_chars=16)


def _splitter(counter: Callable[[Job], Counter] | None, job: Job) -> Chunker:
    from semantic_text_splitter import TextSplitter

    if counter:
        return TextSplitter.from_callback(counter(job), _room(job)).chunks
    return TextSplitter.from_huggingface_tokenizer_file(job["tokenizer"], _room(job)).chunks


# Each set-up's library, and how it is opened.
SETUPS: dict[str, tuple[str, Callable[[Job], Chunker]]] = {
    OURS: (OURS, _tokenloom),
    "semchunk, tiktoken": ("semchunk", partial(_semchunk, _tiktoken)),
    "semchunk, tokenizers": ("semchunk", partial(_semchunk, _tokenizers)),
    "semantic-text-splitter, tiktoken": ("splitter", partial(_splitter, _tiktoken)),
    "semantic-text-splitter, tokenizers": ("splitter", partial(_splitter, None)),
}


def measure(job: Job) -> dict[str, Any]:
    documents = json.loads(Path(job["documents"]).read_bytes())
    chunker = SETUPS[job["setup"]][1](job)
    # So that nothing is imported or compiled while the clock runs.
    chunker("A line to start on, café. " * job["max_tokens"])
    start = time.process_time()
    chunks = [chunk for text in documents for chunk in chunker(text)]
    seconds = time.process_time() - start
    size = sum(len(text.encode()) for text in documents)
    return {"speed": size / seconds / 1e6, "chunks": chunks}


if __name__ == "__main__":
    print(json.dumps(measure(json.loads(sys.argv[1]))))
