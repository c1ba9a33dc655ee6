"""A folder with a tokenizer.json and the settings beside it, against tokenizers."""

import base64
import json
import random

import tokenizers
from decoding.chains import STEPS as DECODERS
from encoding import oracle, pipelines, vocabularies
from encoding.shapes import SHAPES
from formats.examples import OLD_SPELLINGS, byte_level, settings_files, small_charsmap
from fuzz import laws

import tokenloom as tl
from tokenloom.tokenizer.spec.models import Unigram

FRAGMENTS = [" ", "a", "kite", "é", "猫", "1"]
# What the shapes lack.
RARER_STEPS = {"normalizer": {"type": "NFKC"}, "pre_tokenizer": {"type": "UnicodeScripts"}}


def folders():
    rng = random.Random(0)
    shapes = [*SHAPES.values(), *(_random_shape(rng) for _ in range(40))]
    files = [_file(rng, *shape) for shape in shapes]
    files += [byte_level(**changes) for changes in (*OLD_SPELLINGS, RARER_STEPS)]
    files += [json.dumps(byte_level()).encode(encoding) for encoding in ("utf-8-sig", "utf-16")]
    folders = [{"tokenizer.json": file} for file in files]
    folders += [
        {"tokenizer.json": file, **beside} for file in files[:2] for beside in settings_files(900)
    ]
    return [*folders, laws.saved("tokenizer.json", files[1])]


def _random_shape(rng):
    normalizers = [pipelines.normalizer(rng, FRAGMENTS) for _ in range(rng.randrange(3))]
    splitters = [pipelines.pre_tokenizer(rng, FRAGMENTS) for _ in range(rng.randrange(3))]
    return normalizers, splitters, vocabularies.any_model


def _file(rng, normalizers, splitters, make_model):
    small = {"precompiled_charsmap": base64.b64encode(small_charsmap()).decode()}
    normalizers = [step | small if step["type"] == "Precompiled" else step for step in normalizers]
    file = pipelines.fitted_file(
        rng, pipelines.chain(normalizers, splitters), [laws.TEXT], make_model
    )
    return file | {
        "added_tokens": pipelines.added_tokens(rng, FRAGMENTS[1:]),
        "post_processor": pipelines.post_processor(rng),
        "decoder": pipelines.step("Sequence", decoders=rng.sample(DECODERS, rng.randint(1, 3))),
    }


def check_loaded(tok, texts, files, folder):
    laws.assert_works_and_survives_saving(tok, texts, folder)
    if "tokenizer_config.json" in files:
        laws.unless_refused(tl.check, folder)
    # tokenizers can miss the last bit of a score that is spelled with many digits.
    if not isinstance(model := tok.spec.model, Unigram) or all(map(_is_short, model.scores)):
        _assert_ids_of_the_reference(tok, texts, folder / "tokenizer.json")


def _is_short(score):
    return abs(score) < 1e9 and score == round(score, 6)


def _assert_ids_of_the_reference(tok, texts, path):
    if (reference := oracle.attempt(tokenizers.Tokenizer.from_file, str(path))) is None:
        return
    reference.no_padding()
    reference.no_truncation()
    for text in texts:
        if (expected := oracle.attempt(reference.encode, text)) is not None:
            assert tok.encode(text, parse_special=True) == expected.ids, ascii(text)
