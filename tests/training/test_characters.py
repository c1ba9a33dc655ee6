"""No learned token holds part of one character together with another."""

import pytest
from training.helpers import assert_as_in_tokenizers, invented_language, train, write_records

import tokenloom as tl

THAI = invented_language("กขคงจนมยรลวสาเแ", 1)(1500, 0)
MIXED = invented_language("aéжक猫犬🦉🦊", 2)(1500, 0)


def straddling(tok, first=0):
    def is_sound(data):
        text = data.decode(errors="replace")
        return "\ufffd" not in text or text == "\ufffd"

    return [i for i in range(first, tok.vocab_size) if not is_sound(tok.token_bytes(i))]


@pytest.mark.parametrize(
    "options", [{}, {"model": "unigram"}, {"terms": ["ปัญญา", "🐙🐙"]}], ids=str
)
def test_training(options, tmp_path):
    tok = train([THAI, MIXED], vocab_size=700, **options)
    assert not straddling(tok)
    assert_as_in_tokenizers(tok, tmp_path, [THAI[:300], MIXED[:300], "ปัญญา ฮ 🐙"])


def test_fair_training(tmp_path):
    path = write_records(tmp_path / "text.jsonl", [("th", THAI), ("xx", MIXED)])
    assert not straddling(tl.train(path, parallel=path, vocab_size=600))


def test_extending_a_vocabulary_that_straddles():
    old = train([THAI], vocab_size=300, partial_characters=True)
    assert straddling(old)
    assert not straddling(tl.extend(old, tl.Corpus.from_texts([THAI, MIXED]), new_tokens=300), 300)
    terms = [*THAI.split()[:40], "ปัญญา"]
    assert {tl.extend(old, terms=terms).count(" ".join(terms))} == {len(terms)}
