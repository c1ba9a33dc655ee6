import pytest
import tokenizers
from training.helpers import train

import tokenloom as tl

TERMS = ["OAuth2", "HIPAA", "Rückerstattung", "SSO", "return"]


@pytest.mark.parametrize("model", ["bpe", "char-bpe"])
def test_each_term_is_one_token_and_splits_no_longer_word(model, library, tmp_path):
    tok = train(library, vocab_size=1500, model=model, terms=TERMS)
    tok.save(folder := tmp_path / "saved")
    reference = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert tok.vocab_size == 1500
    for text in (form for term in TERMS for form in (term, " " + term)):
        assert tok.count(text) == 1
        assert tok.encode(text) == reference.encode(text).ids
        assert tok.decode(tok.encode(text), skip_special_tokens=True) == text
    text = "LESSON HIPAAS xRückerstattung"
    assert not {tok.encode(term)[0] for term in TERMS} & set(tok.encode(text))
    assert tok.decode(tok.encode(text)) == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": ["OAuth2"], "pattern": "gpt2"}, r"cuts it into \['OAuth', '2'\]"),
        ({"terms": ["New York"]}, r"cuts it into \['New', ' York'\]"),
        ({"terms": ["HIPAA"], "normalization": "lowercase"}, "not survive decoding"),
        ({"terms": ["EOS"], "special_tokens": ["EOS"]}, "holds the special token"),
        ({"terms": [" a"]}, "white space"),
        ({"terms": "HIPAA"}, "not a list"),
        ({"terms": ["a"], "model": "char-bpe", "end_of_word": "</w>"}, "end-of-word"),
        ({"terms": TERMS, "vocab_size": 260}, "from 267"),
    ],
)
def test_a_term_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        train(["some text"], **options)
