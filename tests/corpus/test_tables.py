"""CSV and TSV as people save them."""

import csv
import gzip
import io
import random

import pyarrow as pa
import pytest

import tokenloom as tl

TEXTS = ['Grüße, "Köln"; ja', "two\nlines", "NA", "007", " padded ", "", "a\r\n\r\nb\tc"]


def table(texts=TEXTS, header=("id", "text"), **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([header, *enumerate(texts)])
    return file.getvalue()


SAVED = {
    "clean": table(lineterminator="\r\n"),
    "marked": table().encode("utf-8-sig"),
    "utf-16": table(delimiter="\t").encode("utf-16"),
    "semicolons": table(delimiter=";"),
    "bars": table(delimiter="|"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "sep line": "sep=^\r\n" + table(delimiter="^"),
    "title": "Export of May\n\n" + table(),
    "padded title": "Export of May;\n;\n" + table(delimiter=";"),
    "blank rows": table(lineterminator="\r\n\v").replace("\v", ",\r\n\r\n"),
    "letter case": table(header=("ID", " Text ")),
    "trailing delimiters": "id,text\n"
    + table(lineterminator="\v\r\n").replace("\v", ",").partition("\n")[2],
    "short rows": table(header=("id", "text", "note")),
    "joined": table(TEXTS[:3]) + "\ufeff" + table(TEXTS[3:]),
    "ctrl-z": table() + "\x1a",
    "compressed": gzip.compress(table().encode()),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", ["a.csv", "A.TSV"])
def test_every_way_gives_the_same_documents(corpus, name, way):
    assert list(corpus(name, SAVED[way])) == TEXTS


@pytest.mark.parametrize("delimiter", ",;\t")
def test_what_the_csv_module_writes_comes_back(corpus, delimiter):
    draw = random.Random(1)
    texts = ["".join(draw.choices('ab ,;\t"\r\n猫', k=draw.randrange(300))) for _ in range(3000)]
    texts.append("huge " * 100_000)
    assert list(corpus("a.csv", table(texts, delimiter=delimiter))) == texts


def test_a_space_after_every_delimiter_is_no_part_of_a_cell(corpus):
    assert list(corpus("a.csv", 'id, text\n1, "a, b"\n2, c\n')) == ["a, b", "c"]


def test_fields_and_lines_travel_with_each_row(corpus):
    rows = corpus("a.csv", 'Language,ID,text,domain\nen,007,"a\nb",web\n\n,8,c,\n')
    [batch] = rows.batches(label="id")
    origins = batch.origins
    assert (origins.ids, batch.labels) == (["007", "8"], ["007", "8"])
    assert (origins.langs, origins.domains, origins.lines) == (["en", None], ["web", None], [2, 5])


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("id,body\n1,a\n", "no column 'text'.*--text-field", {"text_field": "BODY"}, ["a"]),
        ("id:text\n1:a\n", "--delimiter", {"delimiter": ":"}, ["a"]),
        ("text\na, b\n", "line 2: 2 cells .*--delimiter", {"delimiter": "tab"}, ["a, b"]),
        ("one\ntwo\n", "--header-line", {"header_line": 0}, ["one", "two"]),
        ("1,a\n2,b\n", "--header-line", {"header_line": 0, "text_field": "2"}, ["a", "b"]),
        ("Made,May\nid,text\n1,a\n", "could be data.*--header-line", {"header_line": 2}, ["a"]),
        ("kind,body\ntext,a\nx,b\n", "could be data", {"text_field": "body"}, ["a", "b"]),
        ("TEXT,Text\na,b\n", "both 'TEXT' and 'Text'", {"text_field": "Text"}, ["b"]),
        (
            'id\ttext\n1\t"Hi," I said\n',
            "line 2: .*--quoting",
            {"quoting": "none"},
            ['"Hi," I said'],
        ),
        ('id\ttext\n1\t"a\n2\tb\n', "never closed.*--quoting", {"quoting": "none"}, ['"a', "b"]),
        ('id\ttext\n1\t"a"\n2\t5" b\n', "line 3: .*--quoting", {"quoting": "csv"}, ["a", '5" b']),
        (
            b"id,text\n1,caf\xe9 noir\n",
            "line 2: byte 0xE9.*cp1252",
            {"encoding": "cp1252"},
            ["café noir"],
        ),
        (table(["a"]).encode("utf-16-le"), "UTF-16.*--encoding", {"encoding": "utf-16-le"}, ["a"]),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    corpus, content, message, options, expected
):
    with pytest.raises(tl.TokenloomError, match=message):
        list(corpus("a.csv", content))
    assert list(corpus("a.csv", content, **options)) == expected


def test_a_code_page_is_suggested(corpus):
    text = "Съешь же ещё этих мягких французских булок, да выпей чаю. " * 3
    with pytest.raises(tl.TokenloomError, match="it may be cp1251"):
        list(corpus("a.txt", text.encode("cp1251")))


def test_ragged_rows_are_kept_aside(corpus):
    rows = corpus("a.csv", "id,text\n1,a\n2,b, c\nTotal\n3,d\n", skip_bad=True)
    assert list(rows) == ["a", "d"]
    assert [(skip.line, skip.record) for skip in rows.skipped] == [(3, "2,b, c"), (4, "Total")]


def test_an_open_quote_is_never_skipped_with_the_rows_after_it(corpus):
    with pytest.raises(tl.TokenloomError, match="line 2: a quote is never closed"):
        list(corpus("a.csv", 'id,text\n1,"a\n2,b\n3,c\n', skip_bad=True))


@pytest.mark.parametrize("way", ["clean", "utf-16", "semicolons", "all quoted", "title"])
@pytest.mark.parametrize("name", ["export", "export.txt", "a.dat", "a.csv.aa", "a.tsv-00001"])
@pytest.mark.parametrize("options", [{}, {"text_field": "TEXT"}])
def test_a_table_is_known_by_its_header(corpus, tmp_path, name, way, options):
    assert list(corpus(name, SAVED[way], **options)) == TEXTS
    assert list(tl.Corpus(tmp_path, **options)) == TEXTS


def test_a_single_column_is_a_table_when_it_is_named(corpus):
    assert list(corpus("a.txt", "body\na\nb\n", text_field="body")) == ["a", "b"]
    assert list(corpus("a.txt", "text\na\nb\n")) == ["text\na\nb\n"]


def test_prose_that_mentions_the_field_is_never_taken_for_a_table(corpus):
    prose = "images, text, and sound\nare all, in the end, bytes\n"
    assert list(corpus("a.txt", prose)) == [prose]
    with pytest.raises(tl.TokenloomError, match=r"could be prose, or a table.*--format"):
        list(corpus("a.txt", prose, text_field="text"))


def test_two_short_rows_that_could_be_one_are_refused(corpus):
    assert list(corpus("a.csv", "id,text,lang\n1,a\n2,b\n3,c,en\n")) == ["a", "b", "c"]
    broken = "id,text,lang\n1,first line\nsecond line,en\n2,b,en\n"
    with pytest.raises(tl.TokenloomError, match=r"line 3: this row and the one before.*--quoting"):
        list(corpus("a.csv", broken))
    assert list(corpus("a.csv", broken, quoting="csv")) == ["first line", "en", "b"]


def test_every_row_is_a_document_or_is_listed(corpus, caplog):
    rows = corpus("a.csv", 'May,\n,\nkind,text\nKind,Text\n\ufeff"kind",text\nnoun,text\n')
    assert list(rows) == ["Text", "text"]
    listed = [(skip.line, skip.reason) for skip in rows.skipped]
    assert listed == [(1, "above the header"), (5, "repeats the header")]
    assert "Skipped 2" in caplog.text


@pytest.mark.parametrize("first", ["a,b", "a\nb", 'a "b",c'])
def test_a_space_after_each_comma_is_no_part_of_a_cell(corpus, first):
    quoted = first.replace('"', '""')
    content = f'id, text, lang\n1, "{quoted}", en\n2, Owls hunt, en\n'
    assert list(corpus("a.csv", content)) == [first, "Owls hunt"]


@pytest.mark.parametrize(("first", "text"), [('1,"a, b", en', "a, b"), ("1, a,", "a")])
def test_quoted_and_empty_cells_need_no_space_before_them(corpus, first, text):
    content = f"id, text, lang\n{first}\n2, Owls hunt, en\n"
    assert list(corpus("a.csv", content)) == [text, "Owls hunt"]


def test_a_row_keeps_all_its_cells_as_text(corpus):
    rows = corpus("a.csv", "id,text,a.b\n007,Kites,1.5\n8,Owls\n")
    assert [document.fields for document in rows.documents()] == [
        {"id": "007", "text": "Kites", "a.b": "1.5"},
        {"id": "8", "text": "Owls", "a.b": ""},
    ]


@pytest.mark.parametrize("kind", [pa.decimal128(5, 100), pa.timestamp("s"), pa.date32()], ids=str)
def test_a_value_that_python_cannot_hold_is_named(corpus, kind):
    huge = pa.py_buffer(b"\1" + bytes(15) if pa.types.is_decimal(kind) else b"\x7f" * 8)
    rows = pa.table({"text": ["a"], "n": pa.Array.from_buffers(kind, 1, [None, huge])})
    with pa.ipc.new_stream(file := io.BytesIO(), rows.schema) as writer:
        writer.write(rows)
    with pytest.raises(tl.TokenloomError, match="a value that Python cannot hold"):
        list(corpus("a.arrow", file.getvalue(), steps=[lambda document: document]))
