"""The few things in a report that matter, each with the command that acts on it.

Each rule gives at most one finding, on the tokenizer that fares worst by it. Text from the corpus
stands between “ and ”, which lets the page keep its direction from spreading.
"""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from tokenloom.audit.figures import counted, percent, times, whole
from tokenloom.audit.report import remedies
from tokenloom.audit.report.results import (
    OTHERS,
    UNLABELLED,
    Finding,
    Group,
    Report,
    TokenizerReport,
    Word,
)

_MOST_FINDINGS = 6
_SEVERITIES = ("problem", "warning", "note")
# docs/report.md lists these thresholds.
_SERIOUS_LOSS = 0.001
_UNFAIR_RATIO = 2.0
_MANY_BYTE_TOKENS = 0.25
_MANY_TOO_LONG = 0.01
_DEAR_INDENT = 2.0
_MOSTLY_UNUSED = 0.5
# In less text than this, a token is unused by chance.
_TOKENS_PER_ENTRY = 20
_FREQUENT_WORD = 5
_MOST_TERMS = 5


def findings(report: Report) -> list[Finding]:
    """The gravest first. There is always one, if only to say that nothing is wrong."""
    if not report.bytes:
        return [Finding("warning", "The corpus holds no text, so there is nothing to measure.")]
    found = [finding for rule in _RULES for finding in rule(report)]
    if not found:
        sentence = "Nothing here calls for a change: the report found no loss and no undue cost."
        found = [Finding("note", sentence)]
    found.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
    comparison = list(_comparison(report))
    return found[: _MOST_FINDINGS - len(comparison)] + comparison


def _unknown_text(report: Report) -> Iterator[Finding]:
    def gaps(group: Group) -> int:
        return group.loss.unknown_tokens + group.loss.dropped_bytes

    for tok, others in _worst(report, lambda tok: gaps(tok.overall)):
        loss, parts = tok.overall.loss, []
        if loss.unknown_tokens:
            share = percent(loss.unknown_share)
            parts.append(f"gives {counted(loss.unknown_tokens, 'unknown token')} ({share} of all)")
        if loss.dropped_bytes:
            parts.append(f"drops {counted(loss.dropped_bytes, 'byte')} that it has no token for")
        sentence = f"{tok.name} loses text: it {' and '.join(parts)}."
        hit = [group for group in _named(tok.languages) if gaps(group)]
        worst = max(hit, key=lambda group: group.loss.lost_share or 0, default=None)
        if worst and worst.loss.lost_share and len(tok.languages) > 1:
            share = percent(worst.loss.lost_share)
            sentence += f" In {_quote(worst.name)}, {share} of the characters do not come back."
        shares = [gaps(group) / max(group.tokens, 1) for group in (tok.overall, *hit)]
        yield Finding(
            "problem" if max(shares) >= _SERIOUS_LOSS else "warning",
            f"{sentence}{_also(others, 'Text is also lost by')} Add tokens for what is missing:",
            remedies.extend(report, tok),
        )


def _rewritten_text(report: Report) -> Iterator[Finding]:
    def rewritten(tok: TokenizerReport) -> float:
        loss = tok.overall.loss
        return 0 if loss.unknown_tokens or loss.dropped_bytes else loss.altered_share or 0

    for tok, others in _worst(report, rewritten):
        lost = tok.overall.loss.lost_share
        how = f"{percent(lost)} of the characters change" if lost else "the spacing changes"
        yield Finding(
            "warning" if lost else "note",
            f"{tok.name} rewrites text: {percent(rewritten(tok))} of the sampled passages decode "
            f"to something else, as {how}.{_also(others, 'Text is also rewritten by')} "
            "If you need the exact text back, train a lossless vocabulary:",
            remedies.train(report, tok, "lossless"),
        )


def _personal_entries(report: Report) -> Iterator[Finding]:
    for tok, others in _worst(report, lambda tok: len(tok.vocabulary.personal)):
        entries = tok.vocabulary.personal
        kinds = _listed(sorted({entry.kind for entry in entries if entry.kind}))
        # The entries stay out of the sentence, which ends up in logs.
        yield Finding(
            "warning",
            f"{tok.name} has {counted(len(entries), 'token')} that may be personal data or "
            f"secrets ({kinds}).{_also(others, 'There are also some in')} "
            "If they are real, train again on redacted text:",
            remedies.train(report, tok, "redacted", "--redact", "all"),
        )


def _unfair_languages(report: Report) -> Iterator[Finding]:
    def ratios(tok: TokenizerReport) -> list[float]:
        parity = tok.parity
        return (
            [x.ratio for x in parity.languages if x.language != parity.reference] if parity else []
        )

    def unfairness(tok: TokenizerReport) -> float:
        return statistics.mean(ratios(tok)) if max(ratios(tok), default=0) >= _UNFAIR_RATIO else 0

    for tok, others in _worst(report, unfairness):
        assert tok.parity
        dearest = tok.parity.languages[0]
        sentence = (
            f"With {tok.name}, the same text takes {times(dearest.ratio)} as many tokens in "
            f"{_quote(dearest.language)} as in {_quote(tok.parity.reference)}"
        )
        if len(ratios(tok)) > 2:
            sentence += f", and {times(statistics.median(ratios(tok)))} in the median language"
        if others:
            peaks = [f"{times(max(ratios(other)))} with {other.name}" for other in others]
            sentence += f". The worst case is {_listed(peaks)}"
        yield Finding(
            "warning",
            f"{sentence}. Train a vocabulary that evens out the cost:",
            remedies.train_fairly(report, tok),
        )


def _spelled_in_bytes(report: Report) -> Iterator[Finding]:
    def spelled(tok: TokenizerReport) -> list[Group]:
        groups = _named(tok.languages)
        return [group for group in groups if (group.loss.byte_share or 0) >= _MANY_BYTE_TOKENS]

    for tok, others in _worst(report, lambda tok: sum(g.loss.byte_tokens for g in spelled(tok))):
        worst = max(spelled(tok), key=lambda group: group.loss.byte_tokens)
        noun = "script" if report.languages_are_scripts else "language"
        rest = len(spelled(tok)) - 1
        yield Finding(
            "warning",
            f"{tok.name} falls back on bytes for {_quote(worst.name)}, where "
            f"{percent(worst.loss.byte_share)} of the tokens hold only part of a character"
            + (f", and for {counted(rest, f'other {noun}')}." if rest else ".")
            + f"{_also(others, 'There is also much fallback with')} Add tokens for this text:",
            remedies.extend(report, tok),
        )


def _long_documents(report: Report) -> Iterator[Finding]:
    def share(tok: TokenizerReport) -> float:
        over = tok.overall.lengths.over_context_share or 0
        return over if over >= _MANY_TOO_LONG else 0

    for tok, others in _worst(report, share):
        yield Finding(
            "warning",
            f"With {tok.name}, a context of {whole(tok.context)} tokens is too short for "
            f"{percent(share(tok))} of the documents; the longest has "
            f"{whole(tok.overall.lengths.longest)}.{_also(others, 'Some also overflow with')} "
            "Cut them to fit:",
            remedies.chunk(report, tok),
        )


def _indentation(report: Report) -> Iterator[Finding]:
    for tok, others in _worst(report, lambda t: bool(t.code and not t.code.keeps_indentation)):
        yield Finding(
            "problem",
            f"{tok.name} does not keep the indentation of code."
            f"{_also(others, 'It is also lost by')} Train a vocabulary that does:",
            remedies.train(report, tok, "lossless"),
        )
        return

    def cost(tok: TokenizerReport) -> float:
        tokens = (tok.code and tok.code.tokens_per_indent) or 0
        return tokens if tokens >= _DEAR_INDENT else 0

    for tok, _ in _worst(report, cost):
        assert tok.code
        yield Finding(
            "note",
            f"{tok.name} spends {percent(tok.code.indent_token_share)} of its tokens for code on "
            f"indentation, {cost(tok):.1f} for each indent. Add tokens for this text:",
            remedies.extend(report, tok),
        )


def _split_terms(report: Report) -> Iterator[Finding]:
    for tok, _ in _worst(report, lambda tok: 1 - tok.glossary.coverage if tok.glossary else 0):
        assert tok.glossary
        terms = [term for term in tok.glossary.terms if term.tokens > 1 or not term.intact]
        # `extend` refuses a term that the tokenizer cuts, as most do at a space or a digit.
        plain = [term.text for term in terms if term.text.isalpha()][:_MOST_TERMS]
        sentence = f"{tok.name} has one token for {percent(tok.glossary.coverage)} of the glossary"
        if terms:
            sentence += f"; {_quote(terms[0].text)} takes {terms[0].tokens}"
        remedy = "Add the dearest single words:" if plain else "Add tokens for this text:"
        command = remedies.add_terms(tok, plain) if plain else remedies.extend(report, tok)
        yield Finding("warning", f"{sentence}. {remedy}", command)


def _split_words(report: Report) -> Iterator[Finding]:
    def words(tok: TokenizerReport) -> list[Word]:
        worst = tok.overall.words.worst
        return [w for w in worst if w.extendable and w.count >= _FREQUENT_WORD][:_MOST_TERMS]

    for tok, _ in _worst(report, lambda tok: sum(w.count * (w.tokens - 1) for w in words(tok))):
        worst = words(tok)[0]
        yield Finding(
            "note",
            f"{tok.name} splits frequent words: {_quote(worst.text)} takes {worst.tokens} tokens, "
            f"and the sample has it {whole(worst.count)} times. Make the worst one token each:",
            remedies.add_terms(tok, [word.text for word in words(tok)]),
        )


def _unused_entries(report: Report) -> Iterator[Finding]:
    def share(tok: TokenizerReport) -> float:
        unused = tok.vocabulary.unused / tok.vocabulary.size
        enough_text = tok.overall.tokens >= _TOKENS_PER_ENTRY * tok.vocabulary.size
        return unused if enough_text and unused >= _MOSTLY_UNUSED else 0

    for tok, _ in _worst(report, share):
        yield Finding(
            "note",
            f"This corpus never uses {percent(share(tok))} of the {whole(tok.vocabulary.size)} "
            f"tokens of {tok.name}. If it is typical of your text, shrink the vocabulary:",
            remedies.prune(report, tok),
        )


def _comparison(report: Report) -> Iterator[Finding]:
    if len(report.tokenizers) < 2:
        return
    best, *_, worst = sorted(report.tokenizers, key=lambda tok: tok.overall.tokens)
    if best.overall.tokens == worst.overall.tokens:
        sentence = f"{best.name} and {worst.name} take the same number of tokens"
    else:
        saving = percent(1 - best.overall.tokens / worst.overall.tokens)
        sentence = f"{best.name} takes the fewest tokens, {saving} fewer than {worst.name}"
    if (lost := best.overall.loss.lost_share or 0) > (worst.overall.loss.lost_share or 0):
        sentence += f", but {best.name} loses or changes {percent(lost)} of the characters"
    yield Finding(
        "note",
        f"{sentence}. See what a switch would change:",
        remedies.diff(report, worst, best),
    )


_RULES = (
    _unknown_text,
    _personal_entries,
    _unfair_languages,
    _spelled_in_bytes,
    _split_terms,
    _indentation,
    _long_documents,
    _rewritten_text,
    _split_words,
    _unused_entries,
)


def _worst(
    report: Report, badness: Callable[[TokenizerReport], float]
) -> Iterator[tuple[TokenizerReport, list[TokenizerReport]]]:
    """The worst tokenizer with the others that are bad at all, or nothing if none is."""
    if bad := sorted(filter(badness, report.tokenizers), key=badness, reverse=True):
        yield bad[0], bad[1:]


def _named(groups: Iterable[Group]) -> list[Group]:
    return [group for group in groups if group.name not in (UNLABELLED, OTHERS)]


def _quote(text: str) -> str:
    return f"“{text if len(text) <= 40 else text[:39] + '…'}”"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _also(others: Sequence[TokenizerReport], opening: str) -> str:
    return f" {opening} {_listed([tok.name for tok in others])}." if others else ""
