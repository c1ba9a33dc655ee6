"""Each fault, planted in a model that is otherwise faultless."""

import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import tokenloom as tl
from tokenloom.tokenizer.spec import Spec, models

CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}{{ m.content }}<|im_end|>{% endfor %}"


def test_a_faultless_model_has_no_findings(model):
    result = tl.check(model, model=model)
    assert result.findings == ()
    assert [skipped.check for skipped in result.unchecked] == [
        "dataset",
        "template",
        "under_trained",
    ]
    assert len(result.passed) == 8


def test_a_loaded_tokenizer_has_only_the_models_files(model):
    tok = tl.load(model)
    assert "rebuild" in [skipped.check for skipped in tl.check(tok).unchecked]
    assert "rebuild" in tl.check(tok, model=model).passed


def test_two_vocabularies_of_the_same_size(model, tmp_path, found, edit):
    file = json.loads((model / "tokenizer.json").read_text())
    vocab = file["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]
    tl.load(model).save(other := tmp_path / "other")
    (other / "tokenloom.json").unlink()
    edit(other / "tokenizer.json", model=file["model"])
    assert found(other, model=model) == [("error", "fingerprint")]
    assert "2 of the model's 290 ids" in tl.check(other, model=model).errors[0].message


@pytest.mark.parametrize(("new_tokens", "checks"), [(10, []), (11, ["rows"])])
def test_an_extended_tokenizer_fails_until_the_model_is_resized(
    model, corpus, tmp_path, found, new_tokens, checks
):
    extended = tl.extend(tl.load(model), corpus, new_tokens=new_tokens)
    errors = tl.check(extended, model=model).errors
    assert [error.check for error in errors] == ["fingerprint", *checks]
    assert all("tokenloom resize" in error.remedy for error in errors)
    tl.resize(model, extended, tmp_path / "resized")
    assert found(extended, model=tmp_path / "resized") == [("warning", "new_rows")]


def test_a_model_without_a_tokenizer_says_what_was_not_checked(model, faultless, found):
    (model / "tokenizer.json").unlink()
    assert found(faultless, model=model) == [("warning", "fingerprint")]
    skipped = tl.check(faultless, model=model).unchecked[0]
    assert skipped.check == "fingerprint"
    assert "holds no tokenizer" in skipped.reason


def test_rows_are_counted_in_the_weights(model, found):
    save_file({"wte.weight": np.ones((289, 4), np.float32)}, model / "model.safetensors")
    assert found(model, model=model) == [("error", "rows")] * 2


def test_without_safetensors_the_config_is_taken_on_trust(model, found, edit):
    (model / "model.safetensors").unlink()
    assert found(model, model=model) == [("warning", "rows")]
    edit(model / "config.json", vocab_size=289)
    assert found(model, model=model) == [("error", "rows"), ("warning", "rows")]


@pytest.mark.parametrize(
    ("file", "changes", "expected"),
    [
        ("config.json", {"bos_token_id": 70}, ["error special_tokens"]),
        ("config.json", {"eos_token_id": [70, 71]}, ["error special_tokens"]),
        ("config.json", {"eos_token_id": list(range(290))}, []),
        ("config.json", {"pad_token_id": -1}, []),
        ("config.json", {"pad_token_id": 70}, ["warning special_tokens"]),
        ("config.json", {"pad_token_id": 70, "is_encoder_decoder": True}, ["error special_tokens"]),
        ("generation_config.json", {"eos_token_id": 70}, ["error special_tokens"]),
        ("tokenizer_config.json", {"eos_token": None}, ["warning special_tokens"]),
        ("tokenizer_config.json", {"bos_token": "<new>"}, ["error special_tokens"]),
        ("tokenizer_config.json", {"mask_token": "<new>"}, ["warning special_tokens"]),
        ("tokenizer_config.json", {"model_max_length": 65}, ["error context_length"]),
        ("tokenizer_config.json", {"model_max_length": 63}, ["warning context_length"]),
        ("tokenizer_config.json", {"model_max_length": 1e30}, ["warning context_length"]),
        ("config.json", {"model_type": "roberta", "n_positions": 1000}, ["warning context_length"]),
        ("tokenizer.json", {"truncation": {"max_length": 8}}, ["warning padding_truncation"]),
        ("tokenizer.json", {"padding": {"strategy": {"Fixed": 8}}}, ["warning padding_truncation"]),
    ],
)
def test_settings(model, found, edit, file, changes, expected):
    edit(model / file, **changes)
    assert [" ".join(finding) for finding in found(model, model=model)] == expected


def test_a_long_context_is_only_a_warning_without_a_table_of_positions(model, found, edit):
    save_file({"wte.weight": np.ones((300, 4), np.float32)}, model / "model.safetensors")
    edit(model / "tokenizer_config.json", model_max_length=65)
    assert found(model, model=model) == [("warning", "context_length")]


def test_a_nested_text_config_is_read(model, found):
    text = json.loads((model / "config.json").read_text()) | {"eos_token_id": 70}
    (model / "config.json").write_text(json.dumps({"text_config": text}))
    assert found(model, model=model) == [("error", "special_tokens")]


@pytest.mark.parametrize(
    ("template", "severities"),
    [
        ("{# <|gone|> #}<s><tools>{{ messages[0].content }}</s>", []),
        (CHATML, ["error"]),
        ("{{ '<|' + messages[0].role + '_turn|>' }}", ["error"]),
        ("{% if tools %}<|tools|>{% endif %}{{ messages[0].content }}", ["error"]),
        ("[INST] {{ messages[0].content }} [/INST]", ["warning"]),
        ("{{ sep_token }}{{ messages[0].content }}", ["warning"]),
        ("{% for m in messages %}", ["error"]),
    ],
)
def test_templates(model, found, template, severities):
    (model / "chat_template.jinja").write_text(template)
    assert found(model) == [(severity, "template") for severity in severities]


def test_markers_that_text_can_spell(model, found, edit):
    added = json.loads((model / "tokenizer.json").read_text())["added_tokens"]
    edit(model / "tokenizer.json", added_tokens=[token | {"special": False} for token in added])
    (model / "chat_template.jinja").write_text("<s>{{ messages[0].content }}")
    assert found(model) == []
    # A chat guards any added token, but not one that only the model's own vocabulary has.
    words = tl.Tokenizer(Spec(models.WordLevel(("?", "<s>"), unk_id=0), chat_template="<s>{{ 1 }}"))
    assert ("warning", "template") in found(words)


def test_every_named_template_is_checked(model, found):
    (named := model / "additional_chat_templates").mkdir()
    (named / "tool_use.jinja").write_text("<s>{{ tools[0].function.name }}")
    assert found(model) == []
    (named / "rag.jinja").write_text("<|gone|>{{ messages[0].content }}")
    assert "'rag' writes '<|gone|>'" in tl.check(model).errors[0].message


@pytest.mark.parametrize("role", ["bos", "eos", "pad"])
def test_ids_may_be_in_the_generation_config_alone(model, found, edit, role):
    key = f"{role}_token_id"
    right = json.loads((model / "config.json").read_text())[key]
    edit(model / "config.json", **{key: 70})
    edit(model / "generation_config.json", **{key: [71, right] if role == "eos" else right})
    assert found(model, model=model) == []


def test_a_chat_model_may_stop_at_the_end_of_a_turn_alone(model, found, edit):
    tok = tl.load(model)
    template = "{% for m in messages %}<s>{{ m.content }}<pad>{% endfor %}"
    (model / "chat_template.jinja").write_text(template + "{{ '<s>' if add_generation_prompt }}")
    edit(model / "generation_config.json", eos_token_id=tok.token_to_id("<pad>"))
    assert found(model, model=model) == []
    edit(model / "generation_config.json", eos_token_id=tok.token_to_id("<s>"))
    assert found(model, model=model) == [("error", "special_tokens")]


def test_the_ids_that_transformers_ignores_in_clip_are_ignored(model, found, edit):
    edit(model / "tokenizer_config.json", eos_token="<pad>", bos_token="</s>")
    edit(model / "config.json", model_type="clip", bos_token_id=0, eos_token_id=2)
    assert tl.check(model, model=model)


def test_a_pruned_tokenizer_fails_until_the_model_is_resized(model, corpus, tmp_path, found):
    pruned = tl.prune(tl.load(model), corpus, vocab_size=270)
    assert "tokenloom resize" in tl.check(pruned, model=model).errors[0].remedy
    tl.resize(model, pruned, tmp_path / "resized")
    assert found(pruned, model=tmp_path / "resized") == []


def test_a_registry_version_is_checked(model, tmp_path, monkeypatch, found):
    monkeypatch.setenv("TOKENLOOM_REGISTRY", str(tmp_path / "registry.db"))
    tl.Registry().publish("loom", tl.load(model))
    assert found("loom@1", model=model) == []


def test_a_template_that_is_not_the_models(model, faultless, found):
    (model / "chat_template.jinja").write_text("{{ messages[0].content }}")
    assert found(faultless, model=model) == [("warning", "template")]


def test_datasets(model, corpus, tmp_path, found):
    tok = tl.load(model)
    tl.build(corpus, tok, data := tmp_path / "data")
    assert "dataset" in tl.check(model, model=model, dataset=data).passed
    other = tl.train(tl.Corpus.from_texts(map(str.upper, corpus)), vocab_size=tok.vocab_size)
    assert found(other, dataset=data) == [("error", "dataset")]
    tl.build(corpus, tok, odd := tmp_path / "odd", separator="<pad>", pack=128)
    assert found(model, model=model, dataset=odd) == [("error", "dataset"), ("warning", "dataset")]


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        ("model.safetensors", lambda data: data[:-1], "not a whole safetensors file"),
        ("model.safetensors", lambda data: b"\xff" * 8 + data[8:], "not a whole safetensors file"),
        ("config.json", lambda data: data[:-9], "cut short"),
        ("config.json", lambda data: data.replace(b"300", b'"many"'), "vocab_size"),
        ("tokenizer.json", lambda data: data[:500], "cut short"),
    ],
)
def test_a_damaged_model_is_refused(model, faultless, file, spoil, message):
    (model / file).write_bytes(spoil((model / file).read_bytes()))
    with pytest.raises(tl.TokenloomError, match=f"{file}.*{message}"):
        tl.check(faultless, model=model)


def test_a_model_without_a_vocabulary_is_refused(model):
    (model / "config.json").write_text('{"model_type": "vit"}')
    save_file({"patches.weight": np.ones((4, 4), np.float32)}, model / "model.safetensors")
    with pytest.raises(tl.TokenloomError, match="no token embedding"):
        tl.check(model, model=model)


def test_only_errors_exit_1_and_torch_is_not_imported(model, edit):
    def run(*options):
        command = ["-X", "importtime", "-m", "tokenloom", "check", "-t", model, *options]
        done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
        assert not any(word in done.stderr for word in (" torch", " transformers\n", "Traceback"))
        return done.returncode, done.stdout

    edit(model / "config.json", pad_token_id=70)
    code, out = run("--model", model)
    assert (code, out.splitlines()[-1]) == (0, "Passed: 0 errors, 1 warning.")
    edit(model / "config.json", eos_token_id=70)
    code, out = run("--model", model, "--json")
    assert (code, json.loads(out)) == (1, tl.check(model, model=model).to_dict())
    assert run("--dataset", model) == (2, "")


def test_an_open_dataset_is_checked_as_its_folder_is(model, corpus, tmp_path, found):
    own = tl.build(corpus, tl.load(model), tmp_path / "own")
    other = tl.build(corpus, tl.train(corpus, vocab_size=280), tmp_path / "other")
    assert "dataset" in tl.check(model, dataset=own).passed
    assert found(model, dataset=other) == [("error", "dataset")]


def test_a_mistyped_field_of_the_model_does_not_blame_the_tokenizer(model, edit):
    edit(model / "config.json", vocab_size="many")
    with pytest.raises(tl.TokenloomError, match=r"config\.json: vocab_size: .* copy of the file"):
        tl.check(model, model=model)
