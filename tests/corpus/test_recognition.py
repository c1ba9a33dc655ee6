"""Formats are told by content under any name, and options that fit none are refused."""

import bz2
import gzip
import json
import os

import pyarrow
import pytest
from sectioning import texts_in_sections

import tokenloom as tl
from tokenloom.pipeline.corpus import share_options

TEXTS = [f"Kite {number} flies." for number in range(12)]
LINES = "".join(json.dumps({"id": 1, "text": text}) + "\n" for text in TEXTS)
SHARDS = [
    *("a.jsonl-00000-of-00010", "a.jsonl.aa", "a.jsonlab", "a.jsonl_3", "a.jsonl.part2", "a.jl"),
    *("a.json.00001-of-00010", "a.jsonl.gz-00001", "a.jl.gz", "xaa", "a.txt", "a.jsonl.bak"),
    *("v1.2-train", "wiki_00", "a.log"),
]


@pytest.mark.parametrize("name", SHARDS)
def test_json_lines_under_any_name(corpus, tmp_path, name):
    content = gzip.compress(LINES.encode()) if "gz" in name else LINES
    assert list(corpus(name, content)) == list(tl.Corpus(tmp_path)) == TEXTS
    assert texts_in_sections(tl.Corpus(tmp_path), 100) == TEXTS


@pytest.mark.parametrize("name", ["a.jl", "xab", "a.txt"])
@pytest.mark.parametrize(
    ("content", "line"),
    [(LINES[9:], 1), ("# May\n" + LINES, 1), (LINES[:40] + '{"id\n' + LINES, 2)],
    ids=["cut", "title", "damaged"],
)
def test_a_bad_line_does_not_make_records_prose(corpus, name, content, line):
    with pytest.raises(tl.TokenloomError, match=f"line {line}: not"):
        list(corpus(name, content))


def test_records_without_a_text_are_refused_or_listed(corpus, tmp_path):
    with pytest.raises(tl.TokenloomError, match="no field 'text'"):
        list(corpus("a.log", LINES.replace("text", "body")))
    found = tl.Corpus(tmp_path)
    assert (list(found), len(found.skipped)) == ([], 1)
    assert list(tl.Corpus(tmp_path, text_field="body")) == TEXTS


@pytest.mark.parametrize("name", ["a.json-00001", "a.txt"])
@pytest.mark.parametrize("repeats", [1, 2000])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_array_under_any_name(corpus, tmp_path, name, repeats, wrapped):
    rows = [{"text": text} for text in TEXTS] * repeats
    content = json.dumps({"rows": rows} if wrapped else rows)
    assert list(corpus(name, content)) == list(tl.Corpus(tmp_path)) == TEXTS * repeats


def test_a_later_part_of_a_table_has_lost_its_header(corpus, tmp_path):
    corpus("a.csv.aa", "id,text\n" + "1,a\n" * 99), corpus("a.csv.ab", "2,b\n")
    with pytest.raises(tl.TokenloomError, match=r"a\.csv\.ab: no column 'text'"):
        list(tl.Corpus(tmp_path))


SOURCE_FILES = {
    "a.jl": "f(x) = 2x\n",
    "a.c": "int main()\n{\n  return 0;\n}\n",
    "a.json.py": "pass\n",
    "a.md": "A record:\n" + LINES[:80] + "\nIt has a text.\n",
    "b.md": '{"text": "a"}\n\nis a record.\n',
    "c.md": "|id|text|\n|-|-|\n|1|a|\n|2|b|\n",
    "d.md": "WARC/1.0 is a format, and <mediawiki> another.\n",
    "a.py": "def f(\n    id,text,\n    a,b,\n    c,d,\n    e,f,\n): ...\n",
    "a.xml": '<doc id="1">\nOne.\n</doc>\n',
    "labels.json": '{\n"text": "Text",\n"ok": "OK"\n}',
    "menu.json": '[{"text": "Open"}, {"line": true}]',
}


def test_prose_and_source_stay_one_document(corpus, tmp_path):
    for name, content in SOURCE_FILES.items():
        named = corpus(name, content)
        assert name.endswith(".json") or list(named) == [content]
    assert list(tl.Corpus(tmp_path)) == [SOURCE_FILES[name] for name in sorted(SOURCE_FILES)]


DUMPS = {
    "web archive": "WARC/1.0\r\nWARC-Type: response\r\nContent-Length: 1\r\n\r\na\r\n\r\n",
    "MediaWiki dump": '<mediawiki xml:lang="en">\n<page><title>Kite</title></page></mediawiki>',
    "WikiExtractor": '<doc id="1" url="?curid=1" title="Kite">\nKite\n\nIt flies.\n</doc>\n',
    "cirrus": '{"index": {"_id": "1"}}\n{"title": "Kite", "text": "It flies."}\n',
}


@pytest.mark.parametrize("cause", DUMPS)
@pytest.mark.parametrize("name", ["dump", "dump.txt.bz2"])
def test_a_dump_is_refused_by_name(corpus, tmp_path, name, cause):
    content = DUMPS[cause].encode()
    named = corpus(name, bz2.compress(content) if "." in name else content)
    for each in (named, tl.Corpus(tmp_path), tl.Corpus(tmp_path, split="line")):
        with pytest.raises(tl.TokenloomError, match=f"{cause}|applies only"):
            list(each)
    with pytest.raises(tl.TokenloomError, match=cause):
        list(named)
    assert list(tl.Corpus(tmp_path, format="text")) == [DUMPS[cause]]


def test_shards_that_are_packed_in_another_way_are_refused(corpus, tmp_path):
    with pytest.raises(tl.TokenloomError, match="a 7z or RAR archive"):
        list(corpus("a.7z", b"7z\xbc\xaf\x27\x1c\0\4"))
    assert list(tl.Corpus(tmp_path)) == []
    for suffix, codec, cause in (("lz4", "lz4", "LZ4"), ("br", "brotli", "compressed in a way")):
        corpus(f"a.jsonl.{suffix}", pyarrow.compress(LINES.encode(), codec, asbytes=True))
        with pytest.raises(tl.TokenloomError, match=f"{cause}.*Unpack it"):
            list(tl.Corpus(tmp_path))


UNUSED = [
    ("a.txt", "Prose.", {"text_field": "body"}),
    ("a.jsonl", LINES, {"text_field": "text", "format": "text"}),
    ("a.jsonl", LINES, {"split": "line"}),
    ("a.csv", "id,text\n1,a\n", {"split_on": "%"}),
    ("a.jsonl", LINES, {"delimiter": ";"}),
    ("a.json", '[{"text": "a"}]', {"header_line": 0}),
    ("a.jsonl", LINES, {"quoting": "none"}),
]


@pytest.mark.parametrize(("name", "content", "options"), UNUSED, ids=range(len(UNUSED)))
def test_an_option_that_applies_to_nothing_is_refused(corpus, tmp_path, name, content, options):
    message = f"{next(iter(options))}= .* applies only to"
    for each in (corpus(name, content, **options), tl.Corpus(tmp_path, **options)):
        with pytest.raises(tl.TokenloomError, match=message):
            list(each)
        with pytest.raises(tl.TokenloomError, match=message):
            texts_in_sections(each, 100)


@pytest.mark.parametrize("in_sections", [False, True])
def test_an_option_must_apply_to_a_pipe_unless_a_file_uses_it(tmp_path, in_sections):
    def read(*files):
        reader, writer = os.pipe()
        with open(reader):
            with open(writer, "w") as pipe:
                pipe.write("Prose.")
            found = tl.Corpus([f"/dev/fd/{reader}", *files], text_field="text")
            return texts_in_sections(found, 1 << 20) if in_sections else list(found)

    with pytest.raises(tl.TokenloomError, match="applies only to records"):
        read()
    (tmp_path / "a.jsonl").write_text(LINES)
    assert read(tmp_path) == ["Prose.", *TEXTS]


def test_each_option_need_apply_to_only_some_files(corpus, tmp_path):
    options = {"text_field": "text", "split": "line"}
    apart = [corpus("README.txt", "One\nTwo\n", **options), corpus("a.jsonl", LINES, **options)]
    assert list(tl.Corpus(tmp_path, **options)) == ["One", "Two", *TEXTS]
    share_options(apart)
    assert list(map(list, apart)) == [["One", "Two"], TEXTS]
    records = tl.Corpus(tmp_path, format="jsonl")
    assert (list(records), len(records.skipped)) == (TEXTS, 1)
