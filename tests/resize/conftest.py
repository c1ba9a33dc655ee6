import json
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import tokenloom as tl


@pytest.fixture(scope="session")
def corpus():
    def of(module):
        text = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_text(encoding="utf-8")
        return tl.Corpus.from_texts([text])

    return of


@pytest.fixture(scope="session")
def own(corpus):
    return tl.train(corpus("argparse"), vocab_size=600, reserved=2)


@pytest.fixture(scope="session")
def extended(own, corpus):
    return tl.extend(own, corpus("calendar"), new_tokens=50)


@pytest.fixture(scope="session")
def pruned(own, corpus):
    return tl.prune(own, corpus("calendar"), vocab_size=400)


@pytest.fixture
def make_model(tmp_path, own):
    """An untied model with an output bias. `tensors` and `config` add to it or change it."""

    def make(*, dtype=np.float32, rows=600, width=6, sharded=False, tensors=(), tok=own, **config):
        folder = tmp_path / "model"
        tok.save(folder)
        rng = np.random.default_rng(0)
        shapes = {
            "model.embed_tokens.weight": (rows, width),
            "model.norm.weight": (width,),
            "lm_head.weight": (rows, width),
            "lm_head.bias": (rows,),
        }
        weights = {name: rng.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
        weights = {name: w for name, w in (weights | dict(tensors)).items() if w is not None}
        homes = {
            name: f"model-{n % 2 + 1}-of-2.safetensors" if sharded else "model.safetensors"
            for n, name in enumerate(weights)
        }
        for file in set(homes.values()):
            shard = {name: weights[name] for name in weights if homes[name] == file}
            save_file(shard, folder / file, {"format": "pt"})
        if sharded:
            count = sum(w.size for w in weights.values())
            index = {"metadata": {"total_size": 0, "total_parameters": count}, "weight_map": homes}
            (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        config = {"model_type": "phi", "vocab_size": rows} | config
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return make
