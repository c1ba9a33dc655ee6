import random
import re

import pytest
from patterns import samples

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.patterns.backtracking import compile_finder
from tokenloom.tokenizer.patterns.parser import MAX_DEPTH, parse

TEXT = "aaab-]^ßss ſ\u212a²½_1234567é\n\nA{,}{1 \b:\r\n中あx&.#\n"
QUIRKS = [
    *(r"\p{N}{1,3}+", "a{2}?", "a{,2}", "a{,}", "{1", "a{0}", "a(?i)b|a", "(?i)[a-z]"),
    *("(?i)[^a-z]", r"(?i)\p{Lu}", "(?i)[^[^k]]", "(?i)a(?-i:a)", "(?m).", "^", "$", r"\Z", r"\w"),
    *(r"[\w]", r"\W", r"[^\W]", r"\p{Word}", r"\b", r"\h", r"\N", r"\O", "[]a]", "[^]a]", "[a-]"),
    *("[--a]", "[a-c-e]", r"[\b]", r"[^(\s|[.,!?])]+", r"[\p{L}&&[^\p{Han}]]", "[[:punct:]]"),
    *("[[:^alpha:]]", r"\p{^L}", r"\P{^L}", r"\p{lowercase_letter}", r"\p{InHiragana}", r"\u00e9"),
    *(r"\x{e9}", r"\x61", r"\012", r"\é", "a(?#note)+", "(?<name>a)b", "(?x)a#note"),
]


@pytest.mark.parametrize("pattern", [*QUIRKS, "(?x) a + [ b] | \\  # note\n | s"])
def test_onigurumas_quirks(pattern):
    found = samples.marked(TEXT, compile_finder(pattern)(TEXT))
    assert [found] == samples.oniguruma_marks(pattern, [TEXT])


@pytest.mark.parametrize(
    "pattern",
    [
        *("(", ")", "(?:a", "[a", "[]", "[z-a]", r"[\s-a]", r"[a-\s]", "*", "a|+", "{1}", r"\p{L"),
        *("a{100001}", "a{100001=", "{1,100001", "(?s).", "(?<!(a))b", "(?)", "a\\"),
    ],
)
def test_malformed_patterns(pattern):
    assert not samples.oniguruma_compiles(pattern)
    with pytest.raises(InputError, match="is malformed at character"):
        parse(pattern)


@pytest.mark.parametrize(
    ("pattern", "feature"),
    [
        (r"\X", r"the escape \X"),
        (r"\pL", r"the escape \p"),
        (r"\p{Klingon}", r"the unknown property \p{Klingon}"),
        (r"\xc3\xa9", r"the raw byte \xc3"),
        (r"(?~a)", "the group (?~"),
        (r"(?W)\w", "the flag W"),
        (r"(?i)ss", "equates 'ß' and 'SS'"),
        (r"(?i)[\p{L}]", "(?i) on 'ß'"),
        (r"(?:a|b*){2}", "a counted repeat of something that can be empty"),
        (r"(?<=a++)b", "a lookbehind that holds a possessive repeat"),
        (r"\1(a)", r"\1 where no such group has ended"),
        (r"a{2,1}", "the backward count {2,1}"),
    ],
)
def test_what_cannot_be_reproduced_is_named(pattern, feature):
    with pytest.raises(UnsupportedError, match=re.escape(feature)):
        parse(pattern)


@pytest.mark.parametrize("opening", ["(", "[", "(?=", "(?i)", "a{2}{2}{2}"])
def test_deep_nesting_is_refused(opening):
    with pytest.raises(UnsupportedError, match=r"nesting|three quantifiers"):
        parse(opening * 100_000)


def test_the_deepest_nesting_allowed_compiles():
    pattern = "(?:c|b" * MAX_DEPTH + "a" + ")?+?" * MAX_DEPTH
    assert compile_finder(pattern)("bbc") == [(0, 3)]


def test_random_syntax_is_refused_or_read_as_oniguruma_reads_it():
    rng = random.Random(3)
    parts = [*"aab1[[]]()^$-&|?*+{},.:\\ #", "&&", "(?", "(?i)", "(?x)", r"\s", r"\1", "{1}"]
    texts = [TEXT, *samples.random_texts(rng, 10, "aab1[]()^-&{},.: #\n")]
    accepted = 0
    for _ in range(1000):
        pattern = "".join(rng.choices(parts, k=rng.randrange(1, 8)))
        try:
            find = compile_finder(pattern)
        except InputError as error:
            assert isinstance(error, UnsupportedError) or not samples.oniguruma_compiles(pattern)
            continue
        accepted += 1
        found = [samples.marked(text, find(text)) for text in texts]
        assert found == samples.oniguruma_marks(pattern, texts), pattern
    assert accepted > 300
