"""`check`: finds a tokenizer, a model and a dataset by their names, and has them audited."""

import os

from tokenloom.datasets import Dataset
from tokenloom.datasets.manifest import read_manifest
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.io import Location
from tokenloom.models.check import run_checks
from tokenloom.models.check.files import Files, read_files
from tokenloom.models.check.model import OwnTokenizer, model_of
from tokenloom.models.check.results import Check, Unchecked, UnderTrained
from tokenloom.models.check.target import TARGETS, Target
from tokenloom.models.check.under_trained import under_trained
from tokenloom.models.checkpoints import Checkpoint, open_checkpoint
from tokenloom.registry.loading import load
from tokenloom.registry.locations import is_registered
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.formats.locating import NoTokenizerError
from tokenloom.tokenizer.loading import find_files, load_files


def check(
    tokenizer: Tokenizer | str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    dataset: Dataset | str | os.PathLike[str] | None = None,
    target: Target | None = None,
    weights: bool = True,
    revision: str | None = None,
    model_revision: str | None = None,
) -> Check:
    """List what is wrong with a tokenizer, alone and against a model and a dataset.

    `tokenizer` is a Tokenizer or, so that its files are checked too, anything that `load` takes.
    `model` is a folder or a hub id. Only its embedding is read, to list under-trained
    tokens, and with `weights=False` nothing. `target` is an engine that must give the same ids.
    The result is true when there is no error. docs/check.md defines the checks.
    """
    if model is None and model_revision is not None:
        raise InputError("model_revision (--model-revision) needs a model. Name one.")
    if target is not None and target not in TARGETS:
        raise InputError(f"{target!r:.80} is not a target. Choose {', '.join(TARGETS)}.")
    tok, files = _open(tokenizer, revision)
    facts = None
    rare: tuple[UnderTrained, ...] | Unchecked = ()
    if model is not None:
        checkpoint = open_checkpoint(model, revision=model_revision)
        facts = model_of(checkpoint, own := _own_tokenizer(checkpoint))
        if weights:
            rare = under_trained(own.tok or tok, checkpoint)
    if isinstance(dataset, Dataset):
        dataset = dataset.path
    manifest = None if dataset is None else read_manifest(Location(dataset))
    return run_checks(tok, files, facts, manifest, target, rare)


def _open(
    source: Tokenizer | str | os.PathLike[str], revision: str | None
) -> tuple[Tokenizer, Files | None]:
    if isinstance(source, Tokenizer):
        if revision is not None:
            raise InputError("The tokenizer is already loaded. Leave revision out.")
        return source, None
    if is_registered(source):
        return load(source, revision=revision), None
    with find_files(source, revision) as sources:
        return load_files(sources), read_files(sources)


def _own_tokenizer(checkpoint: Checkpoint) -> OwnTokenizer:
    try:
        sources = checkpoint.files.tokenizer_files()
        return OwnTokenizer(load_files(sources), sources)
    except NoTokenizerError as reason:
        absent = f"{checkpoint.name} holds no tokenizer to compare with."
        return OwnTokenizer(
            why_none=absent if checkpoint.files.repository else f"{absent} {reason}"
        )
    except UnsupportedError as reason:
        return OwnTokenizer(why_none=f"The model's tokenizer cannot be read: {reason}")
