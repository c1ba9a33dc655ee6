import json

import published
import pytest
from toy_encoders import expected, toy_model


def test_the_best_chunks_are_those_of_a_full_comparison(tokenloom, tmp_path):
    model, corpus = toy_model(tmp_path / "toy"), tmp_path / "notes.jsonl"
    texts = [f"Kite {n} flies. " * (1 + n % 11) + f"It lands at {n * 7}." for n in range(900)]
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    cut = tokenloom("chunk", corpus, "-t", published.path("bert"), "--max-tokens", 32)
    chunks = list(map(json.loads, cut.splitlines()))
    scores = sorted((expected(c["text"]) @ expected("a kite") for c in chunks), reverse=True)
    found = json.loads(tokenloom("search", "a kite", corpus, "--model", model, "-k", 7, "--json"))
    assert found["stats"]["texts"] == len(chunks) + 1 > 1100
    assert [hit["score"] for hit in found["results"]] == pytest.approx(scores[:7], abs=1e-5)
    for hit in found["results"]:
        assert hit.pop("score") == pytest.approx(expected(hit["text"]) @ expected("a kite"), 1e-4)
        assert hit in chunks


def test_what_a_person_sees(tokenloom, tmp_path):
    search = ("search", "--model", toy_model(tmp_path))
    shown = tokenloom(*search, "red kite", stdin=b"red\x1b kite")
    assert shown.startswith("1.000") and "red\\x1b kite" in shown and "padding 0.0%" in shown
    assert "query is over" in tokenloom(*search, "red " * 40, stdin=b"red", exits=2)
    assert "does not fit" in tokenloom(*search, "red", "-t", published.path("gpt2"), exits=2)
