"""What a release wrote opens whole in every later one. Never write these samples again."""

import json
from pathlib import Path

import pytest
from released.documents import DOCUMENTS

import tokenloom as tl

STORED = Path(__file__).parent / "stored"
TOKENIZERS = json.loads((STORED / "tokenizers.json").read_text())


@pytest.mark.parametrize("name", TOKENIZERS)
def test_a_tokenizer_folder(name):
    tok, expected = tl.load(STORED / name), TOKENIZERS[name]
    assert [tok.encode(text) for text in DOCUMENTS] == expected["ids"]
    assert (tok.fingerprint, tok.spec.roles.eos) == (expected["fingerprint"], expected["eos"])
    assert tok.provenance["trained"]["options"]["vocab_size"] == tok.vocab_size


def test_a_dataset_with_a_document_that_spans_shards():
    data, expected = tl.open_dataset(STORED / "dataset-1"), TOKENIZERS["tokenizer-1-bpe"]
    assert [ids.tolist() for ids in data] == [[*ids, 0] for ids in expected["ids"]]
    assert data.fingerprint == expected["fingerprint"]
    assert data.text_bytes == len("".join(DOCUMENTS).encode())
    assert any(shard.continues for shard in data.manifest.shards)
