import json
import random

import pytest
import tokenizers
from training.helpers import SAMPLE, train
from transformers import AutoTokenizer

import tokenloom as tl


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


def assert_same_as_reference(texts, vocab_size, special_tokens, folder, learn_private=False):
    want = reference_model(texts, vocab_size, special_tokens)
    options = {"pattern": "gpt2", "special_tokens": special_tokens, "learn_private": learn_private}
    tok = train(texts, vocab_size=len(want["vocab"]), partial_characters=True, **options)
    got = saved_model(tok, folder)
    assert got["merges"] == want["merges"]
    assert got["vocab"] == want["vocab"]


def test_merges_equal_the_references_on_real_text(library, tmp_path):
    # Python's library has its authors' addresses, which the reference learns from.
    specials = ["<|endoftext|>", "<pad>"]
    assert_same_as_reference(library, 6000, specials, tmp_path / "saved", learn_private=True)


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


def test_merges_equal_the_references_as_ids_outgrow_16_bits(tmp_path):
    text = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz  ", k=200_000))
    assert_same_as_reference([text], 65_600, [], tmp_path / "saved")


def test_text_that_holds_the_end_of_word_marker_spells_no_token_twice():
    words = {"ab_c": 9, "ab_d": 9, "ab": 3, "cd": 2}
    tok = tl.train(words, model="char-bpe", end_of_word="_", vocab_size=12, special_tokens=[])
    assert tok.spec.model.tokens[-3:] == ("ab", "ab_", "cd_")


@pytest.mark.parametrize("pattern", ["default", "gpt2", "cl100k", "o200k", "code", r"\S+|\s+"])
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
        ({"normalization": "nfx"}, "no normalization called 'nfx'"),
        ({"roles": {"end": "<e>"}}, "roles is"),
        ({"reserved": -1}, "reserved"),
        ({"max_token_length": 0}, "max_token_length"),
        ({"memory_mb": 10}, "from 350"),
        ({"end_of_word": "</w>"}, "for the model char-bpe"),
        ({"model": "unigram", "terms": ["a"]}, "terms is for"),
        ({"model": "word", "trace": print}, "no merges"),
        ({"temperature": 0}, "above 0"),
        ({"temperature": 2, "weights": {"a": 1}}, "only one"),
        ({"weights": {"a": -1}}, "from 0 up"),
        ({"by": "lang"}, "by names"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        train(["some text"], **options)


def test_the_classic_example_learns_its_suffix_within_three_merges():
    counts = {"low": 5, "lower": 2, "newest": 6, "widest": 3}
    merges = []
    tok = tl.train(
        counts,
        model="char-bpe",
        end_of_word="</w>",
        vocab_size=22,
        trace=lambda *m: merges.append(m),
    )
    assert merges[:3] == [("e", "s", 9), ("es", "t</w>", 9), ("l", "o", 7)]
    assert tok.encode_with_offsets("lowest").tokens[-1].endswith("est</w>")
    assert tok.decode(tok.encode("newest low")) == "newest low"


def test_word_counts_train_as_the_text_that_they_count():
    counts = {"plum": 7, " pear": 3, " plums,": 4}
    text = [word for word, count in counts.items() for _ in range(count)]
    assert tl.train(counts, vocab_size=265).fingerprint == train(text, vocab_size=265).fingerprint


def test_counts_beyond_32_bits_keep_the_commonest_merge():
    merges = []
    counts = {" " * 64: 40_000_000, "plum": 2**31 + 5}
    tl.train(counts, vocab_size=259, trace=lambda *merge: merges.append(merge))
    assert merges == [("Ġ", "Ġ", 63 * 40_000_000), ("l", "u", 2**31 + 5)]


def test_a_long_line_is_counted_in_full():
    merges = []
    train(["plum pear " * 500], vocab_size=258, trace=lambda *merge: merges.append(merge))
    assert merges == [("Ġ", "p", 999)]


def test_the_code_pattern_follows_indentation_names_and_operators():
    text = "if HTTPServer.max_size>=getUtf8Len(x):\n        __y += 1"
    encoding = train([text], vocab_size=257, pattern="code").encode_with_offsets(text)
    words = [encoding.offsets[encoding.word_ids == n] for n in range(encoding.word_ids.max() + 1)]
    found = "|".join(text[spans.min() : spans.max()] for spans in words)
    assert found == "if| HTTP|Server|.|max|_size|>=|get|Utf8|Len|(|x|)|:|\n        |__y| +=| 1"
