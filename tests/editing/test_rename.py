"""Renaming a reserved token."""

import pytest
from editing.material import ODD_TEXTS, corpus, in_tokenizers, library, parent

import tokenloom as tl


@pytest.mark.parametrize(
    ("name", "token"),
    [("modernbert", "[unused5]"), ("bert-cased", "[SEP]"), ("t5", "<extra_id_7>")],
)
def test_the_new_name_takes_the_id_and_nothing_else_moves(name, token, tmp_path):
    old = parent(name)
    new = tl.rename(old, token, "<|tool|>")
    assert new.token_to_id(token) is None
    assert new.vocab_size == old.vocab_size
    ids = new.encode("a<|tool|>b", parse_special=True)
    assert ids == old.encode(f"a{token}b", parse_special=True)
    assert new.decode([old.token_to_id(token)]) == "<|tool|>"
    assert [new.encode(text) for text in ODD_TEXTS] == [old.encode(text) for text in ODD_TEXTS]
    in_tokenizers(new, tmp_path, ["a<|tool|>b"])


def test_roles_and_chat_template_follow(tmp_path):
    specials = ["<end>", "<end>2"]
    tl.train(corpus(library("a*.py")), vocab_size=300, special_tokens=specials).save(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ text + '<end>' }}<end>2")
    old = tl.load(tmp_path)
    new = tl.rename(old, "<end>", "<stop>")
    assert new.spec.roles.eos == "<stop>"
    assert new.spec.chat_template == "{{ text + '<stop>' }}<end>2"
    assert new.provenance["renamed"]["parent"] == old.fingerprint
    with pytest.raises(tl.TokenloomError, match="chat template"):
        tl.rename(old, "<end>", "<it's over>")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[unused5]", "the", "already the token"),
        ("[unused5]", "[SEP]", "already the token"),
        ("[unused5]", "", "empty"),
        ("the", "<|tool|>", "not an added or special token"),
    ],
)
def test_clashes_and_ordinary_tokens_are_refused(old, new, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.rename(parent("modernbert"), old, new)


def test_names_that_normalize_alike_are_refused():
    tok = tl.rename(parent("modernbert"), "[unused5]", "[é]")
    with pytest.raises(tl.TokenloomError, match="clashes"):
        tl.rename(tok, "[unused6]", "[e\u0301]")
