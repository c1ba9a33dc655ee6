"""Small tokenizers, hard texts, and a way to run a Spec in the reference library."""

import functools
import io
import json
import random
from base64 import b64encode

import sentencepiece
import tokenizers

from tokenloom.formats.exporting import export
from tokenloom.formats.locating import locate
from tokenloom.formats.reading import read
from tokenloom.spec.byte_alphabet import STAND_INS

TEXTS = [
    "",
    " ",
    "Hello, world! It's a red kite.",
    "  a  12 1234567\t\n\n   x   ",
    "Bär cafe\u0301 ǅ ﬁ İ Рыжий 猫が好き पतंग 🦉",
    "zorb abc ab\x04c lo\u2581hi -------",
    "def f():\r\n" + " " * 35 + "return 1\n",
]
BYTE_RANKS = {bytes([byte]): byte for byte in range(256)}


def spec_of(source, **options):
    return read(locate(source), **options)


def runner(spec):
    """tokenizers, running the Spec as we write it."""
    return tokenizers.Tokenizer.from_str(export(spec, "tokenizer.json").data.decode())


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def write_ranks(path, ranks):
    path.write_bytes(b"".join(b"%b %d\n" % (b64encode(t), rank) for t, rank in ranks.items()))
    return path


def added(number, content, **flags):
    off = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"id": number, "content": content, **off, **flags}


def byte_level(**changes):
    """A tokenizer.json with every byte, then ab and abc."""
    vocab = {token: number for number, token in enumerate([*STAND_INS, "ab", "abc"])}
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "version": "1.0",
        "added_tokens": [added(258, "<|end|>", special=True)],
        "pre_tokenizer": step,
        "decoder": step,
        "model": {"type": "BPE", "vocab": vocab, "merges": [["a", "b"], ["ab", "c"]]},
        **changes,
    }


def scrambled(scraps, count):
    shuffler = random.Random(0)
    return ["".join(shuffler.choices(scraps, k=shuffler.randint(1, 12))) for _ in range(count)]


@functools.cache
def sentencepiece_model(**options):
    """The bytes of a small model that sentencepiece trains with these options."""
    words = [
        "the",
        "red",
        "kite",
        "flies",
        "over",
        "green",
        "hills",
        "and",
        "a",
        "small",
        "river",
        "runs",
        "past",
        "old",
        "mills",
    ]
    lines = scrambled([f"{word} " for word in words], 200)
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=320 if options.get("byte_fallback") else 50,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return model.getvalue()
