"""The parts of the findings' sentences."""

from collections.abc import Sequence

from tokenloom.audit.figures import counted
from tokenloom.audit.page.languages import language_name
from tokenloom.audit.report.results import Measurements, TokenizerReport

_LONGEST_QUOTE = 40


def name(report: Measurements, tok: TokenizerReport) -> str:
    """The last part of a path or hub id, if that tells the report's tokenizers apart."""
    short = {_last_part(each.name) for each in report.tokenizers} - {"", ".", ".."}
    return _last_part(tok.name) if len(short) == len(report.tokenizers) else tok.name


def groups(report: Measurements, count: int, adjective: str = "") -> str:
    return counted(count, adjective + ("script" if report.languages_are_scripts else "language"))


def quote(text: str) -> str:
    """Text from the corpus. The page finds these marks, and keeps its direction from spreading."""
    return f"“{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 1] + '…'}”"


def language(report: Measurements, label: str) -> str:
    """Or script, where the report has those instead."""
    known = not report.languages_are_scripts and language_name(label)
    return f"{known} ({label})" if known else quote(label)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _last_part(path: str) -> str:
    return path.removesuffix("/tokenizer.json").rstrip("/").rpartition("/")[2]
