"""What `clean` writes, as json and pyarrow read it."""

import datetime
import hashlib
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenloom as tl
from tokenloom.pipeline import cleaning, documents

ROWS = [
    {"id": 2**40 + n, "Text": f"Kite {n} 猫\n", "page": {"tags": ["a"] * n, "score": n / 4}}
    for n in range(20)
]


@pytest.fixture(autouse=True)
def small_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(documents, "BATCH_BYTES", 1)
    monkeypatch.setattr(cleaning, "FILE_BYTES", 1)


def saved(rows, name="a.jsonl"):
    with open(name, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return name


def written(done):
    if done.options["layout"] == "parquet":
        return pq.read_table("out").to_pylist()
    streams = (pa.input_stream(f"out/{file.name}") for file in done.files)
    return [json.loads(line) for stream in streams for line in stream.read().splitlines()]


@pytest.mark.parametrize("layout", ["jsonl", "parquet"])
@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_every_field_is_kept_and_the_folder_is_a_corpus(tmp_path, layout, compression):
    corpus = tl.Corpus([saved(ROWS[:9]), saved(ROWS, "b.jsonl")], dedup="exact")
    done = tl.clean(corpus, "out", layout=layout, compression=compression)
    again = tl.Corpus("out")
    assert written(done) == [document.fields for document in again.documents()] == ROWS
    assert not list(again.skipped)
    assert (done.documents, done.cleaning.dropped) == (20, {"exact_duplicate": 9})
    for file in done.files:
        assert (
            hashlib.sha256((tmp_path / "out" / file.name).read_bytes()).hexdigest() == file.sha256
        )


def test_a_nested_text_is_cleaned_in_place_and_other_fields_are_redacted():
    row = {"page": {"body": "Ask ann@example.com", "by": ["bob@example.org"]}, "n": 1}
    done = tl.clean(tl.Corpus(saved([row]), text_field="page.body", redact="email"), "out")
    assert written(done) == [{"page": {"body": "Ask <EMAIL>", "by": ["<EMAIL>"]}, "n": 1}]


def test_text_in_a_binary_column_is_redacted():
    row = {"text": "Kites", "html": "<p>É ann@example.com".encode(), "scan": b"\xff a@example.com"}
    pq.write_table(pa.Table.from_pylist([row]), "a.parquet")
    done = tl.clean(tl.Corpus("a.parquet", redact="email"), "out", layout="parquet")
    assert written(done) == [row | {"html": "<p>É <EMAIL>".encode()}]


def test_parquet_keeps_its_types():
    columns = {
        "text": pa.array(["Kites", "Owls"]),
        "rank": pa.array([1, None], pa.int16()),
        "seen": pa.array([datetime.datetime(2024, 5, 1), None], pa.timestamp("ms")),
        "raw": pa.array([b"\xff\0", b""]),
        "votes": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(columns), "a.parquet")
    tl.clean("a.parquet", "out", layout="parquet")
    assert pq.read_table("out").equals(pq.read_table("a.parquet"))


def test_records_of_different_shapes_make_one_table(caplog):
    first, second = (
        {"text": "Kites", "id": 1, "size": 1},
        {"text": "Owls", "id": "b", "size": 0.5, "new": True},
    )
    done = tl.clean([saved([first]), saved([second], "b.jsonl")], "out", layout="parquet")
    assert written(done) == [first | {"id": "1", "new": None}, second | {"id": '"b"'}]
    assert "JSON type, wholly or in part: 'id'" in caplog.text


def test_plain_text_and_chats_become_records(tmp_path):
    (tmp_path / "a.txt").write_text("Kites\n")
    assert written(tl.clean("a.txt", "out")) == [{"file": "a.txt", "text": "Kites\n"}]
    chat = {"messages": [{"role": "user", "content": "I am ann@example.com"}], "topic": "mail"}
    done = tl.clean(tl.Corpus(saved([chat]), chat=True, redact="email"), "out", overwrite=True)
    assert written(done) == [chat | {"messages": [{"role": "user", "content": "I am <EMAIL>"}]}]


def test_overwriting_takes_only_its_own_files(tmp_path):
    tl.clean(saved(ROWS), "out", layout="parquet")
    with pytest.raises(tl.TokenloomError, match="--overwrite"):
        tl.clean("a.jsonl", "out")
    (tmp_path / "out/notes.md").write_text("Mine")
    done = tl.clean("a.jsonl", "out", overwrite=True)
    names = {file.name for file in (tmp_path / "out").iterdir()}
    assert names == {"notes.md", "_cleaned.json", *(file.name for file in done.files)}
    (tmp_path / "out/mine.jsonl").write_text("{}")
    with pytest.raises(tl.TokenloomError, match=r"mine\.jsonl"):
        tl.clean("a.jsonl", "out", overwrite=True)


def test_texts_under_two_names_make_json_lines_but_no_table():
    rows = [{"text": "Kites"}, {"content": "Owls"}]
    sources = [saved(rows[:1]), saved(rows[1:], "b.jsonl")]
    with pytest.raises(tl.TokenloomError, match="in 'text' and others in 'content'"):
        tl.clean(sources, "out", layout="parquet")
    assert written(tl.clean(sources, "out")) == rows


def test_columns_of_one_name_are_all_kept(tmp_path):
    (tmp_path / "a.csv").write_text("tag,text,tag,tag.1\nred,Kites,high,old\n")
    cells = {"tag": "red", "text": "Kites", "tag.2": "high", "tag.1": "old"}
    assert written(tl.clean("a.csv", "out")) == [cells]
