"""Which files make up a tokenizer: the customary names, and what goes with each.

A warm `load` runs this module, so it must import nothing slow.
"""

import os
from typing import NamedTuple

from tokenloom.errors import InputError

GGUF_MAGIC = b"GGUF"
# The files that can hold a folder's vocabulary, best first.
MAIN_NAMES = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "spm.model",
    "source.spm",
    "vocab.json",
    "encoder.json",
    "vocab.txt",
    "tiktoken.model",
)
# To ask a hub or a store for. On a disk, the last may be one among several of OpenAI's files.
REMOTE_NAMES = (*MAIN_NAMES, "cl100k_base.tiktoken")
CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS_MAP = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
CHAT_TEMPLATE = "chat_template.jinja"
NAMED_TEMPLATES = "additional_chat_templates"
TEMPLATE_ENDING = ".jinja"
MODEL_CONFIG = "config.json"
RECORD = "tokenloom.json"
SETTINGS_NAMES = (CONFIG, SPECIAL_TOKENS_MAP, ADDED_TOKENS, CHAT_TEMPLATE, MODEL_CONFIG)
MARIAN_PARTNERS = ("vocab.json", "target.spm", "target_vocab.json")
MERGES_ENDINGS = ("merges.txt", "vocab.bpe")


class Sources(NamedTuple):
    """The file that holds the vocabulary, and every other file that reading it looks at."""

    main: str
    beside: tuple[str, ...] = ()

    def find(self, name: str) -> str | None:
        path = os.path.join(os.path.dirname(self.main), name)
        return path if path in self.beside else None

    def templates(self) -> dict[str, str]:
        """The file of each chat template, by the template's name."""
        default = self.find(CHAT_TEMPLATE)
        return {
            "default" if path == default else os.path.basename(path)[: -len(TEMPLATE_ENDING)]: path
            for path in self.beside
            if path.endswith(TEMPLATE_ENDING)
        }

    def find_ending(self, ending: str | tuple[str, ...]) -> str | None:
        return next((path for path in self.beside if path.endswith(ending)), None)


class NoTokenizerError(InputError):
    """A folder or a repository is there, but no one tokenizer is in it."""


def sources_at(path: str) -> Sources:
    """Those of a local file or folder."""
    return _with_companions(_main_of_folder(path) if os.path.isdir(path) else path)


def is_gguf(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(len(GGUF_MAGIC)) == GGUF_MAGIC
    except OSError:
        return False


def partner_names(name: str) -> tuple[str, ...]:
    """Where the rest may be: a vocab.json's merges, or Marian's ids and target language."""
    if name in ("source.spm", "target.spm"):
        return MARIAN_PARTNERS
    if name in ("tokenizer.json", "tekken.json") or not name.endswith(".json"):
        return ()
    if name.endswith("vocab.json"):
        return (name.removesuffix("vocab.json") + "merges.txt",)
    return ("vocab.bpe" if name == "encoder.json" else "merges.txt",)


def named_template_files(folder: str | os.PathLike[str]) -> list[str]:
    """Their paths from `folder`."""
    if not os.path.isdir(inner := os.path.join(folder, NAMED_TEMPLATES)):
        return []
    try:
        names = sorted(os.listdir(inner))
    except OSError as error:
        raise InputError(f"{inner}: {error.strerror}. Check its permissions.") from None
    return [
        f"{NAMED_TEMPLATES}/{name}"
        for name in names
        if name.endswith(TEMPLATE_ENDING) and not name.startswith(".")
    ]


def _main_of_folder(folder: str) -> str:
    try:
        found = _vocabulary_names(folder)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Check its permissions.") from None
    if len(found) == 1:
        return os.path.join(folder, found[0])
    if found:
        raise NoTokenizerError(
            f"{folder} holds several tokenizers ({', '.join(found)}). Name one file."
        )
    inner = os.path.join(folder, "tokenizer")
    remedy = f"Try {inner}." if os.path.isdir(inner) else "Name the tokenizer's file itself."
    raise NoTokenizerError(f"{folder} holds none of {', '.join(MAIN_NAMES)}. {remedy}")


def _vocabulary_names(folder: str) -> list[str]:
    """The best standard name in the folder, or else every name that suggests a vocabulary."""
    for name in MAIN_NAMES:
        if os.path.isfile(os.path.join(folder, name)):
            return [name]
    endings = (".model", ".tiktoken", ".gguf", "-vocab.json", "-vocab.txt")
    names = os.listdir(folder or os.curdir)
    return sorted(name for name in names if name.endswith(endings) and not name.startswith("."))


def _with_companions(main: str) -> Sources:
    if is_gguf(main):
        return Sources(main)
    folder, name = os.path.split(main)
    try:
        is_folders_choice = _vocabulary_names(folder) == [name]
    except OSError:
        is_folders_choice = False
    names = list(partner_names(name))
    # Any other file may merely have been dropped beside some other tokenizer's settings.
    if is_folders_choice or name in (*MAIN_NAMES, "target.spm"):
        names += (*SETTINGS_NAMES, *named_template_files(folder))
    if is_folders_choice:
        names.append(RECORD)
    paths = (os.path.join(folder, name) for name in names)
    return Sources(main, tuple(path for path in paths if os.path.isfile(path)))
