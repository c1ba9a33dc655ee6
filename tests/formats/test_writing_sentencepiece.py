"""Written .model files, against sentencepiece."""

import json
import random

import pytest
from editing.material import corpus, library, plain_ids
from formats.examples import TEXTS, added, byte_level, scrambled, sentencepiece_model, write_json
from sentencepiece import SentencePieceProcessor

import tokenloom as tl
from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer import converting
from tokenloom.tokenizer.formats.exporting import export
from tokenloom.tokenizer.spec.byte_level import BYTE_TOKENS

MARK = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
LLAMA = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, MARK]}
SCRAPS = [*"aaabbc  ▁1猫", "<s>", "<0x41>", "[x]"]
SCRAMBLED = [*TEXTS, *scrambled(SCRAPS, 150)]


def metaspace(scheme, split=False):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


def bpe(merges=(("a", "b"), ("▁", "ab")), more=(), **changes):
    tokens = ["<unk>", "<s>", *BYTE_TOKENS, *"abc▁1", *map("".join, merges), *more]
    vocab = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "<unk>"}
    return {
        "added_tokens": [added(1, "<s>", special=True)],
        "normalizer": LLAMA,
        "model": model | {"byte_fallback": True, "fuse_unk": True} | changes.pop("model", {}),
        **changes,
    }


def unigram(pieces, **changes):
    vocab = [["<unk>", 0], ["<s>", 0], *pieces]
    return bpe() | {"model": {"type": "Unigram", "vocab": vocab, "unk_id": 0}, **changes}


@pytest.fixture
def loaded(tmp_path):
    return lambda document: tl.load(write_json(tmp_path / "in.json", document))


@pytest.fixture(autouse=True)
def few_shuffled_texts(monkeypatch):
    monkeypatch.setattr(converting, "_SHUFFLED_TEXTS", 50)


def assert_same_ids(tok, texts=SCRAMBLED):
    """Of the export alone, so that no comparison can have filtered it."""
    reference = SentencePieceProcessor(model_proto=export(tok.spec, "sentencepiece").data)
    assert [reference.encode(text) for text in texts] == [plain_ids(tok, text) for text in texts]


def test_merges_in_any_order_are_written_exactly_or_refused(loaded):
    written = 0
    for rng in map(random.Random, range(40)):
        tokens, merges = [*"abc▁"], {}
        for _ in range(rng.randint(3, 12)):
            pair = tuple(rng.choices(tokens, k=2))
            tokens.append(merges.setdefault(pair, "".join(pair)))
        # Half of them list every way to spell a token, as transformers' converter does.
        ways = [(a, b) for a in set(tokens) for b in set(tokens) if a + b in tokens]
        listed = sorted(ways if rng.random() < 0.5 else merges)
        rng.shuffle(listed)
        spaces = rng.choice([LLAMA, MARK, None])
        tok = loaded(bpe(listed, normalizer=spaces, model={"byte_fallback": rng.random() < 0.5}))
        try:
            assert_same_ids(tok, [*SCRAMBLED, *scrambled(tokens, 100)])
            written += 1
        except UnsupportedError as error:
            assert "as no merge does" in str(error)
    assert written > 20


@pytest.mark.parametrize(
    "document",
    [
        bpe(normalizer=None, pre_tokenizer=metaspace("never", split=True)),
        bpe(pre_tokenizer={"type": "Digits", "individual_digits": True}),
        bpe(normalizer=MARK, added_tokens=[added(265, "[x]"), added(266, "ba")]),
        bpe(model={"unk_token": None}),
        unigram([["a", -1], ["b", -1.5], ["▁", -2], ["aa", -2], ["ab", -2.5], ["▁a", -3.125]]),
    ],
)
def test_other_pipelines_that_the_format_can_express(document, loaded):
    assert_same_ids(loaded(document), [*SCRAMBLED, "aaab " * 30_000])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (byte_level(), "byte-level"),
        (bpe(normalizer={"type": "NFC"}), r"normalizers \(UnicodeForm\)"),
        (bpe(normalizer=None, pre_tokenizer=metaspace("first")), "the normalizers Prepend"),
        (bpe(pre_tokenizer={"type": "Whitespace"}), "Whitespace pre-tokenizer"),
        (bpe([("a", "▁")], normalizer=None, pre_tokenizer=metaspace("never", True)), "'a▁' across"),
        (bpe(added_tokens=[added(265, "[x]")]), r"around the added token '\[x\]'"),
        (bpe(more=["ba"]), "would make 'ba'"),
        (bpe(more=["a\0c"]), "NUL"),
        (bpe([("<0x41>", "a")]), "special token or a byte"),
        (bpe(model={"ignore_merges": True}), "ignore_merges"),
        (bpe(model={"byte_fallback": False, "fuse_unk": False}), "one unknown token for each run"),
        (unigram([["a", -1.1]]), "multiples of 1/128"),
    ],
)
def test_what_it_cannot_express_is_refused_by_name(document, message, loaded, tmp_path):
    with pytest.raises(UnsupportedError, match=message):
        tl.convert(loaded(document), tmp_path / "out.model")
    assert not (tmp_path / "out.model").exists()


def test_an_unknown_token_that_text_can_spell_is_reported(loaded, tmp_path):
    tok = loaded(bpe(added_tokens=[added(0, "<unk>", special=True)]))
    (departure,) = tl.convert(tok, tmp_path / "out.model").departures
    assert "'<unk>' as plain text" in str(departure)


def test_the_training_options_that_a_refusal_names(tmp_path):
    options = {"model": "char-bpe", "pattern": "sentencepiece", "roles": {"unk": "<unk>"}}
    tok = tl.train(corpus([*library("a*.py"), "a\0\0" * 99]), vocab_size=900, **options)
    tl.convert(tok, tmp_path / "out.model")
    reference = SentencePieceProcessor(str(tmp_path / "out.model"))
    assert (reference.eos_id(), reference.unk_id()) == (0, 1)
    for text in [*SCRAMBLED, *library("b*.py")]:
        assert reference.encode(text) == plain_ids(tok, text)
        assert reference.decode(plain_ids(tok, text)) == text


def test_the_tokens_that_a_config_adds_become_control_pieces(tmp_path):
    (tmp_path / "spiece.model").write_bytes(sentencepiece_model(model_type="unigram"))
    config = {"tokenizer_class": "T5Tokenizer", "extra_ids": 2}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    tok = tl.load(tmp_path)
    assert "framing" in tl.convert(tok, tmp_path / "out", to="sentencepiece").left_out
    reference = SentencePieceProcessor(str(tmp_path / "out"))
    assert reference.is_control(number := reference.piece_to_id("<extra_id_0>"))
    assert number == tok.token_to_id("<extra_id_0>")
    assert_same_ids(tok)
