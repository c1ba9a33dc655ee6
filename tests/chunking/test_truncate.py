import tracemalloc

import pytest

import tokenloom as tl

TEXT = "one two three four five six seven eight nine ten"


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, "one two three four five"),
        ({"keep": "end"}, " six seven eight nine ten"),
        ({"keep": "both"}, "one two three nine ten"),
        ({"keep": "both", "marker": " ..."}, "one two ... nine ten"),
        ({"marker": "..."}, "one two three four..."),
    ],
)
def test_what_is_kept(gpt2, options, kept):
    assert tl.truncate(gpt2, TEXT, 5, **options) == kept


@pytest.mark.parametrize("keep", ["start", "end", "both"])
def test_the_budget_is_used(tok, keep):
    text = "the red kite flies over a hill " * 40
    for limit in range(20, 40):
        assert limit - 2 <= tok.count(tl.truncate(tok, text, limit, keep=keep)) <= limit


def test_a_cut_at_a_tokens_offset_is_counted_again(gpt2):
    assert gpt2.encode_with_offsets("猫が好き").offsets[0].tolist() == [0, 1]
    assert [tl.truncate(gpt2, "猫が好き", limit) for limit in range(5)] == [
        *("", "", ""),
        *("猫", "猫が"),
    ]


def test_a_long_word_that_is_one_unknown_token_fits(load):
    text = "qz" * 200
    assert tl.truncate(load("bert"), text, 3) == text


def test_only_the_ends_of_a_long_text_are_read(gpt2, monkeypatch):
    text = "red kite " * 2_000_000
    counted = []
    count = tl.Tokenizer.count
    monkeypatch.setattr(
        tl.Tokenizer, "count", lambda tok, text: counted.append(len(text)) or count(tok, text)
    )
    tl.truncate(gpt2, TEXT, 5)
    tracemalloc.start()
    try:
        assert count(gpt2, tl.truncate(gpt2, text, 100, keep="both")) == 100
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
    assert sum(counted) < 2000


@pytest.mark.parametrize(
    ("limit", "options", "message"),
    [
        (1, {}, "adds 2 special tokens"),
        (5, {"keep": "middle"}, "'start', 'end' or 'both'"),
        (3, {"marker": "[cut]"}, "marker alone takes 5"),
        (5, {"marker": None}, "marker is NoneType"),
    ],
)
def test_bad_input_is_named(load, limit, options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.truncate(load("bert"), TEXT, limit, **options)
