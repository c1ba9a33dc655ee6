"""The commands that findings end in, quoted for a POSIX shell. None replaces a file."""

import re
import shlex
from collections.abc import Iterable

from tokenloom.audit.report.findings import phrases
from tokenloom.audit.report.results import Measurements, Remedy, TokenizerReport

_STAND_IN = "TRAINING_TEXT"


def advice(report: Measurements, tok: TokenizerReport, remedy: Remedy) -> str:
    if not remedy.verb:
        return remedy.advice
    if _may_name_corpus(tok, remedy):
        is_piped = remedy.corpus and "-" in report.corpus
        return f"{remedy.advice}{'. Pipe the same text in again' if is_piped else ''}:"
    if tok.held_out:
        return (
            f"{remedy.advice}. This is not the corpus that it learned from, and may hold your "
            f"test set, so for {_STAND_IN} give other text of the same kind:"
        )
    return f"{remedy.advice}. For {_STAND_IN}, give the text of these records alone:"


def command(report: Measurements, tok: TokenizerReport, remedy: Remedy) -> str | None:
    if not remedy.verb:
        return None
    named = _may_name_corpus(tok, remedy)
    paths = _paths(report) if named else [_STAND_IN]
    words: list[str] = [remedy.verb]
    if remedy.corpus:
        words += paths + (list(report.corpus_options) if named or not tok.modalities else [])
    if remedy.verb != "train":
        words += _tokenizer(report, tok)
    if remedy.corpus == "parallel":
        words += each("--parallel", paths)
    # Chunks are not redirected: the file could be the corpus, or one that its glob matches.
    if remedy.out:
        stem = re.sub(r"[^\w.]+", "-", phrases.name(report, tok))[-40:].strip("-.") or "tokenizer"
        words += ["-o", remedy.out if remedy.verb == "train" else f"{stem}-{remedy.out}"]
    return _command(*words, *remedy.options)


def each(option: str, values: Iterable[object]) -> tuple[str, ...]:
    return tuple(word for value in values for word in (option, str(value)))


def diff(report: Measurements, old: TokenizerReport, new: TokenizerReport) -> str | None:
    """None for rank files that need options to load, which `diff` does not take."""
    options = dict(report.tokenizer_options)
    revision = options.pop("--revision", None)
    if options:
        return None
    revisions = ["--revision-a", revision, "--revision-b", revision] if revision else []
    names = _positional(old.name), _positional(new.name)
    return _command("diff", *names, *_corpus(report), *revisions)


def _command(*words: object) -> str:
    return shlex.join(["tokenloom", *map(str, words)])


def _corpus(report: Measurements) -> list[str]:
    return [*_paths(report), *report.corpus_options]


def _tokenizer(report: Measurements, tok: TokenizerReport) -> list[str]:
    return ["-t", tok.name, *(word for option in report.tokenizer_options for word in option)]


def _paths(report: Measurements) -> list[str]:
    return [_positional(path) for path in report.corpus] or ["CORPUS"]


def _positional(path: str) -> str:
    return f"./{path}" if path.startswith("-") and path != "-" else path


def _may_name_corpus(tok: TokenizerReport, remedy: Remedy) -> bool:
    if remedy.corpus in (None, "read"):
        return True
    return not tok.held_out and (remedy.verb == "prune" or not tok.modalities)
