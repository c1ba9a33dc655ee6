"""Run it to write docs/reference.md from the documented names, their signatures and docstrings."""

import inspect
import pkgutil
import re
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from manual import pages

import tokenloom
from tokenloom import media

PAGE = pages.ROOT / "docs" / "reference.md"

INTRODUCTION = """\
# Python reference

<!-- Written by tests/manual/reference.py. Change the code, and run that again. -->

Every public name, after `import tokenloom as tl` and `from tokenloom import media`. Each links to
the page that explains its options and its result. The [command line](command-line.md), the
[HTTP routes](service.md#routes) and the [stand-ins](stand-ins.md) in `tokenloom.compat` have pages
of their own.

These names, and the results that the manual describes, are
[kept in every later version](../CONTRIBUTING.md#compatibility). All else is internal.

| Option | Wherever it appears |
|---|---|
| `threads` | How many to use. The default is one for each core. |
| `scheduler` | The address of a [Dask cluster](building.md#a-cluster) to work on |
| `progress` | A function, called as `progress(stage, done, total)` |
| `overwrite` | Replace earlier output, which is otherwise an error |
"""

# A member that is not listed is explained where its class or module is.
HOMES = {
    "agents.md#conversation": ["Conversation"],
    "agents.md#reading-a-reply": ["parse_reply", "ReplyStream"],
    "chat.md": ["encode_chat"],
    "check.md": ["check"],
    "chunking.md": ["chunk", "truncate"],
    "cleaning.md#your-own-steps": ["Corpus.documents"],
    "cleaning.md#what-was-dropped": ["Corpus.cleaned", "Corpus.dropped"],
    "cleaning.md#writing-cleaned-text": ["clean"],
    "corpora.md": ["Corpus"],
    "datasets.md#building": ["build"],
    "datasets.md#counting": ["count"],
    "datasets.md#reading": ["open_dataset", "Dataset"],
    "datasets.md#training-and-building-in-one-call": ["run"],
    "datasets.md#verifying": ["verify"],
    "decoding.md": [
        "Tokenizer.decode",
        "Tokenizer.decode_batch",
        "Tokenizer.decode_bytes",
        "Tokenizer.token_bytes",
    ],
    "decoding.md#streaming": ["Tokenizer.decode_stream"],
    "diff.md": ["diff"],
    "drift.md": ["drift", "profile"],
    "editing.md": ["extend", "prune", "rename"],
    "embeddings.md": ["Encoder"],
    "encoding.md": ["Tokenizer"],
    "encoding.md#healing-a-prompt": ["Tokenizer.heal"],
    "evaluate.md": ["evaluate"],
    "finding.md": ["find"],
    "formats.md": ["load"],
    "formats.md#converting": ["convert"],
    "formats.md#the-fingerprint": ["Tokenizer.fingerprint"],
    "formats.md#the-saved-folder": ["Tokenizer.save"],
    "limits.md": ["TokenloomError"],
    "loading.md": ["batches", "Dataset.windows"],
    "media.md": ["media"],
    "model-inputs.md": ["Tokenizer.__call__"],
    "registry.md#python": ["Registry"],
    "report.md": ["report"],
    "resize.md": ["resize"],
    "revising.md#removing": ["remove"],
    "training.md": ["train"],
    "training.md#several-sizes": ["compare_sizes"],
    "training.md#what-is-recorded": ["Tokenizer.provenance"],
    "tuning.md": ["tune"],
}
# Constructors set these, so they have no docstring.
ATTRIBUTES = {
    "Dataset.manifest": "Its manifest, with the fields as attributes.",
    "Dataset.path": "The folder or URL.",
}
# Their constructors are internal.
MADE_BY_FUNCTIONS = {"Dataset", "Tokenizer"}


def names():
    """What is exported, and those members of its classes that the manual's pages show."""
    exported = [*tokenloom.__all__, *(f"media.{name}" for name in media.__all__)]
    members = {
        f"{name}.{member}"
        for name in exported
        if inspect.isclass(value := _value(name)) and not issubclass(value, Exception)
        for member in dir(value)
        if member == "__call__" or not member.startswith("_")
    }
    return sorted({*exported, *ATTRIBUTES, *filter(is_explained, members)})


def is_explained(name):
    """Whether the page that the name links to has it in an example or in a span of code."""
    page = PAGE.with_name(home(name).partition("#")[0])
    owner, _, word = name.rpartition(".")
    code = [*pages.code_spans(page), *(block.text for block in pages.blocks(page))]
    # A member stands after a dot or opens a span. Elsewhere the word is an argument or prose.
    pattern = rf"(^|\.){word}\b(?!=)" if owner else rf"\b{word}\b"
    return word == "__call__" or any(re.search(pattern, each) for each in code)


def home(name):
    places = {listed: place for place, all_listed in HOMES.items() for listed in all_listed}
    return places.get(name) or places[name.partition(".")[0]]


def summary(name):
    if name in ATTRIBUTES:
        return ATTRIBUTES[name]
    return " ".join((inspect.getdoc(_value(name)) or "").partition("\n\n")[0].split())


def text():
    sections = {"Functions": []}
    for name in names():
        owner = name.partition(".")[0]
        is_function = inspect.isfunction(_value(owner))
        sections.setdefault("Functions" if is_function else f"`{owner}`", []).append(_row(name))
    header = "| Name | Arguments | In brief |\n|---|---|---|\n"
    tables = (f"\n## {title}\n\n{header}{''.join(rows)}" for title, rows in sections.items())
    return INTRODUCTION + "".join(tables)


def _value(name):
    return pkgutil.resolve_name(f"tokenloom.{name}")


def _row(name):
    cells = (f"[`{name}`]({home(name)})", _arguments(name), summary(name))
    return "| {} |\n".format(" | ".join(cell.replace("|", r"\|") for cell in cells))


def _arguments(name):
    if name in ATTRIBUTES or name in MADE_BY_FUNCTIONS or not callable(value := _value(name)):
        return ""
    if inspect.isclass(value) and issubclass(value, Exception):
        return ""
    signature = inspect.signature(value)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return f"`{inspect.Signature(bare)}`"


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
