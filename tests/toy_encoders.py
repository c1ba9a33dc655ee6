"""Small ONNX encoders behind BERT's tokenizer, with a NumPy twin."""

import json
import shutil
import sys

import numpy as np
import onnx
import published
import pytest
from onnx import TensorProto, helper, numpy_helper

TABLE = np.random.default_rng(0).normal(size=(30522, 6)).astype(np.float32)
MAX_TOKENS = 32


def states_of(ids):
    """Each token's row plus the sum of all, so that padding which is not masked would show."""
    return TABLE[ids] + TABLE[ids].sum(axis=0)


def expected(text):
    ids = published.reference("bert").encode(text).ids if isinstance(text, str) else text
    mean = states_of(ids).mean(axis=0)
    return mean / np.linalg.norm(mean)


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def write_graph(
    folder, table=TABLE, output="last_hidden_state", extra=(), shape=("b", "n"), **saving
):
    if sys.version_info >= (3, 15):
        pytest.importorskip("onnxruntime", reason="onnxruntime has no build for this Python")
    node = helper.make_node
    nodes = [
        node("Gather", ["table", "input_ids"], ["rows"]),
        node("Cast", ["attention_mask"], ["mask"], to=TensorProto.FLOAT),
        node("Einsum", ["rows", "mask"], ["sum"], equation="bnd,bn->bd"),
        node("Unsqueeze", ["sum", "one"], ["context"]),
        node("Identity", ["sum"], [output])
        if output == "sentence_embedding"
        else node("Add", ["rows", "context"], [output]),
    ]
    names = ("input_ids", "attention_mask", *extra)
    graph = helper.make_graph(
        nodes,
        "toy",
        [helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name in names],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(table, "table"), numpy_helper.from_array(np.array([1]), "one")],
    )
    (folder / "onnx").mkdir(parents=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "onnx" / "model.onnx", **saving)


def toy_model(folder, *graph, **options):
    write_graph(folder, *graph, **options)
    shutil.copy(published.path("bert"), folder)
    write_json(folder / "config.json", {"vocab_size": 30522, "max_position_embeddings": MAX_TOKENS})
    write_json(folder / "1_Pooling" / "config.json", {"pooling_mode_mean_tokens": True})
    return folder
