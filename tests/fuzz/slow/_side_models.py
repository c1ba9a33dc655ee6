"""For `side_files`: what lies in a model's folder, and what a tokenizer's provenance holds."""

import functools
import json
import math
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import media_samples
import msgspec
import numpy as np
import pytest
import toy_encoders
from fuzz.laws import TEXT, unless_refused
from msgspec.structs import replace
from safetensors import deserialize

import tokenloom as tl
from tokenloom import media
from tokenloom.media.codebooks import Stored, token_names
from tokenloom.tokenizer.spec import AddedToken

# It reads about the system as it starts, so it starts here, with its reports to its maker off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.importorskip("onnxruntime")

ROWS, CODES = 280, 4
PICTURE = media_samples.picture(size=(12, 9))
SAMPLES = {
    "image": media_samples.saved(PICTURE),
    "audio": media_samples.recorded(media_samples.chirp(0.1)),
}
_LARGEST_TENSOR = 1 << 20
_BYTES = {"F64": 8, "I64": 8, "F32": 4, "F16": 2, "BF16": 2}


@functools.cache
def own():
    return tl.train(tl.Corpus.from_texts([TEXT] * 2), vocab_size=ROWS, threads=1)


@functools.cache
def edited():
    longer = tl.extend(own(), terms=["kites", "owl"], threads=1)
    return tl.prune(longer, tl.Corpus.from_texts(["kites owl"]), vocab_size=ROWS - 4, threads=1)


@functools.cache
def _own_files():
    with tempfile.TemporaryDirectory() as scratch:
        own().save(scratch)
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}


def write_own(folder):
    folder.mkdir(exist_ok=True)
    for name, content in _own_files().items():
        (folder / name).write_bytes(content)


def parsed(content):
    """A JSON object, or else an empty one."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(content), dict):
            return value
    return {}


def checkpoint_seeds():
    embedding = {"wte.weight": {"dtype": "BF16", "shape": [ROWS, 2]}}
    rest = {
        "lm_head.weight": {"dtype": "F32", "shape": [ROWS, 2]},
        "lm_head.bias": {"dtype": "F16", "shape": [ROWS]},
        "wpe.weight": {"dtype": "F64", "shape": [8, 2]},
    }
    config = {"model_type": "gpt2", "vocab_size": ROWS, "n_positions": 8, "eos_token_id": [1]}
    nested = {"model_type": "roberta", "pad_token_id": 1, "text_config": config}
    nested |= {"architectures": ["RobertaForSequenceClassification"], "is_encoder_decoder": False}
    generation = {"suppress_tokens": [5, 270], "bad_words_ids": [[3, 4]], "pad_token_id": None}
    generation |= {"sequence_bias": [[[7], 0.5]], "forced_decoder_ids": [[1, 9]]}
    homes = dict.fromkeys(embedding, "a.safetensors") | dict.fromkeys(rest, "b.safetensors")
    index = {"metadata": {"total_size": 0, "total_parameters": 9}, "weight_map": homes}
    shards = {"a.header": embedding, "b.header": rest, "model.safetensors.index.json": index}
    whole = {"model.header": {"__metadata__": {"format": "pt"}} | embedding | rest}
    return [
        {"config.json": config, **whole},
        {"config.json": nested, "generation_config.json": generation, **whole},
        {"config.json": config, **shards},
        {"config.json": config, "model.safetensors": _safetensors(embedding)},
        {"config.json": config, "provenance": edited().provenance, **whole},
    ]


def _safetensors(header):
    """Gives each tensor a place, unless it has one, so that a changed shape is still read."""
    end = 0
    for name, entry in header.items():
        with suppress(TypeError, KeyError, AttributeError):
            if name != "__metadata__" and all(type(n) is int for n in entry["shape"]):
                size = math.prod(entry["shape"]) * _BYTES.get(entry["dtype"], 1)
                if 0 <= size <= _LARGEST_TENSOR:
                    header = header | {name: {"data_offsets": [end, end + size]} | entry}
                    end += size
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + np.random.default_rng(0).bytes(end)


def check_checkpoint(files, model):
    write_own(model)
    for path in model.glob("*.header"):
        path.with_suffix(".safetensors").write_bytes(_safetensors(parsed(path.read_bytes())))
    tok, out = edited(), model.with_name("resized")
    if "provenance" in files:
        tok = unless_refused(tl.Tokenizer, tok.spec, parsed(files["provenance"])) or tok
    if (found := unless_refused(tl.check, own(), model=model)) is not None:
        json.dumps(found.to_dict(), allow_nan=False)
    if (resized := unless_refused(tl.resize, model, tok, out)) is None:
        assert not out.exists()
        return
    assert tl.load(out).fingerprint == tok.fingerprint
    assert json.loads((out / "config.json").read_bytes())["vocab_size"] == resized.rows_after
    for path in out.glob("*.safetensors"):
        before = dict(deserialize((model / path.name).read_bytes()))
        after = dict(deserialize(path.read_bytes()))
        assert after.keys() == before.keys()
        for name, tensor in after.items():
            if name in resized.tensors:
                assert resized.rows_after in tensor["shape"]
            else:
                assert tensor == before[name]


def encoder_seeds():
    modules = [
        {"type": "sentence_transformers.models.Transformer", "path": ""},
        {"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"},
        {"type": "sentence_transformers.models.Normalize", "path": "2_Normalize"},
    ]
    config = {"vocab_size": ROWS, "max_position_embeddings": 34}
    prompts = {"prompts": {"query": "find: ", "passage": None}, "default_prompt_name": "query"}
    return [
        {"config.json": config, "1_Pooling/config.json": {"pooling_mode_cls_token": True}},
        {
            "config.json": config | {"model_type": "roberta", "pad_token_id": 1},
            "modules.json": modules,
            "sentence_bert_config.json": {"max_seq_length": 16, "do_lower_case": True},
            "config_sentence_transformers.json": prompts,
            "1_Pooling/config.json": {"pooling_mode": ["mean"], "include_prompt": True},
        },
    ]


def check_encoder(files, model):
    # The graph is never changed: onnxruntime parses it, and opens the files that it names.
    write_own(model)
    toy_encoders.write_graph(model, toy_encoders.TABLE[:ROWS])
    if encoder := unless_refused(tl.Encoder, model, threads=1):
        vectors = encoder.embed([TEXT, "a"], truncate=True)
        assert vectors.shape == (2, encoder.dimensions) and np.isfinite(vectors).all()
        assert encoder.stats.tokens <= 2 * encoder.max_tokens


def codebook_seeds():
    grids = {
        "image": ({"image_size": 4, "patch_size": 2}, 12),
        "audio": ({"frames_per_token": 1}, 80),
    }
    return [
        {modality: _codebook({"type": modality} | grid, width)}
        for modality, (grid, width) in grids.items()
    ]


def _codebook(grid, width):
    centres = np.random.default_rng(0).bytes(CODES * width)
    return msgspec.to_builtins({"grid": grid, "centres": centres, "format_version": 1})


def _with_codebook(modality, record):
    """The vocabulary gets the changed record's digest, or else every change would end there."""
    digest = "0" * 16
    with suppress(ValueError):
        digest = msgspec.convert(record, Stored).digest()
    names = enumerate(token_names(modality, digest, CODES), ROWS)
    added = (*own().spec.added_tokens, *(AddedToken(i, name, special=True) for i, name in names))
    provenance = {"earlier": {"extended": {"codebooks": {modality: record}}}}
    return tl.Tokenizer(replace(own().spec, added_tokens=added), provenance)


def check_codebook(files, folder):
    ((modality, record),) = files.items()
    tok = _with_codebook(modality, parsed(record))
    if unless_refused(media.count, tok, []) is not None:
        _assert_round_trip(tok, SAMPLES[modality], media.encode(tok, [SAMPLES[modality]]))


def medium_seeds():
    sound = media_samples.chirp(0.05, 8000)
    pictures = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP")
    return [
        *({"image": media_samples.saved(PICTURE, format)} for format in pictures),
        *(
            {"audio": media_samples.recorded(sound, 8000, f)}
            for f in ("WAV", "FLAC", "AIFF", "MP3")
        ),
    ]


@functools.cache
def _media_tokenizer(modality):
    (record,) = (seed[modality] for seed in codebook_seeds() if modality in seed)
    return _with_codebook(modality, record)


def check_medium(files, folder):
    ((modality, content),) = files.items()
    tok = _media_tokenizer(modality)
    unless_refused(media.count, tok, [content])
    if (ids := unless_refused(media.encode, tok, [folder / modality])) is not None:
        _assert_round_trip(tok, content, ids)


def _assert_round_trip(tok, content, ids):
    assert media.count(tok, [content]) == len(ids)
    (part,) = media.decode(tok, ids)
    assert np.asarray(part).size
