import shutil

import numpy as np
import published
import pytest
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer

import tokenloom as tl
from tokenloom.encoder.pooling import POOLINGS

EXPORT = "Xenova/all-MiniLM-L6-v2"
# Model-written.
TEXTS = [
    "",
    "Kites.",
    "  The red kite flies\tover the PLUM trees.\n",
    "Der Bär überquert die Straße, während es regnet.",
    "Красный коршун летит над садом.",
    "猫が梅の木の下で眠っている。今天天气很好。",
    "الطائرة الورقية تحلق فوق الأشجار",
    "पतंग पेड़ों के ऊपर उड़ती है 🪁 연이 난다",
    "def area(r):\n    return 3.14159 * r ** 2",
    " ".join(f"Kite {n} rose {n * 13} metres." for n in range(30)),
    " ".join(f"On day {n} the harbour was calm." for n in range(200)),
    "Длинный текст о погоде и море. " * 60,
]


@pytest.fixture(scope="module")
def reference():
    try:
        hf_hub_download(EXPORT, "onnx/model.onnx")
        return SentenceTransformer(published.HUB_IDS["minilm"], device="cpu")
    except OSError as error:
        published.unavailable("MiniLM", error)


def test_minilm_matches_sentence_transformers(reference):
    encoder = tl.Encoder(EXPORT, max_tokens=reference.max_seq_length)
    ours, theirs = encoder.embed(TEXTS, truncate=True), reference.encode(TEXTS)
    assert encoder.stats.truncated == 2
    assert (ours * theirs).sum(axis=1).min() >= 0.9999
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_saved_model_needs_no_options_and_every_pooling_matches(reference, tmp_path):
    reference.save(str(tmp_path), create_model_card=False)
    shutil.copy(hf_hub_download(EXPORT, "onnx/model.onnx"), tmp_path)
    encoder = tl.Encoder(tmp_path)
    assert encoder.max_tokens == 256
    np.testing.assert_allclose(encoder.embed(TEXTS[:9]), reference.encode(TEXTS[:9]), atol=1e-5)
    transformer, pooling, _ = reference
    for name in POOLINGS:
        other = SentenceTransformer(modules=[transformer, type(pooling)(384, name)], device="cpu")
        ours = tl.Encoder(tmp_path, pooling=name, normalize=False).embed(TEXTS[:5])
        np.testing.assert_allclose(ours, other.encode(TEXTS[:5]), atol=1e-4, err_msg=name)
