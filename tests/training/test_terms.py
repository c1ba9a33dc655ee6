import random

import pytest
import tokenizers
from training.helpers import assert_as_in_tokenizers, train

import tokenloom as tl

TERMS = ["OAuth2", "HIPAA", "Rückerstattung", "SSO", "return"]


@pytest.mark.parametrize("model", ["bpe", "char-bpe"])
def test_each_term_is_one_token_by_merges_alone(model, library, tmp_path):
    tok = train(library, vocab_size=1500, model=model, terms=TERMS)
    tok.save(folder := tmp_path / "saved")
    reference = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert tok.vocab_size == 1500 and not reference.model.ignore_merges
    for text in (form for term in TERMS for form in (term, " " + term)):
        assert tok.count(text) == 1
        assert tok.encode(text) == reference.encode(text).ids
        assert tok.decode(tok.encode(text), skip_special_tokens=True) == text
    text = "LESSON HIPAAS xRückerstattung"
    assert tok.encode(text) == reference.encode(text).ids
    assert tok.decode(tok.encode(text)) == text


@pytest.mark.parametrize("model", ["bpe", "char-bpe"])
def test_every_size_is_met_exactly_and_as_if_alone(model):
    # With so few letters, the corpus's merges both help the terms and undo what they share.
    rng = random.Random(3)
    words = ["".join(rng.choices("abcd", k=rng.randint(2, 9))) for _ in range(400)]
    terms, texts = [*words[:20], "猫ab"], [" ".join(words[15:])]
    options, sizes = {"model": model, "terms": terms}, range(350, 371)
    held_out = tl.Corpus.from_texts(texts)
    results = tl.compare_sizes(tl.Corpus.from_texts(texts), sizes, held_out=held_out, **options)
    for size, tok in zip(sizes, (result.tokenizer for result in results), strict=True):
        assert tok.vocab_size == size
        assert {tok.count(form) for term in terms for form in (term, " " + term)} == {1}
        assert all(
            tok.encode(tok.decode([i])) == [i]
            for i in range(257, size)
            if tok.token_bytes(i).isascii()
        )
        if size % 10 == 0:
            assert tok.spec == train(texts, vocab_size=size, **options).spec


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": ["HIPAA"], "normalization": "lowercase"}, "not survive decoding"),
        ({"terms": ["EOS"], "special_tokens": ["EOS"]}, "holds the special token"),
        ({"terms": [" a"]}, "white space"),
        ({"terms": ["a" * 1025]}, "over 1,024 bytes"),
        ({"terms": ["<0x41>"], "model": "char-bpe", "pattern": r" ?\S+|\s"}, "a byte's token"),
        ({"terms": "HIPAA"}, "not a list"),
        ({"terms": ["a"], "model": "char-bpe", "end_of_word": "</w>"}, "end-of-word"),
        ({"terms": TERMS, "vocab_size": 260}, "from 291"),
    ],
)
def test_a_term_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        train(["some text"], **options)


CUT = ["e-mail", "GPT-4", "GPT-4 Turbo", "Node.js", "machine learning", "learning rate", "C++"]
CUT += [".NET", "नमस्ते दुनिया", "ปัญญา ประดิษฐ์", "12345", "a|b\\z)"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "char-bpe"},
        {"pattern": "gpt2", "digits": "single"},
        {"pattern": "o200k", "digits": "three-right"},
        {"pattern": "code", "digits": "three"},
    ],
    ids=str,
)
def test_a_term_that_the_pattern_cuts_is_one_token(options, library, tmp_path):
    trained = train(library[:5], vocab_size=900, terms=CUT, **options)
    rng = random.Random(0)
    parts = [*CUT, " ", " ", "  ", "\n", "s", "0", "(", "-", "é", "\u0301", "machine ", "GPT-"]
    texts = ["".join(rng.choices(parts, k=rng.randint(1, 7))) for _ in range(400)]
    assert_as_in_tokenizers(trained, tmp_path, texts)
    loaded = tl.load(tmp_path)
    for tok in (loaded, tl.prune(loaded, tl.Corpus.from_texts(["import os"]), vocab_size=800)):
        for term in CUT:
            (bare,), (spaced,) = tok.encode(term), tok.encode(" " + term)
            assert bare in tok.encode(f"see ({term})") and spaced in tok.encode(f"see {term}, too")
            assert tok.decode([bare, spaced], skip_special_tokens=True) == f"{term} {term}"
        for word in ("e-mails", "GPT-40", "free-mail", "machine learnings"):
            assert not {tok.decode([i]) for i in tok.encode(word)} & set(CUT)
    if not options:
        assert all(path.startswith("bit masks") for path in loaded.split_paths)


@pytest.mark.parametrize("terms", [["machine learning", "learning rate"], ["a a"]])
def test_a_long_text_is_not_cut_inside_a_term(terms, library):
    tok = train(library[:5], vocab_size=400, terms=terms)
    for lead in ("", "a ", "a few "):
        text = lead + f"{terms[0]} " * (800_000 // len(terms[0]))
        whole = tok.encode_with_offsets(text).ids
        assert tok.encode_batch([text], threads=2).ids.tolist() == list(whole)
