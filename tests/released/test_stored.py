"""What a release wrote opens whole in every later one. Never write these samples again."""

import json
from collections import Counter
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


@pytest.mark.parametrize("name", ["tokenizer-1-edited", "tokenizer-2-edited"])
def test_the_history_of_an_edited_folder(name):
    provenance = tl.load(STORED / name).provenance
    assert provenance["renamed"]["new"] == "<|end|>"
    assert provenance["earlier"]["extended"]["parent_vocab_size"] == 300


def test_a_folder_with_denormalization_rules():
    tok = tl.load(STORED / "tokenizer-2-denormalizing")
    assert tok.decode(tok.encode("The red 1123")) == "the red 10"


def test_a_marian_folder():
    tok = tl.load(STORED / "tokenizer-2-marian")
    assert tok.encode(">>deu<<++ 猫猫") == [7, 26, 5, 26, 1, 0]


def test_the_settings_of_a_folder():
    spec = tl.load(STORED / "tokenizer-2-edited").spec
    assert spec.chat_templates == {"default": "{{ messages }}", "tool_use": "{{ tools }}<|end|>"}
    assert (spec.settings, spec.named_tokens) == (
        {"padding_side": "left"},
        (("eot_token", "<|end|>"),),
    )


@pytest.mark.parametrize("name", ["dataset-1", "dataset-1-profiled"])
def test_a_dataset_with_a_document_that_spans_shards(name):
    data, expected = tl.open_dataset(STORED / name), TOKENIZERS["tokenizer-1-bpe"]
    assert [ids.tolist() for ids in data] == [[*ids, 0] for ids in expected["ids"]]
    assert data.fingerprint == expected["fingerprint"]
    assert data.text_bytes == len("".join(DOCUMENTS).encode())
    assert any(shard.continues for shard in data.manifest.shards)


def test_a_dataset_of_packed_chats_with_a_validation_split():
    data = tl.open_dataset(STORED / "dataset-2")
    expected = json.loads((STORED / "dataset-2.json").read_text())
    assert (data.manifest.version, data.id) == (2, expected["id"])
    for name, split in (("training", data), ("validation", data.validation)):
        numbers = range(len(split))
        assert expected[name] == {
            "packs": split.packs.tolist(),
            "names": [split.origin(n).id for n in numbers],
            "ids": [ids.tolist() for ids in split],
            "masks": [split.loss_mask(n).tolist() for n in numbers],
        }
        assert tl.profile(split).tokens == sum(map(len, expected[name]["ids"]))
    assert tl.verify(data).ok


def test_a_dataset_with_documents_that_packing_cut():
    data, expected = tl.open_dataset(STORED / "dataset-3-cut"), TOKENIZERS["tokenizer-1-bpe"]
    documents = {}
    for n, first in enumerate(data.first_pieces):
        documents.setdefault(first, []).extend(data[n].tolist())
    assert sorted(documents.values()) == sorted([*ids, 0] for ids in expected["ids"])
    assert (data.manifest.version, data.manifest.counts.documents) == (3, len(DOCUMENTS))
    assert tl.verify(data).ok


def test_a_profile():
    profile, expected = tl.profile(STORED / "profile-1.json"), TOKENIZERS["tokenizer-1-bpe"]
    counts = Counter(id_ for ids in expected["ids"] for id_ in ids)
    assert (profile.fingerprint, profile.documents) == (expected["fingerprint"], len(DOCUMENTS))
    assert {id_: count for id_, count, _ in profile.counts.rows.tolist()} == counts


def test_a_dataset_without_a_profile_says_so():
    with pytest.raises(tl.TokenloomError, match="names no profile"):
        tl.profile(STORED / "dataset-1")


def test_a_dataset_has_not_drifted_from_its_text():
    tok = tl.load(STORED / "tokenizer-1-bpe")
    found = tl.drift(STORED / "dataset-1-profiled", STORED / "profile-1.json", tokenizer=tok)
    assert (found.drifted, found.token_divergence) == (False, 0)
    assert found.scripts.changes == found.tokens.changes == found.lengths.changes == ()
