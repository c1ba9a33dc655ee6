"""Small files that unpack to more than the process may hold."""

import bz2
import functools
import gzip
import json
import lzma
import sys
import zipfile

import pytest

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODECS = {
    "gz": gzip.compress,
    "zst": zstd.compress,
    "bz2": bz2.compress,
    "xz": functools.partial(lzma.compress, preset=0),
}
MIB = 1 << 20
TOO_LONG = "one record is longer than"
# Reaching the real limit takes seconds, so most cases meet a lower one.
LOWER_LIMIT = """
from tokenloom.pipeline.readers import reading
from tokenloom.pipeline.readers import json_arrays
from tokenloom.pipeline.readers import json_lines
for module in json_arrays, json_lines, reading:
    module.MOST_RECORD_BYTES = 8 << 20
from tokenloom.tokenizer.engine import seams
seams._TOO_LONG = 8 << 20
"""
OPENINGS = {"jsonl": b'{"text": "', "csv": b'text\n"', "txt": b""}


def bomb(path, opening, unit, megabytes):
    """Each codec reads joined members as one stream, so only 4 MiB need be packed."""
    compress = CODECS[path.suffix[1:]]
    member = compress(unit * (4 * MIB // len(unit)))
    path.write_bytes(compress(opening) + member * (megabytes // 4))
    return path.name


@pytest.mark.parametrize("codec", CODECS)
def test_a_bomb_of_sound_records_is_streamed(codec, tmp_path, output):
    def line(before, after):
        return before + b"a" * (65536 - len(before + after)) + after

    names = [
        bomb(tmp_path / f"a.jsonl.{codec}", b"", line(b'{"text": "', b'"}\n'), 128),
        bomb(tmp_path / f"a.csv.{codec}", b"text\n", line(b"", b"\n"), 128),
        bomb(tmp_path / f"a.txt.{codec}", b"", b"a", 128),
    ]
    code = """
        import tokenloom as tl
        for name in sys.argv[1:]:
            items = tl.Corpus(name).batches()
            print(sum(len(t) for item in items for t in item.chunks or item.texts))
    """
    sizes = output(code, *names, megabytes=120).split()
    assert list(map(int, sizes)) == [128 * MIB - 2048 * markup for markup in (13, 1, 0)]


def test_one_member_is_unpacked_a_little_at_a_time(tmp_path, output):
    with zstd.open(tmp_path / "a.zst", "wb") as file:
        for _ in range(512):
            file.write(b"a" * MIB)
    code = """
        import tokenloom as tl
        print(sum(len(chunk) for item in tl.Corpus("a.zst").batches() for chunk in item.chunks))
    """
    assert int(output(code, megabytes=120)) == 512 * MIB


def test_a_zip_that_asks_for_a_huge_dictionary_is_named(tmp_path, refusal, count):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("a.txt", "The red kite.")
    usual = b"\x5d" + (8 * MIB).to_bytes(4, "little")
    path.write_bytes(path.read_bytes().replace(usual, b"\x5d\xff\xff\xff\xff"))
    assert "a.zip" in refusal(*count, "a.zip")


@pytest.mark.parametrize("codec", CODECS)
def test_a_bomb_of_one_line_is_refused(codec, tmp_path, output):
    names = [bomb(tmp_path / f"a.{k}.{codec}", start, b"a", 4096) for k, start in OPENINGS.items()]
    code = """
import tokenloom as tl
for name in sys.argv[1:]:
    try:
        list(tl.Corpus(name, split="line" if ".txt" in name else "file"))
    except tl.TokenloomError as error:
        print(error)
"""
    errors = output(LOWER_LIMIT + code, *names).splitlines()
    assert [error.partition(" 8 MiB")[0] for error in errors] == [
        f"{name}, line {line}: {TOO_LONG}" for name, line in zip(names, (1, 2, 1), strict=True)
    ]


@pytest.mark.parametrize(
    ("name", "opening", "unit", "options"),
    [
        ("a.json", b'[{"text": "', b"a", []),
        ("a.json", b'{"text": "', b"a", []),
        ("a.json", b'{"data": [', b'"' + b"a" * 1000 + b'",', []),
        ("a.jsonl", b'{"text": "', b"a", ["--skip-bad"]),
        ("a.csv", b'text\n"', b"a" * 63 + b"\n", []),
        ("a.txt", b"", b"a" * 63 + b"\n", ["--split", "paragraph"]),
        ("a.txt", b"", b"a\n", ["--split-on", "<end>"]),
    ],
    ids=["array", "object", "wrapper", "skipping", "quote", "paragraph", "marker"],
)
def test_a_record_with_no_end_is_refused(name, opening, unit, options, tmp_path, refusal, count):
    name = bomb(tmp_path / f"{name}.zst", opening, unit, 4096)
    error = refusal(*count, name, *options, first=LOWER_LIMIT)
    assert name in error
    assert TOO_LONG in error


@pytest.mark.parametrize("options", [["--word-counts"], ["--terms"]], ids=str)
def test_a_word_list_with_no_line_end_is_refused(options, tmp_path, refusal):
    name = bomb(tmp_path / "a.txt.zst", b"1 kite\n", b"a", 4096)
    (tmp_path / "b.txt").write_text("1 kite\n")
    error = refusal("train", "b.txt", *options, name, "-o", "out", first=LOWER_LIMIT)
    assert f"{name}, line 2: {TOO_LONG}" in error


def test_the_real_limit_of_a_record(tmp_path, refusal, count):
    name = bomb(tmp_path / "a.jsonl.zst", OPENINGS["jsonl"], b"a", 8192)
    assert f"{name}, line 1: {TOO_LONG} 512 MiB" in refusal(*count, name, megabytes=1500)


def test_a_quote_over_endless_empty_lines_is_refused(tmp_path, refusal, count):
    name = bomb(tmp_path / "a.csv.zst", OPENINGS["csv"], b"\n", 4096)
    assert f"{name}, line 2: a quote is still open after 4,000,000 lines" in refusal(*count, name)


def test_plain_text_with_no_place_to_cut_is_refused(tmp_path, refusal, count):
    name = bomb(tmp_path / "a.txt.zst", b"", b"a", 8192)
    error = refusal(*count, name, first=LOWER_LIMIT)
    assert name in error
    assert "of text with no place where this tokenizer can cut it" in error


def test_plain_text_with_places_to_cut_may_be_longer(tmp_path, command, count):
    name = bomb(tmp_path / "a.txt.zst", b"", b"red kite", 24)
    totals = json.loads(command(*count, name, "--json", first=LOWER_LIMIT, megabytes=600))
    assert totals["bytes"] == 24 * MIB


def test_blank_lines_are_not_held_while_the_format_is_told(tmp_path, output):
    bomb(tmp_path / "a.json.zst", b'{"text": "kite"}\n', b" " * 4095 + b"\n", 128)
    code = "import tokenloom as tl; print(*tl.Corpus('a.json.zst'))"
    assert output(code, megabytes=120) == "kite\n"


def test_a_tokenizer_file_that_is_too_large_is_not_read(tmp_path, refusal):
    with open(tmp_path / "tokenizer.json", "wb") as file:
        file.truncate(512 * MIB + 1)
    assert "too large to be a tokenizer" in refusal("encode", "a", "-t", "tokenizer.json")
