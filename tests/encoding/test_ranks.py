"""Generated rank files, against tiktoken."""

import base64
import random

import published
import pytest
import tiktoken
from encoding import texts, vocabularies


@pytest.mark.parametrize("seed", texts.seeds(30))
def test_generated_rank_files_match_the_reference(load_written, seed):
    rng = random.Random(seed)
    fragments = texts.palette(rng, rng.choice([2, 14]))
    samples = [texts.text(rng, fragments) for _ in range(40)]
    lines = [text.encode() for text in samples[:20]]
    longer = sorted(set(vocabularies.substrings(rng, lines, 400, rng.choice([3, 6]))))
    rng.shuffle(longer)
    if seed % 2:
        longer.sort(key=len)
    ranks = vocabularies.numbered([*(bytes([byte]) for byte in range(256)), *longer])
    options = {"special_tokens": {"<|end|>": len(ranks) + 3}}
    pattern = rng.choice([published.LLAMA3_PATTERN, r"\S+|\s+", r"[\s\S]+", r" ?\p{L}+|\P{L}"])
    content = b"".join(b"%s %d\n" % (base64.b64encode(t), rank) for t, rank in ranks.items())
    tok = load_written(content, "ranks.tiktoken", pattern=pattern, **options)
    reference = tiktoken.Encoding("generated", pat_str=pattern, mergeable_ranks=ranks, **options)
    for text in [*samples, texts.text(rng, fragments, 500), " a<|end|> <|end|>", *texts.HARD]:
        assert tok.encode(text) == reference.encode_ordinary(text), ascii(text)
        parsed = reference.encode(text, allowed_special="all")
        assert tok.encode(text, parse_special=True) == parsed, ascii(text)
