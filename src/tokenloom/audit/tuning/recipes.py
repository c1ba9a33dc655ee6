"""The recipe for `tokenloom run` that trains a candidate on the whole corpus."""

import dataclasses
import json
import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from tokenloom.io import shown
from tokenloom.io.text import without_surrogates
from tokenloom.io.urls import is_url
from tokenloom.pipeline import Corpus, as_corpus
from tokenloom.pipeline.documents import BY_SOURCE, TEXTS_IN_MEMORY
from tokenloom.pipeline.steps import flag_of
from tokenloom.pipeline.steps.custom import CustomSteps
from tokenloom.pipeline.steps.decontaminate import Decontaminate
from tokenloom.training.mixing import OTHERS
from tokenloom.training.options import TrainingOptions

RECIPE_FILE = "recipe.toml"
# Not chat_template.jinja, which is the tokenizer's own and changes with it.
TEMPLATE_FILE = "recipe.jinja"
_FULL_FOLDER = "full"
# A flag that is repeated is named in the singular.
_KEYS = {"special_tokens": "special-token", "roles": "role", "weights": "weight", "terms": "term"}


def recipe_files(
    corpus: Corpus, options: TrainingOptions, vocab_size: int, folder: str
) -> dict[str, str]:
    """The name and text of each file. Their paths are right once they are in `folder`."""
    files: dict[str, str] = {}
    values: dict[str, Any] = {} if corpus.in_memory else {"corpus": _sources(corpus, folder)}
    values |= {"out": _FULL_FOLDER, "vocab-size": vocab_size}
    for name, value in options.recorded().items():
        if name == "chat_template" and value != "chatml":
            files[TEMPLATE_FILE], value = value, TEMPLATE_FILE
        elif name == "weights" and options.label == BY_SOURCE:
            value = {k if k == OTHERS else _seen_from(folder, k): n for k, n in value.items()}
        values[_KEYS.get(name, name.replace("_", "-"))] = value
    if options.parallel is not None:
        values["parallel"] = _sources(as_corpus(options.parallel), folder)
    parts: list[Any] = [corpus.options, *corpus.steps]
    for part in parts:
        for field in dataclasses.fields(part):
            if (value := getattr(part, field.name)) != field.default and value != {}:
                if isinstance(part, CustomSteps):
                    value = part.references(os.path.realpath(folder))
                elif isinstance(part, Decontaminate):
                    value = [_seen_from(folder, name) for name in value if name != TEXTS_IN_MEMORY]
                values[flag_of(field.name)[2:]] = value
    lines = [f"# {note}" for note in cautions(corpus, options)]
    lines += [f"{key} = {_toml(value)}" for key, value in values.items()]
    return files | {RECIPE_FILE: "\n".join(lines) + "\n"}


def cautions(corpus: Corpus, options: TrainingOptions) -> list[str]:
    """What a recipe cannot hold, or holds and must not show."""
    custom = corpus.step(CustomSteps)
    parallel = None if options.parallel is None else as_corpus(options.parallel)
    names = [*corpus.listing.names, *(parallel.listing.names if parallel else ())]
    sets = step.decontaminate if (step := corpus.step(Decontaminate)) else ()
    notes = {
        "The texts were in memory. Save them to files, and name those when you run the recipe.": (
            corpus.in_memory
        ),
        "The corpus came through a pipe. Pipe it in again when you run the recipe.": (
            not corpus.in_memory and corpus.listing.has_pipes
        ),
        "The recipe's URLs lack their logins and signatures. Give those when you run it.": any(
            shown(name) != name for name in (*names, *sets)
        ),
        "An evaluation set was in memory. Save it to a file, and add that to decontaminate.": (
            TEXTS_IN_MEMORY in sets
        ),
        "A step is not a function of a module. Put it in one, and name that in the recipe.": (
            custom and any(name.startswith("MODULE:") for name in custom.references())
        ),
        "The recipe spells out your redaction patterns. Do not publish it.": (
            corpus.private_patterns
        ),
        "The recipe spells out the values that redaction allows.": (
            "redact_allow" in corpus.recorded_steps()
        ),
    }
    return [note for note, applies in notes.items() if applies]


def _sources(corpus: Corpus, folder: str) -> list[str]:
    return [_seen_from(folder, name) for name in corpus.listing.names]


def _seen_from(folder: str, name: str) -> str:
    if name == "-" or is_url(name) or os.path.isabs(os.path.expanduser(name)):
        return shown(name)
    path = os.path.abspath(name)
    # Windows has no way from one drive to another.
    if (
        is_url(folder)
        or os.path.splitdrive(path)[0] != os.path.splitdrive(os.path.abspath(folder))[0]
    ):
        return path
    return os.path.relpath(path, os.path.realpath(folder))


def _toml(value: Any) -> str:
    if isinstance(value, str | bool):
        # JSON's escapes are TOML's too, but it leaves DEL as it is.
        return without_surrogates(json.dumps(value, ensure_ascii=False)).replace("\x7f", r"\u007f")
    if isinstance(value, Real):
        return repr(int(value) if isinstance(value, Integral) else float(value))
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return "[" + ", ".join(map(_toml, value)) + "]"
