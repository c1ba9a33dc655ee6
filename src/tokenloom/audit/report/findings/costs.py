"""Rules for text that takes more tokens than it should, and for entries that earn nothing."""

import statistics

from tokenloom.audit.figures import decimal, percent, times, whole
from tokenloom.audit.report.census import HOLDERS
from tokenloom.audit.report.findings import phrases, remedies
from tokenloom.audit.report.findings.phrases import quote
from tokenloom.audit.report.findings.rules import Rule, Verdict, labelled
from tokenloom.audit.report.results import Group, Measurements, TokenizerReport, Word

# In bytes a token. Published vocabularies give three to five for the text that they are meant for.
_DEAR, _NO_BETTER_THAN_BYTES = 2.0, 1.25
_UNFAIR_RATIO = 2.0
_MANY_BYTE_TOKENS = 0.25
_MANY_TOO_LONG = 0.01
_DEAR_INDENT = 2.0
_MOSTLY_UNUSED = 0.5
# In less text than this, a token is unused by chance.
_TOKENS_PER_ENTRY = 20
_FREQUENT_WORD = 5
_WORTHWHILE_SAVING = 0.003
_MOST_TERMS = 5


def _dearness(tok: TokenizerReport) -> float:
    return max(_DEAR - (tok.overall.bytes_per_token or _DEAR), 0)


def _dear_text(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    density = tok.overall.bytes_per_token or 0
    return (
        "problem" if density < _NO_BETTER_THAN_BYTES else "warning",
        f"{name} hardly compresses this text. A token holds {decimal(density)} bytes on average, "
        "where a vocabulary that suits its text holds three or more.",
    )


def _ratios(tok: TokenizerReport) -> list[float]:
    if not tok.parity:
        return []
    return [x.ratio for x in tok.parity.languages if x.language != tok.parity.reference]


def _unfairness(tok: TokenizerReport) -> float:
    return statistics.mean(_ratios(tok)) if max(_ratios(tok), default=0) >= _UNFAIR_RATIO else 0


def _unfair_cost(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    assert tok.parity
    dearest, reference = tok.parity.languages[0], phrases.language(report, tok.parity.reference)
    worst, language = times(dearest.ratio), phrases.language(report, dearest.language)
    cost = f"{worst} as many tokens in {language} as in {reference}"
    if len(_ratios(tok)) > 2:
        cost = (
            f"{times(statistics.median(_ratios(tok)))} as many tokens in the median language as "
            f"in {reference}, and {worst} in {language}"
        )
    return "warning", f"{name} makes some languages pay far more. The same text takes {cost}."


def _spelled(tok: TokenizerReport) -> list[Group]:
    groups = labelled(tok.languages)
    return [group for group in groups if (group.loss.byte_share or 0) >= _MANY_BYTE_TOKENS]


def _byte_fallback(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    sentence = (
        f"{name} falls back on bytes for {phrases.groups(report, len(_spelled(tok)))}. "
        f"Of all its tokens, {percent(tok.overall.loss.byte_share)} hold only part of a character"
    )
    if len(tok.languages) > 1:
        worst = max(_spelled(tok), key=lambda group: group.loss.byte_tokens)
        language = phrases.language(report, worst.name)
        sentence += f", and {percent(worst.loss.byte_share)} in {language}"
    return "warning", f"{sentence}."


def _too_long(tok: TokenizerReport) -> float:
    over = tok.overall.lengths.over_context_share or 0
    return over if over >= _MANY_TOO_LONG else 0


def _long_documents(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    return "warning", (
        f"{percent(_too_long(tok))} of the documents are too long for {name}. Its context is "
        f"{whole(tok.context)} tokens, and the longest has {whole(tok.overall.lengths.longest)}."
    )


def _indent_cost(tok: TokenizerReport) -> float:
    tokens = (tok.code and tok.code.tokens_per_indent) or 0
    return tokens if tokens >= _DEAR_INDENT else 0


def _dear_indentation(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    assert tok.code
    return "warning", (
        f"{name} spends {percent(tok.code.indent_token_share)} of its tokens for code on "
        f"indentation. An indent takes {_indent_cost(tok):.1f} on average."
    )


def _split_terms(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    assert tok.glossary
    sentence = f"{name} has one token for {percent(tok.glossary.coverage)} of the glossary."
    if (dearest := tok.glossary.terms[0]).tokens > 1:
        sentence += f" The dearest term, {quote(dearest.text)}, takes {dearest.tokens}."
    return "warning", sentence


def _frequent_words(tok: TokenizerReport) -> list[Word]:
    # A token for a word that one document repeats would be a suspicious one.
    least = min(HOLDERS, (tok.overall.documents + 1) // 2)
    worst = [word for word in tok.overall.words.worst if (word.documents or least) >= least]
    return [w for w in worst if w.extendable and w.count >= _FREQUENT_WORD][:_MOST_TERMS]


def _waste(tok: TokenizerReport) -> float:
    spare = sum(word.extra_tokens for word in _frequent_words(tok))
    sampled = tok.overall.tokens * tok.overall.sampled_bytes / max(tok.overall.bytes, 1)
    return spare / sampled if spare and spare >= _WORTHWHILE_SAVING * sampled else 0


def _split_words(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    worst = _frequent_words(tok)[0]
    return "note", f"{name} splits frequent words. {quote(worst.text)} takes {worst.tokens} tokens."


def _unused_share(tok: TokenizerReport) -> float:
    unused = tok.vocabulary.unused / tok.vocabulary.size
    enough_text = tok.overall.tokens >= _TOKENS_PER_ENTRY * tok.vocabulary.size
    return unused if enough_text and unused >= _MOSTLY_UNUSED else 0


def _unused_tokens(report: Measurements, tok: TokenizerReport, name: str) -> Verdict:
    return "note", (
        f"This corpus never uses {percent(_unused_share(tok))} of the "
        f"{whole(tok.vocabulary.size)} tokens of {name}."
    )


DEAR_TEXT = Rule(
    "dear-text",
    _dearness,
    _dear_text,
    remedies.for_dear_text,
    lambda tok: decimal(tok.overall.bytes_per_token),
)
UNFAIR_COST = Rule(
    "unfair-cost",
    _unfairness,
    _unfair_cost,
    remedies.for_unfair_cost,
    lambda tok: f"up to {times(max(_ratios(tok)))}",
)
BYTE_FALLBACK = Rule(
    "byte-fallback",
    lambda tok: sum(group.loss.byte_tokens for group in _spelled(tok)),
    _byte_fallback,
    remedies.for_byte_fallback,
    lambda tok: percent(tok.overall.loss.byte_share),
)
LONG_DOCUMENTS = Rule(
    "long-documents",
    _too_long,
    _long_documents,
    remedies.for_long_documents,
    lambda tok: percent(_too_long(tok)),
)
DEAR_INDENTATION = Rule(
    "dear-indentation", _indent_cost, _dear_indentation, remedies.for_dear_indentation
)
SPLIT_TERMS = Rule(
    "split-terms",
    lambda tok: 1 - tok.glossary.coverage if tok.glossary else 0,
    _split_terms,
    remedies.for_split_terms,
)
SPLIT_WORDS = Rule(
    "split-words",
    _waste,
    _split_words,
    lambda trials, tok: remedies.for_split_words(trials, _frequent_words(tok)),
)
UNUSED_TOKENS = Rule("unused-tokens", _unused_share, _unused_tokens, remedies.for_unused_tokens)
