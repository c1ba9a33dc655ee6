import numpy as np
import published
import pytest
from safetensors.numpy import save_file

import tokenloom as tl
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


def plant(model, is_tied):
    """Makes the rows of 280 and 270 like those of tokens that never come."""
    rng, tok = np.random.default_rng(0), tl.load(model)
    rows = rng.normal(size=(300, 64)).astype(np.float16)
    tensors = {"transformer.wte.weight": rows}
    if is_tied:
        never = [tok.token_to_id(ALPHABET[byte]) for byte in (0xC0, 0xC1, *range(0xF5, 0x100))]
        rows[[280, *never]] = rows[0].copy()
        rows[270] = rows[0] + rows[270] / 4
    else:
        tensors["lm_head.weight"] = rows.copy()
        rows[[280, 270]] *= np.array([[0.01], [0.1]], np.float16)
    save_file(tensors, model / "model.safetensors")


@pytest.mark.parametrize("is_tied", [True, False])
def test_planted_tokens_are_listed_the_least_trained_first(model, is_tied):
    plant(model, is_tied)
    found = tl.check(model, model=model)
    assert found and [token.id for token in found.under_trained] == [280, 270]
    assert found.under_trained[0].text == tl.load(model).decode([280])
    assert not tl.check(model, model=model, weights=False).under_trained


def test_rows_that_are_all_alike_are_not_judged(model):
    found = tl.check(model, model=model)
    assert not found.under_trained and "under_trained" in {each.check for each in found.unchecked}
