"""`report` on corpora of every shape, and the worst words as `extend` takes them."""

import json
import random
from pydoc_data.topics import topics

import published
import pytest
from msgspec import structs
from sectioning import sections_of

import tokenloom as tl
from tokenloom.audit.report import census, labels, sampling
from tokenloom.pipeline import documents

PROSE = list(topics.values())


def names(groups):
    return [(group.name, group.documents) for group in groups]


def test_exact_counts_match_the_reference_in_every_group(bert, jsonl):
    rng = random.Random(1)
    records = [
        {
            "text": text + " 🦉" * rng.randrange(3),
            "lang": rng.choice("ab"),
            "domain": rng.choice("xyz"),
        }
        for text in PROSE * 4
    ]
    found = tl.report(jsonl(records), bert).tokenizers[0]
    oracle = published.reference("bert")
    ids = {t: oracle.encode(t, add_special_tokens=False).ids for t in {r["text"] for r in records}}
    assert found.overall.sampled_bytes < found.overall.bytes / 2
    for field, groups in (("lang", found.languages), ("domain", found.domains)):
        assert {group.name for group in groups} == {record[field] for record in records}
        for group in groups:
            texts = [record["text"] for record in records if record[field] == group.name]
            assert group.bytes == len("".join(texts).encode())
            assert group.tokens == sum(len(ids[text]) for text in texts)
            assert group.loss.unknown_tokens == sum(ids[text].count(100) for text in texts)
            assert group.lengths.longest == max(len(ids[text]) for text in texts) + 2


def test_groups_by_label_source_and_script(gpt2, jsonl):
    a = jsonl(
        [{"text": "one two", "lang": "en", "source": "s"}, {"text": "", "source": "t"}], "a.jsonl"
    )
    b = jsonl([{"text": "три", "lang": "ru", "source": "t"}], "b.jsonl")
    result = tl.report([a, b], gpt2)
    found = result.tokenizers[0]
    assert (result.corpus, result.languages_are_scripts) == ((str(a), str(b)), False)
    assert names(found.languages) == [("en", 1), ("ru", 1), ("(none)", 1)]
    assert (names(found.sources), found.domains) == ([("a.jsonl", 2), ("b.jsonl", 1)], ())
    assert names(tl.report([a, b], gpt2, by="source").tokenizers[0].sources) == [("s", 1), ("t", 2)]
    empty = found.languages[-1]
    assert (empty.bytes_per_token, empty.words.tokens_per_word, empty.example) == (None,) * 3
    assert "(none)" in result.to_html()
    result = tl.report(tl.Corpus.from_texts(["три слова", "two", "one", "12"]), gpt2)
    assert result.languages_are_scripts
    assert names(result.tokenizers[0].languages) == [("Cyrillic", 1), ("Latin", 2), ("Common", 1)]


@pytest.mark.parametrize(
    "text", ["a", " ", "\0", "1", "\n\n", "<|endoftext|>", "x" * 5000, "\ud800"], ids=range(8)
)
def test_one_odd_document_gives_a_page_and_json(gpt2, bert, text):
    result = tl.report(tl.Corpus.from_texts([text]), {"a": gpt2, "b": bert}, terms=["\0"], price=0)
    assert result.to_html().encode().lower().startswith(b"<!doctype html>")
    data = json.loads(result.to_json())
    assert (data["documents"], [tok["name"] for tok in data["tokenizers"]]) == (1, ["a", "b"])
    assert data["findings"]


@pytest.mark.parametrize("texts", [[], ["", ""]])
def test_a_corpus_without_text_is_refused(gpt2, texts):
    with pytest.raises(tl.TokenloomError, match="holds no text"):
        tl.report(tl.Corpus.from_texts(texts), gpt2)


@pytest.mark.parametrize(
    "option",
    [
        {"price": -1},
        {"price": float("nan")},
        {"context": 0},
        {"width": 1.5},
        {"terms": "a"},
        {"by": 1},
    ],
)
def test_a_bad_option_is_named(gpt2, option):
    with pytest.raises(tl.TokenloomError, match=next(iter(option))):
        tl.report(tl.Corpus.from_texts(["a"]), gpt2, **option)


@pytest.mark.parametrize("tokenizers", ["gpt2", [], {"a": None}])
def test_only_tokenizers_are_taken(tokenizers):
    with pytest.raises(tl.TokenloomError, match=r"tokenloom\.load"):
        tl.report(tl.Corpus.from_texts(["a"]), tokenizers)


def test_400_languages_are_told_apart_and_endless_labels_are_not(gpt2, jsonl):
    records = [{"text": f"w {n}", "lang": f"l{n % 400}", "domain": f"d{n}"} for n in range(1200)]
    result = tl.report(jsonl(records), gpt2)
    found = result.tokenizers[0]
    assert (len(found.languages), len(found.domains)) == (400, 1001)
    assert names(found.domains)[0] == ("(others)", 200)
    assert "l399" in result.to_html()


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_are_shown_have_exact_counts_however_many_there_are(
    gpt2, jsonl, monkeypatch, seed
):
    for module in (labels, census):
        monkeypatch.setattr(module, "MOST_COUNTED", 12)
    monkeypatch.setattr(documents, "BATCH_DOCUMENTS", 1)
    rng = random.Random(seed)
    domains = [f"d{rng.randrange(40)}" if rng.random() < 0.5 else "big" for _ in range(300)]
    with sections_of(2000):
        result = tl.report(jsonl([{"text": "a b", "domain": d} for d in domains]), gpt2)
    found = dict(names(result.tokenizers[0].domains))
    assert sum(found.values()) == 300
    assert found.pop("(others)")
    assert "big" in found
    assert found == {name: domains.count(name) for name in found}


def test_the_sample_is_bounded_and_depends_on_neither_threads_nor_batches(gpt2, jsonl, monkeypatch):
    monkeypatch.setattr(sampling, "ROOM", dict.fromkeys(sampling.ROOM, 40_000))
    records = [{"text": text, "lang": f"l{n // 9}"} for n, text in enumerate(PROSE * 2)]
    corpus = jsonl([*records, {"text": "rare words", "lang": "rare"}])
    first = tl.report(corpus, gpt2, threads=1)
    monkeypatch.setattr(documents, "BATCH_BYTES", 1)
    assert len(list(tl.Corpus(corpus).batches())) > 1
    assert tl.report(corpus, gpt2, threads=3) == first
    found = first.tokenizers[0]
    assert 38_000 < found.overall.sampled_bytes < 42_000
    assert found.languages[-1].words.count == 2


def test_the_sample_comes_from_all_of_the_corpus(bert, monkeypatch):
    monkeypatch.setattr(sampling, "ROOM", dict.fromkeys(sampling.ROOM, 200_000))
    corpus = tl.Corpus.from_texts(["kept"] * 30_000 + ["Changed"] * 10_000)
    loss = tl.report(corpus, bert).tokenizers[0].overall.loss
    assert loss.altered_share == pytest.approx(0.25, abs=0.03)


def test_passages_cut_no_word_and_miss_none(gpt2):
    text = " ".join(["international"] * 1000)
    whole = tl.report(tl.Corpus.from_texts([text]), gpt2).tokenizers[0].overall
    assert (whole.words.count, whole.sampled_bytes) == (1000, len(text))


def test_a_long_document_is_counted_exactly_by_each_tokenizer(gpt2, bert, tmp_path):
    text = "".join(PROSE) * 20
    (tmp_path / "long.txt").write_text(text)
    corpus = tl.Corpus(tmp_path / "long.txt")
    assert next(corpus.batches()).chunks is not None
    for found, tok in zip(tl.report(corpus, [gpt2, bert]).tokenizers, [gpt2, bert], strict=True):
        whole = found.overall
        assert (whole.documents, whole.bytes) == (1, len(text.encode()))
        assert whole.lengths.longest == tok.count(text)


def test_tokenizers_share_one_pass_and_do_not_affect_each_other(gpt2, bert):
    both = tl.report(tl.Corpus.from_texts(iter(PROSE[:9])), [gpt2, bert]).tokenizers
    alone = tl.report(tl.Corpus.from_texts(PROSE[:9]), bert).tokenizers[0]
    assert structs.replace(both[1], name=alone.name) == alone


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "mistral-spm", "t5-spm"])
def test_extend_takes_exactly_the_worst_words_that_are_marked(name):
    tok = tl.load(published.path(name))
    text = "a Zorblax tokenloom überschrift किताबें cafe\u0301s ꮎꮝꭹ переписка"
    worst = tl.report(tl.Corpus.from_texts([text, text]), tok).tokenizers[0].overall.words.worst
    taken = [word.text for word in worst if word.extendable]
    assert taken
    if taken:
        extended = tl.extend(tok, terms=taken)
        assert {extended.count(word, add_special_tokens=False) for word in taken} == {1}
    for word in worst:
        if not word.extendable:
            with pytest.raises(tl.TokenloomError):
                tl.extend(tok, terms=[word.text])
