"""Resizing for a tokenizer that does not descend from the model's own."""

import json

import numpy as np
import published
import pytest
from msgspec.structs import replace
from safetensors.numpy import load_file

import tokenloom as tl
from tokenloom.tokenizer.spec import Roles

EMBEDDING = "model.embed_tokens.weight"


@pytest.fixture
def swap(make_model, tmp_path):
    """Gives the old rows, the new rows and the new config."""

    def run(old, new, **config):
        tied = {"lm_head.weight": None}
        model = make_model(tok=old, rows=old.vocab_size, tensors=tied, **config)
        out = tmp_path / "out"
        tl.resize(model, new, out)
        rows = [load_file(folder / "model.safetensors")[EMBEDDING] for folder in (model, out)]
        assert len(rows[1]) == new.vocab_size
        return *rows, json.loads((out / "config.json").read_text())

    return run


def test_shared_tokens_keep_their_rows_and_others_start_from_their_pieces(swap, own, corpus):
    other = tl.train(corpus("calendar"), vocab_size=500)
    old, new, _ = swap(own, other)
    means = 0
    for number in range(other.vocab_size):
        if (same := own.token_to_id(other.id_to_token(number))) is not None:
            assert new[number].tobytes() == old[same].tobytes()
        elif (data := other.token_bytes(number)).isascii():
            np.testing.assert_allclose(new[number], old[own.encode(data)].mean(axis=0), atol=1e-6)
            means += 1
    assert means > 50


def test_tokens_match_by_their_text_across_families(swap, corpus):
    bert, other = published.load("bert"), tl.train(corpus("calendar"), vocab_size=600)
    old, new, _ = swap(bert, other)
    for token, pieces in {"Ġmonth": ["month"], "month": ["##mont", "##h"], "s": ["##s"]}.items():
        mean = old[[bert.token_to_id(piece) for piece in pieces]].mean(axis=0)
        np.testing.assert_allclose(new[other.token_to_id(token)], mean, atol=1e-6)


def with_roles(corpus, *tokens, **roles):
    return tl.train(corpus("calendar"), vocab_size=300, special_tokens=list(tokens), roles=roles)


def test_one_old_token_gives_its_row_to_each_role_that_it_had(swap, own, corpus):
    other, was = (
        with_roles(corpus, "<x>", "<s>", "</s>", bos="<s>", eos="</s>"),
        own.role_ids["eos"],
    )
    old, new, config = swap(own, other, bos_token_id=was, eos_token_id=was, sep_token_id=was)
    for role in ("bos", "eos"):
        assert config[f"{role}_token_id"] == other.role_ids[role]
        assert new[other.role_ids[role]].tobytes() == old[was].tobytes()
    assert config["sep_token_id"] == other.role_ids["eos"]
    np.testing.assert_allclose(new[other.token_to_id("<x>")], old.mean(axis=0), atol=1e-6)


def test_stop_ids_follow_their_tokens_and_a_role_that_is_gone_is_cleared(swap, corpus):
    first = with_roles(corpus, "<pad>", "<a>", "<b>", "<c>", pad="<pad>", eos="<a>")
    second = with_roles(corpus, "<c>", "<end>", eos="<end>")
    stops = [first.token_to_id(token) for token in ("<a>", "<b>", "<c>")]
    *_, config = swap(first, second, eos_token_id=stops, pad_token_id=first.role_ids["pad"])
    assert [second.id_to_token(i) for i in config["eos_token_id"]] == ["<end>", "<c>"]
    assert config["pad_token_id"] is None


def test_an_id_with_no_counterpart_is_refused(swap, own, corpus):
    other = with_roles(corpus, "<x>")
    with pytest.raises(tl.TokenloomError, match=r"forced_bos_token_id .* names the id 599"):
        swap(own, other, forced_bos_token_id=599)


def test_a_tokenizer_that_cannot_stop_the_model_is_refused(swap, own, corpus):
    endless = tl.Tokenizer(replace(with_roles(corpus, "<x>").spec, roles=Roles()))
    with pytest.raises(tl.TokenloomError, match="another EOS"):
        swap(own, endless, eos_token_id=own.role_ids["eos"])
