"""The few things in a report that matter, each with the command that acts on it.

Each rule gives at most one finding, on the tokenizer that fares worst by it. A finding's first
sentence stands alone as its headline.
"""

import statistics
from collections.abc import Callable, Iterable, Iterator

from tokenloom.audit.figures import counted, percent, times, whole
from tokenloom.audit.report import phrases, remedies
from tokenloom.audit.report.phrases import listed, quote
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
        sentence = "Nothing here calls for a change. The report found no loss and no undue cost."
        found = [Finding("note", sentence)]
    found.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
    comparison = list(_comparison(report))
    return found[: _MOST_FINDINGS - len(comparison)] + comparison


def _unknown_text(report: Report) -> Iterator[Finding]:
    for tok, name, also in _worst(report, lambda tok: _gaps(tok.overall)):
        loss, parts = tok.overall.loss, []
        if loss.unknown_tokens:
            share = percent(loss.unknown_share)
            parts.append(f"gives {counted(loss.unknown_tokens, 'unknown token')} ({share} of all)")
        if loss.dropped_bytes:
            parts.append(f"drops {counted(loss.dropped_bytes, 'byte')} that it has no token for")
        sentence = f"{name} loses text. It {listed(parts)}."
        hit = [group for group in _named(tok.languages) if _gaps(group)]
        worst = max(hit, key=lambda group: group.loss.lost_share or 0, default=None)
        if worst and worst.loss.lost_share and len(tok.languages) > 1:
            share = percent(worst.loss.lost_share)
            sentence += f" In {quote(worst.name)}, {share} of the characters do not come back."
        shares = [_gaps(group) / max(group.tokens, 1) for group in (tok.overall, *hit)]
        yield Finding(
            "problem" if max(shares) >= _SERIOUS_LOSS else "warning",
            f"{sentence}{also} Add tokens for what is missing:",
            remedies.extend(report, tok),
        )


def _rewritten_text(report: Report) -> Iterator[Finding]:
    def share(tok: TokenizerReport) -> float:
        # A gap alters one passage, and there are at least as many passages as documents.
        altered = tok.overall.loss.altered_share or 0
        return altered if altered * tok.overall.documents > 2 * _gaps(tok.overall) else 0

    for tok, name, also in _worst(report, share):
        lost = tok.overall.loss.lost_share
        how = f"{percent(lost)} of the characters change" if lost else "only the spacing changes"
        yield Finding(
            "warning" if (lost or 0) >= _SERIOUS_LOSS else "note",
            f"{name} rewrites text. Of the sampled passages, {percent(share(tok))} decode to "
            f"something else; {how}.{also} For exact text, train a lossless vocabulary:",
            remedies.train(report, tok, "lossless"),
        )


def _personal_entries(report: Report) -> Iterator[Finding]:
    for tok, name, also in _worst(report, lambda tok: len(tok.vocabulary.personal)):
        entries = tok.vocabulary.personal
        kinds = listed(sorted({entry.kind for entry in entries if entry.kind}))
        # The entries stay out of the sentence, which ends up in logs.
        yield Finding(
            "warning",
            f"{name} may hold personal data or secrets. A scan for them flags "
            f"{counted(len(entries), 'token')} ({kinds}).{also} "
            "If they are real, train again on redacted text:",
            remedies.train(report, tok, "redacted", "--redact", "all"),
        )


def _unfair_languages(report: Report) -> Iterator[Finding]:
    def ratios(tok: TokenizerReport) -> list[float]:
        if not tok.parity:
            return []
        return [x.ratio for x in tok.parity.languages if x.language != tok.parity.reference]

    def unfairness(tok: TokenizerReport) -> float:
        return statistics.mean(ratios(tok)) if max(ratios(tok), default=0) >= _UNFAIR_RATIO else 0

    for tok, name, also in _worst(report, unfairness):
        assert tok.parity
        dearest = tok.parity.languages[0]
        sentence = (
            f"{name} makes some languages pay far more. The same text takes "
            f"{times(dearest.ratio)} as many tokens in {quote(dearest.language)} as in "
            f"{quote(tok.parity.reference)}"
        )
        if len(ratios(tok)) > 2:
            sentence += f", and {times(statistics.median(ratios(tok)))} in the median language"
        yield Finding(
            "warning",
            f"{sentence}.{also} Train a vocabulary that evens out the cost:",
            remedies.train_fairly(report, tok),
        )


def _spelled_in_bytes(report: Report) -> Iterator[Finding]:
    def spelled(tok: TokenizerReport) -> list[Group]:
        groups = _named(tok.languages)
        return [group for group in groups if (group.loss.byte_share or 0) >= _MANY_BYTE_TOKENS]

    def byte_tokens(tok: TokenizerReport) -> int:
        return sum(group.loss.byte_tokens for group in spelled(tok))

    for tok, name, also in _worst(report, byte_tokens):
        worst = max(spelled(tok), key=lambda group: group.loss.byte_tokens)
        noun = "script" if report.languages_are_scripts else "language"
        yield Finding(
            "warning",
            f"{name} falls back on bytes for {counted(len(spelled(tok)), noun)}. "
            f"In {quote(worst.name)}, {percent(worst.loss.byte_share)} of the tokens hold only "
            f"part of a character.{also} Add tokens for this text:",
            remedies.extend(report, tok),
        )


def _long_documents(report: Report) -> Iterator[Finding]:
    def share(tok: TokenizerReport) -> float:
        over = tok.overall.lengths.over_context_share or 0
        return over if over >= _MANY_TOO_LONG else 0

    for tok, name, also in _worst(report, share):
        yield Finding(
            "warning",
            f"{percent(share(tok))} of the documents are too long for {name}. Its context is "
            f"{whole(tok.context)} tokens, and the longest has "
            f"{whole(tok.overall.lengths.longest)}.{also} Cut them to fit:",
            remedies.chunk(report, tok),
        )


def _lost_indentation(report: Report) -> Iterator[Finding]:
    for tok, name, also in _worst(report, lambda t: bool(t.code and not t.code.keeps_indentation)):
        yield Finding(
            "problem",
            f"{name} loses the indentation of code.{also} Train a vocabulary that keeps it:",
            remedies.train(report, tok, "lossless"),
        )


def _dear_indentation(report: Report) -> Iterator[Finding]:
    def cost(tok: TokenizerReport) -> float:
        tokens = (tok.code and tok.code.tokens_per_indent) or 0
        return tokens if tokens >= _DEAR_INDENT else 0

    for tok, name, also in _worst(report, cost):
        assert tok.code
        yield Finding(
            "warning",
            f"{name} spends {percent(tok.code.indent_token_share)} of its tokens for code on "
            f"indentation. An indent takes {cost(tok):.1f} on average.{also} "
            "Add tokens for this text:",
            remedies.extend(report, tok),
        )


def _split_terms(report: Report) -> Iterator[Finding]:
    for tok, name, _ in _worst(report, lambda t: 1 - t.glossary.coverage if t.glossary else 0):
        assert tok.glossary
        terms = [term for term in tok.glossary.terms if term.tokens > 1]
        # `extend` refuses a term that the tokenizer cuts, as most do at a space or a digit.
        plain = [term.text for term in terms if term.text.isalpha()][:_MOST_TERMS]
        sentence = f"{name} has one token for {percent(tok.glossary.coverage)} of the glossary."
        if terms:
            sentence += f" The dearest term, {quote(terms[0].text)}, takes {terms[0].tokens}."
        if plain:
            command = remedies.add_terms(tok, plain, "glossary")
            yield Finding("warning", f"{sentence} Add the dearest single words:", command)
        else:
            command = remedies.extend(report, tok)
            yield Finding("warning", f"{sentence} Add tokens for this text:", command)


def _split_words(report: Report) -> Iterator[Finding]:
    def words(tok: TokenizerReport) -> list[Word]:
        worst = tok.overall.words.worst
        return [w for w in worst if w.extendable and w.count >= _FREQUENT_WORD][:_MOST_TERMS]

    for tok, name, _ in _worst(report, lambda t: sum(w.count * (w.tokens - 1) for w in words(t))):
        worst = words(tok)[0]
        yield Finding(
            "note",
            f"{name} splits frequent words. {quote(worst.text)} takes {worst.tokens} tokens, "
            f"and the sample has it {whole(worst.count)} times. Make the worst one token each:",
            remedies.add_terms(tok, [word.text for word in words(tok)], "words"),
        )


def _unused_entries(report: Report) -> Iterator[Finding]:
    def share(tok: TokenizerReport) -> float:
        unused = tok.vocabulary.unused / tok.vocabulary.size
        enough_text = tok.overall.tokens >= _TOKENS_PER_ENTRY * tok.vocabulary.size
        return unused if enough_text and unused >= _MOSTLY_UNUSED else 0

    for tok, name, _ in _worst(report, share):
        yield Finding(
            "note",
            f"This corpus never uses {percent(share(tok))} of the {whole(tok.vocabulary.size)} "
            f"tokens of {name}. If it is typical of your text, shrink the vocabulary:",
            remedies.prune(report, tok),
        )


def _comparison(report: Report) -> Iterator[Finding]:
    if len(report.tokenizers) < 2:
        return
    best, *_, worst = sorted(report.tokenizers, key=lambda tok: tok.overall.tokens)
    cheap, dear = phrases.name(report, best), phrases.name(report, worst)
    if best.overall.tokens == worst.overall.tokens:
        sentence = f"{cheap} and {dear} take the same number of tokens"
    else:
        saving = percent(1 - best.overall.tokens / worst.overall.tokens)
        sentence = f"{cheap} takes the fewest tokens. It needs {saving} fewer than {dear}"
    if (lost := best.overall.loss.lost_share or 0) > (worst.overall.loss.lost_share or 0):
        sentence += f", but {cheap} loses or changes {percent(lost)} of the characters"
    command = remedies.diff(report, worst, best)
    yield Finding("note", f"{sentence}. See what a switch would change:", command)


_RULES = (
    _unknown_text,
    _lost_indentation,
    _personal_entries,
    _unfair_languages,
    _spelled_in_bytes,
    _split_terms,
    _dear_indentation,
    _rewritten_text,
    _long_documents,
    _split_words,
    _unused_entries,
)


def _worst(
    report: Report, badness: Callable[[TokenizerReport], float]
) -> Iterator[tuple[TokenizerReport, str, str]]:
    """The worst tokenizer, its name, and a sentence on any others that are bad at all."""
    if bad := sorted(filter(badness, report.tokenizers), key=badness, reverse=True):
        name, *others = (phrases.name(report, tok) for tok in bad)
        yield bad[0], name, f" This also affects {listed(others)}." if others else ""


def _gaps(group: Group) -> int:
    return group.loss.unknown_tokens + group.loss.dropped_bytes


def _named(groups: Iterable[Group]) -> list[Group]:
    return [group for group in groups if group.name not in (UNLABELLED, OTHERS)]
