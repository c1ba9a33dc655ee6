"""transformers' collators and datasets.map."""

import datasets
import published
import pytest
import torch
import transformers
from datasets.fingerprint import Hasher

BERT = published.HUB_IDS["bert"]
TEXTS = ["The red kite flies over the unbelievably green hills.", "Owls", "", "猫 café, twice"]
COLLATORS = {
    "padding": ("WithPadding", {"pad_to_multiple_of": 8}, lambda ids: {"label": len(ids) / 3}),
    "causal": ("ForLanguageModeling", {"mlm": False}, lambda ids: {}),
    "masked": ("ForLanguageModeling", {"mlm_probability": 0.5, "seed": 7}, lambda ids: {}),
    "seq2seq": ("ForSeq2Seq", {}, lambda ids: {"labels": ids[1:]}),
    "tokens": ("ForTokenClassification", {}, lambda ids: {"labels": [1] * len(ids)}),
}


@pytest.mark.parametrize("kind", ["pt", "np"])
@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("name", COLLATORS)
def test_a_collator_makes_the_same_batch(both, name, side, kind):
    ending, options, labels_for = COLLATORS[name]
    batches = []
    for tok in both(BERT):
        tok.padding_side = side
        examples = [{**inputs, **labels_for(inputs["input_ids"])} for inputs in map(tok, TEXTS)]
        collate = getattr(transformers, f"DataCollator{ending}")(
            tok, **options, return_tensors=kind
        )
        batches.append({key: (v.dtype, v.tolist()) for key, v in collate(examples).items()})
    assert batches[0] == batches[1]


def test_tensors_are_padded_to_tensors(both):
    examples = [{"input_ids": torch.tensor([5, 6, 7])}, {"input_ids": torch.tensor([5])}]
    padded = both(BERT)[0].pad(examples)
    assert torch.equal(padded["input_ids"], torch.tensor([[5, 6, 7], [5, 0, 0]]))


@pytest.mark.parametrize("batched", [True, False])
def test_datasets_maps_in_two_processes_under_a_stable_key(both, batched):
    def encoder(tok):
        return lambda rows: tok(rows["text"], truncation=True, max_length=8)

    ours, theirs = both(BERT)
    data = datasets.Dataset.from_dict({"text": TEXTS * 10})
    key = Hasher.hash(encoder(ours))
    ours(TEXTS * 1000)
    mapped = data.map(encoder(ours), batched=batched, num_proc=2)
    assert mapped.to_dict() == data.map(encoder(theirs), batched=batched).to_dict()
    assert Hasher.hash(encoder(ours)) == key == Hasher.hash(encoder(both(BERT)[0]))
    ours.truncation_side = "left"
    assert Hasher.hash(encoder(ours)) != key
