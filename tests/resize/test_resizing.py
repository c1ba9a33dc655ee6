import json
import shutil

import commands
import ml_dtypes
import numpy as np
import published
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

import tokenloom as tl

EMBEDDING = "model.embed_tokens.weight"
BY_TOKEN = (EMBEDDING, "lm_head.weight", "lm_head.bias")


def weights(folder):
    return {n: w for file in folder.glob("*.safetensors") for n, w in load_file(file).items()}


def settings(folder, name="config.json"):
    return json.loads((folder / name).read_text())


def mean_of(rows, name):
    """An untied embedding leans to the last piece, and its head to the first."""
    ratio = 2.0 if name == EMBEDDING else 0.25
    return np.average(rows.astype(np.float64), axis=0, weights=ratio ** np.arange(len(rows)))


def kept_ids(tok):
    return [old for old, new in enumerate(tok.provenance["pruned"]["new_ids"]) if new is not None]


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_old_rows_are_copied_and_new_ones_are_means(make_model, extended, tmp_path, dtype, sharded):
    model = make_model(dtype=dtype, sharded=sharded)
    done = tl.resize(model, extended, tmp_path / "out")
    old, new = weights(model), weights(tmp_path / "out")
    assert (done.rows_before, done.rows_after, done.new_rows) == (600, 650, 50)
    assert new.keys() == old.keys()
    assert new["model.norm.weight"].tobytes() == old["model.norm.weight"].tobytes()
    pieces = extended.provenance["extended"]["old_pieces"]
    for name in BY_TOKEN:
        assert new[name][:600].tobytes() == old[name].tobytes()
        means = np.array([mean_of(old[name][ids], name) for ids in pieces])
        slack = 1e-15 if dtype is np.float64 else 0
        np.testing.assert_allclose(
            new[name][600:].astype(float), means.astype(dtype).astype(float), rtol=0, atol=slack
        )
    assert settings(tmp_path / "out") == {"model_type": "phi", "vocab_size": 650}
    assert tl.load(tmp_path / "out").fingerprint == extended.fingerprint


def test_pruning_copies_any_bits_across_many_blocks(make_model, pruned, tmp_path):
    bits = np.random.default_rng(1).integers(2**32, size=(600, 2000), dtype=np.uint32)
    model = make_model(tensors={EMBEDDING: bits.view(np.float32), "other": bits.ravel()})
    tl.resize(model, pruned, tmp_path / "out")
    old, new = weights(model), weights(tmp_path / "out")
    for name in BY_TOKEN:
        assert new[name].tobytes() == old[name][kept_ids(pruned)].tobytes()
    assert new["other"].tobytes() == bits.tobytes()


def test_the_index_and_the_metadata_stay_true(make_model, extended, tmp_path):
    model, out = make_model(sharded=True), tmp_path / "out"
    tl.resize(model, extended, out)
    index, new = settings(out, "model.safetensors.index.json"), weights(out).values()
    assert index["weight_map"] == settings(model, "model.safetensors.index.json")["weight_map"]
    assert index["metadata"] == {
        "total_size": sum(w.nbytes for w in new),
        "total_parameters": sum(w.size for w in new),
    }
    with safe_open(out / index["weight_map"][EMBEDDING], "np") as file:
        metadata = file.metadata()
    assert json.loads(metadata.pop("tokenloom.new_rows"))["untrained"] == [[600, 650]]
    assert metadata == {"format": "pt"}


def test_a_second_copy_of_a_tied_matrix_stays_a_copy(make_model, extended, tmp_path):
    rows = np.random.default_rng(1).normal(size=(600, 6))
    tl.resize(
        make_model(tensors={EMBEDDING: rows, "lm_head.weight": rows}), extended, tmp_path / "o"
    )
    new = weights(tmp_path / "o")
    assert new[EMBEDDING].tobytes() == new["lm_head.weight"].tobytes()
    means = [rows[ids].mean(axis=0) for ids in extended.provenance["extended"]["old_pieces"]]
    np.testing.assert_allclose(new[EMBEDDING][600:], means, atol=1e-12)


def test_the_commands_say_that_the_model_needs_training(make_model, extended, corpus, tmp_path):
    extended.save(tmp_path / "tok")
    said = commands.run("resize", make_model(), "-t", "tok", "-o", "out", cwd=tmp_path).stderr
    checked = commands.told("check", "-t", "out", "--model", "out", cwd=tmp_path)
    for text in (said, checked):
        assert "needs training" in text
        assert "other languages of the same script" in text
    assert "Passed" not in checked
    pruned = tl.prune(extended, corpus("calendar"), vocab_size=500)
    again = tl.resize(tmp_path / "out", pruned, tmp_path / "again")
    assert again.new_rows == 0
    assert again.untrained_rows == sum(old >= 600 for old in kept_ids(pruned)) > 0


@pytest.mark.parametrize(("rows", "after"), [(620, 650), (704, 704)])
def test_new_tokens_use_up_the_padding_first(make_model, extended, tmp_path, rows, after):
    model = make_model(rows=rows)
    tl.resize(model, extended, tmp_path / "out")
    old, new = weights(model)[EMBEDDING], weights(tmp_path / "out")[EMBEDDING]
    assert len(new) == settings(tmp_path / "out")["vocab_size"] == after
    first = extended.provenance["extended"]["old_pieces"][0]
    np.testing.assert_allclose(new[600], mean_of(old[first], EMBEDDING), atol=1e-6)
    assert new[650:].tobytes() == old[650:].tobytes()


def test_pruning_drops_the_padding(make_model, pruned, tmp_path):
    assert tl.resize(make_model(rows=640), pruned, tmp_path / "out").rows_after == 400


def test_a_chain_of_edits_equals_its_steps(make_model, extended, corpus, tmp_path):
    chain = [extended, tl.extend(extended, corpus("calendar"), new_tokens=60)]
    chain.append(tl.prune(chain[-1], corpus("calendar"), vocab_size=500))
    chain.append(tl.rename(chain[-1], chain[-1].spec.added_tokens[-1].content, "<|tool|>"))
    chain.append(tl.extend(chain[-1], terms=["monthcalendars"]))
    model = step = make_model(dtype=np.float64)
    for number, tok in enumerate(chain):
        tl.resize(step, tok, step := tmp_path / str(number))
    tl.resize(model, tl.load(step), tmp_path / "out")
    for name in BY_TOKEN:
        at_once = weights(tmp_path / "out")[name]
        assert len(at_once) == chain[-1].vocab_size
        np.testing.assert_allclose(at_once, weights(step)[name], atol=1e-12)


def test_a_token_without_pieces_gets_the_average_row(make_model, extended, tmp_path):
    extended.save(tmp_path / "tok")
    record = settings(tmp_path / "tok", "tokenloom.json")
    record["provenance"]["extended"]["old_pieces"][3] = []
    (tmp_path / "tok/tokenloom.json").write_text(json.dumps(record))
    model = make_model(rows=640, width=1000)
    tl.resize(model, tl.load(tmp_path / "tok"), tmp_path / "out")
    for name in BY_TOKEN:
        average = weights(model)[name][:600].mean(axis=0)
        np.testing.assert_allclose(weights(tmp_path / "out")[name][603], average, atol=1e-6)


def test_ids_in_the_configs_follow_a_pruning(make_model, pruned, tmp_path):
    kept = kept_ids(pruned)
    gone = min(set(range(600)) - set(kept))

    def generation(a, b, *dropped):
        return {
            "eos_token_id": [a, b],
            "pad_token_id": -1,
            "bos_token_id": None,
            "suppress_tokens": [a, *dropped],
            "bad_words_ids": [[a, b], [b]],
            "forced_decoder_ids": [[kept[-1], a], [2, None]],
            "sequence_bias": [[[a, b], kept[-1]], [[a], -1.5]],
            "max_length": kept[-1],
        }

    model = make_model(sep_token_id=kept[390], task={"forced_bos_token_id": kept[399]})
    (model / "generation_config.json").write_text(json.dumps(generation(*kept[398:], gone)))
    tl.resize(model, pruned, tmp_path / "out")
    assert settings(tmp_path / "out", "generation_config.json") == generation(398, 399)
    config = settings(tmp_path / "out")
    assert (config["sep_token_id"], config["task"]) == (390, {"forced_bos_token_id": 399})


def test_a_role_that_the_config_leaves_out_is_stated_once_it_moves(make_model, corpus, tmp_path):
    gpt2 = published.load("gpt2")
    gpt2.save(tmp_path / "tok")
    config = settings(tmp_path / "tok", "tokenizer_config.json") | {"eos_token": "<|endoftext|>"}
    (tmp_path / "tok/tokenizer_config.json").write_text(json.dumps(config))
    gpt2 = tl.load(tmp_path / "tok")
    pruned = tl.prune(gpt2, corpus("calendar"), vocab_size=500)
    tl.resize(make_model(tok=gpt2, rows=50257), pruned, tmp_path / "out")
    assert settings(tmp_path / "out")["eos_token_id"] == 499


def test_an_added_token_that_had_no_row_gets_the_average(make_model, tmp_path):
    gpt2 = published.load("gpt2")
    model = make_model(tok=gpt2, rows=50256)
    tl.resize(model, tl.extend(gpt2, terms=["zorbing"]), tmp_path / "out")
    average = weights(model)[EMBEDDING].mean(axis=0)
    np.testing.assert_allclose(weights(tmp_path / "out")[EMBEDDING][50256], average, atol=1e-6)


def test_overwriting_leaves_no_earlier_weights_or_vocabulary(make_model, extended, tmp_path):
    tl.resize(model := make_model(), extended, out := tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    shutil.rmtree(model)
    model = make_model(sharded=True)
    with pytest.raises(tl.TokenloomError, match="--overwrite"):
        tl.resize(model, extended, out)
    tl.resize(model, extended, out, overwrite=True)
    assert {f.name for f in out.iterdir()} == {f.name for f in model.iterdir()} | {"notes.txt"}


def test_overwriting_replaces_only_unchanged_shards_and_modules(make_model, extended, tmp_path):
    model, out = make_model(sharded=True), tmp_path / "out"
    (model / "modules.json").write_text(json.dumps([{"path": ""}, {"path": "2_Dense"}]))
    (model / "2_Dense").mkdir()
    for name in ("config.json", "model.safetensors"):
        (model / "2_Dense" / name).write_text("{}")
    for _ in range(2):
        tl.resize(model, extended, out, overwrite=True)
    for name in ("model-2-of-2.safetensors", "2_Dense/model.safetensors"):
        written = (out / name).read_bytes()
        (out / name).write_bytes(trained := written[:-1] + bytes([written[-1] ^ 1]))
        with pytest.raises(tl.TokenloomError, match=name):
            tl.resize(model, extended, out, overwrite=True)
        assert (out / name).read_bytes() == trained
        (out / name).write_bytes(written)
    shutil.rmtree(model)
    tl.resize(model := make_model(), extended, out, overwrite=True)
    assert {f.name for f in out.iterdir()} == {f.name for f in model.iterdir()}


def test_the_command_says_what_it_did_and_left_out(make_model, extended, tmp_path):
    model = make_model()
    (model / "pytorch_model.bin").write_text("stale")
    extended.save(tmp_path / "tok")
    command = ["resize", "model", "-t", "tok", "-o"]
    shown = commands.told(*command, "out", cwd=tmp_path)
    assert "600 -> 650 (50 new)" in shown
    assert "Not copied  pytorch_model.bin\n" in shown
    facts = json.loads(commands.told(*command, "again", "--json", cwd=tmp_path))
    assert sorted(facts["tensors"]) == sorted(BY_TOKEN)


def test_settings_and_pooling_reach_the_new_model(make_model, tmp_path):
    model = make_model()
    config = settings(model, "tokenizer_config.json") | {"padding_side": "left"}
    files = {
        "tokenizer_config.json": json.dumps(config),
        "additional_chat_templates/tool_use.jinja": "{{ tools }}",
        "modules.json": '[{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Normalize"}]',
        "1_Pooling/config.json": '{"pooling_mode_cls_token": true}',
    }
    for name, text in files.items():
        (model / name).parent.mkdir(exist_ok=True)
        (model / name).write_text(text)
    tok = tl.extend(tl.load(model), terms=["heddle"])
    assert tl.resize(model, tok, out := tmp_path / "out").left_out == ()
    assert settings(out, "tokenizer_config.json")["padding_side"] == "left"
    for name in list(files)[1:]:
        assert (out / name).read_text() == files[name]
    (model / "modules.json").write_text('[{"path": "../out"}]')
    with pytest.raises(tl.TokenloomError, match="no folder within the model"):
        tl.resize(model, tok, tmp_path / "again")
