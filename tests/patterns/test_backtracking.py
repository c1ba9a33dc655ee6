import random

import pytest
from patterns import samples

from tokenloom.errors import InputError, TokenloomError, UnsupportedError
from tokenloom.patterns import backtracking, published
from tokenloom.patterns.backtracking import compile_finder


def assert_matches_like_oniguruma(pattern, texts):
    found = [samples.marked(text, compile_finder(pattern)(text)) for text in texts]
    assert found == samples.oniguruma_marks(pattern, texts), pattern


@pytest.mark.parametrize(
    "pattern",
    [
        published.O200K,
        published.CL100K,
        r"\d{1,3}(?=(?:\d{3})*\b)",
        r"(?=(\d{3})+(?!\d))",
        r"(.)\1+",
        r"(\p{L})(\S)?\2|\1",
        r"(?<=^|\s)\w+",
        r"\R",
        "|a",
        "",
    ],
)
def test_chosen_patterns(pattern):
    texts = samples.random_texts(random.Random(0), 500, samples.FRAGMENTS)
    assert_matches_like_oniguruma(pattern, texts)


def test_generated_patterns():
    rng = random.Random(2)
    compiled = 0
    for _ in range(300):
        pattern = samples.random_pattern(rng)
        try:
            compile_finder(pattern)
        except InputError:
            continue
        compiled += 1
        assert_matches_like_oniguruma(pattern, samples.random_texts(rng, 25))
    assert compiled > 200


def test_a_literal_has_no_syntax():
    assert compile_finder("a.(", literal=True)("aa.(ab(") == [(1, 4)]


def test_escaped_bytes_match_only_negated_classes():
    assert compile_finder(r"\p{C}|\P{L}{2}")("a\udc80b\udcfe\udcff") == [(3, 5)]


def test_a_long_run_needs_no_stack():
    spans = compile_finder(published.CL100K)(" " * 1_000_000 + "x")
    assert spans == [(0, 999_999), (999_999, 1_000_001)]


def test_runaway_backtracking_stops_with_a_remedy(monkeypatch):
    monkeypatch.setattr(backtracking, "BASE_SECONDS", 0.05)
    with pytest.raises(TokenloomError, match=r"'\(a\|aa\).*backtracks too much.*shorter pieces"):
        compile_finder(r"(a|aa)+\1$")("a" * 100 + "!")


def test_a_pattern_too_large_to_compile_is_refused():
    with pytest.raises(UnsupportedError, match="too large"):
        compile_finder("(?:(?:a{1000}){1000}){1000}")
