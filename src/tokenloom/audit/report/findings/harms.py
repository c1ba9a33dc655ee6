"""Rules for text that is lost or changed, and for tokens that should not be in a vocabulary."""

from tokenloom.audit.figures import counted, percent, whole
from tokenloom.audit.report.census import HOLDERS
from tokenloom.audit.report.findings import phrases, remedies
from tokenloom.audit.report.findings.phrases import listed, quote
from tokenloom.audit.report.findings.rules import Rule, Verdict, labelled
from tokenloom.audit.report.origin import WITHHELD
from tokenloom.audit.report.results import Group, Measurements, Severity, Suspect, TokenizerReport
from tokenloom.audit.report.sampling import PASSAGE

_SERIOUS_LOSS = 0.001
_LONGEST_CHARACTER = 4
_NAMED_SUSPECTS = 3
_ODD_LENGTH = 16
# Of all tokens in the corpus.
_SERIOUS_USE = 0.01


def _unknown_text(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    loss, parts = tok.overall.loss, []
    if loss.unknown_tokens:
        share = percent(loss.unknown_share)
        parts.append(f"gives {counted(loss.unknown_tokens, 'unknown token')} ({share} of all)")
    if loss.dropped_bytes:
        parts.append(f"drops {counted(loss.dropped_bytes, 'byte')} that it has no token for")
    sentence = f"{name} loses text. It {listed(parts)}."
    hit = [group for group in labelled(tok.languages) if _gaps(group)]
    worst = max(hit, key=_lost, default=None)
    if worst and _lost(worst) and len(tok.languages) > 1:
        language, share = phrases.language(report, worst.name), percent(_lost(worst))
        sentence += f" In {language}, {share} of the characters do not come back"
        rest = sum(_lost(group) > 0.5 for group in hit if group is not worst)
        more = phrases.groups(report, rest, "other ")
        sentence += f"; over half are lost in {more}." if rest else "."
    shares = [_gaps(group) / max(group.tokens, 1) for group in (tok.overall, *hit)]
    return "problem" if max(shares) >= _SERIOUS_LOSS else "warning", sentence


def _witness(tok: TokenizerReport) -> Group | None:
    """The group with the fewest gaps, of those with more altered passages than gaps explain."""
    groups = [
        group
        for group in (tok.overall, *labelled(tok.languages))
        if (group.loss.altered_share or 0) * _least_passages(group) > 2 * _gaps(group)
    ]
    return min(groups, key=lambda group: _gaps(group) / max(group.bytes, 1), default=None)


def _rewritten_share(tok: TokenizerReport) -> float:
    # Lost indentation is a finding already, with the same remedy.
    return (tok.overall.loss.altered_share or 0) if _witness(tok) and _keeps_indents(tok) else 0


def _rewritten_text(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    group = _witness(tok)
    assert group
    lost = _lost(group)
    how = f"and {percent(lost)} of their characters" if lost else "in spacing or Unicode form alone"
    changes = f"Decoding changes {percent(tok.overall.loss.altered_share)} of the sampled passages"
    if group is not tok.overall:
        language = phrases.language(report, group.name)
        changes += f". In {language} it changes {percent(group.loss.altered_share)}"
    severity: Severity = "warning" if lost >= _SERIOUS_LOSS else "note"
    return severity, f"{name} rewrites text. {changes}, {how}."


def _lost_indentation(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    return "problem", f"{name} loses the indentation of code."


def _personal_data(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    entries = tok.vocabulary.personal
    kinds = listed(sorted({entry.kind for entry in entries if entry.kind}))
    return "warning", (
        f"{name} may hold personal data or secrets. A scan for them flags "
        f"{counted(len(entries), 'token')} ({kinds})."
    )


def _suspicious_tokens(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    found = tok.suspicious
    named = [_suspicion(suspect) for suspect in found.tokens[:_NAMED_SUSPECTS]]
    # Every published vocabulary has a few odd entries, and every book has its own names.
    is_grave = found.uses >= _SERIOUS_USE * max(tok.overall.tokens, 1) or any(
        each.reason == "private"
        or each.text == WITHHELD
        or (found.learned and each.documents < HOLDERS and len(each.text) > _ODD_LENGTH)
        for each in found.tokens
    )
    return "warning" if is_grave else "note", (
        f"{name} has {counted(found.count, 'suspicious token')}. A model learns little about such "
        f"tokens, and they can give the training text away: {'; '.join(named)}."
    )


def _suspicion(suspect: Suspect) -> str:
    if suspect.reason == "private":
        return f"id {suspect.id} is part of a private value, {suspect.text}"
    seen = "never occurs"
    if suspect.count:
        seen = f"occurs {counted(suspect.count, 'time')}"
    if 0 < suspect.documents < HOLDERS:
        seen += f" in {counted(suspect.documents, 'distinct document')}"
    return f"{quote(suspect.text)} {'is very long and ' * (suspect.reason == 'long')}{seen}"


def _gaps(group: Group) -> int:
    return group.loss.unknown_tokens + group.loss.dropped_bytes


def _lost(group: Group) -> float:
    return group.loss.lost_share or 0


def _least_passages(group: Group) -> float:
    return max(group.documents, group.bytes / (_LONGEST_CHARACTER * PASSAGE))


def _keeps_indents(tok: TokenizerReport) -> bool:
    return not tok.code or tok.code.keeps_indentation


UNKNOWN_TEXT = Rule(
    "unknown-text", lambda tok: _gaps(tok.overall), _unknown_text, remedies.for_unknown_text
)
REWRITTEN_TEXT = Rule(
    "rewritten-text", _rewritten_share, _rewritten_text, remedies.for_rewritten_text
)
LOST_INDENTATION = Rule(
    "lost-indentation",
    lambda tok: not _keeps_indents(tok),
    _lost_indentation,
    remedies.for_rewritten_text,
)
PERSONAL_DATA = Rule(
    "personal-data",
    lambda tok: len(tok.vocabulary.personal),
    _personal_data,
    remedies.for_personal_data,
)
SUSPICIOUS_TOKENS = Rule(
    "suspicious-tokens",
    lambda tok: tok.suspicious.count + tok.suspicious.uses,
    _suspicious_tokens,
    remedies.for_suspicious_tokens,
    lambda tok: whole(tok.suspicious.count),
)
