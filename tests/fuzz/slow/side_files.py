"""Every file that is no tokenizer, chat template, corpus or dataset.

An input's files are in one folder, whose name says which kind they are.
"""

import functools
import hashlib
import io
import json
import math
import re
import sqlite3
import tomllib
import zlib
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import msgspec
import typer
from fuzz import laws, mutations
from fuzz.confinement import confined
from fuzz.laws import TEXT, unless_refused
from fuzz.slow import _side_models as models

import tokenloom as tl
from tokenloom import cli
from tokenloom.pipeline.word_lists import read_terms
from tokenloom.profiles.profile import encode_profile
from tokenloom.registry.samples import read_key
from tokenloom.tokenizer.spec import Spec
from tokenloom.tokenizer.spec.fingerprint import fingerprint

STORED = Path(__file__).parents[2] / "released" / "stored"
REGISTRY = (STORED / "registry-1.db").read_bytes()
# Model-written.
SENTENCES = {"en": ["a red kite", "the owl sleeps all day"], "de": ["ein Milan", "die Eule ruht"]}
RECIPES = [
    {"vocab-size": 270, "dedup": "near", "similarity": 0.5, "redact": ["email"], "min_chars": 2},
    {"vocab-size": 270, "weight": {"corpus.txt": 0.3}, "term": "kite"},
    {"vocab-size": 90, "model": "wordpiece", "normalization": ["nfc"], "max-token-length": 4},
    {"vocab-size": 270, "special-token": ["<e>"], "role": {"eos": "<e>"}, "reserved": 1},
    {"vocab-size": 270, "pattern": "gpt2", "memory-mb": 500, "temperature": 2.0, "trace": True},
    {"tokenizer": "tok", "shard-tokens": 40, "layout": "flat", "shuffle": 1, "validation": 0.3},
    {"tokenizer": "tok", "pack": 64, "redact-pattern": {"bird": "k[a-z]+"}, "skip-bad": True},
]
# The only places that a recipe may name.
_PLACES = {
    "corpus": ("corpus.txt", ["corpus.txt"]),
    "out": ("out",),
    "tokenizer": ("tok",),
    **dict.fromkeys(("terms", "parallel", "scheduler"), ()),
}


@functools.cache
def _profile():
    return tl.profile(tl.Corpus.from_texts(TEXT.split()), tokenizer=models.own(), threads=1)


def _profile_seeds():
    return [{"profile.json": encode_profile(_profile())}]


def _check_profile(files, folder):
    if (profile := unless_refused(tl.profile, folder / "profile.json")) is None:
        return
    for number, one in enumerate(
        filter(None, [profile, unless_refused(tl.profile, [profile] * 2)])
    ):
        one.save(copy := folder / f"{number}.profile")
        assert tl.profile(copy) == one
    for other, tok in ((profile, None), (_profile(), models.own())):
        if found := unless_refused(tl.drift, profile, other, tokenizer=tok):
            assert all(map(math.isfinite, (found.divergence, found.threshold)))
            assert -1e-9 <= found.token_divergence <= 1 + 1e-9
            assert not (found.drifted and other is profile)


def _command(*arguments):
    """Whether it succeeded. It may refuse, but not fail in any other way."""
    with suppress(tl.TokenloomError):
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                _app().main(list(map(str, arguments)))
        except SystemExit as end:
            assert end.code in (0, 2)
            return end.code == 0
    return False


@functools.cache
def _app():
    return typer.main.get_command(cli._app())


def _list_seeds():
    records = [
        {"id": number, "lang": language, "text": text}
        for language, texts in SENTENCES.items()
        for number, text in enumerate(texts)
    ]
    return [
        {"glossary.txt": "kites\r\n  Bären\n\n猫が\nowl\n"},
        {"glossary.txt": "kites\nowl\n".encode("utf-16")},
        {"counts.txt": "word\tcount\nkite\t30\n kites\t12\n猫\t7\n"},
        {"counts.txt": "  30 kite\n  12 1234\n   7 owl\n"},
        {"parallel.json": records},
    ]


def _check_list(files, folder):
    ((name, _),) = files.items()
    path, out, corpus = folder / name, folder / "out", folder / "corpus.jsonl"
    rows = [
        {"lang": language, "text": " ".join(texts * 2)} for language, texts in SENTENCES.items()
    ]
    corpus.write_text("\n".join(map(json.dumps, rows)))
    options = {
        "glossary.txt": [corpus, "--terms", path],
        "counts.txt": [path, "--word-counts"],
        "parallel.json": [corpus, "--parallel", path],
    }
    size = 275 if name == "glossary.txt" else 262
    if _command("train", *options[name], "--vocab-size", size, "--threads", 1, "-o", out):
        tok = tl.load(out)
        assert tok.decode(tok.encode(TEXT, add_special_tokens=False)) == TEXT
        if name == "glossary.txt":
            for term in read_terms(str(path)):
                assert tok.count(term, add_special_tokens=False) == 1, ascii(term)
    if name != "counts.txt":
        models.write_own(folder / "tok")
        page = folder / "report.html"
        _command("report", *options[name], "-t", folder / "tok", "--threads", 1, "-o", page)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _recipe_text(options):
    lines = (f"{_toml(key)} = {_toml(value)}\n" for key, value in options.items())
    return "".join(lines).encode(errors="replace")


def _recipe_seeds():
    common = {"corpus": ["corpus.txt"], "out": "out", "split": "line"}
    return [{"recipe.toml": _recipe_text(common | options)} for options in RECIPES]


def _recipe_options(content):
    with suppress(ValueError, RecursionError):
        return tomllib.loads(content.decode(json.detect_encoding(content)))
    return None


def names_only_its_own_files(recipe):
    """Any other name may be a path, a URL, a hub id or a cluster. No corpus is standard input."""
    if (options := _recipe_options(recipe)) is None:
        return True
    named = (options[key] in allowed for key, allowed in _PLACES.items() if key in options)
    return "corpus" in options and all(named)


def _check_recipe(files, folder):
    if not names_only_its_own_files(files["recipe.toml"]):
        return
    (folder / "corpus.txt").write_text("\n".join([TEXT, *SENTENCES["en"], *SENTENCES["de"]] * 2))
    models.write_own(folder / "tok")
    if _command("run", "--config", folder / "recipe.toml", "--threads", 1, "--no-report"):
        assert tl.verify(folder / "out" / "tokens", tokenizer=tl.load(folder / "out" / "tokenizer"))


def _version_seeds():
    toks = [models.edited(), *map(tl.load, sorted(STORED.glob("tokenizer-1-*")))]
    packed = msgspec.msgpack.encode(toks[0].spec)
    return [
        *({"spec.json": msgspec.json.encode(tok.spec)} for tok in toks),
        {"spec.msgpack": packed},
        {"spec.zlib": zlib.compress(packed)},
        {"provenance": toks[0].provenance},
    ]


def _check_version(files, folder):
    """The digest and the fingerprint follow a change, or else every change would end at them."""
    data, tok = files.get("spec.msgpack"), models.edited()
    if "spec.json" in files:
        with suppress(ValueError, OverflowError, RecursionError):
            data = msgspec.msgpack.encode(json.loads(files["spec.json"]))
    data = msgspec.msgpack.encode(tok.spec) if data is None else data
    digest, stated = hashlib.sha256(data).hexdigest(), tok.fingerprint
    with suppress(Exception):
        stated = fingerprint(msgspec.msgpack.decode(data, type=Spec))
    provenance = files.get("provenance", b"{}").decode(errors="replace")
    (path := folder / "registry.db").write_bytes(REGISTRY)
    with closing(sqlite3.connect(path)) as database, database:
        packed = files.get("spec.zlib", zlib.compress(data))
        database.execute("INSERT OR REPLACE INTO contents VALUES (?, ?)", (digest, packed))
        database.execute(
            "INSERT INTO versions VALUES ('new', 1, ?, ?, ?, ?, 0, '', '')",
            (digest, stated, tok.vocab_size, provenance),
        )
    registry = tl.Registry(path)
    if (loaded := unless_refused(registry.load, "new@1")) is not None:
        for text in laws.texts_for(loaded):
            if (ids := laws.encoded(loaded, text)) is not None:
                assert loaded.encode_with_offsets(text).ids.tolist() == ids
                loaded.decode(ids)
        if copy := unless_refused(registry.publish, "copy", loaded):
            assert registry.load(copy.reference).fingerprint == loaded.fingerprint


def _check_key(files, folder):
    if key := unless_refused(read_key, str(folder / "samples.key")):
        assert key.decrypt(key.encrypt(b"kite")) == b"kite"


_KINDS = {
    "profile": (_profile_seeds, _check_profile),
    "checkpoint": (models.checkpoint_seeds, models.check_checkpoint),
    "encoder": (models.encoder_seeds, models.check_encoder),
    "codebook": (models.codebook_seeds, models.check_codebook),
    "medium": (models.medium_seeds, models.check_medium),
    "list": (_list_seeds, _check_list),
    "recipe": (_recipe_seeds, _check_recipe),
    "version": (_version_seeds, _check_version),
    "key": (lambda: [{"samples.key": "a2l0" * 10 + "a2k=\n"}], _check_key),
}


def seeds():
    return [
        laws.as_parts({f"{kind}/{name}": content for name, content in files.items()})
        for kind, (seeds_of, _) in _KINDS.items()
        for files in seeds_of()
    ]


def mutate(name, content, random):
    """A recipe is changed as its JSON would be. A profile's totals mostly follow its counts."""
    if not re.search(r"recipe\.toml|profile\.json", name) or random.random() < 0.25:
        return None
    is_recipe = name.endswith(".toml")
    value = _recipe_options(content) if is_recipe else models.parsed(content)
    scramble = functools.partial(mutations.scrambled, random=random)
    as_json = {name: json.dumps(value, default=str).encode()}
    changed = models.parsed(mutations.mutated(as_json, None, random, scramble)[name])
    if is_recipe:
        return _recipe_text(changed)
    with suppress(KeyError, TypeError, AttributeError, OverflowError):
        changed["tokens"] = sum(changed["id_counts"])
        changed["documents"] = sum(changed["lengths"].values())
    return json.dumps(changed).encode()


def check_files(files, folder):
    (kind,) = {name.partition("/")[0] for name in files}
    inner = {name.partition("/")[2]: content for name, content in files.items()}
    with confined(folder):
        _KINDS[kind][1](inner, folder / kind)
