"""Settings and templates go wherever a tokenizer goes, as transformers reads them back."""

import json
import math
import pickle

import pytest
import tokenizers
from formats.examples import sentencepiece_model, write_json
from msgspec import structs
from transformers import AutoTokenizer

import tokenloom as tl

CORPUS = ["the red kite flies over green hills", "a small river runs past old mills"] * 20
TEMPLATES = {
    "default": "{{ image_token }}<|say|>",
    "tool_use": "{{ tools }}<|say|>",
    "rag": "{{1}}",
}
CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "eos_token": "<|end|>",
    "padding_side": "left",
    "truncation_side": "left",
    "clean_up_tokenization_spaces": True,
    "image_token": {"__type": "AddedToken", "content": "<|pic|>"},
    "extra_special_tokens": {"speaker": "<|say|>"},
    "additional_special_tokens": ["<|say|>", "<|spare|>"],
    "chat_control_tokens": ["<|say|>"],
    "sanitize_control_tokens": True,
    "response_template": {
        "start_anchor": "<|say|>\n",
        "fields": {"text": {"open_pattern": r"<\|say\|>\s*", "close": "<|end|>"}},
    },
    "processor_class": "LlavaProcessor",
    "unheard_of": {"z": [math.inf, 10**30, None], "a": "é"},
}
ATTRIBUTES = (
    *("padding_side", "truncation_side", "clean_up_tokenization_spaces", "model_input_names"),
    *("special_tokens_map", "extra_special_tokens", "chat_control_tokens", "chat_template"),
    *("sanitize_control_tokens", "response_template", "model_max_length", "_processor_class"),
)


@pytest.fixture(scope="module")
def plain():
    tokens = ["<|end|>", "<|pic|>", "<|say|>", "<|spare|>"]
    return tl.train(tl.Corpus.from_texts(CORPUS), vocab_size=290, special_tokens=tokens)


@pytest.fixture
def folder_with(plain, tmp_path):
    def folder_with(config, templates=()):
        (folder := tmp_path / "source").mkdir()
        tl.convert(plain, folder / "tokenizer.json", samples=())
        write_json(folder / "tokenizer_config.json", config)
        for name in templates:
            path = "chat_template" if name == "default" else f"additional_chat_templates/{name}"
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / f"{path}.jinja").write_text(TEMPLATES[name])
        return folder

    return folder_with


def seen(folder):
    theirs = AutoTokenizer.from_pretrained(folder)
    unknown = json.dumps(theirs.init_kwargs.get("unheard_of"))
    return {name: getattr(theirs, name) for name in ATTRIBUTES} | {"unheard_of": unknown}


def through_registry(tok, tmp_path):
    (registry := tl.Registry(tmp_path / "registry.db")).publish("chat", tok)
    return registry.load("chat@1")


def through_store(tok, tmp_path):
    tok.save(url := f"memory://{tmp_path.name}")
    return tl.load(url)


WAYS = {
    "saving": lambda tok, _: tok,
    "pickling": lambda tok, _: pickle.loads(pickle.dumps(tok)),
    "extending": lambda tok, _: tl.extend(tok, terms=["heddle"]),
    "pruning": lambda tok, _: tl.prune(tok, tl.Corpus.from_texts(CORPUS), vocab_size=270),
    "registry": through_registry,
    "store": through_store,
}


@pytest.mark.parametrize("way", WAYS)
def test_transformers_sees_the_same_settings_after(way, folder_with, tmp_path):
    source = folder_with(CONFIG, TEMPLATES)
    tok = WAYS[way](tl.load(source), tmp_path)
    tok.save(tmp_path / "out")
    assert seen(tmp_path / "out") == seen(source)
    assert tl.load(tmp_path / "out").spec == tok.spec


def test_saving_over_a_folder_leaves_no_stale_template(folder_with, plain, tmp_path):
    tl.load(folder_with(CONFIG, TEMPLATES)).save(out := tmp_path / "out")
    plain.save(out, overwrite=True)
    assert seen(out)["chat_template"] is None


@pytest.mark.parametrize("name", ["tool_use", "../escape", "Two Words", "chat_template"])
@pytest.mark.parametrize("has_default", [True, False])
def test_templates_listed_in_the_config(name, has_default, folder_with, tmp_path):
    rows = [{"name": each, "template": f"{{{{ {each!r} }}}}"} for each in ("default", name)]
    source = folder_with({"chat_template": rows[not has_default :]})
    (tok := tl.load(source)).save(tmp_path / "out")
    assert seen(tmp_path / "out")["chat_template"] == seen(source)["chat_template"]
    assert tl.load(tmp_path / "out").spec == tok.spec


def test_a_cached_load_notices_a_changed_template(folder_with):
    source = folder_with(CONFIG, TEMPLATES)
    tl.load(source)
    (source / "additional_chat_templates/rag.jinja").write_text("{{ 2 }}")
    assert tl.load(source).spec.chat_templates == TEMPLATES | {"rag": "{{ 2 }}"}


def test_what_a_class_implies_is_written_down(folder_with, tmp_path):
    source = folder_with({"tokenizer_class": "CohereTokenizerFast"})
    tl.load(source).save(tmp_path / "out")
    assert seen(tmp_path / "out")["padding_side"] == seen(source)["padding_side"] == "left"


def test_a_rename_reaches_every_place_that_quotes_the_token(folder_with, tmp_path):
    source = folder_with(CONFIG, TEMPLATES)
    tl.rename(tl.load(source), "<|say|>", "<|a+b|>").save(out := tmp_path / "out")
    text = json.dumps(seen(source)).replace("<|say|>", "<|a+b|>")
    assert seen(out) == json.loads(text.replace(r"<\\|say\\|>", r"<\\|a\\+b\\|>"))
    assert len(AutoTokenizer.from_pretrained(out)) == tl.load(source).vocab_size


def test_ids_in_settings_follow_a_pruning(folder_with):
    tok = tl.extend(tl.load(folder_with({})), terms=["heddle"])
    last = tok.vocab_size - 1
    spec = structs.replace(tok.spec, settings_json=f'{{"loom_token_id": {last}}}')
    tok = tl.Tokenizer(spec, tok.history)
    pruned = tl.prune(tok, tl.Corpus.from_texts(CORPUS), vocab_size=270)
    assert pruned.id_to_token(pruned.spec.settings["loom_token_id"]) == tok.id_to_token(last)


def test_nothing_of_a_machine_or_a_login_is_carried(folder_with, tmp_path):
    keys = ("name_or_path", "special_tokens_map_file", "cache_dir", "use_auth_token", "token")
    tok = tl.load(folder_with(dict.fromkeys(keys, "/home/secret") | {"stride": 1}))
    assert (tok.spec.settings, tok.spec.named_tokens) == ({"stride": 1}, ())


def test_settings_that_would_change_a_saved_models_ids_stay_behind(tmp_path):
    (tmp_path / "spiece.model").write_bytes(sentencepiece_model(model_type="unigram"))
    config = {"tokenizer_class": "T5Tokenizer", "legacy": False, "padding_side": "left"}
    write_json(tmp_path / "tokenizer_config.json", config)
    (tok := tl.load(tmp_path)).save(tmp_path / "out")
    theirs = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert (theirs.encode("red kite"), theirs.padding_side) == (tok.encode("red kite"), "left")


def test_settings_make_a_new_version_with_the_same_fingerprint(folder_with, tmp_path):
    source, registry = folder_with({"padding_side": "left"}), tl.Registry(tmp_path / "registry.db")
    first = registry.publish("chat", tl.load(source))
    write_json(source / "tokenizer_config.json", {"padding_side": "right"})
    second = registry.publish("chat", tl.load(source))
    assert (second.number, second.fingerprint) == (2, first.fingerprint)


def test_converting_says_what_one_file_cannot_hold(folder_with, tmp_path):
    tok = tl.load(folder_with({"padding_side": "left"}, ["tool_use"]))
    assert {"chat template", "settings"} <= set(tl.convert(tok, tmp_path / "out.json").left_out)


def test_model_inputs_take_the_stated_sides_unless_told_otherwise(folder_with):
    source = folder_with(CONFIG | {"pad_token": "<|end|>"})
    ours, theirs = tl.load(source), AutoTokenizer.from_pretrained(source)
    for side in ({}, {"padding_side": "right"}):
        options = {"padding": True, "truncation": True, "max_length": 5} | side
        assert ours(["a", CORPUS[0]], **options) == dict(theirs(["a", CORPUS[0]], **options))


def test_a_pruning_keeps_ordinary_tokens_that_the_config_names(plain, folder_with):
    last, other = (plain.id_to_token(i) for i in sorted(plain.encode(" hills mills"))[-2:])
    assert len(last) > 1 and len(other) > 1 and last != other
    tok = tl.load(folder_with({"image_token": last, "additional_special_tokens": [other]}))
    pruned = tl.prune(tok, tl.Corpus.from_texts(["kite flies"]), vocab_size=270)
    assert None not in (pruned.token_to_id(last), pruned.token_to_id(other))


@pytest.mark.parametrize(
    ("direction", "config"),
    [
        ("Left", {}),
        ("Left", {"padding_side": "right", "pad_token": "<|end|>"}),
        ("Right", {"tokenizer_class": "LlamaTokenizer"}),
    ],
)
def test_sides_that_only_tokenizer_json_states_are_kept(direction, config, folder_with, tmp_path):
    folder = folder_with({"tokenizer_class": "PreTrainedTokenizerFast"} | config)
    file = tokenizers.Tokenizer.from_file(path := str(folder / "tokenizer.json"))
    file.enable_padding(direction=direction.lower(), pad_token="<|spare|>")
    file.enable_truncation(8, direction=direction.lower())
    file.save(path)
    tl.load(folder).save(tmp_path / "out")
    before, after = (AutoTokenizer.from_pretrained(each) for each in (folder, tmp_path / "out"))
    for name in ("padding_side", "truncation_side", "pad_token"):
        assert getattr(after, name) == getattr(before, name)
