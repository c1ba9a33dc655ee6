"""`evaluate` and `resize(fit=...)`, against direct computations in transformers."""

import json
import math
import sysconfig
from pathlib import Path

import commands
import pytest
import torch
import transformers
from safetensors.torch import load_file

import tokenloom as tl
from tokenloom.models import passages

# Model-written.
TEXTS = {
    "en": ["The kite rose over the hill.", "A", " Two  spaces,\nand <|endoftext|> as text.\n"],
    "ru": ["Змей поднялся над холмом, и дети побежали за ним.", "Ёж спит."],
    "zh": ["风筝飞过了山丘。🪁"],
}
WORDS = ["змей", "холм", "дети", "ветер", "река", "лодка", "берег", "утро"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def library(module):
    return Path(sysconfig.get_path("stdlib"), f"{module}.py").read_text(encoding="utf-8")


def trained(module, **options):
    return tl.train(tl.Corpus.from_texts([library(module)]), **options)


def save(folder, tok, kind="llama", loader="CausalLM", **options):
    eos = tok.role_ids["eos"]
    ids = {"bos_token_id": eos, "eos_token_id": eos, "pad_token_id": None}
    widths = {"intermediate_size": 32, "num_key_value_heads": 2, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=tok.vocab_size, **SIZES | ids | widths | options
    )
    torch.manual_seed(0)
    tok.save(folder)
    getattr(transformers, f"AutoModelFor{loader}").from_config(config).save_pretrained(folder)
    return folder


def direct(folder, texts):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer, nats = transformers.AutoTokenizer.from_pretrained(folder), 0.0
    for text in texts:
        ids = tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        row = torch.tensor([[tokenizer.eos_token_id, *ids]])
        nats += model(row, labels=row).loss.item() * len(ids)
    return nats / math.log(2) / sum(len(text.encode()) for text in texts)


@pytest.fixture(scope="module")
def own():
    return trained("argparse", vocab_size=400)


@pytest.fixture(scope="module")
def llama(own, tmp_path_factory):
    return save(tmp_path_factory.mktemp("llama"), own)


@pytest.fixture
def corpus(tmp_path):
    rows = [{"text": text, "lang": lang} for lang, texts in TEXTS.items() for text in texts]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "corpus.jsonl"


def russian(count, seed=0):
    """Each word has its usual successor, which only training can tell the model."""
    starts = torch.randint(8, (count, 4), generator=torch.Generator().manual_seed(seed)).tolist()
    return ["".join(f" {WORDS[(s + n) % 8]}" for s in row for n in range(5)) for row in starts]


@pytest.fixture(scope="module")
def extended(own):
    grown = tl.extend(own, tl.Corpus.from_texts(russian(50)), new_tokens=30)
    return tl.extend(grown, terms=["ZQ"])


def test_bits_per_byte_are_those_of_transformers(llama, corpus, tmp_path):
    gpt2 = save(tmp_path / "gpt2", trained("calendar", vocab_size=300), "gpt2")
    shown = json.loads(commands.told("evaluate", llama, gpt2, corpus, "--json"))["models"]
    everything = [text for texts in TEXTS.values() for text in texts]
    for folder, result in zip((llama, gpt2), shown, strict=True):
        assert result["bytes"] == len("".join(everything).encode())
        assert result["bits_per_byte"] == pytest.approx(direct(folder, everything), rel=1e-5)
        for lang, texts in TEXTS.items():
            found = result["languages"][lang]["bits_per_byte"]
            assert found == pytest.approx(direct(folder, texts), rel=1e-5)
    assert tl.evaluate(llama, corpus).to_dict() == shown[0]
    assert f"{shown[0]['bits_per_byte']:.4f}" in commands.told("evaluate", llama, corpus, corpus)


def test_long_text_is_cut_by_bytes_and_all_of_it_counts(llama):
    words = ["ветер", " лодка", " берег", " kite", "丘丘丘丘", "丘"]
    result = tl.evaluate(
        llama, tl.Corpus.from_texts(["".join(words[:4]), "丘" * 5]), context_bytes=13
    )
    assert result.bits_per_byte == pytest.approx(direct(llama, words), rel=1e-5)
    assert set(result.languages) == {"Cyrillic", "Han", "Latin"}


def test_a_short_context_shortens_every_models_passages(llama, own, tmp_path, caplog):
    short = save(tmp_path / "short", own, "gpt2", n_positions=16)
    text = tl.Corpus.from_texts(TEXTS["ru"])
    long, cramped = tl.evaluate([llama, short], text)
    assert "cut shorter" in caplog.text
    assert (long.bytes, long.tokens) == (cramped.bytes, cramped.tokens)
    assert long.bytes == long.bytes_read
    assert long.bits_per_byte != tl.evaluate(llama, text).bits_per_byte


def test_a_large_corpus_is_sampled_and_an_endless_one_ends(llama, monkeypatch):
    texts = [*(f"kite {n}" for n in range(2000)), *(f"змей {n}" for n in range(2000))]
    result = tl.evaluate(llama, tl.Corpus.from_texts(texts), max_bytes=500)
    assert 480 < result.bytes <= 500
    assert result.read_all
    assert set(result.languages) == {"Latin", "Cyrillic"}
    monkeypatch.setattr(passages, "MOST_READ_BYTES", 10_000)
    endless = tl.Corpus.from_texts(iter(lambda: "kite " * 1000, None))
    assert not tl.evaluate(llama, endless, max_bytes=100).read_all


def test_text_that_a_tokenizer_loses_counts_for_no_model(llama, tmp_path):
    lossy = save(tmp_path / "lossy", trained("calendar", vocab_size=300, normalization="nfkc"))
    kept, changed = TEXTS["ru"], "ﬁne"
    for result in tl.evaluate([llama, lossy], tl.Corpus.from_texts([*kept, changed])):
        assert result.bytes_left_out == len(changed.encode())
        assert result.bits_per_byte == pytest.approx(direct(result.model, kept), rel=1e-5)
    with pytest.raises(tl.TokenloomError, match="changes or drops text"):
        tl.evaluate(lossy, tl.Corpus.from_texts([changed]))


@pytest.mark.parametrize(
    ("kind", "loader", "stated", "message"),
    [
        ("bert", "MaskedLM", True, "is a masked language model"),
        ("bert", "MaskedLM", False, "sees the tokens"),
        ("llama", "SequenceClassification", True, "no weights for lm_head"),
        ("t5", "Seq2SeqLM", True, "an encoder with a decoder"),
    ],
)
def test_other_models_are_refused(own, corpus, tmp_path, kind, loader, stated, message):
    model = save(tmp_path / "model", own, kind, loader)
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(
        json.dumps(config | ({} if stated else {"architectures": []}))
    )
    with pytest.raises(tl.TokenloomError, match=message):
        tl.evaluate(model, corpus)


@pytest.mark.parametrize(
    "option", [{"device": "abacus"}, {"dtype": "int3"}, {"max_bytes": 0}, {"context_bytes": 1.5}]
)
def test_a_bad_option_is_named(llama, corpus, option):
    with pytest.raises(tl.TokenloomError, match=next(iter(option))):
        tl.evaluate(llama, corpus, **option)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("llama", {"tie_word_embeddings": True}),
        ("phi", {"tie_word_embeddings": False}),
        ("gemma2", {"head_dim": 16, "final_logit_softcapping": 5.0}),
    ],
)
def test_a_fit_helps_on_unseen_text_and_changes_only_new_rows(
    own, extended, tmp_path, kind, options
):
    model = save(tmp_path / "model", own, kind, **options)
    plain = tl.resize(model, extended, tmp_path / "plain")
    done = tl.resize(model, extended, tmp_path / "fitted", fit=tl.Corpus.from_texts(russian(100)))
    assert done.fit.after < done.fit.before
    unseen = russian(3, seed=1)
    assert direct(tmp_path / "fitted", unseen) < 0.8 * direct(tmp_path / "plain", unseen)
    old, started, fitted = (
        load_file(tmp_path / name / "model.safetensors") for name in ("model", "plain", "fitted")
    )
    for name, weights in old.items():
        assert torch.equal(fitted[name][: len(weights)], weights)
        # The last token is not in the text.
        assert torch.equal(fitted[name][-1], started[name][-1])
    for name in done.tensors:
        assert name.endswith("bias") or not torch.equal(fitted[name], started[name])
    assert 0 < done.untrained_rows < plain.untrained_rows == plain.new_rows


def test_the_figures_of_a_fit_are_of_text_that_it_did_not_train_on(llama, extended, tmp_path):
    texts = russian(2)
    done = tl.resize(llama, extended, tmp_path / "out", fit=tl.Corpus.from_texts(texts))
    held_out, other = sorted(texts, key=lambda t: abs(direct(llama, [t]) - done.fit.original))
    assert done.fit.held_out_bytes == len(held_out.encode())
    assert done.fit.trained_tokens == 3 * extended.count(other)
    # A fit may run in bfloat16.
    assert done.fit.original == pytest.approx(direct(llama, [held_out]), rel=0.005)
    assert done.fit.after == pytest.approx(direct(tmp_path / "out", [held_out]), rel=0.005)


def test_a_resized_model_is_fitted_later_and_training_clears_the_warning(llama, tmp_path):
    text = tmp_path / "text.jsonl"
    text.write_text("\n".join(json.dumps({"body": body}) for body in russian(100)))
    tok = trained("calendar", vocab_size=300)
    tl.resize(llama, tl.extend(tok, terms=WORDS), plain := tmp_path / "plain")
    assert "needs training" in tl.check(plain, model=plain).warnings[-1].message
    fit = ["--fit", text, "--text-field", "body", "--fit-minutes", "1e-9", "--json"]
    shown = commands.run("resize", plain, "-t", plain, "-o", tmp_path / "out", *fit).stdout
    assert 0 < json.loads(shown)["fit"]["trained_tokens"] < 5000
    transformers.AutoModelForCausalLM.from_pretrained(plain).save_pretrained(tmp_path / "saved")
    assert "new_rows" in tl.check(plain, model=tmp_path / "saved").passed


def test_a_later_fit_does_not_pass_for_a_comparison_with_the_source(llama, own, tmp_path):
    tok, text = tl.extend(own, terms=WORDS), tl.Corpus.from_texts(russian(20))
    tl.resize(llama, tok, plain := tmp_path / "plain")
    tl.resize(plain, tok, later := tmp_path / "later", fit=text)
    assert "new_rows" in [one.check for one in tl.check(later, model=later).unchecked]
    tl.resize(llama, tok, at_once := tmp_path / "at-once", fit=text)
    assert "new_rows" not in [one.check for one in tl.check(at_once, model=at_once).unchecked]


@pytest.mark.parametrize(
    ("texts", "message"), [(TEXTS["en"], "none of the new tokens"), (WORDS[:1], "too little")]
)
def test_text_that_cannot_fit_is_refused(llama, extended, tmp_path, texts, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.resize(llama, extended, tmp_path / "out", fit=tl.Corpus.from_texts(texts))
    assert not (tmp_path / "out").exists()
