"""`check`: whether a tokenizer, a model and a dataset belong together."""

import os
from collections.abc import Iterator

from tokenloom.audit.check import matching
from tokenloom.audit.check.coverage import byte_findings
from tokenloom.audit.check.datasets import dataset_findings
from tokenloom.audit.check.files import Files, absent_token_findings, leftover_findings, read_files
from tokenloom.audit.check.model import Model, read_model
from tokenloom.audit.check.rebuilding import rebuilding_findings
from tokenloom.audit.check.results import Check, Finding, Outcome, Unchecked
from tokenloom.audit.check.template import template_findings
from tokenloom.datasets.manifest import read_manifest
from tokenloom.engine.tokenizer import Tokenizer
from tokenloom.errors import InputError
from tokenloom.formats.locating import locate
from tokenloom.formats.remote import local_copy
from tokenloom.registry.loading import load, load_files
from tokenloom.registry.locations import is_registered
from tokenloom.storage import Folder

_MODEL_CHECKS = ("fingerprint", "rows", "special_tokens", "context_length")
_FILE_CHECKS = ("padding_truncation", "rebuild")
_CHECKS = (*_MODEL_CHECKS, "dataset", "template", "bytes", *_FILE_CHECKS)


def check(
    tokenizer: Tokenizer | str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    dataset: str | os.PathLike[str] | None = None,
    revision: str | None = None,
    model_revision: str | None = None,
) -> Check:
    """List what is wrong with a tokenizer, alone and against a model and a dataset.

    `tokenizer` is a Tokenizer or, so that its files are checked too, anything that `load` takes.
    `model` is a folder or a hub id, whose weights are not read. The result is true when there is
    no error. docs/check.md defines the checks.
    """
    if model is None and model_revision is not None:
        raise InputError("model_revision (--model-revision) needs a model. Name one.")
    tok, files = _open(tokenizer, revision)
    facts = None if model is None else read_model(model, model_revision)
    outcomes = [*_against_model(tok, facts), *_in_files(tok, files, facts)]
    if dataset is None:
        outcomes.append(Unchecked("dataset", "No dataset was given."))
    else:
        outcomes += dataset_findings(tok, read_manifest(Folder(dataset)), facts)
    if tok.spec.chat_template is None:
        outcomes.append(Unchecked("template", "The tokenizer has no chat template."))
    else:
        outcomes += template_findings(tok, tok.spec.chat_template)
    outcomes += byte_findings(tok.spec)
    outcomes.sort(key=lambda outcome: _CHECKS.index(outcome.check))
    findings = [outcome for outcome in outcomes if isinstance(outcome, Finding)]
    findings.sort(key=lambda finding: finding.severity != "error")
    return Check(
        ok=all(finding.severity != "error" for finding in findings),
        fingerprint=tok.fingerprint,
        findings=tuple(findings),
        passed=tuple(name for name in _CHECKS if all(o.check != name for o in outcomes)),
        unchecked=tuple(outcome for outcome in outcomes if isinstance(outcome, Unchecked)),
    )


def _open(
    source: Tokenizer | str | os.PathLike[str], revision: str | None
) -> tuple[Tokenizer, Files | None]:
    if isinstance(source, Tokenizer):
        if revision is not None:
            raise InputError("The tokenizer is already loaded. Leave revision out.")
        return source, None
    if is_registered(source):
        return load(source, revision=revision), None
    if isinstance(source, str) and "://" in source and not source.startswith("http"):
        with local_copy(source) as path:
            return _open(path, revision)
    sources = locate(source, revision)
    return load_files(sources), read_files(sources)


def _against_model(tok: Tokenizer, model: Model | None) -> Iterator[Outcome]:
    if model is None:
        yield from (Unchecked(name, "No model was given.") for name in _MODEL_CHECKS)
        return
    yield from matching.row_findings(tok, model)
    yield from matching.role_findings(tok, model)
    yield from matching.context_findings(tok, model)
    yield from matching.identity_findings(tok, model)


def _in_files(tok: Tokenizer, files: Files | None, model: Model | None) -> Iterator[Outcome]:
    if files is None and model and model.sources and matching.is_own(tok, model):
        files = read_files(model.sources)
    if files is None:
        reason = "The tokenizer was not given as files. Name its folder or hub id."
        yield from (Unchecked(name, reason) for name in _FILE_CHECKS)
        return
    yield from absent_token_findings(tok, files)
    yield from leftover_findings(files)
    if files.is_tokenizer_json:
        config = files.model_config or (model.config if model else {})
        yield from rebuilding_findings(tok.spec, files, config)
    else:
        yield Unchecked("rebuild", "There is no tokenizer.json whose pipeline could be set aside.")
