"""A mix that is written into the shards."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tokenloom as tl
from tokenloom.datasets import shuffling

WORDS = ["the", "loom", "weaves", "猫", "naïve", "42", "owl"]
MIX = {"web.jsonl": 3, "code.jsonl": 1}


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(3)
    for name, count in (("web", 2000), ("code", 40)):
        texts = (
            f"{n} " + " ".join(rng.choices(WORDS, k=rng.choice([2, 20]))) for n in range(count)
        )
        rows = [{"id": f"{name}-{n}", "domain": name, "text": text} for n, text in enumerate(texts)]
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))


def origins(data):
    return [data.origin(n) for n in range(len(data))]


@pytest.mark.parametrize("shuffle", [None, 1])
def test_every_stretch_has_the_mix(gpt2, shuffle, caplog, monkeypatch):
    options = {"mix": MIX, "tokens": 16_000, "validation": 0.1, "shuffle": shuffle}
    data = tl.build([*MIX], gpt2, "tokens", shard_tokens=5000, **options)
    assert abs(data.tokens - 16_000) <= data.lengths.max()
    is_web = np.repeat([origin.domain == "web" for origin in origins(data)], data.lengths)
    assert all(abs(stretch.mean() - 0.75) < 0.05 for stretch in np.array_split(is_web, 12))

    web, code = data.manifest.mix
    times = Counter(origin.id for origin in origins(data))
    held_out = Counter(origin.id for origin in origins(data.validation))
    assert {n for name, n in times.items() if "web" in name} == {1}
    assert {n for name, n in times.items() if "code" in name} == {
        int(code.epochs),
        int(code.epochs) + 1,
    }
    assert f"{code.epochs:.2f} epochs" in caplog.text
    assert (set(held_out.values()), held_out.keys() & times.keys()) == ({1}, set())
    assert (web.tokens, code.tokens) == tuple(source.tokens for source in data.manifest.sources)
    assert tl.verify(data).faults == ()

    # The sample favours neither the start of the source nor its short documents.
    sample = [
        (o.line, n) for o, n in zip(origins(data), data.lengths, strict=True) if o.domain == "web"
    ]
    lines, lengths = np.array(sample).T
    assert abs(lines.mean() - 1000) < 80
    assert abs((lengths > 15).mean() - 0.5) < 0.07
    assert (sorted(lines) == list(lines)) == (shuffle is None)

    monkeypatch.setattr(shuffling, "BUCKET_BYTES", 100_000)
    assert tl.build([*MIX], gpt2, "again", shard_tokens=5000, threads=1, **options).id == data.id


def test_without_a_size_nothing_repeats(gpt2):
    data = tl.build([*MIX], gpt2, "tokens", mix={"code": 1, "*": 1}, mix_by="domain")
    assert set(Counter(origin.id for origin in origins(data)).values()) == {1}
    web, code = data.manifest.mix
    assert (code.of, code.epochs) == ("code", 1)
    assert abs(web.tokens - code.tokens) <= data.lengths.max()


@pytest.mark.parametrize("pack", [None, 16])
def test_a_removal_takes_every_copy(gpt2, pack):
    data = tl.build("code.jsonl", gpt2, "tokens", tokens=3000, pack=pack)
    names = [origin.id for origin in origins(data)]
    fewer = tl.remove(data, len(data) // 2, "fewer")
    assert [o.id for o in origins(fewer)] == [n for n in names if n != names[len(data) // 2]]
    assert tl.verify(fewer).faults == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mix": {"web.jsonl": 1}}, "says nothing of the source 'code.jsonl'"),
        ({"mix": {"wbe.jsonl": 1, "*": 1}}, "names the source 'wbe.jsonl'"),
        ({"mix": {"*": -1}}, "from 0 up"),
        ({"mix": MIX, "mix_by": "url"}, "source, lang or domain"),
        ({"mix": MIX, "tokens": 10**12}, "the most is 10,000"),
        ({"mix": MIX, "tokens": 1}, "no room"),
    ],
)
def test_a_mix_that_cannot_be_made_is_refused(gpt2, options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.build([*MIX], gpt2, "tokens", **options)
