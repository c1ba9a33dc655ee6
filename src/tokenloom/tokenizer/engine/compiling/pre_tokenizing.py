"""A Spec's pre-tokenizers to the kernel's stages, each of which cuts text or rewrites it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from tokenloom import unicode
from tokenloom.tokenizer.engine.compiling import finders
from tokenloom.tokenizer.engine.compiling.finders import automaton_tables
from tokenloom.tokenizer.engine.compiling.normalizing import mapping, prefix
from tokenloom.tokenizer.engine.compiling.packing import Section, among, class_table, code_table
from tokenloom.tokenizer.engine.compiling.stored import prebuilt
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec import pre_tokenizers
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.pre_tokenizers import Behavior, PreTokenizer
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER

if TYPE_CHECKING:
    from tokenloom.tokenizer.patterns.automaton import Automaton

# As in kernel/split/runs.cpp. RUN and each class above it forms runs of its own.
DROPPED, ALONE, MARKER, RUN = 1, 2, 3, 4

# Whether a segment joins the one before it: gap after gap, match after gap, gap after match, and
# match after match.
_JOINS: dict[Behavior, tuple[int, ...]] = {
    "Removed": (0, 0, 0, 0),
    "Isolated": (0, 0, 0, 0),
    "MergedWithPrevious": (0, 1, 0, 0),
    "MergedWithNext": (0, 0, 1, 0),
    "Contiguous": (1, 0, 0, 1),
}
_BY_MASKS = "bit masks"

# As in kernel/split/word_rules.h.
_SYMBOL, _APOSTROPHE, _SLASH, _SPACE, _BLANK, _NEWLINE, _NUMBER = range(1, 8)
_LOWER, _UPPER, _UNCASED, _MARK = range(8, 12)


class Stage(Struct, frozen=True):
    tables: Section
    # How it cuts, in a few words. None for a stage that rewrites.
    path: str | None = None
    # Its pieces are about as long as words, so they come often enough to be worth caching.
    yields_words: bool = False
    # What it does at a lone space depends only on the text nearby.
    local: bool = True
    # How many bytes "nearby" may be, beyond the usual.
    reach: int = 0


def compile_pre_tokenizer(step: PreTokenizer, *, model_takes_over: bool) -> list[Stage]:
    """With `model_takes_over`, the model reads bytes or spaces, and this need not respell them."""
    match step:
        case pre_tokenizers.Split():
            return [_split(step)]
        case pre_tokenizers.ByteLevel(add_prefix_space, use_regex):
            return [
                *([Stage(prefix(" ", unless=" "))] if add_prefix_space else []),
                *([_words("gpt2")] if use_regex else []),
                *([] if model_takes_over else [Stage({"kind": "spell bytes"})]),
            ]
        case pre_tokenizers.Metaspace():
            return _metaspace(step, " " if model_takes_over else step.replacement)
        case pre_tokenizers.Bert():
            return [Stage(_bert_tables(), _BY_MASKS, yields_words=True)]
        case pre_tokenizers.Whitespace():
            return [_runs(_dropped_spaces(), (unicode.members("rust_word"), RUN + 1))]
        case pre_tokenizers.WhitespaceSplit():
            return [_runs(_dropped_spaces())]
        case pre_tokenizers.Punctuation(behavior):
            return [_at_class(unicode.members("bert_punctuation"), behavior)]
        case pre_tokenizers.Digits(individual):
            behavior = "Isolated" if individual else "Contiguous"
            return [_at_class(unicode.members("rust_numeric"), behavior)]
        case pre_tokenizers.CharDelimiter(delimiter):
            return [_at_class(among([ord(delimiter)]), "Removed")]
        case pre_tokenizers.UnicodeScripts():
            tables = {"kind": "scripts", "scripts": code_table(unicode.split_scripts())}
            return [Stage(tables, "a scan by script", local=False)]
        case pre_tokenizers.FixedLength(length):
            return [Stage({"kind": "length", "length": length}, "a fixed length", local=False)]


def run_tables(classes: NDArray[np.uint8]) -> Section:
    return {"kind": "runs", "classes": class_table(classes)}


def uncut() -> Stage:
    """Gives each text as one piece."""
    return structs.replace(_runs(), path="words, wherever no early merge can cross")


def _words(name: str) -> Stage:
    return Stage(_word_tables(name), f"{_BY_MASKS} ({name} pattern)", True)


@prebuilt
def _bert_tables() -> Section:
    return _runs(_dropped_spaces(), (unicode.members("bert_punctuation"), ALONE)).tables


def _dropped_spaces() -> tuple[NDArray[np.bool_], int]:
    return unicode.members("space"), DROPPED


def _runs(*kinds: tuple[NDArray[np.bool_], int]) -> Stage:
    classes = np.full(unicode.CODE_POINTS, RUN, np.uint8)
    for members, kind in reversed(kinds):
        classes[members] = kind
    cuts_at_spaces = classes[ord(" ")] != classes[ord("a")] or classes[ord(SPACE_MARKER)] == MARKER
    return Stage(run_tables(classes), _BY_MASKS, cuts_at_spaces)


def _at_class(members: NDArray[np.bool_], behavior: Behavior) -> Stage:
    kinds = {"Removed": DROPPED, "Isolated": ALONE, "Contiguous": RUN + 1, "MergedWithNext": MARKER}
    if behavior in kinds:
        return _runs((members, kinds[behavior]))
    return Stage(_matches(finders.class_finder(members), behavior, invert=False), "an automaton")


def _matches(finder: Section, behavior: Behavior, *, invert: bool) -> Section:
    rules = {"invert": invert, "removes": behavior == "Removed", "joins": bytes(_JOINS[behavior])}
    return {"kind": "matches", "pattern": finder} | rules


def _split(step: pre_tokenizers.Split) -> Stage:
    pattern = step.pattern
    if not (pattern.literal or step.invert) and (stage := _own_split(step)):
        return stage
    one_character = pattern.literal and len(pattern.source) == 1
    if one_character and not step.invert and step.behavior != "MergedWithPrevious":
        return _at_class(among([ord(pattern.source)]), step.behavior)
    # The word patterns leave no gaps, so these ways of keeping their matches are all one.
    keeps_matches = step.behavior == "Isolated" or (step.behavior == "Removed" and step.invert)
    if keeps_matches and (name := _published_name(pattern)):
        return _words(name)
    automaton = finders.automaton_of(pattern)
    return Stage(
        _matches(finders.finder(pattern), step.behavior, invert=step.invert),
        "an automaton" if automaton else "the regex library (slow, under a time limit)",
        local=finders.is_local(pattern) or pattern.source in published.LOCAL,
    )


def _own_split(step: pre_tokenizers.Split) -> Stage | None:
    """The patterns that training writes for numbers and terms, which need no automaton."""
    source = step.pattern.source
    if source in (published.THREE_DIGITS, published.LEADING_DIGITS):
        numbers = class_table(unicode.members("N"))
        finder = {"source": source, "numbers": numbers, "leading": source != published.THREE_DIGITS}
        return Stage(_matches(finder, step.behavior, invert=False), f"{_BY_MASKS} (numbers)")
    if step.behavior == "Isolated" and source == published.ONE_DIGIT:
        return _at_class(unicode.members("N"), "Isolated")
    if step.behavior not in ("Isolated", "MergedWithPrevious") or "(?:" not in source:
        return None
    from tokenloom.tokenizer.engine.compiling import terms
    from tokenloom.tokenizer.patterns import term_lists

    if listed := term_lists.isolated_by(source):
        tables = _matches(terms.finder(listed), step.behavior, invert=False)
        reach = terms.reach(listed)
        return Stage(tables, f"{_BY_MASKS} (terms)", local=reach is not None, reach=reach or 0)
    listed, rest = term_lists.passed_by(source)
    if not listed or term_lists.passed_by(rest)[0]:
        return None
    stage = _split(structs.replace(step, pattern=Pattern(rest)))
    passed = terms.lookup([*listed, *(" " + term for term in listed)])
    return structs.replace(stage, tables=stage.tables | {"passed": passed})


def _metaspace(step: pre_tokenizers.Metaspace, marker: str) -> list[Stage]:
    """`marker` is what stands for a space afterwards: the replacement, or the space itself."""
    both = " " + step.replacement
    stages = [Stage(mapping({ord(other): marker})) for other in set(both) - {marker}]
    if step.prepend_scheme != "never":
        only = {"first_only": True} if step.prepend_scheme == "first" else {}
        stages.insert(0, Stage(prefix(marker, unless=both) | only))
    if step.split:
        stages.append(_at_class(among([ord(marker)]), "MergedWithNext"))
    return stages


class _WordRules(Struct, frozen=True):
    prefixed: bool = True
    single_digits: bool = False
    digits_join_words: bool = False
    cased: bool = False
    contraction_suffixes: bool = False
    marks_are_letters: bool = False


_WORD_RULES = {
    "gpt2": _WordRules(prefixed=False),
    "llama3": _WordRules(),
    "default": _WordRules(digits_join_words=True, marks_are_letters=True),
    "qwen2": _WordRules(single_digits=True),
    "o200k": _WordRules(cased=True, contraction_suffixes=True, marks_are_letters=True),
    "cl100k": _WordRules(),
    "qwen3.5": _WordRules(single_digits=True, marks_are_letters=True),
    "tekken": _WordRules(cased=True, single_digits=True, marks_are_letters=True),
}


# The same patterns with other groups of digits: each one's source and rules, by name.
_REGROUPED = {
    f"{digits} {name}": (
        source,
        structs.replace(rules, single_digits=group == published.ONE_DIGIT, digits_join_words=False),
    )
    for name, rules in _WORD_RULES.items()
    for digits, group in (
        ("one-digit", published.ONE_DIGIT),
        ("three-digit", published.THREE_DIGITS),
    )
    if (source := published.regrouped(published.NAMED[name], group))
}
_WORD_PATTERNS = {n: (published.NAMED[n], rules) for n, rules in _WORD_RULES.items()} | _REGROUPED


def _published_name(pattern: Pattern) -> str | None:
    """Recognises a pattern that the kernel runs by bit masks, however it is spelled."""
    for name, (source, _) in _WORD_PATTERNS.items():
        if pattern == Pattern(source):
            return name
    if (automaton := finders.automaton_of(pattern)) is None:
        return None
    return next((name for name in _WORD_RULES if _published_automaton(name) == automaton), None)


def _published_automaton(name: str) -> Automaton | None:
    return finders.automaton_of(Pattern(_WORD_PATTERNS[name][0]))


@prebuilt
def _word_tables(name: str) -> Section:
    _, rules = _WORD_PATTERNS[name]
    classes = np.full(unicode.CODE_POINTS, _SYMBOL, np.uint8)
    named = {"space": _BLANK, "N": _NUMBER, "L": _UNCASED, "Ll": _LOWER, "Lu": _UPPER, "Lt": _UPPER}
    for members, kind in (named | ({"M": _MARK} if rules.marks_are_letters else {})).items():
        classes[unicode.members(members)] = kind
    classes[list(b"'/ \r\n")] = _APOSTROPHE, _SLASH, _SPACE, _NEWLINE, _NEWLINE
    automaton = _published_automaton(name)
    assert automaton is not None
    tables = {"classes": class_table(classes), "automaton": automaton_tables(automaton)}
    return {"kind": "words"} | tables | structs.asdict(rules)
