import json

import pytest
from cleaning.samples import CODE, PROSE

import tokenloom as tl
from tokenloom.pipeline.readers import plain_text


def written(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize(
    ("tags", "langs"),
    [
        *((tag, ["en"]) for tag in ("en", "eng", "EN-us", "en_GB", "eng_Latn")),
        *((tag, ["nb"]) for tag in ("no", "nb", "nob")),
        *((tag, ["zh-Hans", "zh-Hant"]) for tag in ("zh", "cmn_Hani")),
        ("zh-Hans", ["zh-Hans"]),
        ("zh-TW", ["zh-Hant"]),
        (["hi", "ger,tha", "arb", "id"], ["de", "id", "th", "ar", "hi"]),
        ("zxx", ["zxx"] * len(CODE)),
        ("und", ["und"]),
    ],
)
def test_the_named_languages_stay_and_are_filled_in(tags, langs):
    corpus = tl.Corpus.from_texts([*PROSE.values(), *CODE, "12 34"], languages=tags)
    assert [document.fields["lang"] for document in corpus.documents()] == langs


@pytest.mark.parametrize("tag", ["yue", "Elvish", "xx", "", "hi-Latn", 5])
def test_what_the_detector_cannot_know_is_refused_by_name(tag):
    with pytest.raises(tl.TokenloomError, match=f"names '{tag}'"):
        tl.Corpus.from_texts([], languages=["en", tag])


def test_a_records_own_lang_stays_and_its_text_must_not_belie_it(tmp_path):
    records = [
        {"text": PROSE["en"], "lang": "en-GB"},
        {"text": "12 34", "lang": "eng"},
        {"text": PROSE["en"], "lang": "unknown"},
        {"text": PROSE["en"] + "\0\x1b\x85\uffff", "Language": None},
        {"text": PROSE["de"], "lang": "en"},
        {"text": PROSE["en"], "lang": "de"},
        {"text": "12 34"},
    ]
    corpus = tl.Corpus(written(tmp_path / "a.jsonl", records), languages=["en"])
    filled = records[3] | {"Language": "en"}
    assert [document.fields for document in corpus.documents()] == [*records[:3], filled]
    assert corpus.cleaned.dropped == {"other_language": 2, "unknown_language": 1}


def test_a_dataset_has_the_language_of_each_file_streamed_or_not(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_text, "WHOLE_FILE_BYTES", 1000)
    texts = [PROSE["de"] * 200, PROSE["en"] * 200, PROSE["th"]]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(text)
    tok = tl.train(tl.Corpus.from_texts(["ab"]), vocab_size=257, special_tokens=["<e>"])
    corpus = tl.Corpus(tmp_path / "*.txt", languages=["de", "th"])
    data = tl.build(corpus, tok, tmp_path / "out", separator="<e>")
    assert [tok.decode(row[:-1]) for row in data] == texts[::2]
    assert [data.origin(row).lang for row in range(2)] == ["de", "th"]


def test_training_weighs_a_language_that_was_filled_in(tmp_path):
    labelled = [{"text": PROSE[lang], "lang": lang} for lang in ("en", "de")]
    bare = [{"text": record["text"]} for record in labelled]

    def fingerprint(records, weight, **cleaning):
        corpus = tl.Corpus(written(tmp_path / "a.jsonl", records), **cleaning)
        return tl.train(
            corpus, vocab_size=300, by="lang", weights={"en": 1, "de": weight}
        ).fingerprint

    found = fingerprint(bare, 9, languages=["en", "de"])
    assert found == fingerprint(labelled, 9) != fingerprint(labelled, 0.1)
