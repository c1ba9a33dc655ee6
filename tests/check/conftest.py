import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

import tokenloom as tl

# Model-written.
TEXTS = [f"The weaver {n} threads {n * 7} bobbins, and the loom hums along." for n in range(60)]


def _edit(file, **changes):
    content = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(content | changes))


@pytest.fixture
def edit():
    """Sets keys of a JSON file."""
    return _edit


@pytest.fixture
def found():
    """Runs `check`, and gives the severity and the name of each finding."""

    def findings(*arguments, **options):
        result = tl.check(*arguments, **options)
        assert all(finding.message and finding.remedy for finding in result.findings)
        assert bool(result) == result.ok == (not result.errors)
        return [(finding.severity, finding.check) for finding in result.findings]

    return findings


@pytest.fixture(scope="session")
def corpus():
    return tl.Corpus.from_texts(TEXTS)


@pytest.fixture(scope="session")
def faultless(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("check") / "model"
    tok = tl.train(corpus, vocab_size=290, special_tokens=["<s>", "</s>", "<pad>"])
    tok.save(folder)
    (folder / "tokenloom.json").unlink()
    roles = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    _edit(folder / "tokenizer_config.json", model_max_length=64, **roles)
    ids = {f"{role}_id": tok.token_to_id(token) for role, token in roles.items()}
    sizes = {"vocab_size": 300, "n_positions": 64, "n_embd": 4}
    _edit(folder / "config.json", model_type="gpt2", **sizes, **ids)
    shapes = {"transformer.wte.weight": (300, 4), "transformer.wpe.weight": (64, 4)}
    tensors = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.fixture
def model(faultless, tmp_path):
    """A tiny model with its tokenizer and ten spare rows, for a test to spoil."""
    return shutil.copytree(faultless, tmp_path / "model")
