"""Extending a published tokenizer with terms."""

import json

import published
import pytest
from editing.material import ODD_TEXTS, corpus, in_tokenizers, invented, library, parent
from editing.material import plain_ids as ids_of

import tokenloom as tl

TERMS = ["SSO", "HIPAA", "Rückerstattung", "zorb"]


def altered_gpt2(folder, change):
    file = json.loads(published.path("gpt2").read_bytes())
    change(file)
    (folder / "tokenizer.json").write_text(json.dumps(file))
    return tl.load(folder)


# RoBERTa has entries that no merge reaches, but its pattern never leaves one whole.
@pytest.mark.parametrize("name", ["roberta", "modernbert"])
def test_a_term_is_one_token_and_changes_nothing_else(name, tmp_path):
    old = parent(name)
    new = tl.extend(old, terms=TERMS)
    texts = [text for term in TERMS for text in (term, " " + term)]
    for text in texts:
        (token_id,) = ids_of(new, text)
        assert new.decode([token_id]) == text
        if token_id >= old.vocab_size:
            pieces = new.provenance["extended"]["old_pieces"][token_id - old.vocab_size]
            assert pieces == ids_of(old, text)
    for text in [*ODD_TEXTS, "madeupword0000", *library("a*.py")]:
        assert new.encode(text) == old.encode(text)
    in_tokenizers(new, tmp_path, [*texts, *ODD_TEXTS])


@pytest.mark.parametrize("name", ["t5", "bert-cased"])
def test_a_new_word_inside_another_moves_no_space(name, tmp_path):
    tok = tl.extend(parent(name), terms=["zorb"])
    assert ids_of(tok, "a zorb")[-1:] == ids_of(tok, "zorb") == [parent(name).vocab_size]
    texts = ["a zorbing ball", "a zorb ball", "an azorb"]
    assert [tok.decode(ids_of(tok, text)) for text in texts] == texts
    in_tokenizers(tok, tmp_path, texts)


@pytest.mark.parametrize("name", ["small", "t5"])
def test_terms_count_among_the_new_tokens(name):
    old, text = parent(name), corpus([*invented("aeioukqxz", "seen"), "zor orb HIP " * 500])
    new = tl.extend(old, text, new_tokens=60, terms=TERMS)
    assert new.vocab_size == old.vocab_size + 60
    assert [len(ids_of(new, term)) for term in TERMS] == [1] * len(TERMS)
    with pytest.raises(tl.TokenloomError, match="The terms alone need"):
        tl.extend(old, text, new_tokens=1, terms=TERMS)


@pytest.mark.parametrize(
    ("name", "term", "message"),
    [
        ("smollm2", "OAuth2", r"\['OAuth', '2'\]"),
        ("smollm2", "für uns", r"\['für', ' uns'\]"),
        ("smollm2", " zorb", "white space"),
        ("smollm2", "a<|im_end|>", "holds the added token"),
        ("bert-cased", "e-mail", r"\['e', '-', 'mail'\]"),
        ("mistral", "zorb", "Extend it with a corpus"),
    ],
)
def test_a_term_that_cannot_be_honoured_is_refused(name, term, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.extend(parent(name), terms=[term])


def test_terms_are_refused_if_they_would_wake_an_unreached_entry(tmp_path):
    tok = altered_gpt2(tmp_path, lambda file: file["model"]["vocab"].update({"Ġzorb": 50257}))
    with pytest.raises(tl.TokenloomError, match="would change how this tokenizer encodes ' zorb'"):
        tl.extend(tok, terms=["HIPAA"])


def test_an_added_token_is_never_left_to_decode_as_bytes(tmp_path):
    def add(file):
        row = {"id": 50257, "content": "señal", "special": False}
        file["added_tokens"].append(file["added_tokens"][0] | row)

    with pytest.raises(tl.TokenloomError, match="'señal'"):
        tl.extend(altered_gpt2(tmp_path, add), terms=["HIPAA"])
