"""What a rule consists of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tokenloom.audit.report.findings.trials import Trials
from tokenloom.audit.report.results import (
    OTHERS,
    UNLABELLED,
    Group,
    Measurements,
    Remedy,
    Severity,
    TokenizerReport,
)

Verdict = tuple[Severity, str]


@dataclass(frozen=True)
class Rule:
    kind: str
    # Zero for a tokenizer that does not have the fault.
    badness: Callable[[TokenizerReport], float]
    # It is given the tokenizer's short name too.
    describe: Callable[[Measurements, TokenizerReport, str], Verdict]
    remedy: Callable[[Trials, TokenizerReport], Remedy]
    # To be shown beside the names of the other tokenizers that have it.
    figure: Callable[[TokenizerReport], str] | None = None


def labelled(groups: Iterable[Group]) -> list[Group]:
    return [group for group in groups if group.name not in (UNLABELLED, OTHERS)]
