"""A random tokenizer.json, with texts that exercise it."""

import random

from encoding import oracle, pipelines, texts, vocabularies
from encoding.shapes import SHAPES


def random_case(seed, shape=None):
    rng = random.Random(f"{seed} {shape}")
    fragments = texts.palette(rng)
    normalizers, pre_tokenizers, make_model = SHAPES.get(shape) or (
        [pipelines.normalizer(rng, fragments) for _ in range(rng.choice([0, 1, 1, 2, 3]))],
        [pipelines.pre_tokenizer(rng, fragments) for _ in range(rng.choice([0, 1, 1, 2, 3]))],
        vocabularies.any_model,
    )
    added = pipelines.added_tokens(rng, fragments)
    fragments += [token["content"] for token in added]
    samples = [texts.text(rng, fragments) for _ in range(30)]
    samples += ["", texts.text(rng, fragments, 300), *texts.mixed(rng, 5)]
    steps = pipelines.chain(normalizers, pre_tokenizers)
    file = pipelines.fitted_file(rng, steps, samples[:20], make_model)
    if normalizer := oracle.open_reference(file).normalizer:
        # The reference finds a token that normalizes to nothing between any two bytes.
        added = [t for t in added if oracle.attempt(normalizer.normalize_str, t["content"])]
    return file | {"added_tokens": added, "post_processor": pipelines.post_processor(rng)}, samples
