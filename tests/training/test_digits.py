import random

import pytest
import tokenizers
from training.helpers import assert_as_in_tokenizers, train

import tokenloom as tl

PIECES = {"single": [*"1234567"], "three": ["123", "456", "7"], "three-right": ["1", "234", "567"]}
PARTS = [*"0123456789", "12345", "٣", "५५", "½", " ", "  ", "\n", "x", "Utf", "'s", ".", "--", "é"]
_rng = random.Random(0)
TEXTS = ["".join(_rng.choices(PARTS, k=_rng.randint(1, 30))) for _ in range(150)]
LONG = ["".join(TEXTS * 2), "x" + "1234567" * 1000]
KINDS = [{"pattern": name} for name in ("default", "gpt2", "cl100k", "qwen2", "o200k", "tekken")]
KINDS += [{"pattern": "code"}, {"model": "char-bpe"}, {"model": "unigram"}]


@pytest.mark.parametrize("digits", PIECES)
@pytest.mark.parametrize("options", KINDS, ids=str)
def test_numbers_are_cut_as_asked_and_as_in_tokenizers(options, digits, tmp_path):
    tok = train(["1234567\n" * 500, *TEXTS], vocab_size=295, digits=digits, **options)
    assert_as_in_tokenizers(tok, tmp_path, [*TEXTS, *LONG])
    cutter = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).pre_tokenizer
    for text in ("1234567", "x1234567 y", "is 1234567."):
        words = [text[start:end] for _, (start, end) in cutter.pre_tokenize_str(text)]
        assert [word for word in words if set(word) & set("1234567")] == PIECES[digits]
    if options != {"pattern": "code"}:
        assert all(path.startswith("bit masks") for path in tok.split_paths)


@pytest.mark.parametrize("digits", PIECES)
@pytest.mark.parametrize("pattern", ["default", "gpt2"])
def test_a_healed_prompt_keeps_only_ids_that_stay(pattern, digits):
    tok = train(TEXTS, vocab_size=305, digits=digits, pattern=pattern)
    for text in TEXTS[:40]:
        ids = tok.encode(text)
        for end in range(len(text)):
            kept = tok.heal(text[:end]).ids
            assert kept == ids[: len(kept)], (text, end)
    assert tok.decode(tok.heal("x 12345 x 12345").ids).startswith("x 12345 x")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"digits": "two"}, "single, three, three-right"),
        ({"digits": "single", "model": "wordpiece"}, "would break numbers up"),
        ({"digits": "three", "pattern": "sentencepiece"}, "always cuts numbers"),
    ],
)
def test_digits_that_cannot_be_honoured_are_refused(options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        train(["some text"], **options)
