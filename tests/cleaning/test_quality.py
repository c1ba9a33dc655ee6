import json
from pathlib import Path

import pytest
from cleaning.pages import kept, pages
from cleaning.samples import CODE, PROSE
from commands import run

import tokenloom as tl
from tokenloom.pipeline.readers import plain_text

SETS = ("gopher_repetition", "gopher_quality", "c4")


def written(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def verdicts(corpus):
    found = {document.line: kept(document.text) for document in corpus.documents()}
    found |= {row.document.line: row.reason for row in corpus.dropped}
    return [found[line] for line in sorted(found)]


@pytest.mark.parametrize("rules", SETS)
def test_verdicts_reasons_and_what_is_left_are_datatroves(tmp_path, rules):
    rows = Path(__file__).with_name("verdicts.txt").read_text().splitlines()
    theirs = [row.split()[SETS.index(rules)] for row in rows]
    file = written(tmp_path / "a.jsonl", [{"text": text, "lang": "eng"} for text in pages()])
    ours = verdicts(tl.Corpus(file, quality_rules=rules))
    assert sum(a == b for a, b in zip(ours, theirs, strict=True)) >= 0.98 * len(theirs)


@pytest.mark.parametrize("options", [{"quality": True}, {"quality_rules": SETS}])
def test_other_languages_and_code_stay_as_they_are(options):
    texts = [*(text for lang, text in PROSE.items() if lang != "en"), *CODE]
    assert list(tl.Corpus.from_texts(texts, **options)) == texts


def test_junk_goes_in_any_script():
    junk = ["buy cheap kites " * 400, "{}[]#" * 900, "买便宜的风筝" * 300, "ซื้อว่าวราคาถูก" * 200]
    junk += ["", " \n", "Купить\n" * 90, "1 2 3", "QUJD" * 900, f"Lorem ipsum dolor. {PROSE['de']}"]
    assert list(tl.Corpus.from_texts([*junk, PROSE["en"]], quality=True)) == [PROSE["en"]]


def test_labels_and_suffixes_say_what_is_code_and_what_is_english(tmp_path):
    labels = [{"lang": "zxx"}, {"domain": "code"}, {"language": "Python"}, {}]
    records = [{"text": "stop"} | label for label in labels]
    records += [{"text": PROSE["id"]}, {"text": PROSE["id"], "lang": "en-GB"}]
    written(tmp_path / "a.jsonl", records)
    (tmp_path / "b.rb").write_text("stop")
    corpus = tl.Corpus(tmp_path, quality=True)
    assert [document.line for document in corpus.documents()] == [1, 2, 3, 5, None]


def test_blank_lines_of_windows_are_no_repeats():
    text = PROSE["en"].replace(". ", ".\r\n\r\n")
    assert list(tl.Corpus.from_texts([text], quality=True)) == [text]


def test_only_the_named_rules_apply_and_removed_lines_are_counted():
    texts = ["Short.", "Menu\n\nKites circle the hill.[1]\nWe use cookies here.", "a a a a a a"]
    corpus = tl.Corpus.from_texts(texts, quality_rules=["gopher_below_avg_threshold", "c4_lines"])
    assert list(corpus) == ["Kites circle the hill."]
    assert corpus.cleaned.dropped == {"c4_lines": 1, "gopher_below_avg_threshold": 1}
    assert corpus.cleaned.removed_lines == 2
    assert "Removed: 2 lines" in corpus.cleaned.summary()


def test_streamed_documents_are_judged_and_come_out_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_text, "WHOLE_FILE_BYTES", 100)
    texts = [PROSE["en"], "buy cheap kites " * 400, CODE[1] * 50_000]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(text)
    assert list(tl.Corpus(tmp_path, quality=True)) == texts[::2]


def test_chats_are_judged_but_never_cut(tmp_path):
    chats = [{"messages": [{"role": "user", "content": text}]} for text in (PROSE["en"], "Hi")]
    file = written(tmp_path / "a.jsonl", chats)
    assert list(tl.Corpus(file, chat=True, quality=True)) == [PROSE["en"]]
    with pytest.raises(tl.TokenloomError, match="c4_lines"):
        list(tl.Corpus(file, chat=True, quality_rules="c4"))


@pytest.mark.parametrize("options", [{"quality": "c4"}, {"quality_rules": ["gofer"]}])
def test_a_wrong_name_is_refused(options):
    with pytest.raises(tl.TokenloomError, match="quality_rules"):
        tl.Corpus.from_texts([], **options)


def test_a_build_lists_the_rule(tmp_path):
    tl.train(tl.Corpus.from_texts(["ab"]), vocab_size=257, special_tokens=["<e>"]).save(
        tmp_path / "t"
    )
    file = written(tmp_path / "a.jsonl", [{"text": PROSE["en"]}, {"text": PROSE["en"][:200]}])
    run(
        "build",
        file,
        "-t",
        tmp_path / "t",
        "--separator",
        "<e>",
        "-o",
        tmp_path / "out",
        "--quality",
    )
    assert json.loads((tmp_path / "out/dropped.jsonl").read_text())["reason"] == "gopher_short_doc"
