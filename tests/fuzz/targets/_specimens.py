"""Small tokenizers of every kind, each with its reference library and a text that it knows."""

import functools
import json
from collections.abc import Callable
from contextlib import contextmanager
from random import Random
from typing import NamedTuple

from encoding import cases, oracle, pipelines, sentencepiece_models, texts, vocabularies
from encoding.shapes import SHAPES
from fuzz import trials
from sentencepiece import SentencePieceProcessor
from tokenizers.pre_tokenizers import ByteLevel

import tokenloom
from tokenloom import _kernel
from tokenloom.tokenizer.formats.exporting import export
from tokenloom.tokenizer.patterns.published import NAMED

# Each has a way of its own through the kernel.
TRAINED = {
    "superwords": {"superwords": 0.1},
    "terms": {"terms": ["kite", "red kite", "C++", "猫が"]},
    "digits": {"digits": "three-right"},
}
# Each names its maker and what that takes. The seeds bring in the steps that no shape has.
NAMES = [
    *(f"lossless {pattern}" for pattern in NAMED),
    *(f"trained {option}" for option in TRAINED),
    *(f"shape {shape}" for shape in SHAPES),
    *(f"random {seed}" for seed in (1, 14, 27, 44, 58, 78, 80, 216)),
    *(f"sentencepiece {algorithm}" for algorithm in sentencepiece_models.ALGORITHMS),
    "sentencepiece unigram 1",  # It squeezes spaces after its map, as T5's does.
]


class Specimen(NamedTuple):
    tok: tokenloom.Tokenizer
    sample: str
    # From a text to the reference's ids and spans. Either is None where it has none to go by.
    reference: Callable


@functools.cache
def named(name):
    maker, argument = name.split(" ", 1)
    return _MAKERS[maker](argument)


def load(content):
    with trials.written({"vocabulary": content}) as folder:
        return tokenloom.load(folder / "vocabulary")


@contextmanager
def backend(name):
    before = _kernel.backend()
    _kernel.use_backend(name)
    try:
        yield
    finally:
        _kernel.use_backend(before)


def _of_file(file, samples):
    peer, model = oracle.open_reference(file), file["model"]
    # The reference counts an affix's byte tokens as text, and its spans then run past the word.
    affixed = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    has_spans = not (affixed and model.get("byte_fallback"))

    def reference(text):
        found = oracle.attempt(peer.encode, text)
        if found is None:
            return None, None
        return found.ids, list(map(list, found.offsets)) if has_spans else None

    return Specimen(load(json.dumps(file).encode()), "".join(samples[:12]), reference)


def _lossless(pattern):
    rng, unsplit = Random(pattern), pipelines.byte_level(use_regex=False)
    steps = pipelines.chain([], [pipelines.split({"Regex": NAMED[pattern]}), unsplit])
    samples = [*texts.mixed(rng, 6), *texts.HARD[:12], "z" * 40]
    plain = {"continuing_subword_prefix": "", "end_of_word_suffix": "", "byte_fallback": False}
    model = functools.partial(vocabularies.bpe, alphabet=sorted(ByteLevel.alphabet()), **plain)
    file = pipelines.fitted_file(rng, steps, samples, model)
    if pattern == "o200k":  # Ids beyond 16 bits take the cache's wide slots.
        vocab = file["model"]["vocab"]
        vocab |= {token: number + 2**16 - 256 for token, number in vocab.items() if number % 2}
    return _of_file(file | {"decoder": unsplit}, samples)


def _trained(option):
    sample = "a red kite flies. the kite over, C++ 猫が 1234567 it's ab x\n"
    corpus = tokenloom.Corpus.from_texts([sample, texts.prose(Random(0), 3000)])
    tok = tokenloom.train(corpus, vocab_size=330, threads=1, **TRAINED[option])
    return _of_file(json.loads(export(tok.spec, "tokenizer.json").data), [sample])


def _sentencepiece(seed):
    rng, algorithm = Random(seed), seed.split()[0]
    fragments = [*texts.palette(rng), "▁"]
    samples = [texts.text(rng, fragments) for _ in range(12)]
    content = sentencepiece_models.random_model(rng, algorithm, samples)
    peer = SentencePieceProcessor(model_proto=content)

    def reference(text):
        # It has no way to parse a control piece.
        return None if "<s>" in text else list(peer.encode(text)), None

    return Specimen(load(content), "".join(samples), reference)


_MAKERS = {
    "lossless": _lossless,
    "trained": _trained,
    "shape": lambda shape: _of_file(*cases.random_case(0, shape)),
    "random": lambda seed: _of_file(*cases.random_case(int(seed))),
    "sentencepiece": _sentencepiece,
}
