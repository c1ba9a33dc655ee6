"""Small tokenizers, hard texts, and a way to run a Spec in the reference library."""

import functools
import io
import json
import random
import tempfile
from base64 import b64encode

import sentencepiece
import tokenizers
from sentencepiece.sentencepiece_model_pb2 import ModelProto, NormalizerSpec

from tokenloom.tokenizer.formats.exporting import export
from tokenloom.tokenizer.formats.gguf import container
from tokenloom.tokenizer.formats.reading import read
from tokenloom.tokenizer.loading import find_files
from tokenloom.tokenizer.spec.byte_level import ALPHABET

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


def locate(source, revision=None):
    with find_files(source, revision) as sources:
        return sources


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
    vocab = {token: number for number, token in enumerate([*ALPHABET, "ab", "abc"])}
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "version": "1.0",
        "added_tokens": [added(258, "<|end|>", special=True)],
        "pre_tokenizer": step,
        "decoder": step,
        "model": {"type": "BPE", "vocab": vocab, "merges": [["a", "b"], ["ab", "c"]]},
        **changes,
    }


VOCAB = {"[UNK]": 0, "a": 1, "##b": 2, "abc": 3, "ab": 4, "b": 5}
PIECES = [["<unk>", 0.0], ["a", -1.5], ["b", -2.0], ["ab", -2.5]]
WORDPIECE = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 5}
# Changes to `byte_level`, as older versions of tokenizers or other programs wrote them.
OLD_SPELLINGS = [
    {"model": {"vocab": VOCAB, "merges": ["#version: 0.2", "a b"], "unk_token": "[UNK]"}},
    {"model": {"vocab": VOCAB, "unk_token": "[UNK]", **WORDPIECE}},
    {"model": {"vocab": VOCAB, "unk_token": "[UNK]"}},
    {"model": {"vocab": PIECES, "unk_id": 0}},
    {"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "add_prefix_space": True}},
    {"normalizer": {"strip_left": True, "strip_right": True}},
    {"post_processor": {"sep": ["b", 98], "cls": ["a", 97]}},
    {"added_tokens": [added(900, "kite"), added(5, "abc"), added(300, "red", lstrip=True)]},
    {"added_tokens": [added(258, "kite"), added(259, "kite", rstrip=True), added(260, "")]},
]


def scrambled(scraps, count):
    shuffler = random.Random(0)
    return ["".join(shuffler.choices(scraps, k=shuffler.randint(1, 12))) for _ in range(count)]


@functools.cache
def sentencepiece_model(**options):
    """The bytes of a small model that sentencepiece trains with these options."""
    words = "the red kite flies over green hills and a small river runs past old mills"
    lines = scrambled([f"{word} " for word in words.split()], 200)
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


def marian_files(source=None, without=("e", "▁red", "<sep>"), more=("", "+", "++", "猫")):
    """A Marian folder whose vocab.json lacks some of the pieces, and has others."""
    plain = {"model_type": "unigram", "normalization_rule_name": "identity"}
    source = source or sentencepiece_model(**plain, user_defined_symbols="<sep>,ki")
    pieces = {piece.piece for piece in ModelProto.FromString(source).pieces[3:]} - set(without)
    tokens = ["</s>", "<unk>", "<pad>", *sorted(pieces | {"▁Drachen", ">>deu<<", "<s>", *more})]
    return {
        "source.spm": source,
        "target.spm": sentencepiece_model(**plain),
        "vocab.json": json.dumps({token: n for n, token in enumerate(tokens)}).encode(),
        "config.json": b'{"model_type": "marian"}',
    }


@functools.cache
def small_charsmap():
    """A character map of a few rules, where the published ones take 200 kB."""
    sentencepiece.set_min_log_level(2)
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as rules:
        rules.write("FB01\t66 69\n65 301\tE9\n9\t20\n54\t74\n732B\t\n31 32 33\t30\n")
        rules.flush()
        spec = sentencepiece.SentencePieceNormalizer(
            rule_tsv=rules.name
        ).serialized_normalizer_spec()
    return NormalizerSpec.FromString(spec).precompiled_charsmap


def settings_files(first_id):
    """The files beside a vocabulary, as transformers writes them now and as it used to."""
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "added_tokens_decoder": {first_id: {"content": "<tool>", "special": False, "lstrip": True}},
        "bos_token": "<s>",
        "pad_token": {"content": "<unk>", "normalized": False},
        "extra_special_tokens": {"image_token": "<image>"},
        "model_max_length": 512,
        "model_input_names": ["input_ids", "attention_mask"],
        "padding_side": "left",
        "truncation_side": "right",
        "chat_template": [{"name": "default", "template": "{{ messages[0].content }}"}],
    }
    older = {
        "tokenizer_config.json": {
            "max_len": 1e30,
            "add_prefix_space": True,
            "do_lower_case": False,
        },
        "special_tokens_map.json": {"eos_token": "</s>", "additional_special_tokens": ["<a>"]},
        "added_tokens.json": {"<a>": first_id, "zorb": first_id + 1},
        "chat_template.jinja": "{{ bos_token }}{{ messages[0].content }}",
    }
    return [{"tokenizer_config.json": config, "config.json": {"model_type": "bert"}}, older]


def gguf(**changes):
    """Bytes, "ab", an "abc" that no merge reaches, and a control token."""
    fields = {
        "model": "gpt2",
        "pre": "gpt-2",
        "tokens": [*ALPHABET, "ab", "abc", "<|end|>"],
        "token_type": [1] * 258 + [3],
        "merges": ["a b"],
        "eos_token_id": 258,
    }
    named = {f"tokenizer.ggml.{key}": value for key, value in (fields | changes).items()}
    return container.header(container.packed({"general.architecture": "llama"} | named))
