import json
import random
import sys

import numpy as np
import pytest

import tokenloom as tl

INDEX = "model.safetensors.index.json"


@pytest.fixture
def refused(tmp_path, extended):
    """Expects this error, and that nothing on disk has changed."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def expect(message, model, tok=extended, out=tmp_path / "out"):
        before = contents()
        with pytest.raises(tl.TokenloomError, match=message):
            tl.resize(model, tok, out, overwrite=True)
        assert contents() == before

    return expect


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("model_type 'gemma3n'", {"model_type": "gemma3n"}),
        (r"model_type \[\]", {"model_type": []}),
        ("code of its own", {"auto_map": {"AutoModel": "modeling.Model"}}),
        ("is quantised", {"quantization_config": {"quant_method": "gptq"}}),
        ("as I8", {"tensors": {"lm_head.weight": np.zeros((600, 6), np.int8)}}),
        ("'router.table' has the shape", {"tensors": {"router.table": np.zeros((2, 600))}}),
        ("no tensor with the name", {"tensors": {"model.embed_tokens.weight": None}}),
        ("lm_head.bias has the shape", {"tensors": {"lm_head.bias": np.zeros(599)}}),
        ("vocab_size of 601", {"vocab_size": 601}),
        ("vocab_size of '600'", {"vocab_size": "600"}),
        ("has the shape", {"width": 0}),
        ("eos_token_id .* holds '2'", {"eos_token_id": "2"}),
        ("eos_token_id .* holds 2.0", {"eos_token_id": [1, 2.0]}),
        ("has 500 rows", {"rows": 500}),
        ("pad_token_id .* id 610", {"rows": 640, "pad_token_id": 610}),
    ],
)
def test_a_model_that_is_not_understood(make_model, refused, message, changes):
    refused(message, make_model(**changes))


def with_header(text):
    return lambda data: len(text).to_bytes(8, "little") + text


def with_tensor(dtype, shape, content):
    entry = {"dtype": dtype, "shape": shape, "data_offsets": [0, len(content)]}
    return lambda data: with_header(json.dumps({"a": entry}).encode())(data) + content


@pytest.mark.parametrize(
    ("message", "damage"),
    [
        ("ends within its header", lambda data: b""),
        ("ends within its header", lambda data: data[:40]),
        ("its header describes", lambda data: data[:-1]),
        ("its header describes", lambda data: data + b"\0"),
        ("is the limit", lambda data: b"\xff" * 8 + data[8:]),
        ("git lfs pull", lambda data: b"version https://git-lfs.github.com/spec/v1\n"),
        ("does not fit its shape", lambda data: data.replace(b"[600,6]", b"[900,6]")),
        ("unknown type 'Q32'", lambda data: data.replace(b"F32", b"Q32")),
        ("cannot be read", with_header(b"[]")),
        ("cannot be read", with_header(b"[" * 100_000)),
        ("cannot be read", with_header(b'{"a":{"dtype":"U8","shape":[-1],"data_offsets":[0,0]}}')),
        ("cannot be read", with_header(rb'{"__metadata__":{"a":"\ud800"}}')),
        ("can have the shape", with_tensor("U8", [0, 2**64], b"")),
        ("can have the shape", with_tensor("F32", [2**40, 2**40, 0], b"")),
        ("can have the shape", with_tensor("F4", [3], b"x")),
    ],
)
def test_damaged_weights(make_model, refused, message, damage):
    file = make_model() / "model.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    refused(f"model.safetensors: .*{message}", file.parent)


def test_any_damage_to_a_header_is_harmless_or_explained(make_model, extended, tmp_path):
    file = make_model() / "model.safetensors"
    whole, rng, explained = file.read_bytes(), random.Random(0), 0
    for _ in range(300):
        data = bytearray(whole)
        data[rng.randrange(8 + int.from_bytes(whole[:8], "little"))] = rng.choice(b'019-"[{,e\xff')
        file.write_bytes(data)
        try:
            tl.resize(file.parent, extended, tmp_path / "out", overwrite=True)
        except tl.TokenloomError:
            explained += 1
    assert explained > 200


@pytest.mark.parametrize(
    ("message", "home"),
    [
        ("not the name of a safetensors file", "../model-1-of-2.safetensors"),
        ("not the name of a safetensors file", 3),
        ("model-3.safetensors is missing", "model-3.safetensors"),
        ("disagree on whether 'lm_head.weight'", "model-2-of-2.safetensors"),
    ],
)
def test_a_wrong_index(make_model, refused, message, home):
    file = make_model(sharded=True) / INDEX
    index = json.loads(file.read_text())
    index["weight_map"]["lm_head.weight"] = home
    file.write_text(json.dumps(index))
    refused(message, file.parent)


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("holds no config.json", "config.json"),
        ("reads no other weights", "model.safetensors"),
        ("No tokenizer of its own", "tokenizer.json"),
    ],
)
def test_a_missing_file(make_model, refused, message, name):
    model = make_model()
    (model / name).unlink()
    refused(message, model)


def test_a_config_that_is_nested_too_deeply(make_model, refused):
    # JSON's parser goes deeper than this. Renumbering takes two frames a level before Python 3.12.
    depth = 800 if sys.version_info < (3, 12) else 1100
    config = make_model() / "config.json"
    config.write_text('{"model_type": "phi", "eos_token_id": ' + "[" * depth + "]" * depth + "}")
    refused("nested too deeply", config.parent)


def test_a_tokenizer_that_is_not_new(make_model, refused, own):
    model = make_model()
    refused("nothing to resize", model, own)
    refused("is not a Tokenizer", model, "folder")


@pytest.mark.parametrize("pieces", [[[1]] * 49, [[600]] * 50, [[-1]] * 50, None])
def test_a_damaged_record_of_edits(make_model, refused, extended, tmp_path, pieces):
    extended.save(tmp_path / "tok")
    file = tmp_path / "tok/tokenloom.json"
    record = json.loads(file.read_text())
    record["provenance"]["extended"]["old_pieces"] = pieces
    file.write_text(json.dumps(record))
    refused("do not fit it", make_model(), tl.load(file.parent))


@pytest.mark.parametrize(
    ("message", "options", "config"),
    [
        ("only with fit", {"fit_minutes": 1}, {}),
        ("only with fit", {"device": "cpu"}, {}),
        ("above 0", {"fit": "text", "fit_minutes": float("nan")}, {}),
        ("only causal language models", {"fit": "text"}, {"model_type": "bert"}),
    ],
)
def test_a_fit_that_cannot_be(make_model, extended, tmp_path, message, options, config):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.resize(make_model(**config), extended, tmp_path / "out", **options)


def test_the_missing_extra_is_named(make_model, extended, corpus, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "tokenloom.models.language_model", raising=False)
    monkeypatch.delattr("tokenloom.models.language_model", raising=False)
    model = make_model()
    with pytest.raises(tl.TokenloomError, match=r"tokenloom\[torch\]"):
        tl.resize(model, extended, tmp_path / "out", fit=corpus("calendar"))
    with pytest.raises(tl.TokenloomError, match=r"tokenloom\[torch\]"):
        tl.evaluate(model, corpus("calendar"))
    assert tl.resize(model, extended, tmp_path / "out").new_rows == 50


def test_a_pruning_that_drops_a_configured_id(make_model, refused, pruned):
    gone = pruned.provenance["pruned"]["new_ids"].index(None)
    refused(f"eos_token_id .* id {gone},", make_model(eos_token_id=[0, gone]), pruned)


def test_a_pruning_that_would_shift_positions(make_model, refused, pruned):
    moved = pruned.provenance["pruned"]["new_ids"].index(399)
    refused("counts positions", make_model(model_type="roberta", pad_token_id=moved), pruned)


def test_the_source_is_never_the_output(make_model, refused, tmp_path):
    model = make_model()
    (tmp_path / "link").symlink_to(model)
    for out in (model, model / "inner", tmp_path / "link", model / "../model", f"file://{model}"):
        refused("never changes its source", model, out=out)
    (links := tmp_path / "links").mkdir()
    for file in model.iterdir():
        (links / file.name).symlink_to(file)
    refused("never changes its source", links, out=model)
    refused("is a URL", model, out="memory://model")
