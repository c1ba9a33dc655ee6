import numpy as np
import published
import pytest
from safetensors.numpy import save_file

import tokenloom as tl
from tokenloom.models.model_files import ModelFiles
from tokenloom.tokenizer.spec.byte_level import ALPHABET

# The verified tokens in results/reports_mini/openai_community_gpt2.md of cohere-ai/magikarp.
PUBLISHED = {
    *(40241, 30905, 39752, 40240, 30898, 45544, 36173, 30212, 42089, 30897, 30208, 23090, 37574),
    *(31573, 14827, 42066, 9364, 39749, 39142, 39714, 40219, 30899, 13150, 5815, 17629, 39655),
}


def test_gpt2s_list_holds_the_published_tokens():
    published.hub_folder("openai-community/gpt2")
    found = tl.check("openai-community/gpt2", model="openai-community/gpt2")
    assert {token.id for token in found.under_trained} >= PUBLISHED
    assert len(found.under_trained) < 100


def plant(model, head):
    """Makes the rows of 280 and 270 like those of tokens that never come."""
    rng, tok = np.random.default_rng(0), tl.load(model)
    rows = rng.normal(size=(300, 64)).astype(np.float16)
    tensors = {"transformer.wte.weight": rows}
    if head != "own":
        never = [tok.token_to_id(ALPHABET[byte]) for byte in (0xC0, 0xC1, *range(0xF5, 0x100))]
        rows[[280, *never]] = rows[0].copy()
        rows[270] = rows[0] + rows[270] / 4
        tensors |= {"lm_head.weight": rows.copy()} if head == "copy" else {}
    else:
        tensors["lm_head.weight"] = rng.permutation(rows)
        rows[[280, 270]] *= np.array([[0.01], [0.1]], np.float16)
    save_file(tensors, model / "model.safetensors")


@pytest.mark.parametrize("head", ["tied", "copy", "own"])
def test_planted_tokens_are_listed_the_least_trained_first(model, head):
    plant(model, head)
    found = tl.check(model, model=model)
    assert found and [token.id for token in found.under_trained] == [280, 270]
    assert found.under_trained[0].text == tl.load(model).decode([280])
    assert not tl.check(model, model=model, weights=False).under_trained


def test_weights_that_cannot_be_fetched_do_not_fail_the_check(model, monkeypatch):
    def refuse(*_):
        raise tl.TokenloomError("The hub answered 503.")

    monkeypatch.setattr(ModelFiles, "blocks", refuse)
    found = tl.check(model, model=model)
    assert found and any("503" in each.reason for each in found.unchecked)


def test_rows_that_are_all_alike_are_not_judged(model):
    found = tl.check(model, model=model)
    assert not found.under_trained and "under_trained" in {each.check for each in found.unchecked}
