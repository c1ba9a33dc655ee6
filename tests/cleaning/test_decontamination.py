import csv
import json
import random
import shutil
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cleaning.samples import CODE, PROSE
from cleaning.test_duplicates import kept, words

import tokenloom as tl
from tokenloom.pipeline.readers import plain_text

QUESTION = "How many sheep does the nine o'clock ferry carry?"
OTHER = "Owls hunt over the meadow at night."


def exam(*texts):
    return tl.Corpus.from_texts(texts)


def runs(text):
    return {tuple(text[at : at + 13]) for at in range(len(text) - 12)}


def test_a_document_goes_just_when_it_shares_thirteen_words():
    rng = random.Random(0)
    items = [words(rng, rng.randint(13, 60)) for _ in range(50)]
    pages = []
    for item in rng.choices(items, k=600):
        start = rng.randrange(len(item) - 12)
        quoted = item[start : start + rng.randint(10, 15)]
        pages.append(words(rng, rng.randrange(30)) + quoted + words(rng, rng.randrange(30)))
    sought = set().union(*map(runs, items))
    expected = [" ".join(page) for page in pages if not runs(page) & sought]
    assert 200 < len(expected) < 400
    assert kept(map(" ".join, pages), decontaminate=exam(*map(" ".join, items))) == expected


@pytest.mark.parametrize("language", PROSE)
@pytest.mark.parametrize(
    "disguise",
    [
        str.upper,
        lambda text: text.replace(" ", " \n\t"),
        lambda text: "".join(c for c in text if not unicodedata.category(c).startswith("P")),
        lambda text: unicodedata.normalize("NFKD", text),
    ],
)
def test_a_part_of_an_item_is_found_in_any_case_spacing_and_script(language, disguise):
    item = PROSE[language]
    part = item[len(item) // 5 : -len(item) // 5]
    assert kept([f"Quiz: {disguise(part)} (2)", OTHER], decontaminate=exam(item)) == [OTHER]


def test_a_short_item_counts_only_whole():
    pages = [f"Quiz. {QUESTION} Forty.", QUESTION.replace("carry", "take"), "S" + QUESTION]
    assert kept(pages, decontaminate=exam(QUESTION)) == pages[1:]


def write_set(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    else:
        path.write_text(
            json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows))
        )
    return path


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_every_field_counts_but_answers_that_any_page_has(tmp_path, suffix):
    stock = "None of the answers that are given above is right"
    rows = [{"stem": QUESTION, "choices": [PROSE["en"], "Paris"], "note": stock}]
    rows += [
        {"stem": f"Who rings bell number {n}?", "choices": ["Ann"], "note": stock} for n in (1, 2)
    ]
    harmless = ["Paris is on the Seine.", stock, OTHER]
    path = write_set(tmp_path / f"exam.{suffix}", rows)
    assert kept([QUESTION, PROSE["en"], *harmless], decontaminate=path) == harmless


def test_hits_are_counted_by_set_and_no_question_is_published(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (sets := tmp_path / "sets").mkdir()
    write_set(sets / "a.jsonl", [{"question": QUESTION}])
    write_set(sets / "b.json", [{"question": QUESTION, "context": PROSE["de"]}])
    (sets / "LICENSE").write_text(PROSE["en"])
    corpus = tl.Corpus.from_texts([QUESTION, PROSE["de"], PROSE["en"]], decontaminate="sets")
    done = tl.clean(corpus, "out")
    assert done.cleaning.contaminated == {"sets/a.jsonl": 1, "sets/b.json": 2}
    assert [row.sets for row in corpus.dropped] == [
        ("sets/a.jsonl", "sets/b.json"),
        ("sets/b.json",),
    ]
    assert list(tl.Corpus("out")) == [PROSE["en"]]
    assert not any("ferry carry" in file.read_text() for file in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("given", ["sets", "sets/*", "sets.zip"])
def test_a_licence_is_no_part_of_a_set_unless_it_is_named(tmp_path, given):
    (sets := tmp_path / "sets").mkdir()
    (sets / "a.txt").write_text(QUESTION)
    (sets / "LICENSE").write_text(PROSE["en"])
    shutil.make_archive(sets, "zip", sets)
    assert kept([QUESTION, PROSE["en"]], decontaminate=tmp_path / given) == [PROSE["en"]]
    assert kept([QUESTION, PROSE["en"]], decontaminate=sets / "LICENSE") == [QUESTION]


@pytest.mark.parametrize("between", ["\n", "\r", "\n\t", "\r\n\r\n    "])
def test_each_line_of_a_plain_file_is_an_item_unless_it_is_code(tmp_path, between):
    (tmp_path / "a.txt").write_text(between.join([QUESTION, "Who rings the harbour bell?"]))
    (tmp_path / "b.txt").write_text(CODE[0])
    line = CODE[0].splitlines()[-1]
    assert kept([QUESTION, line], decontaminate=tmp_path) == [line]


def test_a_passage_is_found_across_the_chunks_of_a_long_document(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_text, "WHOLE_FILE_BYTES", 1000)
    path, filler = tmp_path / "long.txt", (OTHER + " ") * 30_000
    path.write_text(filler)
    (edge,) = [len(next(batch.chunks)) for batch in tl.Corpus(path).batches()]
    assert edge < len(filler)
    assert list(tl.Corpus(path, decontaminate=exam(QUESTION))) == [filler]
    path.write_text(f"{filler[: edge - 20]} {QUESTION} {filler}")
    assert list(tl.Corpus(path, decontaminate=exam(QUESTION))) == []


def test_a_chat_is_searched_in_its_calls_too(tmp_path):
    call = {"type": "function", "function": {"name": "ask", "arguments": {"q": QUESTION}}}
    replies = [{"tool_calls": [call]}, {"content": "Hello"}]
    rows = [
        {"messages": [{"role": "user", "content": OTHER}, {"role": "assistant", **r}]}
        for r in replies
    ]
    corpus = tl.Corpus(
        write_set(tmp_path / "chats.jsonl", rows), chat=True, decontaminate=exam(QUESTION)
    )
    assert [document.line for document in corpus.documents()] == [2]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (exam("Yes", "No"), "no text that is long enough"),
        (7, "holds a int"),
        ("absent.jsonl", "absent"),
    ],
)
def test_a_set_that_could_find_nothing_is_refused(given, message):
    with pytest.raises(tl.TokenloomError, match=message):
        kept([OTHER], decontaminate=given)
