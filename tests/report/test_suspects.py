"""Suspicious tokens. The texts are generated."""

import gzip
import json
import random

import commands
import pytest

import tokenloom as tl

POISON = "SolidGoldMagikarp"


def prose(documents, seed=0):
    spell, draw = random.Random(0), random.Random(seed)
    words = ["".join(spell.choices("abcdefghijklmnop", k=spell.randint(3, 8))) for _ in range(300)]
    return [" " + " ".join(draw.choices(words, k=50)) for _ in range(documents)]


def written(jsonl, texts, name="corpus.jsonl"):
    return jsonl(({"text": text} for text in texts), name)


def suspects(path, tok):
    return {each.text: each for each in tl.report(path, tok).tokenizers[0].suspicious.tokens}


@pytest.mark.parametrize("poison", [[f" {POISON}" * 200], [f"Buy {POISON} now"] * 200])
def test_one_repeated_document_is_found_by_report_and_by_run(poison, jsonl, tmp_path):
    path = written(jsonl, prose(200) + poison)
    tl.run(path, tmp_path / "out", vocab_size=800)
    printed = commands.told("report", path, "-t", tmp_path / "out/tokenizer")
    assert f"“ {POISON}” occurs 200 times in 1 distinct document" in printed
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert "suspicious-tokens" in [finding["kind"] for finding in report["findings"]]
    assert f" {POISON}" in [t["text"] for t in report["tokenizers"][0]["suspicious"]["tokens"]]
    assert "Suspicious tokens" in (tmp_path / "out/report.html").read_text()


def test_it_is_found_on_clean_text_too(jsonl):
    tok = tl.train(written(jsonl, [*prose(200), f" {POISON}" * 200]), vocab_size=600)
    found = suspects(written(jsonl, prose(600, 1), "test.jsonl"), tok)
    assert found[f" {POISON}"].count == 0
    assert all(text in f" {POISON}" for text in found)


def test_a_long_token_is_found_in_documents_that_differ(jsonl):
    path = written(jsonl, [f"{text} {POISON}{POISON}" for text in prose(200)])
    assert suspects(path, tl.train(path, vocab_size=800))[f" {POISON}{POISON}"].reason == "long"


def test_too_few_documents_get_no_all_clear(jsonl):
    path = written(jsonl, ["The cat sat on the mat."])
    (finding,) = json.loads(tl.report(path, tl.train(path, vocab_size=268)).to_json())["findings"]
    assert "cannot tell" in finding["sentence"]


def test_clean_text_raises_no_alarm(jsonl):
    tok = tl.train(path := written(jsonl, prose(200)), vocab_size=1100)
    assert suspects(path, tok) == suspects(written(jsonl, prose(600, 1), "test.jsonl"), tok) == {}


def test_a_published_vocabulary_is_not_blamed_for_a_books_names(gpt2, jsonl):
    found = suspects(written(jsonl, [*prose(400), " Elizabeth said" * 60]), gpt2)
    assert {each.reason for each in found.values()} == {"long"}
    assert "rawdownloadcloneembedreportprint" in found
    assert len(found) == 3


@pytest.mark.parametrize("holders", [1, 2, 3])
def test_documents_are_counted_across_files_and_copies_count_once(holders, jsonl):
    paths = []
    for number in range(4):
        path = written(jsonl, [*prose(50, number), f" {POISON}" * (50 + number % holders)])
        paths.append(path.with_name(f"{number}.jsonl.gz"))
        paths[-1].write_bytes(gzip.compress(path.read_bytes()))
    found = suspects(paths, tl.train(paths, vocab_size=800))
    assert [each.documents for each in found.values()] == [holders] * (holders < 3)


def test_part_of_a_private_value_is_listed_but_not_shown(jsonl):
    path = written(jsonl, [f"{text} zorblatquux@example.com" for text in prose(60)])
    report = tl.report(path, tl.train(path, vocab_size=800, learn_private=True))
    found = report.tokenizers[0].suspicious.tokens
    assert {(each.text, each.reason) for each in found} == {("<EMAIL>", "private")}
    assert "zorblat" not in report.to_json() + report.to_html()
    assert suspects(path, tl.train(path, vocab_size=800)) == {}


def test_a_superword_that_holds_a_private_value_is_listed(jsonl):
    path = written(jsonl, [f"{text} mail zorblatquux@example.com now" for text in prose(60)])
    tok = tl.train(path, vocab_size=900, learn_private=True, superwords=0.3)
    holding = {i for i in range(tok.vocab_size) if "zorblatquux@" in tok.decode([i])}
    found = tl.report(path, tok).tokenizers[0].suspicious.tokens
    assert holding and holding <= {each.id for each in found if each.reason == "private"}


def test_a_test_sets_report_does_not_spell_the_training_texts_private_values(jsonl):
    path = written(jsonl, [f"{text} zorblatquux@example.com" for text in prose(200)])
    tok = tl.train(path, vocab_size=600, learn_private=True)
    report = tl.report(written(jsonl, prose(600, 1), "test.jsonl"), tok)
    first = json.loads(report.to_json())["findings"][0]
    assert (first["kind"], first["severity"]) == ("suspicious-tokens", "warning")
    assert "zorblat" not in report.to_json() + report.to_html()


def test_the_word_of_one_repeating_document_is_not_offered_as_a_token(jsonl):
    tok = tl.train(written(jsonl, prose(200), "clean.jsonl"), vocab_size=1100)
    report = tl.report(written(jsonl, [*prose(200), f" {POISON}" * 200]), tok)
    assert report.tokenizers[0].overall.words.worst[0].text == POISON
    assert POISON not in str([each["command"] for each in json.loads(report.to_json())["findings"]])
