"""What a page takes for granted beyond inputs.py: earlier work, variables and servers.

A scene gets the page's Reader, in the scratch folder. After its `yield`, it may check what the
examples left.
"""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import fsspec
import servers
from manual import inputs, pages
from manual.following import USUAL_SERVER
from websockets.sync.client import connect

import tokenloom as tl
from tokenloom import media

GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
SCENES = {}


def scene(*names):
    def register(function):
        SCENES.update(dict.fromkeys(names, contextmanager(function)))

    return register


def _two_versions(old, new):
    """Saves a small tokenizer and a compatible extension of it."""
    (tok := tl.train("corpus.jsonl", vocab_size=500, chat_template="chatml")).save(old)
    (extended := tl.extend(tok, "corpus.jsonl", new_tokens=20)).save(new)
    return tok, extended


def _publish(name, registry=None):
    registry = tl.Registry(registry)
    for tok in _two_versions("first", "second"):
        registry.publish(name, tok)
    registry.promote(f"{name}@1", "prod")


def _block(page, language):
    (text,) = (b.text for b in pages.blocks(pages.ROOT / "docs" / page) if b.language == language)
    return text


def _upload(name, content):
    store = fsspec.filesystem("s3")
    store.makedirs("bucket", exist_ok=True)
    store.pipe(f"bucket/{name}", content.encode())


@scene("evaluate.md", "resize.md")
def a_model_that_runs_quickly(reader):
    """The real one would take minutes to fit and to evaluate. This has its tokenizer."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    (tok := tl.load(SMOLLM2)).save("tiny-model")
    ids = {f"{role}_token_id": tok.role_ids[role] for role in ("bos", "eos", "pad")}
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 8192}
    layers = {"num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=tok.vocab_size, **ids, **sizes, **layers)
    LlamaForCausalLM(config).save_pretrained("tiny-model")
    reader.rewrites.update(
        {
            SMOLLM2: "tiny-model",
            GPT2: "./tiny-model",
            "--fit-minutes 30": "--fit-minutes 0.01",
            "tokenloom evaluate": "tokenloom evaluate --max-bytes 2000",
            "max_bytes=50_000": "max_bytes=2000",
        }
    )
    yield


def _in_a_clone():
    """The guides get their real text as their readers do."""
    Path("scripts").symlink_to(pages.ROOT / "scripts")


@scene("guide-speed-up.md")
def a_clone(reader):
    _in_a_clone()
    yield
    assert len(reader.names["expected"]) > 500
    assert tl.open_dataset("demo/tokens").tokens > len(reader.names["batch"].ids)


@scene("guide-pretraining.md")
def a_clone_and_a_model_that_learns(reader):
    _in_a_clone()
    yield
    assert reader.names["losses"][-1] < reader.names["losses"][0] - 1


@scene("guide-adapting.md")
def a_clone_and_a_short_fit(reader):
    _in_a_clone()
    reader.rewrites["--fit-minutes 5"] = "--fit-minutes 0.1"
    reader.rewrites["tokenloom evaluate"] = "tokenloom evaluate --max-bytes 1000"
    yield
    assert max(reader.names["inputs"].input_ids[0]) >= tl.load("chat@1").vocab_size
    assert json.loads(reader.output)["ids"] == reader.names["inputs"].input_ids[0].tolist()


@scene("building.md")
def a_cluster(reader):
    from distributed import LocalCluster

    _upload("corpus/a.jsonl", inputs.records(inputs.documents(20)))
    tl.load(GPT2).save("tokenizer")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    quiet = {"scheduler_kwargs": {"dashboard": False}, "silence_logs": 50}
    with LocalCluster(**loopback, **quiet, n_workers=1, threads_per_worker=1) as cluster:
        reader.rewrites["tcp://10.0.0.1:8786"] = cluster.scheduler_address
        yield
    assert len(tl.open_dataset("s3://bucket/tokens")) == 20


@scene("check.md")
def a_model_with_its_dataset(reader):
    from huggingface_hub import snapshot_download

    Path("model").symlink_to(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors"]))
    (tok := tl.load(SMOLLM2)).save("tokenizer")
    tl.build("corpus.jsonl", tok, "tokens")
    tl.Registry().promote(tl.Registry().publish("chat", tok).reference, "prod")
    yield


@scene("cleaning.md", "report.md")
def a_tokenizer_of_ones_own(reader):
    tl.train("corpus.jsonl", vocab_size=500).save("my-tokenizer")
    yield


@scene("corpora.md")
def reviews_in_a_bucket(reader):
    texts = inputs.documents(400, distinct=60_000)
    _upload("reviews/a.csv", "body\n" + "".join(texts))
    reader.names["rows"] = [{"body": text} for text in texts]
    yield


@scene("diff.md")
def an_old_and_a_new_tokenizer(reader):
    _two_versions("old", "new")
    yield


@scene("formats.md")
def an_unfamiliar_rank_file(reader):
    tl.convert(tl.train("corpus.jsonl", vocab_size=500), "mine.tiktoken")
    yield


@scene("loading.md")
def a_training_loop(reader):
    from transformers import GPT2Config, GPT2LMHeadModel

    tok = tl.run("corpus.jsonl", "out", vocab_size=2000, report=False).tokenizer
    web, code = (tl.build(source, tok, f"{source}-tokens") for source in ("test.jsonl", "code"))
    sizes = {"vocab_size": 2000, "n_embd": 4, "n_layer": 1, "n_head": 1}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    reader.names.update(tok=tok, web=web, code=code, model=model, rank=0, world_size=2, step=0)
    yield
    assert model.lm_head.weight.grad.any()


@scene("mixed-records.md")
def the_pages_own_records(reader):
    Path("records.jsonl").write_text(_block("mixed-records.md", "json"))
    media.learn(tl.load(GPT2), ["cat.jpg", "purr.wav"], codes=8).save("with-codebooks")
    yield


@scene("monitoring.md", "rollouts.md")
def two_published_versions(reader):
    _publish("chat")
    yield


@scene("recipes.md")
def the_pages_own_recipe(reader):
    Path("recipe.toml").write_text(_block("recipes.md", "toml"))
    yield
    assert [tl.load(f"{out}/tokenizer").vocab_size for out in ("out", "larger")] == [32000, 48000]


@scene("registry.md")
def a_run_and_an_extension(reader):
    tok = tl.run("corpus.jsonl", "out", vocab_size=500, report=False).tokenizer
    tl.extend(tok, "corpus.jsonl", new_tokens=20).save("extended")
    yield


@scene("service.md")
def the_pages_own_stream(reader):
    yield
    url = f"ws://{reader.rewrites[USUAL_SERVER]}/v1/decode/stream"
    with connect(url, proxy=None) as stream:
        for line in _block("service.md", "text").splitlines():
            message = line[2:].replace("…, ", "").replace('"fingerprint": "…", ', "")
            if line.startswith("→"):
                stream.send(message)
            else:
                assert json.loads(message).items() <= json.loads(stream.recv(60)).items()


@scene("security.md")
def a_server_with_a_certificate(reader):
    _publish("llama", "registry.db")
    servers.write_certificate(Path())[0].rename("chain.pem")
    reader.rewrites.update(
        {
            "/srv/tokenloom": os.getcwd(),
            "0.0.0.0": "127.0.0.1",
            # The one request that it gets must be kept.
            "--sample-share 0.01": "--sample-share 1",
        }
    )
    yield
