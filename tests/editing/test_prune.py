"""Pruning a published tokenizer."""

import functools

import pytest
from editing.material import ODD_TEXTS, corpus, cost, in_tokenizers, library, parent

import tokenloom as tl

# Mistral spells a token by several merges, and ModernBERT frames texts with its last ids.
SIZES = {"modernbert": 2000, "mistral-spm": 6000, "bert-cased": 3000, "t5": 1200}


@functools.cache
def pruned(name):
    return tl.prune(parent(name), corpus(library("[a-c]*.py")), vocab_size=SIZES[name])


@pytest.mark.parametrize("name", SIZES)
def test_all_text_decodes_as_before_and_tokenizers_agrees(name, tmp_path):
    old, new = parent(name), pruned(name)
    assert new.vocab_size == SIZES[name]
    texts = [*ODD_TEXTS, *library("d*.py")]
    for text in texts:
        assert new.decode(new.encode(text)) == old.decode(old.encode(text))
    in_tokenizers(new, tmp_path, texts)
    assert tl.load(tmp_path).provenance["pruned"] == new.provenance["pruned"]


@pytest.mark.parametrize("name", SIZES)
def test_the_map_takes_each_kept_token_to_its_new_id(name):
    old, new = parent(name), pruned(name)
    new_ids = new.provenance["pruned"]["new_ids"]
    assert len(new_ids) == old.vocab_size
    kept = [old.id_to_token(i) for i, new_id in enumerate(new_ids) if new_id is not None]
    assert kept == [new.id_to_token(i) for i in range(new.vocab_size)]
    assert [i for i in new_ids if i is not None] == list(range(new.vocab_size))
    marks = "".join(token.content for token in old.spec.added_tokens)
    wanted = [new_ids[i] for i in old.encode(marks, parse_special=True)]
    assert new.encode(marks, parse_special=True) == wanted


@pytest.mark.parametrize("name", SIZES)
def test_the_corpus_stays_cheap(name):
    texts, record = library("[a-c]*.py"), pruned(name).provenance["pruned"]
    assert record["before"]["tokens"] == cost(parent(name), texts)
    assert record["after"]["tokens"] == cost(pruned(name), texts) < 1.3 * record["before"]["tokens"]


@pytest.mark.parametrize("name", ["mistral", "t5"])
def test_text_whose_tokens_all_fit_keeps_its_tokens(name):
    old, texts = parent(name), library("a*.py")
    new = tl.prune(old, corpus(iter(texts)), vocab_size=12_000)
    new_ids = new.provenance["pruned"]["new_ids"]
    for text in texts:
        assert new.encode(text) == [new_ids[i] for i in old.encode(text)]


def test_the_smallest_size_is_stated_and_leaves_the_bytes():
    old = tl.train(corpus(library("a*.py")), vocab_size=600)
    with pytest.raises(tl.TokenloomError, match="at least 257"):
        tl.prune(old, corpus(["a"]), vocab_size=256)
    with pytest.raises(tl.TokenloomError, match="to 600"):
        tl.prune(old, corpus(["a"]), vocab_size=601)
    new = tl.prune(old, corpus(["a"]), vocab_size=257)
    assert [new.count(text) for text in ODD_TEXTS] == [len(text.encode()) for text in ODD_TEXTS]


@pytest.mark.parametrize(
    ("name", "token"),
    [
        ("modernbert", " inter"),
        ("mistral-spm", " inter"),
        ("bert-cased", "inter"),
        ("t5", "▁inter"),
    ],
)
def test_a_named_token_goes_with_those_that_are_made_from_it(name, token, tmp_path):
    old = parent(name)
    new = tl.prune(old, drop=[token])
    new_ids = new.provenance["pruned"]["new_ids"]
    gone = [old.id_to_token(i) for i, new_id in enumerate(new_ids) if new_id is None]
    assert min(gone, key=len).lstrip("Ġ▁") == "inter" and all("inter" in each for each in gone)
    assert (len(gone) > 1) == (name in ("modernbert", "mistral-spm"))
    texts = [*ODD_TEXTS, "an inter internal international interest"]
    for text in texts:
        assert new.decode(new.encode(text)) == old.decode(old.encode(text))
    in_tokenizers(new, tmp_path, texts)


def test_named_tokens_count_towards_the_size_and_needed_ones_are_refused():
    text = corpus(library("a*.py"))
    old = tl.train(text, vocab_size=600, terms=["selfish"])
    new = tl.prune(old, text, vocab_size=400, drop=[" return", " selfish"])
    assert new.vocab_size == 400 and new.count(" return") > 1 and new.count(" selfish") > 1
    assert new.count("selfish") == 1
    assert "return" not in str(new.provenance)
    for token, message in [
        ("a", "always stay"),
        ("<|endoftext|>", "always stay"),
        ("self", "is made from it"),
        ("no such token", "There is no token"),
    ]:
        with pytest.raises(tl.TokenloomError, match=message):
            tl.prune(old, drop=[token])
