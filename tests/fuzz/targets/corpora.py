"""Corpora in every format and compression, chats, mixed records and word lists.

From end to end, a file gives the same documents in one pass, in a build's sections, compressed, and
with skip_bad.
"""

import bz2
import dataclasses
import gzip
import io
import json
import lzma
import os
import tarfile
import zipfile
from contextlib import closing, nullcontext, suppress
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq
from fuzz import mutations, trials
from fuzz.confinement import confined
from fuzz.laws import unless_refused
from sectioning import in_sections

import tokenloom as tl
from tokenloom.pipeline.log import Skips
from tokenloom.pipeline.readers.compression import is_compressed
from tokenloom.pipeline.readers.files import FileDigest, read_file
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.readers.reading import Reading
from tokenloom.pipeline.sources import Source
from tokenloom.pipeline.word_lists import read_terms, read_word_counts

TRACED = ["pipeline.readers", "pipeline.word_lists", "io.text"]
LOWERED = {
    f"pipeline.readers.{name}.BLOCK": 4096
    for name in ("streams", "compression", "reading", "json_lines", "json_arrays", "tables", "wet")
}
TEXTS = ["The red kite.", 'A "cat", 猫\n\tand 😀\\', "", "ann@example.org", "The red kite."]
RECORDS = [{"id": n, "text": text, "lang": "en", "domain": "a"} for n, text in enumerate(TEXTS)]
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    {"role": "assistant", "content": None, "tool_calls": [{"name": "f", "arguments": {"x": 1.5}}]},
    {"role": "assistant", "content": "猫"},
]
SHAREGPT_CALL = {"from": "function_call", "value": '{"name": "f", "arguments": {}}'}
PLAIN_CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "猫"}]
CHATS = [{"messages": PLAIN_CHAT}, {"messages": MESSAGES, "tools": [{"name": "f"}]}]
PARTS = ["A ", {"image": "a/b.png"}, {"audio": {"data": "AAAA"}}, {"image": "data:;base64,AA=="}]
TABLE = 'id,text,lang\r\n1,"a, ""b""\nc",en\r\n2,猫,ja\r\n3,,\r\n'
PROSE = "One\r\ntwo 猫\n\n \nthree<|end|>four\rfive\n"
PAGE = (
    "WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Record-ID: <urn:a>\r\n"
    "WARC-Identified-Content-Language: zho,eng\r\nContent-Length: 5\r\n\r\n猫\na\r\n\r\n"
).encode()
IGNORED = b"*.txt\n!/b/[a-c]*\n**/d/ \n"
PACKERS = {
    "gz": lambda data: gzip.compress(data, mtime=0),
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
OPTIONS = {
    "format": ["text", "jsonl", "json", "csv", "tsv", "parquet", "arrow", "wet"],
    "text_field": ["text", "id", "2", "messages", '"'],
    "split": ["line", "paragraph"],
    "split_on": ["<|end|>", "\n\n", "e"],
    "encoding": ["cp1252", "utf-16", "utf-32-be", "utf-8-sig", "cp932", "utf-7", "iso2022_jp"],
    "delimiter": [";", "tab", " ", "\0", "猫"],
    "quoting": ["csv", "none"],
    "header_line": [0, 1, 2, 2**63],
    "chat": [True],
    "mixed": [True],
    "dedup": ["exact", "near"],
    "min_chars": [3],
    "redact": [["email"]],
    "label": ["lang", "id", "source"],
    "in_folder": [True],
    "exclude": [["*.txt"], ["b/**", "!c.csv"]],
    "gitignore": [True],
}
SPLINTERS = [
    *(b"\n", b"\r", b"\r\n", b"\n\n", b"\n \n", b"\t", b",", b'"', b"\0", b"\x1a", b"\xef\xbb\xbf"),
    *(rb"\ud800", rb"\udc00", rb"\ud83d\ude00", rb"\u0000", b"\\", b"\xed\xa0\x80", b"\xc0\x80"),
    *(b"../", b"/", b"[" * 600, b"9" * 5000, b"NaN", b"1e999", b'"text":1,', b'"ID":-0,'),
]
# A few bytes of Parquet can stand for any number of rows, each of which takes its time.
MOST_ROWS = 2000


def seeds():
    lines, chats = _lines(RECORDS), _lines(CHATS)
    table, plain_chats = pa.Table.from_pylist(RECORDS), pa.table({"messages": [PLAIN_CHAT] * 2})
    media = pa.table({"parts": [[{"text": "a", "image": None}, {"image": {"bytes": b"x"}}]]})
    typed = pa.table(
        {
            "text": pa.array([b"a", b"b"]).dictionary_encode(),
            "id": pa.array([1, 2], pa.timestamp("s")),
            "lang": pa.array([1, None], pa.decimal128(5, 2)),
        }
    )
    members = {"README.md": b"A", "b/猫.jsonl": lines, "c.csv": TABLE.encode(), "d.txt": b"d"}
    members[".gitignore"] = IGNORED
    found = [
        *(_input(name, lines) for name in ("a.jsonl", "a.json", "a")),
        _input("a.jsonl", lines.replace(b"\n", b"\r\n\n"), label="lang", dedup="near"),
        _input("a.jsonl", lines.decode().encode("utf-16"), redact=["email"]),
        *(_input("a.json", json.dumps(v, indent=1)) for v in (RECORDS, TEXTS, {"data": RECORDS})),
        *(_input("a.csv", text) for text in (TABLE, "sep=;\nTitle\nid; text\n1; a\nid; text\n")),
        _input("a.tsv", TABLE.replace(",", "\t")),
        _input("a.csv", "1,café\n".encode("cp1252"), header_line=0, text_field="2"),
        _input("a.txt", PROSE),
        *(_input("a.txt", PROSE, split=split) for split in OPTIONS["split"]),
        _input("a.txt", PROSE.encode("cp932"), split_on="<|end|>", encoding="cp932"),
        _input("a.jsonl", chats, chat=True),
        _input("a.json", json.dumps(CHATS), chat=True),
        _input(
            "a.jsonl", '{"instruction": "a", "output": "b", "history": [["c", "d"]]}', chat=True
        ),
        _input("a.jsonl", json.dumps({"conversations": [SHAREGPT_CALL]}), chat=True),
        _input("a.tsv", f"messages\n{json.dumps(PLAIN_CHAT)}\n", chat=True, quoting="none"),
        _input("a.jsonl", _lines([{"parts": PARTS}, RECORDS[0]]), mixed=True) | {"in/a/b.png": b""},
        *(_input("a.parquet", _parquet(table, codec)) for codec in ("none", "snappy", "zstd")),
        _input("a.parquet.gz", PACKERS["gz"](_parquet(table))),
        *(_input("a.arrow", _arrow(table, new)) for new in (pa.ipc.new_file, pa.ipc.new_stream)),
        _input("a.feather", _arrow(table, pa.ipc.new_file, "lz4")),
        *(_input(f"a.jsonl.{end}", pack(lines) * 2) for end, pack in PACKERS.items()),
        _input("a.wet", PAGE.replace(b"conversion", b"warcinfo") + PAGE * 2, label="lang"),
        _input("a.warc.wet.gz", PACKERS["gz"](PAGE) * 2),
        _input("a.tar", _tar(members), gitignore=True),
        _input("a.tar.gz", PACKERS["gz"](_tar({"a.zip": _zip(members, zipfile.ZIP_STORED)}))),
        *(_input("a.zip", _zip(members, method), exclude=["b"]) for method in (0, 8, 12, 14)),
        _input("a.txt", PROSE, in_folder=True, gitignore=True) | {"in/.gitignore": IGNORED},
        *({"words": text.encode()} for text in ("word\tcount\n the\t5\n7\t7\n", "  3 3\n 12 猫\n")),
        {"words": PACKERS["gz"]("kite 2\r\n".encode("utf-16"))},
    ]
    for each, options in ((typed, {}), (plain_chats, {"chat": True}), (media, {"mixed": True})):
        found += [_input("a.parquet", _parquet(each), **options)]
        found += [_input("a.arrow", _arrow(each, pa.ipc.new_stream), **options)]
    return found


def _input(name, content, **options):
    data = content.encode() if isinstance(content, str) else content
    return {f"in/{name}": data, "options": json.dumps(options).encode()}


def _lines(records):
    spelled = (json.dumps(each, ensure_ascii=n % 2 == 0) for n, each in enumerate(records * 2))
    return "".join(f"{line}\n" for line in spelled).encode()


def _parquet(table, codec="none"):
    pq.write_table(table, file := io.BytesIO(), 3, compression=codec, write_statistics=False)
    return file.getvalue()


def _arrow(table, new, codec=None):
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with new(file := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table, 3)
    return file.getvalue()


def _tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            (header := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(header, io.BytesIO(content))
        end = archive.offset + 1024
    return file.getvalue()[:end]


def _zip(members, method):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def mutate(name, content, random):
    if name == "options":
        options = {
            key: value for key, value in json.loads(content).items() if random.random() < 0.8
        }
        key = random.choice(list(OPTIONS))
        return json.dumps(options | {key: random.choice(OPTIONS[key])}).encode()
    roll, place = random.random(), random.randint(0, len(content))
    if name.endswith((".parquet", ".arrow", ".feather", ".tar", ".zip")):
        # Their offsets allow no byte to come or go.
        changed = content[:place] + random.randbytes(1) + content[place + 1 :]
        return changed if roll < 0.7 else None
    if roll < 0.3:
        return content[:place] + random.choice(SPLINTERS) + content[place:]
    if roll < 0.6 and name.endswith(".jsonl") and (lines := content.splitlines()):
        number = random.randrange(len(lines))
        line = {"": lines[number]}
        changed = mutations.mutated(line, None, random, lambda b: mutations.scrambled(b, random))
        lines[number] = changed[""]
        return b"\n".join(lines)
    return None


_FIELDS = {field.name for field in dataclasses.fields(Options)}


def check(files):
    if "words" in files:
        return _check_word_list(trials.put("words", files["words"]))
    name, given = next(name for name in files if name.count("/") == 1), json.loads(files["options"])
    # An error would spend its time guessing the encoding, and hide the records after it.
    chosen = {key: given[key] for key in given.keys() & _FIELDS} | {"skip_bad": True}
    if not (options := unless_refused(Options, **chosen)) or _has_too_many_rows(files[name]):
        return False
    path = trials.put("corpus", files[name])
    source = Source(name, path, len(files[name]), "in_folder" in given)
    reading = Reading(source, options, skips := Skips(), given.get("label"))
    # Mixed records name other files.
    with confined(os.path.dirname(path)) if options.mixed else nullcontext():
        texts = unless_refused(_texts, read_file(reading, FileDigest(hashes=False), ()))
    if texts and not (given or skips) and name.endswith((".jsonl", ".json")):
        _assert_texts_of_the_reference(files[name], texts)
    return bool(texts)


def _texts(batches):
    return [text for batch in batches for text in batch.whole().texts]


def check_files(files, folder):
    if "words" in files:
        return
    tok = _tokenizer()
    with confined(folder):
        options = json.loads(files["options"])
        name = next(name for name in files if name.count("/") == 1)
        if not _has_too_many_rows(files[name]):
            source = folder / ("in" if options.pop("in_folder", False) else name)
            _check_corpus(source, options.pop("label", None), options, tok)


@cache
def _tokenizer():
    return tl.train(tl.Corpus.from_texts(TEXTS), vocab_size=262, chat_template="chatml")


def _has_too_many_rows(content):
    with suppress(pa.ArrowException, OSError, ValueError):
        if not content.endswith(b"PAR1"):
            return False
        about = pq.read_metadata(pa.BufferReader(content))
        return any(about.row_group(n).num_rows > MOST_ROWS for n in range(about.num_row_groups))
    return False


def _check_word_list(name):
    for word, count in (unless_refused(read_word_counts, [name], None) or {}).items():
        assert word.encode().count(b"\n") == 0 <= count
    for term in (terms := unless_refused(read_terms, name) or ()):
        assert term.encode() and term == term.strip()
    return bool(terms)


def _check_corpus(path, label, options, tok):
    strict = unless_refused(_one_pass, path, label, options)
    lenient = unless_refused(_one_pass, path, label, options | {"skip_bad": True})
    if strict is not None:
        assert lenient == strict
    elif lenient is not None:
        assert lenient[1], "what one pass refuses, the other dropped in silence"
    if lenient is None:
        return
    plain = {key: options[key] for key in options.keys() - {"dedup", "min_chars", "redact"}}
    if label is None and plain == options:
        assert _in_sections(path, options | {"skip_bad": True}) == lenient
    if options.get("chat"):
        corpus = tl.Corpus(path, **options, skip_bad=True)
        unless_refused(list, tl.batches(corpus, 2, tokenizer=tok, threads=1))
    if strict is None or path.is_dir() or is_compressed(data := path.read_bytes()):
        return
    path.write_bytes(PACKERS["gz"](data[:9]) + PACKERS["gz"](data[9:]))
    if not path.name.endswith(tuple(PACKERS)):
        assert _one_pass(path, label, options) == strict


def _one_pass(path, label, options):
    corpus = tl.Corpus(path, **options)
    with closing(corpus.batches(label=label, mixed=True)) as batches:
        return _documents(batches), len(list(corpus.skipped))


def _in_sections(path, options):
    corpus = tl.Corpus(path, **options)
    return _documents(in_sections(corpus, 250, utf8=True)), len(corpus.skipped)


def _documents(batches):
    """Encoding each string shows that it holds no surrogate."""
    return [
        [value.encode() if isinstance(value, str) else value for value in document]
        for batch in batches
        for document in zip(
            batch.texts, batch.origins.ids, batch.origins.langs, batch.origins.domains, strict=True
        )
    ]


def _assert_texts_of_the_reference(data, texts):
    try:
        lines = filter(str.strip, data.decode().split("\n"))
        records = json.loads(data) if data.startswith(b"[") else map(json.loads, lines)
        expected = [record["text"] for record in records]
    except (ValueError, KeyError, TypeError, RecursionError):
        return
    # A lone object whose `text` is no string is read as a wrapper around its list of records.
    is_wrapper = data.startswith(b"{") and len(expected) == 1 and not isinstance(expected[0], str)
    assert is_wrapper or texts == expected
