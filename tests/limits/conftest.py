import json
import os
import random
import subprocess
import sys
import textwrap

import fsspec
import pytest

import tokenloom as tl

# The child caps itself, since a preexec_fn is not safe in a process that has threads.
_CAPS = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({megabytes} << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({seconds},) * 2)
"""
_COMMAND = "from tokenloom.cli import main; main()"


@pytest.fixture
def capped(tmp_path):
    """Runs code in `tmp_path`. Time is CPU time, which a busy machine hardly changes."""
    if sys.platform != "linux":
        pytest.skip("only Linux counts mapped memory towards RLIMIT_DATA")

    def run(code, *arguments, megabytes=300, seconds=30):
        program = _CAPS.format(megabytes=megabytes, seconds=seconds) + textwrap.dedent(code)
        return subprocess.run(
            [sys.executable, "-c", program, *map(str, arguments)],
            cwd=tmp_path,
            # OpenBLAS would set memory aside for each core.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=20 * seconds,
        )

    return run


@pytest.fixture
def output(capped):
    """What code prints, which must end well."""

    def run(code, *arguments, **caps):
        done = capped(code, *arguments, **caps)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def command(output):
    def run(*arguments, first="", **caps):
        return output(f"{first}\n{_COMMAND}", *arguments, **caps)

    return run


@pytest.fixture
def refusal(capped):
    """The one line with which a command fails."""

    def run(*arguments, code=2, first="", **caps):
        done = capped(f"{first}\n{_COMMAND}", *arguments, **caps)
        assert done.returncode == code, done.stderr
        [line] = done.stderr.splitlines()
        assert line.startswith("Error: ")
        return line

    return run


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A folder that holds a small `tokenizer` and its `tokens`."""
    out = tmp_path_factory.mktemp("limits") / "out"
    texts = tl.Corpus.from_texts(["the red kite flies over a hill"] * 50)
    tl.run(texts, out, vocab_size=270, report=False)
    return out


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """Two corpora, a.jsonl and b.jsonl, and the `tokenizer` and the `tokens` of the first."""
    folder, rng = tmp_path_factory.mktemp("inputs"), random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(1, 7))) for _ in range(300)]
    for name in "ab":
        records = (json.dumps({"text": " ".join(rng.choices(words, k=80))}) for _ in range(100))
        (folder / f"{name}.jsonl").write_text("\n".join(records))
    tok = tl.train(folder / "a.jsonl", vocab_size=300)
    tok.save(folder / "tokenizer")
    tl.build(folder / "a.jsonl", tok, folder / "tokens", shard_tokens=4000)
    return folder


@pytest.fixture(scope="session")
def remote(inputs):
    """The URL of those tokens, in a store that forks inherit, and their documents."""
    for path in (inputs / "tokens").iterdir():
        fsspec.filesystem("memory").pipe(f"memory://limits/{path.name}", path.read_bytes())
    return "memory://limits", [ids.tolist() for ids in tl.open_dataset(inputs / "tokens")]


@pytest.fixture
def count(built):
    return "count", "-t", built / "tokenizer", "--threads", 1
