"""Extending a published tokenizer with a corpus."""

import functools
import hashlib

import pytest
from editing.material import ODD_TEXTS, corpus, cost, in_tokenizers, invented, library, parent
from editing.material import plain_ids as ids_of

import tokenloom as tl

NEW = 200
LAO = "ກຂຄງຈຊຍດຕຖທນບປຜພມລວສຫອະາເແໂ"
LATIN = "aeioukqxzjvw"
# ModernBERT's added tokens lie beyond its model, and cl100k leaves ids unused.
LETTERS = {
    "smollm2": LAO,
    "modernbert": LAO,
    "cl100k": LAO,
    "mistral": LAO,
    "mistral-spm": LAO,
    "bert-cased": LATIN,
    "t5": LATIN,
}
BPE = list(LETTERS)[:5]


@functools.cache
def extended(name):
    return tl.extend(parent(name), corpus(invented(LETTERS[name], "seen")), new_tokens=NEW)


def unseen(name):
    return invented(LETTERS[name], "unseen")


@pytest.mark.parametrize("name", LETTERS)
def test_old_ids_keep_their_meaning_and_new_ones_follow(name):
    old, new = parent(name), extended(name)
    assert new.vocab_size == old.vocab_size + NEW
    assert new.spec.model.tokens[: len(old.spec.model.tokens)] == old.spec.model.tokens
    assert set(old.spec.added_tokens) <= set(new.spec.added_tokens)
    for text in [*ODD_TEXTS, *unseen(name)[:5]]:
        assert new.decode(old.encode(text)) == old.decode(old.encode(text))
        assert new.decode(new.encode(text)) == old.decode(old.encode(text))


@pytest.mark.parametrize("name", LETTERS)
def test_unseen_text_gets_much_shorter(name):
    assert cost(extended(name), unseen(name)) < 0.6 * cost(parent(name), unseen(name))


@pytest.mark.parametrize("name", LETTERS)
def test_tokenizers_gives_our_ids_and_reaches_every_new_token(name, tmp_path):
    tok = extended(name)
    oracle = in_tokenizers(tok, tmp_path, [*ODD_TEXTS, *unseen(name)[:10]])
    for token_id in range(parent(name).vocab_size, tok.vocab_size):
        # A piece that continues a word needs a start, and no longer token starts with this one.
        word = tok.id_to_token(token_id).replace("##", "€")
        assert [token.id for token in oracle.model.tokenize(word)][word[0] == "€" :] == [token_id]


@pytest.mark.parametrize("name", BPE)
def test_new_merges_only_join_old_pieces(name):
    old, new = parent(name), extended(name)
    pieces = new.provenance["extended"]["old_pieces"]
    for text in [*ODD_TEXTS, *unseen(name)[:10], *library("a*.py")]:
        undone = [
            piece
            for i in new.encode(text)
            for piece in ([i] if i < old.vocab_size else pieces[i - old.vocab_size])
        ]
        assert undone == old.encode(text)


@pytest.mark.parametrize("name", LETTERS)
def test_old_pieces_spell_each_new_token(name):
    old, new = parent(name), extended(name)
    pieces = new.provenance["extended"]["old_pieces"]
    assert len(pieces) == NEW
    for token_id, ids in enumerate(pieces, old.vocab_size):
        assert b"".join(map(old.token_bytes, ids)) == new.token_bytes(token_id)


@pytest.mark.parametrize("name", ["bert-cased", "t5"])
def test_unknown_characters_become_tokens(name):
    old, texts = parent(name), invented(LAO, "seen")
    new = tl.extend(old, corpus(texts), new_tokens=NEW)
    record = new.provenance["extended"]
    assert record["before"]["unknown"] > 0 == record["after"]["unknown"]
    assert new.decode(ids_of(new, texts[0])) == texts[0]


def test_sentencepiece_habits_hold_for_new_tokens():
    # Joining words or digits would save more than the one rare word does.
    old = parent("mistral")
    new = tl.extend(old, corpus(["in a 2048\n" * 50 + " zorb"]), new_tokens=1)
    assert new.id_to_token(old.vocab_size) == "▁zorb"


@pytest.mark.parametrize(
    "options",
    [{"model": "unigram"}, {"model": "char-bpe"}, {"model": "char-bpe", "end_of_word": "</w>"}],
    ids=str,
)
def test_our_own_kinds_can_be_extended(options, tmp_path):
    old = tl.train(corpus(library("a*.py")), vocab_size=800, **options)
    texts = invented(LAO, "seen")
    new = tl.extend(old, corpus(texts), new_tokens=NEW)
    assert new.decode(new.encode(texts[0])) == texts[0]
    assert cost(new, texts) < 4 * sum(len(text.split()) for text in texts)
    assert new.provenance["earlier"] == old.provenance
    in_tokenizers(new, tmp_path, [*ODD_TEXTS, *texts[:5]])


def test_the_record_names_parent_corpus_and_gain_and_is_saved(tmp_path):
    old, text = parent("small"), "\n".join(invented(LAO, "seen"))
    (tmp_path / "lao.txt").write_text(text, encoding="utf-8")
    new = tl.extend(old, tmp_path / "lao.txt", new_tokens=50)
    new.save(tmp_path / "out")
    record = tl.load(tmp_path / "out").provenance["extended"]
    assert record == new.provenance["extended"]
    assert (record["parent"], record["version"]) == (old.fingerprint, tl.__version__)
    assert record["corpus"]["files"][0]["sha256"] == hashlib.sha256(text.encode()).hexdigest()
    assert record["options"]["new_tokens"] == 50
    assert record["before"]["tokens"] == old.count(text)
    assert record["after"]["tokens"] == new.count(text)


@pytest.mark.parametrize("name", ["small", "t5"])
def test_an_iterator_on_one_thread_gives_the_same_tokenizer(name):
    texts = invented(LATIN, "seen")
    first = tl.extend(parent(name), corpus(texts), new_tokens=NEW, threads=3)
    again = tl.extend(parent(name), corpus(iter(texts)), new_tokens=NEW, threads=1)
    assert again.fingerprint == first.fingerprint


@pytest.mark.parametrize("name", ["bert-cased", "t5"])
def test_too_little_text_is_an_error(name):
    with pytest.raises(tl.TokenloomError, match=r"can fill only \d+ of the 2,000"):
        tl.extend(parent(name), corpus(["zorb zorb quix"]))


def test_what_cannot_be_extended_says_what_to_do():
    text = corpus(["a b"])
    with pytest.raises(tl.TokenloomError, match="word-level"):
        tl.extend(tl.train(corpus(library("a*.py")), model="word", vocab_size=50), text)
    with pytest.raises(tl.TokenloomError, match="Give a corpus or terms"):
        tl.extend(parent("t5"))
    with pytest.raises(tl.TokenloomError, match="new_tokens"):
        tl.extend(parent("t5"), text, new_tokens=0)
