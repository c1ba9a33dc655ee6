"""Files whose later merges cross words, against tokenizers."""

import json
import random
from collections import Counter
from itertools import pairwise

import pytest
from encoding import oracle, pipelines, texts, vocabularies
from tokenizers.pre_tokenizers import ByteLevel

PATTERNS = [r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)", r"\n", None]


def spelled(text):
    return ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(text)[0][0]


def learned(rng, rows, count, merges):
    """Joins pairs that are common, though not the commonest, so that many orders are tried."""
    for _ in range(count):
        made = set(map("".join, merges))
        pairs = Counter(p for row in rows for p in pairwise(row) if "".join(p) not in made)
        if not pairs:
            break
        merges.append(pair := rng.choice(pairs.most_common(5))[0])
        for row in rows:
            for at in range(len(row)):
                if tuple(row[at : at + 2]) == pair:
                    row[at : at + 2] = ["".join(pair)]
    return rows


def superword_file(rng, fragments):
    words = [spelled(rng.choice(["", " ", " "]) + rng.choice(fragments)) for _ in range(200)]
    rows = learned(rng, list(map(list, words)), 30, merges := [])
    learned(rng, [[symbol for row in rows for symbol in row]], 40, merges)
    used = "".join(words)
    lacking = rng.sample(sorted(set(ByteLevel.alphabet()) - set(used)), rng.choice([0, 0, 60]))
    alphabet = sorted(set(ByteLevel.alphabet()) - set(lacking))
    model = {
        "type": "BPE",
        "vocab": vocabularies.numbered([*alphabet, *map("".join, merges), spelled("a a a")]),
        "merges": merges,
        "ignore_merges": pipelines.coin(rng),
    }
    steps = [pipelines.byte_level(add_prefix_space=rng.random() < 0.2, use_regex=False)]
    if pattern := rng.choice(PATTERNS):
        behavior = rng.choice(["Isolated", "Isolated", "Removed", "MergedWithNext"])
        split = {"pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}
        steps.insert(0, pipelines.step("Split", **split))
    file = vocabularies.tokenizer_file(
        model, pre_tokenizer=pipelines.step("Sequence", pretokenizers=steps)
    )
    return json.loads(json.dumps(file))


@pytest.mark.parametrize("seed", texts.seeds(25))
def test_merges_across_words_give_the_ids_of_tokenizers(load_written, seed):
    rng = random.Random(seed)
    fragments = [*texts.palette(rng, 6), "of", "the", "it's", "\n", "12", ","]
    file = superword_file(rng, fragments)
    tok, reference = load_written(file), oracle.open_reference(file)
    spaced = [*fragments, *(" " + fragment for fragment in fragments * 2)]
    samples = [
        "a a a",
        *(texts.text(rng, spaced, longest) for longest in (3, 10, 30, 300) * 5),
        *texts.mixed(rng, 10),
        # Beyond a window of words, a batch of phrases, and a row that is merged in lockstep.
        "".join(rng.choices(spaced, k=6000)),
        *(rng.choice(spaced) * 700 for _ in range(3)),
    ]
    expected = reference.encode_batch(samples)
    for text, encoding in zip(samples, expected, strict=True):
        oracle.assert_same_ids(tok, encoding, text)
    assert [row.tolist() for row in tok.encode_batch(samples)] == [each.ids for each in expected]
