"""For each published vocabulary, its reference library's function from a text to bare ids."""

import base64
import functools
import json
from unittest import mock

import published
import tiktoken
from sentencepiece import SentencePieceProcessor
from tiktoken_ext import openai_public


@functools.cache
def encoder(name):
    path = published.path(name)
    if name in published.TOKENIZER_JSON_NAMES:
        return lambda text: published.reference(name).encode(text, add_special_tokens=False).ids
    if name.endswith("-spm"):
        processor = SentencePieceProcessor(model_file=str(path))
        return lambda text: list(processor.encode(text))
    if name == "tekken":
        return _tekken(json.loads(path.read_bytes()))
    rows = map(bytes.split, path.read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    if name == "llama3-ranks":
        return _by_ranks(ranks, published.LLAMA3_PATTERN)
    # Only the pattern is wanted, so nothing is downloaded.
    with mock.patch.object(openai_public, "load_tiktoken_bpe"):
        return _by_ranks(ranks, getattr(openai_public, path.stem)()["pat_str"])


def _tekken(file):
    config = file["config"]
    shift = config["default_num_special_tokens"]
    rows = file["vocab"][: config["default_vocab_size"] - shift]
    ranks = {base64.b64decode(row["token_bytes"]): row["rank"] + shift for row in rows}
    return _by_ranks(ranks, config["pattern"])


def _by_ranks(ranks, pattern):
    encoding = tiktoken.Encoding("ranks", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return encoding.encode_ordinary
