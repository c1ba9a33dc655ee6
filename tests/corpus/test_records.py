"""JSON arrays, Parquet, Arrow and chats, alone and in folders."""

import gzip
import io
import json
import random
import subprocess
import sys

import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from sectioning import in_sections

import tokenloom as tl
from tokenloom.pipeline.readers import json_arrays, reading, streams

TEXTS = ["Grüße\r\n", "", '"]},{', "🦉\\"]
ROWS = [{"ID": i, "Text": text, "language": "de", "n": [1.5]} for i, text in enumerate(TEXTS)]


def stored(kind, rows=ROWS):
    if kind == "jsonl":
        return "\n".join(map(json.dumps, rows)).encode()
    if kind == "json":
        return json.dumps(rows, indent=2).encode()
    file, table = io.BytesIO(), pyarrow.Table.from_pylist(rows)
    if kind == "parquet":
        pyarrow.parquet.write_table(table, file, row_group_size=3)
    elif kind == "feather":
        pyarrow.feather.write_feather(table, file)
    else:
        with pyarrow.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table, 3)
    return file.getvalue()


KINDS = ["jsonl", "json", "parquet", "feather", "arrow"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["a.{}", "a.{}.gz", "part-0"])
def test_each_format_gives_the_texts_and_their_fields(corpus, kind, name):
    content = gzip.compress(stored(kind)) if name.endswith("gz") else stored(kind)
    [batch] = corpus(name.format(kind), content).batches()
    assert (batch.texts, batch.origins.ids) == (TEXTS, ["0", "1", "2", "3"])
    assert (batch.origins.langs, batch.origins.lines) == (["de"] * 4, [1, 2, 3, 4])
    assert batch.select([3, 0]).origins.ids == ["3", "0"]


def test_parquet_can_be_piped_in():
    code = "import tokenloom; print(ascii(list(tokenloom.Corpus('-'))))"
    printed = subprocess.check_output([sys.executable, "-c", code], input=stored("parquet"))
    assert printed.decode().strip() == ascii(TEXTS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_is_cut_short_is_an_error(corpus, kind):
    with pytest.raises(tl.TokenloomError, match=r"cut short|not valid JSON"):
        list(corpus(f"a.{kind}", stored(kind)[:-20]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_null_text_is_a_bad_record(corpus, kind):
    content = stored(kind, [{"text": "a"}, {"text": None}, {"text": "b"}])
    with pytest.raises(tl.TokenloomError, match=r"(line|row|record) 2: the field 'text' is not"):
        list(corpus(f"a.{kind}", content))
    lenient = corpus(f"a.{kind}", content, skip_bad=True)
    assert (list(lenient), [skip.line for skip in lenient.skipped]) == (["a", "b"], [2])


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(TEXTS),
        json.dumps(ROWS).encode("utf-16"),
        json.dumps({"count": 4, "data": ROWS}, indent=1),
        json.dumps(ROWS[:1]) + "\r\n\ufeff" + json.dumps(ROWS[1:]),
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
    ],
    ids=["strings", "utf-16", "wrapped", "joined", "indented"],
)
def test_json_as_people_save_it(corpus, content):
    assert list(corpus("a.json", content)) == TEXTS


@pytest.mark.parametrize("block", [1, 2, 7, 64])
def test_an_array_survives_the_edges_of_read_blocks(corpus, monkeypatch, block):
    draw = random.Random(block)
    texts = ["".join(draw.choices('a"\\\n🦉]', k=draw.randrange(30))) for _ in range(200)]
    rows = [{"id": -draw.random() / 1e9, "x": [True, float("-inf")], "text": t} for t in texts]
    monkeypatch.setattr(json_arrays, "blocks_of", lambda file: iter(lambda: file.read(block), b""))
    [batch] = corpus("a.json", json.dumps(rows)).batches()
    assert (batch.texts, batch.origins.ids) == (texts, [repr(row["id"]) for row in rows])


@pytest.mark.parametrize(
    ("name", "start", "options"),
    [
        ("a.jsonl", '{"text": "', {}),
        ("a.json", '[{"text": "', {}),
        ("a.csv", 'text\n"', {}),
        ("a.txt", "", {"split": "line"}),
        ("a.txt", "", {"split": "paragraph"}),
        ("a.txt", "", {"split_on": "%"}),
    ],
)
def test_a_record_without_an_end_is_stopped(corpus, monkeypatch, name, start, options):
    monkeypatch.setattr(reading, "MOST_RECORD_BYTES", 1 << 20)
    with pytest.raises(tl.TokenloomError, match="one record is longer than 1 MiB"):
        list(corpus(name, start + "a" * 12 * streams.BLOCK, skip_bad=True, **options))


CHATS = [
    {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]},
    {"messages": [{"role": "assistant", "content": None, "tool_calls": [{"arguments": {"n": 1}}]}]},
]


@pytest.mark.parametrize("kind", KINDS)
def test_chats_come_back_as_they_were_written(corpus, kind):
    rows = [
        chat | {"tools": tools} for chat, tools in zip(CHATS, [None, [{"name": "f"}]], strict=True)
    ]
    [batch] = corpus(f"a.{kind}", stored(kind, rows), chat=True).batches()
    assert [vars(chat) for chat in batch.chats] == rows
    assert batch.texts == ["Hi\nYes?", ""]


@pytest.mark.parametrize(
    ("messages", "reason"),
    [([], "not a list of messages"), ("Hi", "not JSON"), ([{"from": "human"}], "has no role")],
)
def test_a_malformed_chat_is_named(corpus, messages, reason):
    with pytest.raises(tl.TokenloomError, match=f"line 2: .*{reason}"):
        list(corpus("a.jsonl", stored("jsonl", [CHATS[0], {"messages": messages}]), chat=True))


def folder(path, files):
    for name, content in files.items():
        (path / name).write_bytes(content)
    return path


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_dataset_folder_gives_only_its_records(tmp_path, kind):
    beside = dict.fromkeys(["README.md", "dataset_info.json", "state.json"], b"{}")
    found = tl.Corpus(folder(tmp_path, {f"data-0.{kind}": stored(kind)} | beside))
    assert (list(found), len(found.skipped)) == (TEXTS, 3)


def test_data_files_among_source_files_stay_plain_text(tmp_path, caplog):
    files = {"a.py": b"pass\n" * 50, "b.csv": b"x,y\n1,2\n", "package.json": b'{\n"name": "x"}'}
    assert list(tl.Corpus(folder(tmp_path, files))) == [each.decode() for each in files.values()]
    assert not caplog.text
    found = tl.Corpus(folder(tmp_path, {"numbers.parquet": stored("parquet", [{"x": 1}])}))
    assert (len(list(found)), len(found.skipped)) == (3, 1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,text\n1,a\n"),
        ("a.json", '[{"text": "a"}]'),
        ("a.json", '{\n"data": [{"text": "a"}]}'),
    ],
)
def test_records_with_a_text_are_read_in_a_folder_too(tmp_path, name, content):
    folder(tmp_path, {"README.md": b"Hi", name: content.encode(), "b.py": b"pass\n" * 50})
    assert list(tl.Corpus(tmp_path)) == ["Hi", "a", "pass\n" * 50]


@pytest.mark.parametrize(
    ("kind", "content"), [("csv", b"id,body\n1,a\n"), ("json", b'[{"body": "a"}]')]
)
def test_a_folder_of_data_says_how_to_read_it(tmp_path, kind, content):
    folder(tmp_path, {"README.md": b"Hi", f"a.{kind}": content})
    with pytest.raises(tl.TokenloomError, match=f"--format {kind}.*--text-field.*--format text"):
        list(tl.Corpus(tmp_path))
    assert list(tl.Corpus(tmp_path, format=kind, text_field="body")) == ["a"]
    assert list(tl.Corpus(tmp_path, text_field="body")) == ["a"]
    raw = tl.Corpus(tmp_path, format="text")
    assert list(raw) == [content.decode()]
    assert [skip.source for skip in raw.skipped] == [str(tmp_path / "README.md")]


def test_a_small_project_is_no_folder_of_data_for_its_lock_file(tmp_path):
    files = {"a.js": b"go()", "package-lock.json": json.dumps({"a": [0] * 99}, indent=1).encode()}
    assert list(tl.Corpus(folder(tmp_path, files))) == [each.decode() for each in files.values()]


def test_fields_that_the_first_record_lacks_still_travel(tmp_path):
    rows = [{"text": "a"}, {"text": "b", "ID": 7, "language": "de", "Domain": "law"}]
    (tmp_path / "a.jsonl").write_bytes(stored("jsonl", rows))
    [batch] = tl.Corpus(tmp_path / "a.jsonl").batches()
    found = batch.origins
    assert (found.ids, found.langs, found.domains) == ([None, "7"], [None, "de"], [None, "law"])


def test_chats_that_are_read_as_texts_point_to_the_option(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(stored("jsonl", [{"messages": []}]))
    with pytest.raises(tl.TokenloomError, match="--chat"):
        list(tl.Corpus(tmp_path / "a.jsonl"))


def test_a_wrapper_with_records_beside_it_does_not_lose_them(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"data": ROWS, "test": ROWS}))
    with pytest.raises(tl.TokenloomError, match="both 'data' and 'test'"):
        list(tl.Corpus(tmp_path / "a.json"))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_empty_lines_stay_on_the_quick_path_and_keep_the_numbering(corpus, end):
    lines = corpus("a.jsonl", f'{{"text": "a"}}{end}{end}' * 40)
    sections = in_sections(lines, 200, utf8=True)
    assert len(sections) > 1
    # Only the quick path leaves a text as bytes.
    assert [text for batch in sections for text in batch.texts] == [b"a"] * 40
    many = corpus("b.jsonl", f'{{"text": "a"}}{end}{end}' * 40_000)
    numbers = [line for batch in many.batches() for line in batch.origins.lines]
    assert numbers == list(range(1, 80_000, 2))


@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("image", "a.png"),
        ("images", ["train/0001"]),
        ("audio", {"array": [0.5] * 9}),
        ("image_url", "data:image/png;base64,AA=="),
    ],
)
def test_media_beside_the_text_are_refused_unless_the_text_is_named(corpus, kind, key, value):
    first = {"text": "a", key: None} if kind == "parquet" else {"text": "a"}
    content = stored(kind, [first, {"text": "b", key: value}])
    with pytest.raises(tl.TokenloomError, match=f"2: the field '{key}' would be lost.*--mixed"):
        list(corpus(f"a.{kind}", content))
    assert list(corpus(f"a.{kind}", content, text_field="text")) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,Image\nb,b.jpg\n"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b", "Image": "b.jpg"}'),
        ("a.jsonl", '{"Text": "a"}\n{"Text": "b", "Image": "b.jpg"}'),
        ("a.jsonl", '{"text": "a", "Image": null}\n{"text": "b", "Image": "b.jpg"}'),
    ],
)
def test_media_are_noticed_in_other_letter_cases(corpus, name, content):
    with pytest.raises(tl.TokenloomError, match="line 2: the field 'Image' would be lost"):
        list(corpus(name, content))


@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet"])
def test_links_and_counts_beside_the_text_are_metadata(corpus, caplog, kind):
    about = {"url": "a.png", "image_url": "/a.png", "image": "https://example.org/a.png"}
    about |= {"images": 3, "videos": [], "audio": "none", "video": False}
    about["audios"] = [{"src": "https://example.org/a", "type": "audio/ogg", "credit": "a.org"}]
    assert list(corpus(f"a.{kind}", stored(kind, [{"text": "a", **about}] * 2))) == ["a", "a"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("record", "lost"),
    [
        (CHATS[0] | {"system": "Be brief."}, "the field 'system'"),
        (CHATS[0] | {"images": ["a.png"]}, "the field 'images'"),
        ({"messages": [{"role": "user", "content": [{"image": "a.png"}]}]}, "image in message 1"),
    ],
)
def test_a_chat_loses_nothing_beside_its_messages(corpus, record, lost):
    content = stored("jsonl", [CHATS[0] | {"system": ""}, record])
    with pytest.raises(tl.TokenloomError, match=f"line 2: .*{lost} would be lost"):
        list(corpus("a.jsonl", content, chat=True))
    assert len(list(corpus("a.jsonl", content, chat=True, text_field="messages"))) == 2


def test_a_mixed_record_loses_no_text_beside_its_parts(corpus):
    with pytest.raises(tl.TokenloomError, match="'text' is outside the record's parts"):
        list(corpus("a.jsonl", '{"parts": ["a"], "text": "b"}', mixed=True).batches(mixed=True))


@pytest.mark.parametrize("place", [0, 1])
def test_a_record_without_a_text_is_not_taken_for_an_empty_wrapper(corpus, place):
    rows = [{"text": "a"}]
    rows.insert(place, {"id": 1, "items": []})
    found = corpus("a.json", "\n".join(json.dumps(row, indent=1) for row in rows), skip_bad=True)
    assert (list(found), [skip.line for skip in found.skipped]) == (["a"], [place + 1])


def test_a_stray_byte_in_a_field_that_is_not_read_is_judged_alike_by_a_pass_and_by_sections(corpus):
    lines = corpus("a.jsonl", b'{"text": "a", "by": "\xce"}\n{"text": "b"}\n' * 9, skip_bad=True)
    batches = in_sections(lines, 100)
    assert list(lines) == [text for batch in batches for text in batch.texts] == ["a", "b"] * 9


NESTED = [
    {"id": n, "page": {"Body": text, "about": {"language": "de", "score": n / 2}}, "tags": ["a"]}
    for n, text in enumerate(TEXTS)
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["a.{}", "part-0"])
def test_a_dotted_name_reaches_a_nested_text(corpus, kind, name):
    assert list(corpus(name.format(kind), stored(kind, NESTED), text_field="page.body")) == TEXTS


@pytest.mark.parametrize("kind", KINDS)
def test_a_dotted_name_reaches_a_nested_label(corpus, kind):
    pages = corpus(f"a.{kind}", stored(kind, NESTED), text_field="page.body")
    [by_language] = pages.batches(label="page.about.language")
    [by_score] = pages.batches(label="page.about.score")
    assert (by_language.texts, by_language.labels) == (TEXTS, ["de"] * 4)
    assert by_score.labels == ["0.0", "0.5", "1.0", "1.5"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_key_with_a_dot_wins(corpus, kind):
    rows = [{"a": {"b": "nested"}, "a.b": "flat"}]
    assert list(corpus(f"a.{kind}", stored(kind, rows), text_field="a.b")) == ["flat"]


@pytest.mark.parametrize("kind", ["jsonl", "json"])
def test_each_record_may_nest_in_its_own_way(corpus, kind):
    rows = [{"a": {"b": "1"}}, {"a": {"b": "no"}, "a.b": "2"}, {"a": {"B": "3"}}, {"a.b": "4"}]
    assert list(corpus(f"a.{kind}", stored(kind, rows), text_field="a.b")) == ["1", "2", "3", "4"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("page.text", "no field 'page.text' .the fields of 'page': 'Body', 'about'"),
        ("pages.body", "no field 'pages.body' .its fields: 'id', 'page', 'tags'"),
        ("tags.body", "no field 'tags.body' .'tags' has no fields"),
        ("page.about", "1: the field 'page.about' is not a string"),
    ],
)
def test_a_wrong_dotted_name_is_told_what_there_is(corpus, kind, name, reason):
    with pytest.raises(tl.TokenloomError, match=rf"a\.{kind}.*{reason}"):
        list(corpus(f"a.{kind}", stored(kind, NESTED), text_field=name))


@pytest.mark.parametrize("kind", KINDS)
def test_a_null_in_place_of_an_object_is_a_bad_record(corpus, kind):
    rows = [{"a": {"b": "x"}}, {"a": None}, {"a": {"b": "y"}}]
    lenient = corpus(f"a.{kind}", stored(kind, rows), text_field="a.b", skip_bad=True)
    assert (list(lenient), [skip.line for skip in lenient.skipped]) == (["x", "y"], [2])


@pytest.mark.parametrize("kind", KINDS)
def test_nested_chats_keep_the_tools_beside_them(corpus, kind):
    request = CHATS[0] | {"tools": [{"name": "f"}]}
    content = stored(kind, [{"request": request}])
    [batch] = corpus(f"a.{kind}", content, chat=True, text_field="request.messages").batches()
    assert [vars(chat) for chat in batch.chats] == [request]


@pytest.mark.parametrize("kind", KINDS)
def test_documents_have_their_whole_records(corpus, kind):
    pages = corpus(f"a.{kind}", stored(kind, NESTED), text_field="page.body")
    # As JSON, in which 1 and 1.0 differ.
    assert json.dumps([document.fields for document in pages.documents()]) == json.dumps(NESTED)


def test_fields_are_plain_values_on_unusual_lines_too(corpus):
    [document] = corpus("a.jsonl", '{"text": "a", "id": 1.50, "n": [Infinity, 2]}').documents()
    assert document.fields == {"text": "a", "id": 1.5, "n": [float("inf"), 2]}


@pytest.mark.parametrize(("name", "content"), [("a.txt", "Kites"), ("a.json", '["Kites"]')])
def test_a_text_alone_has_no_fields(corpus, name, content):
    assert [(d.text, d.fields) for d in corpus(name, content).documents()] == [("Kites", {})]
