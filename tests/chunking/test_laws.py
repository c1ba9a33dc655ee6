"""Limits, cover and whole characters, on generated text and every model family."""

import random

import pytest
from chunking.laws import checked, clusters, texts_of
from encoding import texts

import tokenloom as tl

STRUCTURE = ["\n\n", "\n# ", "\n## a\n", "\n```\n", ". ", "。", "\n---\n", "\n- ", "\r\n\r\n"]


def generated(rng):
    return texts.text(rng, texts.palette(rng) + rng.sample(STRUCTURE, 3), 150)


def try_chunks(tok, text, limit, **options):
    """None where one character is over the limit, which is checked."""
    try:
        return checked(tok, text, limit, **options)
    except tl.TokenloomError as error:
        assert "The character" in str(error)
        both = (tok, options.get("second_tokenizer", tok))
        assert any(each.count(character) > limit for character in text for each in both)
        return None


def test_chunks_fit_cover_and_keep_clusters_whole(tok, load):
    made = 0
    for seed in texts.seeds(250):
        rng = random.Random(seed)
        text, room = generated(rng), rng.choice((2, 4, 7, 12, 30, 80))
        second = rng.choice((tok, load("bert"), load("gpt2")))
        limit = room + max(tok.count(""), second.count(""))
        options = {
            "overlap": rng.choice((0, rng.randrange(room))),
            "language": rng.choice((None, None, None, "python", "cpp")),
            "second_tokenizer": second,
        }
        if chunks := try_chunks(tok, text, limit, **options):
            made += 1
            ends = {chunk.end for chunk in chunks}
            for start, end in clusters(text):
                if ends & set(range(start + 1, end)):
                    cluster = text[start:end]
                    assert max(tok.count(cluster), second.count(cluster)) > limit, seed
            if max(tok.count(text), second.count(text)) <= limit:
                assert len(chunks) == 1, seed
    assert made


def test_truncation_fits_and_keeps_clusters_whole(tok, load):
    for seed in texts.seeds(250):
        rng = random.Random(seed)
        text, keep = generated(rng), rng.choice(("start", "end", "both"))
        second = rng.choice((tok, load("bert"), load("gpt2")))
        limit = rng.choice((0, 1, 3, 10, 40)) + max(tok.count("@"), second.count("@"))
        kept = tl.truncate(tok, text, limit, keep=keep, marker="@", second_tokenizer=second)
        assert max(len(tok.encode(kept)), len(second.encode(kept))) <= limit, seed
        if max(tok.count(text), second.count(text)) <= limit:
            assert kept == text, seed
            continue
        head, tail = kept.split("@")
        assert text.startswith(head) and text.endswith(tail), seed
        assert not {"start": tail, "end": head, "both": ""}[keep]
        edges = {0, *(end for _, end in clusters(text))}
        assert {len(head), len(text) - len(tail)} <= edges, seed


@pytest.mark.parametrize("unit", ["a", " ", "\n", "猫", "\u0301", "🇯", "\u200b", "# a\n", "a."])
def test_long_runs(tok, unit):
    text = f"start {unit * 3000} end"
    checked(tok, text, 64)
    checked(tok, text, 64, overlap=16)
    assert tok.count(tl.truncate(tok, text, 64, keep="both")) <= 64


def test_a_pair_of_surrogates_stays_together(gpt2):
    pair = "\ud83e\udd89"
    assert texts_of(gpt2, pair * 3, 4) == [pair] * 3
    assert tl.truncate(gpt2, pair * 3, 4) == pair
    checked(gpt2, "x = '\ud83d é'\ny = 2\n" * 3, 12, language="python")


def test_a_control_tokens_spelling_counts_as_text(gpt2):
    assert len(checked(gpt2, "<|endoftext|>", 3)) > 1


def test_an_empty_text_has_no_chunks(tok):
    assert tl.chunk(tok, "", 8) == tl.chunk(tok, "", 8, language="go") == []


@pytest.mark.parametrize(
    ("name", "text", "limit", "options", "message"),
    [
        ("gpt2", "a 猫", 1, {}, "'猫' at 2 takes 3 tokens"),
        ("gpt2", "a", 0, {}, "no room"),
        ("gpt2", "a", 4.0, {}, "whole number"),
        ("gpt2", "a", 4, {"overlap": 0.5}, "whole number"),
        ("gpt2", "a", 4, {"overlap": -1}, "whole number"),
        ("bert", "a", 6, {"overlap": 4}, "2 special tokens"),
        ("gpt2", b"a", 4, {}, "Decode it"),
        ("gpt2", "a", 4, {"language": "cobol"}, "Choose from text, markdown, python"),
        ("gpt2", "a", 4, {"second_tokenizer": "bert"}, "tokenloom.load"),
    ],
)
def test_bad_input_is_named(load, name, text, limit, options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.chunk(load(name), text, limit, **options)
