import json
import random
import sysconfig
from pathlib import Path

import pytest
import tokenizers
from transformers import AutoTokenizer

import tokenloom as tl

# Model-written.
SAMPLE = "Größe utf8 OAuth2 it's नमस्ते दुनिया 猫が好き 🦉\n\n    return x_y + 12345\r\n"


@pytest.fixture(scope="module")
def library():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-f]*.py"))
    return [file.read_text(encoding="utf-8") for file in files] + [SAMPLE] * 40


def train(texts, **options):
    return tl.train(tl.Corpus.from_texts(texts), **options)


def saved_model(tok, folder):
    tok.save(folder)
    return json.loads((folder / "tokenizer.json").read_bytes())["model"]


def reference_model(texts, vocab_size, special_tokens):
    oracle = tokenizers.Tokenizer(tokenizers.models.BPE())
    oracle.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=special_tokens,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    oracle.train_from_iterator(texts, trainer)
    return json.loads(oracle.to_str())["model"]


def assert_same_as_reference(texts, vocab_size, special_tokens, folder):
    want = reference_model(texts, vocab_size, special_tokens)
    tok = train(texts, vocab_size=len(want["vocab"]), pattern="gpt2", special_tokens=special_tokens)
    got = saved_model(tok, folder)
    assert got["merges"] == want["merges"]
    assert got["vocab"] == want["vocab"]


def test_merges_equal_the_references_on_real_text(library, tmp_path):
    assert_same_as_reference(library, 6000, ["<|endoftext|>", "<pad>"], tmp_path / "saved")


@pytest.mark.parametrize("seed", range(25))
def test_merges_equal_the_references_among_ties_and_runs(seed, tmp_path):
    rng = random.Random(seed)
    letters = rng.choice(["a", "ab ", "aab  c", "abé猫 \n1'", "ab"])
    texts = [
        "".join(rng.choices(letters, k=rng.randint(2, 300))) for _ in range(rng.randint(1, 40))
    ]
    texts += texts[:1] * rng.choice([0, 3, 3000])
    specials = rng.choice([[], ["<s>"], ["aa", "abab"]])
    assert_same_as_reference(texts, rng.choice([270, 400, 5000]), specials, tmp_path / "saved")


def test_the_files_are_the_same_for_any_thread_count(library, tmp_path):
    saved = []
    for threads in (1, 2, 5):
        train(library, vocab_size=3000, threads=threads).save(folder := tmp_path / str(threads))
        saved.append({file.name: file.read_bytes() for file in folder.iterdir()})
    assert saved[0] == saved[1] == saved[2]


@pytest.mark.parametrize("pattern", ["default", "gpt2", "cl100k", "o200k", r"\S+|\s+"])
def test_other_libraries_load_the_folder_and_give_our_ids(pattern, library, tmp_path):
    tok = train(library, vocab_size=2000, pattern=pattern)
    tok.save(folder := tmp_path / "saved")
    plain = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    auto = AutoTokenizer.from_pretrained(folder)
    for text in (SAMPLE, library[0], "end<|endoftext|>start  "):
        ids = tok.encode(text, parse_special=True)
        assert ids == plain.encode(text).ids == auto(text)["input_ids"]
        assert tok.decode(ids) == text
    assert auto.eos_token == "<|endoftext|>"
    assert tl.load(folder).fingerprint == tok.fingerprint


def test_the_default_pattern_keeps_marks_and_short_numbers_with_their_words():
    text = "OAuth2 utf8 नमस्ते cafe\u0301 x12345"
    tok = train([text] * 3, vocab_size=280)
    encoding = tok.encode_with_offsets(text)
    words = [
        encoding.offsets[encoding.word_ids == word] for word in set(encoding.word_ids.tolist())
    ]
    found = [text[spans.min() : spans.max()] for spans in words]
    assert found == ["OAuth2", " utf8", " नमस्ते", " cafe\u0301", " x", "123", "45"]


def test_one_enormous_word_trains_and_round_trips():
    text = "".join(random.Random(0).choices("acgt", k=1_000_000))
    tok = train([text], vocab_size=1000)
    assert tok.vocab_size == 1000
    assert tok.decode(tok.encode(text)) == text


def test_a_size_that_the_corpus_cannot_fill_says_what_it_can():
    with pytest.raises(tl.TokenloomError, match=r"only 259 of the 64,000 .* at most 259"):
        train(["abc"], vocab_size=64_000)
    assert train(["abc"], vocab_size=259).vocab_size == 259


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vocab_size": 100}, "from 257"),
        ({"vocab_size": 300.5}, "whole number"),
        ({"pattern": "gtp2"}, "no pattern called 'gtp2'"),
        ({"pattern": r"(\w+"}, "pattern"),
        ({"special_tokens": "<s>"}, "not a list"),
        ({"special_tokens": ["<s>", "<s>"]}, "twice"),
        ({"special_tokens": ["a"]}, "token of a byte"),
        ({"special_tokens": [""]}, "empty"),
        ({"threads": 0}, "threads"),
        ({"model": "lzw"}, "lzw"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        train(["some text"], **options)
