"""The few things in a report that matter, each with the command that acts on it.

Each rule gives at most one finding, on the tokenizer that fares worst by it. A finding's first
sentence stands alone as its headline.
"""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from tokenloom.audit.figures import percent
from tokenloom.audit.report.findings import commands, costs, harms, phrases
from tokenloom.audit.report.findings.rules import Rule
from tokenloom.audit.report.findings.trials import Trials
from tokenloom.audit.report.results import Finding, Measurements, TokenizerReport
from tokenloom.audit.report.suspects import ENOUGH_DOCUMENTS

_Report = TypeVar("_Report", bound=Measurements)
_MOST_FINDINGS = 6
_SEVERITIES = ("problem", "warning", "note")
# Within a severity, findings keep this order.
RULES = (
    harms.UNKNOWN_TEXT,
    harms.LOST_INDENTATION,
    harms.PERSONAL_DATA,
    harms.SUSPICIOUS_TOKENS,
    costs.DEAR_TEXT,
    costs.UNFAIR_COST,
    costs.BYTE_FALLBACK,
    costs.SPLIT_TERMS,
    costs.DEAR_INDENTATION,
    harms.REWRITTEN_TEXT,
    costs.LONG_DOCUMENTS,
    costs.SPLIT_WORDS,
    costs.UNUSED_TOKENS,
)


def advised(report: _Report, trials: Sequence[Trials]) -> _Report:
    """With each tokenizer's suspicious tokens, and a remedy for each finding."""
    toks = [
        replace(tok, suspicious=own.screening.result(), remedies={})
        for tok, own in zip(report.tokenizers, trials, strict=True)
    ]
    report = replace(report, tokenizers=tuple(toks))
    trials_by_name = {tok.name: own for tok, own in zip(toks, trials, strict=True)}
    for rule, tok, _ in _faults(report):
        tok.remedies[rule.kind] = rule.remedy(trials_by_name[tok.name], tok)
    return report


def findings(report: Measurements) -> list[Finding]:
    """The gravest first. There is always one, if only to say that nothing is wrong."""
    found = []
    for rule, tok, finding in _faults(report):
        remedy = tok.remedies[rule.kind]
        sentence = f"{finding.sentence} {commands.advice(report, tok, remedy)}"
        command = commands.command(report, tok, remedy)
        found.append(replace(finding, sentence=sentence, command=command))
    sentence = "Nothing here calls for a change. The report found no loss and no undue cost."
    if report.documents < ENOUGH_DOCUMENTS:
        sentence = (
            "The report found no loss and no undue cost. With so few documents it cannot tell "
            "which tokens one repeated passage has bought: --split cuts a text file into more."
        )
    return [*(found or [Finding("note", sentence)]), *_comparison(report)]


def _faults(report: Measurements) -> list[tuple[Rule, TokenizerReport, Finding]]:
    """Those that are shown, each with its finding as yet without advice."""
    found = []
    for rule in RULES:
        bad = sorted(filter(rule.badness, report.tokenizers), key=rule.badness, reverse=True)
        if not bad:
            continue
        severity, sentence = rule.describe(report, bad[0], phrases.name(report, bad[0]))
        if others := [
            phrases.name(report, tok) + (f" ({rule.figure(tok)})" if rule.figure else "")
            for tok in bad[1:]
        ]:
            sentence += f" Also affected: {phrases.listed(others)}."
        found.append((rule, bad[0], Finding(severity, sentence, kind=rule.kind)))
    found.sort(key=lambda fault: _SEVERITIES.index(fault[2].severity))
    return found[: _MOST_FINDINGS - (len(report.tokenizers) > 1)]


def _comparison(report: Measurements) -> Iterator[Finding]:
    if len(report.tokenizers) < 2:
        return
    best, *_, worst = sorted(report.tokenizers, key=lambda tok: tok.overall.tokens)
    cheap, dear = phrases.name(report, best), phrases.name(report, worst)
    saving = percent(1 - best.overall.tokens / max(worst.overall.tokens, 1))
    altered = best.overall.loss.altered_share or 0
    if best.overall.tokens == worst.overall.tokens:
        sentence = f"{cheap} and {dear} take the same number of tokens"
    elif altered > (worst.overall.loss.altered_share or 0):
        sentence = (
            f"{cheap} takes the fewest tokens, but keeps less of the text. It needs {saving} fewer "
            f"than {dear}, and alters {percent(altered)} of the sampled passages"
        )
    else:
        sentence = f"{cheap} takes the fewest tokens. It needs {saving} fewer than {dear}"
    command = commands.diff(report, worst, best)
    advice = " See what a switch would change:" if command else ""
    yield Finding("note", f"{sentence}.{advice}", command, "fewest-tokens")
