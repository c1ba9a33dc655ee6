"""Loading, saving and converting, as a user calls them."""

import published
import pytest
import tokenizers
from formats.examples import TEXTS, byte_level, sentencepiece_model, write_json
from msgspec import structs
from sentencepiece import SentencePieceProcessor

import tokenloom
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer import converting


@pytest.fixture
def small(tmp_path):
    return tokenloom.load(write_json(tmp_path / "small.json", byte_level()))


def test_padding_and_truncation_in_the_file_do_not_change_counts():
    tok = published.load("minilm")
    assert (tok.count("hi"), tok.count("hi " * 400)) == (3, 402)


def test_a_rank_file_comes_with_what_loading_it_needs(tmp_path):
    framed = byte_level(post_processor={"sep": ["b", 98], "cls": ["a", 97]})
    tok = tokenloom.load(write_json(tmp_path / "t.json", framed))
    result = converting.convert(tok, tmp_path / "v.tiktoken")
    assert result.left_out == ("framing",)
    options = {"pattern": result.pattern, "special_tokens": result.special_tokens}
    copy = tokenloom.load(tmp_path / "v.tiktoken", **options)
    assert copy.encode("abc<|end|>", parse_special=True) == [257, 258]


def test_a_published_rank_file_becomes_a_tokenizer_json(tmp_path):
    tok = published.load("cl100k")
    converting.convert(tok, tmp_path / "out", to="tokenizer.json")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "out"))
    for text in [*TEXTS, "<|endofprompt|>"]:
        assert theirs.encode(text).ids == tok.encode(text, parse_special=True)


@pytest.mark.parametrize("name", ["mistral-spm", "small"])
def test_sentencepiece_bpe_becomes_a_tokenizer_json(name, tmp_path):
    if name == "small":
        data = sentencepiece_model(model_type="bpe", normalization_rule_name="identity")
    else:
        data = published.path(name).read_bytes()
    (tmp_path / "m.model").write_bytes(data)
    converting.convert(tokenloom.load(tmp_path / "m.model"), tmp_path / "t.json")
    copy, reference = tokenloom.load(tmp_path / "t.json"), SentencePieceProcessor(model_proto=data)
    for text in [*TEXTS, "a[REFERENCE_DOC_1]<0x41>"]:
        assert copy.encode(text) == reference.encode(text)


def test_a_file_that_gives_other_ids_is_not_written(small, tmp_path, monkeypatch):
    export = converting.export

    def faulty(spec, kind):
        model = structs.replace(spec.model, merges=spec.model.merges[:1])
        return export(structs.replace(spec, model=model), kind)

    monkeypatch.setattr(converting, "export", faulty)
    message = r"'zabc': from position 1, \[256, 99\] instead of \[257\]"
    with pytest.raises(UnsupportedError, match=message):
        converting.convert(small, tmp_path / "t.json", samples=["zabc"])
    with pytest.raises(UnsupportedError, match="would change the ids"):
        converting.convert(small, tmp_path / "t.json")
    assert not (tmp_path / "t.json").exists()


def test_an_existing_file_is_replaced_only_on_request(small, tmp_path):
    (out := tmp_path / "t.json").write_text("mine")
    with pytest.raises(InputError, match="overwrite"):
        converting.convert(small, out)
    assert out.read_text() == "mine"
    converting.convert(small, out, overwrite=True)
    assert tokenloom.load(out).fingerprint == small.fingerprint


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.bin", {}, "does not say which format"),
        ("t.json", {"to": "onnx"}, "'onnx' is not a format"),
        ("t.json", {"samples": "text"}, "list of texts"),
        ("", {"overwrite": True}, "is a folder"),
    ],
)
def test_a_mistaken_request_is_explained(name, options, message, small, tmp_path):
    with pytest.raises(InputError, match=message):
        converting.convert(small, tmp_path / name, **options)
