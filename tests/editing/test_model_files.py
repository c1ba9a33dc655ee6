"""Edits of .model files, against sentencepiece."""

import published
import pytest
from editing.material import ODD_TEXTS, corpus, cost, invented, plain_ids
from formats.examples import sentencepiece_model, write_json
from sentencepiece import SentencePieceProcessor

import tokenloom as tl
from tokenloom.tokenizer.formats.exporting import export

IDENTITY = {"normalization_rule_name": "identity"}
# The options of training, and the file that an edit is saved as.
MODELS = {
    "unigram": ({"model_type": "unigram", "user_defined_symbols": "<sep>"}, "tokenizer.model"),
    "bytes": ({"model_type": "unigram", "byte_fallback": True, **IDENTITY}, "tokenizer.model"),
    "mapped bpe": ({"model_type": "bpe", "user_defined_symbols": "<sep>"}, "tokenizer.model"),
    "bpe": ({"model_type": "bpe", "user_defined_symbols": "<sep>", **IDENTITY}, "tokenizer.json"),
}
# The new merges cross every place in <s>.
SEEN = [*invented("abcdeжз", "seen")[:20], "<s <s <s <s s> s> s> s> a\0b\0 " * 30]
UNSEEN = invented("abcdeжз", "unseen")[:5]
TEXTS = [*ODD_TEXTS, *UNSEEN, "the<sep>red <sep><s>", "a\0b"]


def loaded(folder, config=None, **options):
    (folder / "spiece.model").write_bytes(sentencepiece_model(**options))
    if config:
        write_json(folder / "tokenizer_config.json", config)
    return tl.load(folder)


def assert_works_in_sentencepiece(tok, folder):
    tok.save(folder)
    assert tl.load(folder).fingerprint == tok.fingerprint
    reference = SentencePieceProcessor(model_proto=export(tok.spec, "sentencepiece").data)
    assert [reference.encode(text) for text in TEXTS] == [plain_ids(tok, text) for text in TEXTS]


@pytest.mark.parametrize("name", MODELS)
def test_it_is_extended_pruned_and_renamed(name, tmp_path):
    options, file = MODELS[name]
    old = loaded(tmp_path, **options)
    grown = tl.extend(old, corpus(SEEN), new_tokens=80)
    assert grown.spec.model.tokens[: old.vocab_size] == old.spec.model.tokens
    assert grown.vocab_size == old.vocab_size + 80
    assert grown.decode(plain_ids(grown, UNSEEN[0])) == UNSEEN[0]
    assert tl.diff(old, grown).verdict == "compatible"
    assert cost(grown, UNSEEN) < 0.75 * cost(old, UNSEEN)
    pruned = tl.prune(grown, corpus(SEEN), vocab_size=grown.vocab_size - 40)
    assert pruned.vocab_size == grown.vocab_size - 40
    for text in TEXTS:
        assert pruned.decode(pruned.encode(text)) == grown.decode(grown.encode(text))
    renamed = tl.rename(pruned, "</s>", "<end>")
    assert renamed.encode("<end>", parse_special=True) == [old.token_to_id("</s>")]
    for number, tok in enumerate((grown, pruned, renamed)):
        assert_works_in_sentencepiece(tok, tmp_path / str(number))
        assert (tmp_path / str(number) / file).exists()


def test_tokens_beyond_the_model_keep_their_ids_and_text(tmp_path):
    config = {"tokenizer_class": "T5Tokenizer", "extra_ids": 2}
    old = loaded(tmp_path, config, model_type="unigram", **IDENTITY)
    grown = tl.extend(old, corpus(SEEN), new_tokens=30, terms=["kites"])
    assert len(plain_ids(grown, "kites")) == 1
    assert grown.token_to_id("<extra_id_0>") == old.token_to_id("<extra_id_0>")
    last = tl.rename(tl.prune(grown, corpus(SEEN), vocab_size=60), "<extra_id_0>", "<gap>")
    assert last.decode(last.encode("<gap><extra_id_1>", parse_special=True)) == "<gap><extra_id_1>"
    assert_works_in_sentencepiece(grown, tmp_path / "grown")
    assert_works_in_sentencepiece(last, tmp_path / "last")


def test_a_term_that_is_a_piece_already_gets_the_score_to_win(tmp_path):
    old = published.load("t5-spm")
    new = tl.extend(old, terms=["Its"])
    assert (len(plain_ids(old, "Its")), len(plain_ids(new, "Its"))) == (2, 1)
    assert tl.diff(old, new).verdict == "compatible"
    assert_works_in_sentencepiece(new, tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"model_type": "char"}, "char model"), ({"treat_whitespace_as_suffix": True}, "suffix")],
)
def test_what_cannot_be_edited_says_what_to_do(options, message, tmp_path):
    with pytest.raises(tl.TokenloomError, match=f"{message}.*Train a new"):
        tl.extend(loaded(tmp_path, **options, **IDENTITY), corpus(SEEN))


@pytest.mark.parametrize("name", ["unigram", "mapped bpe"])
def test_pruning_keeps_a_term_that_the_corpus_lacks(name, tmp_path):
    grown = tl.extend(loaded(tmp_path, **MODELS[name][0]), terms=["setik"])
    pruned = tl.prune(grown, corpus(["the red kite"]), vocab_size=grown.vocab_size - 8)
    assert len(plain_ids(pruned, "setik")) == 1
