"""Split patterns, through the parser and both ways to match, against Oniguruma."""

import functools
import re
from random import Random

import regex
from encoding import oracle
from fuzz.laws import unless_refused
from patterns import samples

from tokenloom.tokenizer.patterns import automaton, backtracking, dialects, parser, tree

TRACED = [
    f"tokenizer.patterns.{name}"
    for name in ("automaton", "backtracking", "dialects", "parser", "tree")
]
# A large automaton takes seconds to give up on.
LOWERED = {"tokenizer.patterns.automaton._MAX_VISITS": 2000}
TEXTS = ["aab1 A's\n\n.é", "bsſ  中²\u200dab 11\n"]
SYNTAX = [
    *(*samples.ATOMS, *samples.ANCHORS, *samples.QUANTIFIERS, *samples.GROUPS),
    *(*samples.LOOKAROUNDS, *"|)[]^-\\", "&&", "(?i)", "(?x)", "(?#", "(?<n>", r"\1", r"\k<n>"),
    *(r"\h", r"\R", r"\x61", r"\u00e9", r"\p{^N}", r"\0", "[:^digit:]", "ß", "İ", "{,}"),
]


# These classes have hundreds of ranges, which take a hundred times as long as the rest.
LARGE = re.compile(r"\\[wWbBd]|\\[pP]\{(?:Lu?|\^N)\}|\[:alpha:\]")


def seeds():
    patterns = [LARGE.sub(r"\\s", samples.random_pattern(Random(n), n % 2)) for n in range(30)]
    return [{"law": law.encode(), "pattern": each.encode()} for law in LAWS for each in patterns]


def mutate(name, content, random):
    if random.random() < 0.15:
        return None
    pattern = content.decode(errors="ignore")
    start = random.randint(0, len(pattern))
    end = start + random.choice([0, 0, 1, 2, 9])
    # A long pattern is slow to compile, and says no more than its parts.
    changed = pattern[:start][-24:] + random.choice(SYNTAX) + pattern[end:][:24]
    return (LARGE.sub(r"\\s", changed) if random.random() < 0.9 else changed).encode()


def check(parts):
    pattern = parts["pattern"].decode(errors="ignore")
    return LAWS[parts["law"].decode()](pattern)


def what_parses_is_a_pattern(pattern):
    if unless_refused(parser.parse, pattern) is None:
        return False
    assert samples.oniguruma_compiles(pattern)
    return True


def a_translation_matches_alike(pattern):
    unless_refused(dialects.from_tiktoken, pattern)
    if (theirs := unless_refused(dialects.to_tiktoken, pattern)) is None:
        return False
    if (again := unless_refused(dialects.from_tiktoken, theirs)) not in (None, pattern):
        marks = [oracle.attempt(samples.oniguruma_marks, p, TEXTS) for p in (pattern, again)]
        assert None in marks or marks[0] == marks[1]
    return True


def _scanner(pattern):
    found = automaton.compile_automaton.__wrapped__(pattern)
    return found and functools.partial(samples.scan, found)


def _searcher(pattern):
    """As `compile_finder`, less its table of all code points, which takes most of its time."""
    if backtracking._unrolled_size(root := parser.parse(pattern)) > 100:
        return None
    sets = {chars: backtracking._spell_set(chars) for chars in tree.char_sets(root)}
    compiled = regex.compile(backtracking._spell(root, sets), regex.VERSION0)
    return lambda text: backtracking._search(compiled, text, 60)


def matches_are_onigurumas(compile_, pattern):
    if (find := unless_refused(compile_, pattern)) is None:
        return False
    found = [samples.marked(text, find(text)) for text in TEXTS]
    assert oracle.attempt(samples.oniguruma_marks, pattern, TEXTS) in (None, found)
    return True


LAWS = {
    "syntax": what_parses_is_a_pattern,
    "dialects": a_translation_matches_alike,
    "automaton": functools.partial(matches_are_onigurumas, _scanner),
    "backtracking": functools.partial(matches_are_onigurumas, _searcher),
}
CHOICES = {"law": LAWS}
