import json

import published
import pytest
import tokenizers
from formats.examples import (
    OLD_SPELLINGS,
    PIECES,
    TEXTS,
    added,
    byte_level,
    runner,
    spec_of,
    write_json,
)
from tokenizers import Regex, decoders, normalizers, pre_tokenizers, processors

import tokenloom as tl
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats.exporting import export
from tokenloom.tokenizer.spec.fingerprint import fingerprint


@pytest.fixture
def read_document(tmp_path):
    return lambda document: spec_of(write_json(tmp_path / "t.json", document))


def outcome(tokenizer, text):
    single, pair = tokenizer.encode(text), tokenizer.encode(text, "abc b")
    return single.ids, single.offsets, pair.ids, pair.type_ids, tokenizer.decode(single.ids, False)


def assert_same_behaviour(spec, reference):
    ours = runner(spec)
    assert ours.get_added_tokens_decoder() == reference.get_added_tokens_decoder()
    for text in TEXTS:
        assert outcome(ours, text) == outcome(reference, text)


@pytest.mark.parametrize(
    "name", ["gpt2", "roberta", "whisper", "deepseek", "bert", "t5", "mistral"]
)
def test_a_published_file_keeps_its_behaviour_when_written_again(name):
    assert_same_behaviour(spec_of(published.path(name)), published.reference(name))


TEMPLATE = processors.TemplateProcessing("a $A b", "a $B:1 b:2 $A", [("a", 97), ("b", 98)])
COMPONENTS = {
    "normalizer": [
        *(normalizers.NFC(), normalizers.NFD(), normalizers.NFKC(), normalizers.NFKD()),
        *(normalizers.Lowercase(), normalizers.StripAccents(), normalizers.Nmt()),
        *(normalizers.ByteLevel(), normalizers.Strip(True, False), normalizers.Prepend("x")),
        normalizers.BertNormalizer(False, True, None, True),
        normalizers.BertNormalizer(True, False, True, False),
        normalizers.Replace(".", "!"),
        normalizers.Replace(Regex(r"\d+"), "0"),
        normalizers.Sequence([normalizers.Sequence([normalizers.NFD()]), normalizers.Lowercase()]),
    ],
    "pre_tokenizer": [
        *(pre_tokenizers.BertPreTokenizer(), pre_tokenizers.UnicodeScripts()),
        *(pre_tokenizers.Whitespace(), pre_tokenizers.WhitespaceSplit()),
        *(pre_tokenizers.Digits(True), pre_tokenizers.FixedLength(2)),
        pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False),
        pre_tokenizers.CharDelimiterSplit("b"),
        pre_tokenizers.Metaspace("_", "first", False),
        pre_tokenizers.Punctuation("removed"),
        pre_tokenizers.Split(Regex("[ab]"), "merged_with_next", invert=True),
        pre_tokenizers.Split(".", "contiguous"),
    ],
    "post_processor": [
        TEMPLATE,
        processors.BertProcessing(("b", 98), ("a", 97)),
        processors.RobertaProcessing(("b", 98), ("a", 97), True, False),
        processors.ByteLevel(trim_offsets=True),
        processors.Sequence([processors.ByteLevel(trim_offsets=False), TEMPLATE]),
    ],
    "decoder": [
        *(None, decoders.ByteFallback(), decoders.Fuse(), decoders.BPEDecoder("c")),
        *(decoders.Metaspace("Ġ", "never"), decoders.WordPiece("a", False)),
        *(decoders.CTC("a", "Ġ", True), decoders.Replace("Ġ", " "), decoders.Strip("a", 1, 0)),
        decoders.Sequence([]),
    ],
}


@pytest.mark.parametrize(
    ("stage", "component"), [(stage, one) for stage, all_ in COMPONENTS.items() for one in all_]
)
def test_every_component_keeps_its_behaviour(stage, component, read_document):
    reference = tokenizers.Tokenizer.from_str(json.dumps(byte_level()))
    setattr(reference, stage, component)
    spec = read_document(json.loads(reference.to_str()))
    assert_same_behaviour(spec, reference)
    assert read_document(json.loads(export(spec, "tokenizer.json").data)) == spec


@pytest.mark.parametrize("changes", OLD_SPELLINGS)
def test_old_spellings_and_stated_ids_are_read_as_tokenizers_reads_them(changes, read_document):
    document = byte_level(**changes)
    reference = tokenizers.Tokenizer.from_str(json.dumps(document))
    assert_same_behaviour(read_document(document), reference)


def with_model(**changes):
    return byte_level(model=byte_level()["model"] | changes)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (byte_level(pre_tokenizer={"type": "Future"}), "pre_tokenizer.type: 'Future'"),
        (byte_level(decoder={"type": "Sequence", "decoders": [{"type": "X"}]}), r"decoders\[0\]"),
        (byte_level(post_processor={"type": "Future"}), "post_processor.type"),
        (byte_level(version="2.0"), "version"),
        (with_model(type="Future"), "model.type"),
        (byte_level(post_processor={"processors": [{"type": "ByteLevel"}] * 33}), "over 32 steps"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(document, message, read_document):
    with pytest.raises(UnsupportedError, match=rf"t\.json: .*{message}"):
        read_document(document)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (with_model(merges=[["a", "zz"]]), r"model.merges\[0\]: 'zz'"),
        (with_model(merges=["a b", "b c"]), r"model.merges\[1\]: .* make 'bc'"),
        (with_model(merges=["a b c"]), r"model.merges\[0\]"),
        (with_model(merges=[["a"]]), "model.merges"),
        (with_model(merges=[["a", "b", "c"]]), "model.merges"),
        (with_model(merges=None), "model.merges: this field is missing"),
        (with_model(vocab={"a": 0, "b": 0}, merges=[]), "share the id 0"),
        (with_model(vocab={"a": 2**40}, merges=[]), "model.vocab: the id"),
        (with_model(vocab={"a": "0"}), "model.vocab"),
        (with_model(vocab={"a": 0}, merges=[], unk_token="?"), "model.unk_token"),
        (byte_level(model={"type": "Unigram", "vocab": PIECES, "unk_id": 9}), "model.unk_id"),
        (byte_level(model={"type": "Unigram", "vocab": []}), "the vocabulary is empty"),
        (byte_level(added_tokens=[{"id": 1}]), r"added_tokens\[0\]"),
        (byte_level(post_processor={"sep": ["b", 999], "cls": ["a", 97]}), "no token has the id"),
        (byte_level(normalizer={"precompiled_charsmap": "AAAA"}), "charsmap"),
        (byte_level(pre_tokenizer={"type": "FixedLength", "length": 0}), "length"),
        ({"model_type": "gpt2"}, "not a tokenizer.json"),
    ],
)
def test_an_inconsistent_file_names_the_field(document, message, read_document):
    with pytest.raises(InputError, match=rf"t\.json: .*{message}"):
        read_document(document)


def test_a_file_cut_short_anywhere_is_refused(tmp_path):
    data = json.dumps(byte_level(), ensure_ascii=False).encode()
    for size in range(0, len(data), 37):
        (tmp_path / "t.json").write_bytes(data[:size])
        with pytest.raises(InputError, match=r"t\.json: .*(cut short|empty)"):
            spec_of(tmp_path / "t.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>Sign in</html>", "web page"),
        (b"\x1f\x8b\x08\x00", "Unpack"),
        (b"Entry not found", "not a tokenizer.json"),
        (b"\x89PNG\r\n\x1a\n", "right file"),
    ],
)
def test_a_failed_download_is_recognised(content, message, tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        spec_of(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_way_a_file_is_written_changes_nothing(encoding, read_document, tmp_path):
    document = with_model(merges=["a b", "ab c"])
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [document["pre_tokenizer"]]}
    document["padding"] = {"strategy": {"Fixed": 128}}
    document["truncation"] = {"max_length": 128}
    text = json.dumps(document, indent=1, sort_keys=True, ensure_ascii=False)
    (tmp_path / "vocab.txt").write_text(text, encoding=encoding, newline="\r\n")
    assert spec_of(tmp_path / "vocab.txt") == read_document(byte_level())


def test_the_fingerprint_follows_what_decides_ids(read_document):
    plain = fingerprint(read_document(byte_level()))
    # Stored datasets carry fingerprints, so this value may never change.
    assert plain == "c036a3cad48dce8fa9aba6f6976020d3ef764010d063f662fad45f0d8e174056"
    assert fingerprint(read_document(byte_level(decoder=None))) == plain
    others = [
        with_model(ignore_merges=True),
        with_model(merges=["a b"]),
        byte_level(normalizer={"type": "NFC"}),
        byte_level(added_tokens=[added(258, "<|end|>")]),
        byte_level(post_processor={"sep": ["b", 98], "cls": ["a", 97]}),
    ]
    assert len({plain, *(fingerprint(read_document(other)) for other in others)}) == 6


@pytest.mark.parametrize("ensure_ascii", [False, True])
@pytest.mark.parametrize("as_pairs", [False, True])
@pytest.mark.parametrize("extra", [[], ["🦉"], ["#version"]])
def test_merges_are_read_however_json_spells_them(tmp_path, ensure_ascii, as_pairs, extra):
    parts = [*'"\\/\b\f\n\r\t\0[],ué猫', "longer-than-eight", *extra]
    pairs = [(left, right) for left in parts for right in parts]
    tokens = [*parts, *map("".join, pairs)]
    model = {
        "type": "BPE",
        "vocab": {token: number for number, token in enumerate(tokens)},
        "merges": pairs if as_pairs else list(map(" ".join, pairs)),
    }
    text = json.dumps({"model": model}, ensure_ascii=ensure_ascii, indent="\t")
    (path := tmp_path / "tokenizer.json").write_bytes(text.replace("/", "\\/").encode())
    expected = json.loads(tokenizers.Tokenizer.from_file(str(path)).to_str())["model"]["merges"]
    assert [[tokens[a], tokens[b]] for a, b in tl.load(path).spec.model.merges] == expected
