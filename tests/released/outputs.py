"""The keys that each command prints with --json, from running it on small inputs."""

import json
import os
import time
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
from cryptography.fernet import Fernet
from media_samples import chirp, picture, recorded, saved
from released.documents import DOCUMENTS
from safetensors.numpy import save_file
from toy_encoders import TABLE, write_graph, write_json
from typer.testing import CliRunner

import tokenloom as tl
from tokenloom import cli
from tokenloom.registry import api_keys, samples
from tokenloom.service.guard.meter import Meter

STORED = Path(__file__).with_name("stored")
CLEAN = "--dedup exact --redact email"
# In order, since some use what others made. Their options bring out the keys that are optional.
RUNS = f"""
run corpus.jsonl -o run --vocab-size 300 --trace --validation 0.3 {CLEAN}
train corpus.jsonl -o old --vocab-size 300 --chat-template chatml --trace {CLEAN}
train corpus.jsonl -o fair --vocab-size 300 --parallel parallel.jsonl --memory-mb 100000
train corpus.jsonl -o mix --vocab-size 150 --model wordpiece --by lang --temperature 2
train corpus.jsonl -o sizes --vocab-size 280,290 --held-out parallel.jsonl
build corpus.jsonl -t old -o tokens --validation 0.3 {CLEAN}
verify tokens -t old
count corpus.jsonl -t old
encode warp -t old
decode 1 -t old
show warp -t old
chunk corpus.jsonl -t old --max-tokens 50
convert -t old -o old.tiktoken
extend corpus.jsonl -t old -o new --new-tokens 10
prune corpus.jsonl -t old -o pruned --vocab-size 280
rename <|endoftext|> <|end|> -t old -o renamed
resize model -t extended -o resized
report corpus.jsonl -t old -t mix --term shuttle --price 1 --context 8
report parallel.jsonl -t old --parallel
report weave.py -t encoder
profile corpus.jsonl -t old -o profile.json
drift profile.json parallel.jsonl -t old
diff old new corpus.jsonl
diff old mix corpus.jsonl
diff old renamed
check -t new --model model
search warp corpus.jsonl --model encoder
media learn a.png a.wav -t old -o media --codes 4 --image-size 32
media encode a.png -t media
media count a.png -t media
report mixed.jsonl --mixed -t media
registry publish chat -t old
registry publish chat -t new
registry publish chat -t mix
registry promote chat@1 prod
registry promote chat@3 prod
registry promote chat@2 prod corpus.jsonl
registry rollback chat@prod
registry list
registry history chat
registry record --checkpoint model --dataset tokens -t chat@1
registry lineage tokens
registry rollout shadow chat@2
registry rollout stop 1
registry rollout canary chat@2 --allow-different-ids
registry rollout list
registry keys create reader
registry keys list
registry keys revoke KEY
registry usage
registry audit
registry samples list
"""
# Their keys are the user's own names, or data.
MAPS = {"languages", "mix", "redacted", "special_tokens"}


def printed(folder, commands):
    """`commands` are the full names of those that take --json."""
    lines, app = set(), cli._app()
    with chdir(folder), mock.patch.dict(os.environ, TOKENLOOM_REGISTRY="registry.db"):
        _write_inputs()
        key = _as_a_server_leaves_it(tl.Registry().database)
        for run in RUNS.strip().splitlines():
            (command,) = (each for each in commands if f"tokenloom {run} ".startswith(f"{each} "))
            result = CliRunner().invoke(app, [*run.replace("KEY", key).split(), "--json"])
            assert result.stdout, f"{run}: {result.stderr} {result.exception!r}"
            for output in map(json.loads, result.stdout.splitlines()):
                lines.update(f"{command} prints {path[1:]}" for path in _paths("", output))
    return lines


def _paths(path, value):
    if isinstance(value, list):
        for item in value:
            yield from _paths(f"{path}[]", item)
    elif isinstance(value, dict):
        is_map = path.rpartition(".")[2] in MAPS
        for key, inner in value.items():
            if not is_map:
                yield f"{path}.{key}"
            yield from _paths(f"{path}.{'*' if is_map else key}", inner)


def _write_inputs():
    texts = [*DOCUMENTS, "Write to weaver@example.com.", *(f"warp {n} weft" for n in range(30))]
    _write_records(
        "corpus.jsonl",
        (
            {"text": text, "id": str(n), "lang": ("en", "de")[n % 2], "domain": "weaving"}
            for n, text in enumerate([*texts, texts[0]])
        ),
    )
    pair = {"en": "The weaver counted the threads.", "de": "Der Weber zählte die Fäden."}
    _write_records("parallel.jsonl", ({"text": pair[lang], "lang": lang} for lang in [*pair] * 20))
    _write_records("mixed.jsonl", [{"parts": ["warp", {"image": "a.png"}, {"audio": "a.wav"}]}])
    Path("weave.py").write_text("def weave_all(warpThreads):\n    return warpThreads + 1  # Ж\n")
    Path("a.png").write_bytes(saved(picture()))
    Path("a.wav").write_bytes(recorded(chirp()))

    (tok := tl.load(STORED / "tokenizer-1-bpe")).save("model")
    tl.extend(tok, terms=["shuttle"]).save("extended")
    rows = np.ones((tok.vocab_size, 2), np.float32)
    save_file({"model.embed_tokens.weight": rows}, "model/model.safetensors", {"format": "pt"})
    config = {"model_type": "llama", "vocab_size": len(rows), "tie_word_embeddings": True}
    write_json(Path("model/config.json"), config)

    (tok := tl.load(STORED / "tokenizer-1-wordpiece")).save("encoder")
    write_graph(Path("encoder"), TABLE[: tok.vocab_size])
    write_json(Path("encoder/config.json"), {"max_position_embeddings": 32})
    write_json(Path("encoder/1_Pooling/config.json"), {"pooling_mode_mean_tokens": True})


def _write_records(name, records):
    Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))


def _as_a_server_leaves_it(database):
    """With a sample, and a key that has been used. Gives the key's id."""
    samples.store(database, Fernet(Fernet.generate_key()), [("chat", time.time() + 3600, "warp")])
    key = api_keys.create(database, "used").key.id
    (meter := Meter()).add(key, "chat", tokens=1)
    meter.flush(database)
    return key
