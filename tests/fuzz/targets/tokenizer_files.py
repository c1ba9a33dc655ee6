"""A tokenizer's files in every format, as far as a validated Spec. Each format has a module."""

import contextlib
import functools
import json

import msgspec
from fuzz import laws, trials
from fuzz.targets import _gguf, _sentencepiece, _tokenizer_json, _vocabularies

import tokenloom as tl
from tokenloom.tokenizer.formats import ranks
from tokenloom.tokenizer.formats.locating import MAIN_NAMES, Sources
from tokenloom.tokenizer.formats.reading import read
from tokenloom.tokenizer.spec import Spec, models

TRACED = ["tokenizer.formats", "tokenizer.spec.validation"]
LOWERED = {
    "tokenizer.formats.files._BLOCK": 256,
    # These would take a third of the time, on the same few arguments.
    "tokenizer.formats.ranks.skipped_character": functools.lru_cache(ranks.skipped_character),
    "tokenizer.formats.ranks.from_tiktoken": functools.lru_cache(ranks.from_tiktoken),
    "tokenizer.formats.tokenizer_json.structs.fields": functools.cache(msgspec.structs.fields),
}
# Compiling a new one is slow, and patterns have a target of their own.
CHOICES = {"pattern": [*_vocabularies.PATTERNS, "cl100k", "no-such-name", "(", "[a-z]+"]}
# By the file that tells the format.
FORMATS = {
    "tokenizer.json": _tokenizer_json,
    "tokenizer.model": _sentencepiece,
    "source.spm": _sentencepiece,
    "model.gguf": _gguf,
    "ranks.tiktoken": _vocabularies,
}
_STORED = msgspec.msgpack.Decoder(Spec)


def seeds():
    modules = dict.fromkeys(FORMATS.values())
    return [laws.as_parts(files) for module in modules for files in module.folders()]


def mutate(name, content, random):
    own = getattr(FORMATS.get(name), "mutate", None)
    return own and own(content, random)


def _options(parts):
    """Those of a rank file."""
    if "pattern" not in parts:
        return {}
    options = {"pattern": parts["pattern"].decode(errors="surrogateescape")}
    with contextlib.suppress(ValueError, RecursionError):
        options["special_tokens"] = json.loads(parts["special"])
    return options


def check(parts):
    paths = {name: trials.put(name, content) for name, content in parts.items()}
    main = paths.pop(next(filter(paths.__contains__, (*MAIN_NAMES, *FORMATS))))
    spec = laws.unless_refused(read, Sources(main, (*paths.values(),)), **_options(parts))
    if spec is None:
        return False
    # The cache of tables and the registry store it in this form.
    assert _STORED.decode(msgspec.msgpack.encode(spec)) == spec
    if "tokenizer.json" in parts and isinstance(spec.model, models.BPE):
        _assert_vocabulary_of_the_file(spec.model, parts["tokenizer.json"])
    return True


def _assert_vocabulary_of_the_file(model, content):
    """The kernel reads this part of the JSON."""
    try:
        vocab = json.loads(content)["model"]["vocab"]
    except (ValueError, KeyError):
        return
    assert [*map(model.tokens.__getitem__, vocab.values())] == [*vocab]


def check_files(parts, folder):
    if (tok := laws.unless_refused(tl.load, folder, **_options(parts))) is not None:
        module = next((FORMATS[name] for name in parts if name in FORMATS), _vocabularies)
        module.check_loaded(tok, laws.texts_for(tok), parts, folder)
