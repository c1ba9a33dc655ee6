"""GGUF files, sound and damaged. tests/compat/ecosystem holds them against llama.cpp."""

import os
import struct
from pathlib import Path

import fsspec
import pytest
from formats.examples import TEXTS, gguf, sentencepiece_model
from msgspec import structs

import tokenloom as tl
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats.exporting import export
from tokenloom.tokenizer.patterns.published import KIMI
from tokenloom.tokenizer.spec.byte_level import BYTE_TOKENS


def train(**options):
    return tl.train(tl.Corpus.from_texts(TEXTS * 9), vocab_size=330, **options)


@pytest.fixture(scope="module")
def trained():
    return train(pattern="qwen3.5", chat_template="chatml")


def test_a_trained_tokenizer_comes_back_whole(trained, tmp_path):
    written = tl.convert(trained, tmp_path / "v.gguf")
    assert (written.left_out, written.departures) == ((), ())
    for source in (tmp_path / "v.gguf", tmp_path):
        assert tl.load(source).spec == trained.spec


def test_the_weights_are_not_read(trained, tmp_path):
    tl.convert(trained, blob := tmp_path / "sha256-0a1b", to="gguf")
    start = blob.read_bytes()
    os.truncate(blob, 40 << 30)
    assert tl.load(blob).fingerprint == trained.fingerprint
    fsspec.filesystem("memory").pipe("/gguf/model.gguf", start + bytes(1000))
    assert tl.load("memory://gguf/model.gguf").fingerprint == trained.fingerprint


def test_a_changed_file_is_not_taken_from_the_cache(tmp_path):
    for merges, ids in ((["a b"], [256]), ([], [97, 98])):
        (tmp_path / "v.gguf").write_bytes(gguf(merges=merges))
        assert tl.load(tmp_path / "v.gguf").encode("ab") == ids


@pytest.mark.parametrize(("name", "ids"), [("llama-bpe", [257]), ("dbrx", [256, 99])])
def test_the_name_decides_whether_words_are_looked_up_whole(name, ids, tmp_path):
    (tmp_path / "v.gguf").write_bytes(gguf(pre=name))
    assert tl.load(tmp_path / "v.gguf").encode("abc") == ids


def test_an_ordinary_piece_as_bos_is_not_saved_as_another_tokenizer(tmp_path):
    pieces = {"tokens": ["<unk>", "<s>", "</s>", *BYTE_TOKENS], "token_type": [2, 1, 3, *[6] * 256]}
    (tmp_path / "v.gguf").write_bytes(gguf(model="llama", bos_token_id=1, eos_token_id=2, **pieces))
    with pytest.raises(UnsupportedError, match="'<s>' has a role"):
        tl.load(tmp_path / "v.gguf").save(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    data = gguf()
    for size in (*range(4, 200), *range(200, len(data), 97), len(data) - 1):
        (tmp_path / "v.gguf").write_bytes(data[:size])
        with pytest.raises(InputError, match=r"v\.gguf: .* cut short"):
            tl.load(tmp_path / "v.gguf")


def head(version=3, keys=1):
    return struct.pack("<4sIQQ", b"GGUF", version, 0, keys)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (head(keys=2**63), "claims .* keys"),
        (head() + struct.pack("<Q", 2**64 - 1), "claims over 64 MiB"),
        (head() + struct.pack("<QIIQ", 0, 9, 8, 2**62), "claims over .* values"),
        (head() + struct.pack("<QIIQ", 0, 9, 9, 1), "array of arrays"),
        (head() + struct.pack("<QI", 0, 99), "names no type"),
        (head(keys=2), "there twice"),
        (head(version=1), "has version 1"),
        (head(version=3 << 24), "is big-endian"),
        (head(keys=0), "has no vocabulary, as with an adapter"),
        (gguf(model="rwkv"), "'rwkv' is none of the kinds"),
        (gguf(pre="unheard-of"), "does not know how 'unheard-of' splits"),
        (gguf(merges=["a z9"]), r"merges\[0\]: 'z9' is not in the vocabulary"),
        (gguf(token_type=[1]), "there are 1 for 259 tokens"),
        (gguf(tokens=[1, 2]), r"tokenizer\.ggml\.tokens\[0\]"),
        (gguf().replace(b"abc", b"a\xffc"), "string 257 of tokenizer.ggml.tokens is not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(data, message, tmp_path):
    (tmp_path / "v.gguf").write_bytes(data)
    os.truncate(tmp_path / "v.gguf", 1 << 30)
    with pytest.raises(InputError, match=message):
        tl.load(tmp_path / "v.gguf")


def test_the_name_follows_from_what_a_pattern_does_however_it_is_spelled(tmp_path):
    pattern = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s"
    assert b"gpt-2" in tl.convert(train(pattern=pattern), tmp_path / "v.gguf").data


@pytest.mark.parametrize(
    ("options", "message", "remedy"),
    [
        ({}, 'pattern="qwen3.5"', {"pattern": "qwen3.5"}),
        ({"pattern": "code"}, 'pattern="qwen3.5"', {"pattern": "qwen3.5"}),
        (
            {"pattern": "gpt2", "normalization": "nfkc"},
            "without normalization",
            {"pattern": "gpt2"},
        ),
        ({"model": "unigram"}, 'model="bpe"', {"pattern": "qwen3.5"}),
        ({"model": "char-bpe", "vocab_size": 400}, 'model="bpe"', {"pattern": "qwen3.5"}),
        (
            {"model": "wordpiece", "vocab_size": 120},
            "bert-uncased",
            {"model": "wordpiece", "vocab_size": 120, "normalization": "bert-uncased"},
        ),
    ],
)
def test_what_llama_cpp_cannot_follow_is_refused_with_a_remedy(options, message, remedy, tmp_path):
    corpus = tl.Corpus.from_texts(TEXTS * 9)
    tok = tl.train(corpus, **{"vocab_size": 300} | options)
    with pytest.raises(UnsupportedError, match=message):
        tl.convert(tok, tmp_path / "v.gguf")
    assert not list(tmp_path.iterdir())
    (found,) = tl.check(tok, target="llama.cpp").errors
    assert message in found.remedy
    assert tl.check(tl.train(corpus, **{"vocab_size": 300} | remedy), target="llama.cpp")


def test_a_token_that_only_ignore_merges_reaches_is_not_split_in_silence(tmp_path):
    (tmp_path / "v.gguf").write_bytes(gguf(pre="inkling2"))
    with pytest.raises(UnsupportedError, match="would change the ids of 'abc'"):
        tl.convert(tl.load(tmp_path / "v.gguf"), tmp_path / "out.gguf")


def test_known_departures_are_told(tmp_path, caplog, command):
    train(pattern="o200k").save(folder := tmp_path / "tok")
    tl.convert(tl.load(folder), tmp_path / "v.gguf")
    assert "only in ASCII" in caplog.text
    assert "warning [target] llama.cpp gives other ids" in command(
        "check", "-t", folder, "--target", "llama.cpp"
    )


@pytest.mark.parametrize(("target", "ok"), [("tiktoken", True), ("sentencepiece", False)])
def test_other_targets(trained, target, ok):
    found = tl.check(trained, target=target)
    assert (found.ok, "target" in found.passed) == (ok, ok)


def test_weights_need_the_converter_and_the_models_own_tokenizer(trained, tmp_path):
    train(pattern="gpt2").save(tmp_path / "other")
    trained.save(tmp_path / "own")
    (tmp_path / "broken.py").write_text("raise SystemExit('No such architecture.')")
    out, script = tmp_path / "m.gguf", tmp_path / "broken.py"
    for options, message in [
        ({"model": tmp_path / "own"}, "Give all three"),
        ({"model": tmp_path / "other", "converter": script}, "has another tokenizer"),
        ({"model": tmp_path / "own", "converter": script}, "failed on .*No such architecture"),
    ]:
        with pytest.raises(tl.TokenloomError, match=message):
            tl.convert(trained, out, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken.py", "other", "own"]


def test_kimis_name_splits_as_llama_cpp_does_and_not_as_kimi(tmp_path):
    tok = tl.train(tl.Corpus.from_texts(["aB e\u0301"]), vocab_size=259, pattern=KIMI)
    (departure,) = tl.convert(tok, tmp_path / "v.gguf").departures
    assert "camelCase" in departure.description
    words = tl.load(tmp_path / "v.gguf").engine.pre_tokenize
    assert [len(words(text)) for text in ("aB's", "e\u0301", "漢々", "漢字")] == [1, 2, 2, 1]


def bare_model(folder, **options):
    (folder / "bare.model").write_bytes(sentencepiece_model(**options))
    return tl.load(folder / "bare.model")


def test_a_bare_model_stops_at_its_own_eos_and_is_refused_with_a_true_remedy(tmp_path):
    tl.convert(bare_model(tmp_path, model_type="unigram"), tmp_path / "v.gguf")
    back = tl.load(tmp_path / "v.gguf")
    assert (back.spec.roles.bos, back.spec.roles.eos) == ("<s>", "</s>")
    with pytest.raises(UnsupportedError, match="Keep it as a GGUF file"):
        tl.convert(back, tmp_path / "back.model")


@pytest.mark.parametrize(
    ("prefix", "pieces"), [(True, "<sep>"), (False, "<sep>,▁▁")], ids=["as Mistral", "as Gemma"]
)
def test_user_defined_pieces_are_written_after_an_edit(prefix, pieces, tmp_path):
    options = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    options |= {"remove_extra_whitespaces": False, "add_dummy_prefix": prefix}
    old = bare_model(tmp_path, user_defined_symbols=pieces, **options)
    tl.convert(new := tl.extend(old, terms=["HIPAA"]), tmp_path / "v.gguf")
    back = tl.load(tmp_path / "v.gguf")
    assert back.encode("a HIPAA") == new.encode("a HIPAA")
    assert old.token_to_id("<sep>") in back.encode("a<sep>b")


def test_denormalization_rules_are_not_left_out_in_silence():
    tok = tl.load(Path(__file__).parents[1] / "released/stored/tokenizer-2-denormalizing")
    model = structs.replace(tok.spec.model, algorithm="unigram", byte_fallback=False)
    assert "decoders" in export(structs.replace(tok.spec, model=model), "gguf").left_out


def test_a_model_gets_a_token_for_each_row_and_its_ids_for_open_roles(trained, tmp_path):
    trained.save(tmp_path / "own")

    def convert(rows):
        draft = bytearray(gguf(bos_token_id=7, eos_token_id=8))
        draft[8] = 1
        draft += struct.pack("<Q17sIQQIQ", 17, b"token_embd.weight", 2, 4, rows, 0, 0)
        (script := tmp_path / f"converter{rows}.py").write_text(
            "import sys\nclass ModelBase: pass\n"
            f"def main(): open(sys.argv[-1], 'wb').write({draft!r})"
        )
        tl.convert(trained, tmp_path / "m.gguf", model=tmp_path / "own", converter=script)
        return tl.load(tmp_path / "m.gguf")

    with pytest.raises(InputError, match="329 rows for 330 tokens"):
        convert(329)
    back = convert(384)
    assert back.vocab_size == 384
    roles = back.spec.roles
    assert (roles.bos, roles.eos) == (trained.id_to_token(7), trained.spec.roles.eos)


def test_a_very_long_piece_is_not_cut_at_every_place(tmp_path):
    tokens = ["<unk>", "<s>", "</s>", *BYTE_TOKENS, "a", "aa", "a" * 2**18]
    kinds = [2, 3, 3, *[6] * 256, 1, 1, 1]
    (tmp_path / "v.gguf").write_bytes(gguf(model="llama", tokens=tokens, token_type=kinds))
    assert tl.load(tmp_path / "v.gguf").encode("aaa")[-2:] == [260, 259]
