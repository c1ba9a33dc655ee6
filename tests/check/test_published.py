"""Published models, by their names on the hub."""

import functools
import itertools
from pathlib import Path

import published
import pytest
from huggingface_hub import hf_hub_download

import tokenloom as tl

NAMES = ("smollm2", "gpt2", "bert", "t5")
WARNINGS = {
    "smollm2": {"bytes", "rebuild"},
    "gpt2": set(),
    "bert": {"bytes"},
    "t5": {"bytes"},
    "roberta": set(),
    "minilm": {"bytes", "padding_truncation"},
    "whisper": {"context_length"},
}


@functools.cache
def on_hub(name):
    try:
        hf_hub_download(published.HUB_IDS[name], "config.json")
    except OSError as error:
        published.unavailable(name, error)
    return published.HUB_IDS[name]


@pytest.mark.parametrize("name", WARNINGS)
def test_a_model_passes_with_its_own_tokenizer(name, found):
    findings = found(on_hub(name), model=on_hub(name), weights=False)
    assert set(findings) == {("warning", check) for check in WARNINGS[name]}


@pytest.mark.parametrize(("tokenizer", "model"), list(itertools.permutations(NAMES, 2)))
def test_every_crossed_pair_fails(tokenizer, model, found):
    assert found(on_hub(tokenizer), model=on_hub(model), weights=False)[0] == (
        "error",
        "fingerprint",
    )


def test_weights_are_not_downloaded(tmp_path, monkeypatch):
    name = on_hub("t5")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert "rows" in tl.check(name, model=name, weights=False).passed
    files = [file for file in Path(tmp_path).rglob("*") if file.is_file()]
    assert 10**6 < sum(file.stat().st_size for file in files) < 10**7


def test_the_bytes_that_are_named_are_those_that_are_lost():
    tok = published.load("smollm2")
    (finding,) = tl.check(tok).findings
    assert "21 of the 256" in finding.message
    for byte in range(128):
        assert (f"0x{byte:02X}" in finding.message) == (tok.encode(chr(byte)) == [])


def test_byte_fallback_covers_every_byte():
    assert "bytes" in tl.check(published.path("mistral-spm")).passed
