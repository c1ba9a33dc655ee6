"""Resized checkpoints, loaded and run by transformers."""

import sysconfig
from pathlib import Path

import published
import pytest
import torch
import transformers

import tokenloom as tl
from tokenloom.models.resizing import MODEL_TYPES

SMOLLM2 = published.HUB_IDS["smollm2"]
TEXT = "The kite rose over the hill, and the children ran after it."  # Model-written.
MASKED = ("albert", "bert", "deberta-v2", "distilbert", "electra", "modernbert", "mpnet")
KINDS = dict.fromkeys((*MASKED, "roberta", "xlm-roberta"), "MaskedLM")
KINDS |= dict.fromkeys(("bart", "mt5", "t5"), "Seq2SeqLM")
# Each type takes those of these names that it has.
TINY = {
    **dict.fromkeys(("hidden_size", "embedding_size", "word_embed_proj_dim"), 16),
    **dict.fromkeys(("intermediate_size", "ffn_dim", "d_ff", "hidden_dim"), 24),
    **dict.fromkeys(("moe_intermediate_size", "shared_expert_intermediate_size"), 24),
    **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), 24),
    **dict.fromkeys(("num_attention_heads", "num_key_value_heads", "decoder_attention_heads"), 2),
    **dict.fromkeys(("num_hidden_layers", "num_decoder_layers", "decoder_layers"), 2),
    **dict.fromkeys(("head_dim", "d_kv", "rotary_dim", "num_experts"), 8),
    "attention_types": [[["global"], 2]],
    "max_position_embeddings": 64,
}


def library(module):
    text = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_text(encoding="utf-8")
    return tl.Corpus.from_texts([text])


def logits(model, ids):
    inputs = {"input_ids": torch.tensor([ids])}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    with torch.no_grad():
        return model.eval()(**inputs, use_cache=False).logits[0]


def loaded(loader, folder, **options):
    model, report = loader.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(report.values()), report
    return model


@pytest.fixture(scope="module")
def edits():
    own = tl.train(library("argparse"), vocab_size=600, reserved=2)
    extended = tl.extend(own, library("calendar"), new_tokens=50)
    return own, extended, tl.prune(own, library("calendar"), vocab_size=400)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_each_type_keeps_its_logits(model_type, tied, edits, tmp_path):
    own, extended, pruned = edits
    loader = getattr(transformers, f"AutoModelFor{KINDS.get(model_type, 'CausalLM')}")
    usual = transformers.AutoConfig.for_model(model_type)
    names = {*usual.to_dict(), *usual.attribute_map}
    options = {name: value for name, value in TINY.items() if name in names}
    options |= {name: 1 for name in names if name.endswith("_token_id")}
    config = type(usual)(**options, vocab_size=608, tie_word_embeddings=tied)
    torch.manual_seed(0)
    model = loader.from_config(config)
    # Biases start as zeros, which would hide one that is misplaced.
    for name, values in model.state_dict().items():
        if name.endswith("bias") and values.is_floating_point():
            values.normal_()
    own.save(tmp_path / "old")
    model.save_pretrained(tmp_path / "old", max_shard_size="1GB" if tied else "30KB")
    new_ids = pruned.provenance["pruned"]["new_ids"]
    kept = [old for old, new in enumerate(new_ids) if new is not None]
    ids = kept[::-40]
    before = logits(loaded(loader, tmp_path / "old"), ids)

    tl.resize(tmp_path / "old", extended, tmp_path / "extended")
    after = logits(loaded(loader, tmp_path / "extended"), ids)
    torch.testing.assert_close(after[:, :600], before[:, :600])
    pieces = extended.provenance["extended"]["old_pieces"]
    # A decoder's own head leans to the first pieces.
    ratio = 1.0 if tied or model_type in KINDS else 0.25
    shares = [ratio ** torch.arange(len(old)) for old in pieces]
    means = torch.stack(
        [before[:, o] @ s / s.sum() for o, s in zip(pieces, shares, strict=True)], 1
    )
    torch.testing.assert_close(after[:, 600:], means, atol=1e-4, rtol=1e-4)

    tl.resize(tmp_path / "old", pruned, tmp_path / "pruned")
    after = logits(loaded(loader, tmp_path / "pruned"), [new_ids[old] for old in ids])
    torch.testing.assert_close(after, before[:, kept])


def test_smollm2_keeps_its_logits_after_extending(model, tmp_path):
    original, own = model("ForCausalLM", SMOLLM2), tl.load(SMOLLM2)
    extended = tl.extend(own, library("calendar"), new_tokens=100, terms=["tokenloom"])
    tl.resize(SMOLLM2, extended, tmp_path / "out")
    resized = loaded(transformers.AutoModelForCausalLM, tmp_path / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    assert (ids := tokenizer.encode(TEXT)) == own.encode(TEXT)
    assert resized.dtype == torch.bfloat16
    assert torch.equal(logits(resized, ids)[:, : own.vocab_size], logits(original, ids))
    (new_id,) = tokenizer.encode("tokenloom")
    assert new_id >= own.vocab_size
    assert logits(resized, [new_id]).isfinite().all()


def test_gpt2_stops_at_the_same_token_after_pruning(model, tmp_path):
    hub_id = "distilbert/distilgpt2"
    original, own = model("ForCausalLM", hub_id), tl.load(hub_id)
    pruned = tl.prune(own, tl.Corpus.from_texts([TEXT]), vocab_size=1000)
    tl.resize(hub_id, pruned, tmp_path / "out")
    resized = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    assert resized.config.eos_token_id == resized.generation_config.eos_token_id == 999
    assert pruned.token_to_id("<|endoftext|>") == 999
    kept = [
        old for old, new in enumerate(pruned.provenance["pruned"]["new_ids"]) if new is not None
    ]
    before = logits(original, own.encode(TEXT))
    torch.testing.assert_close(logits(resized, pruned.encode(TEXT)), before[:, kept])
