"""Times tokenloom on one text. hard_inputs.py starts this afresh for every run."""

import json
import sys
from pathlib import Path
from time import perf_counter

from processes import peak_bytes

import tokenloom


def measure(tokenizer: str, file: str, call: str) -> dict[str, float]:
    # The first long text imports modules. Another tokenizer takes it, so that caches start cold.
    tokenloom.load(tokenizer).encode_batch(["Some words. " * 50_000])
    tok = tokenloom.load(tokenizer)
    data = Path(file).read_bytes()
    size, text = len(data), data if file.endswith(".bin") else data.decode()
    del data
    start = perf_counter()
    ids = tok.encode(text) if call == "encode" else tok.encode_batch([text]).ids
    seconds = perf_counter() - start
    return {"speed": size / 1e6 / seconds, "peak": peak_bytes() / 1e6, "ids": len(ids)}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
