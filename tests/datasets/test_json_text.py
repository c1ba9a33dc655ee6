"""`build` takes the text of JSON Lines as bytes, and must find in it what a `Corpus` does."""

import json
import random
from itertools import product

import pytest
from sectioning import texts_in_sections

import tokenloom as tl
from tokenloom import _kernel

SOUND = [
    *(piece.encode() for piece in ("word ", "x" * 131, "é", "猫", "🦉", "\x7f", "\U0010ffff")),
    *rb"\n \t \r \b \f \/ \\ \" \\n \u0000 \u00e9 \u732B \uFFFF \ud83e\udd89".split(),
]
BROKEN = [
    *rb"\ud83e \udd89 \ud83e\u0041 \udd89\ud83e \u12 \u+123 \u00g0 \x41 \a".split(),
    *(b"\\", b'"', b"\t", b"\0", b"\x80", b"\xc3", b"\xe7\x8c", b"\xf0\x9f\xa6", b"\xff"),
    *(b"\xc0\x80", b"\xe0\x9f\xbf", b"\xf0\x8f\xbf\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"),
    b"\xc3\\u00a9",
]
ODD_LINES = [
    *(b'{"text": %s}' % value for value in (b"null", b"12", b'["a"]', b'{"a": "b"}', b'""')),
    *(b'{"text": 1, "text": "last"}', b'{"text": "first", "te\\u0078t": "last"}', b'{"id": 1}'),
    b'{ "text" :\t"spaced" }\r',
]


def spelled(draw, *more):
    pieces = [*draw.choices(SOUND, k=draw.randrange(12)), *more]
    draw.shuffle(pieces)
    return b'{"text": "%s"}' % b"".join(pieces)


@pytest.fixture
def path(tmp_path, monkeypatch):
    # A bad line sends its whole block the slow way, so each line gets a block of its own.
    monkeypatch.setattr("tokenloom.pipeline.readers.reading.BLOCK", 1)
    draw = random.Random(0)
    lines = [spelled(draw) for _ in range(300)] + ODD_LINES
    lines += [spelled(draw, piece) for piece in BROKEN for _ in range(20)]
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    return tmp_path / "a.jsonl"


@pytest.mark.parametrize("section_bytes", [10_000, 1 << 20])
def test_sound_lines_come_as_the_bytes_of_their_text(path, section_bytes):
    texts = texts_in_sections(tl.Corpus(path, skip_bad=True), section_bytes, utf8=True)
    lines = path.read_bytes().split(b"\n")
    assert texts[1:300] == [json.loads(line)["text"].encode() for line in lines[1:300]]


def test_the_dataset_holds_what_the_corpus_gives(gpt2, path, tmp_path):
    corpus = tl.Corpus(path, skip_bad=True)
    texts = list(corpus)
    skipped = corpus.skipped.records
    data = tl.build(corpus, gpt2, tmp_path / "bytes", validation=0.2)
    plain = tl.build(tl.Corpus.from_texts(texts), gpt2, tmp_path / "str", validation=0.2)
    assert [ids.tolist() for ids in data] == [ids.tolist() for ids in plain]
    assert data.text_bytes == plain.text_bytes
    assert data.manifest.counts.skipped_records == skipped > 300


@pytest.mark.parametrize(
    "broken", [b"\x80", b"\xc3", b"\xe7\x8c", b"\xf0\x9f\xa6", b"\xed\xa0\x80"]
)
def test_broken_utf8_is_found_at_every_place_of_the_vector_loop(broken):
    for before, after in product(range(270), (0, 1, 270)):
        assert not _kernel.is_utf8(b"a" * before + broken + b"a" * after)


VALUES = [
    *b'null true false 0 -0 7 -12 01 1.50 1e3 1E+ 1. - .5 NaN nul "" "en" "\\u00e9" "\xff"'.split(),
    *(b"9" * 18, b"9" * 30, b'"\\ud83e"', b'"https://a.org/b.png"', b'"b.png"', b"[]", b"{ }"),
    *(b'[1, {"text": ["]"]} ]', b"[1,]", b"[1 2]", b'{"a"}', b'{"a":1,}', b"[" * 40 + b"]" * 40),
]
KEYS = [b"id", b"lang", b"domain", b"Language", b"image", b"other", b"text", b"\\u0069d", b"x"]


@pytest.mark.parametrize("label", [None, "lang", "x"])
def test_whole_blocks_are_read_as_single_lines_are(tmp_path, monkeypatch, label):
    monkeypatch.setattr("tokenloom.pipeline.readers.reading.BLOCK", 3)
    draw, lines = random.Random(1), [b'{"text": "a", "lang": "de", "x": "y"}']
    for key, value in product(KEYS, VALUES):
        members = {b"lang": b'"fr"', b"x": b'""', b"text": spelled(draw)[9:-1], key: value}
        pairs = [b'"%s"%s%s' % (k, draw.choice([b":", b" :\t"]), v) for k, v in members.items()]
        line = b"{%s}" % b",".join(draw.sample(pairs, len(pairs)))
        lines += [line, draw.choice([b"", b" \r", line[:-1], line + b"x", line + b" \r"])]
    (path := tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))

    def read():
        corpus = tl.Corpus(path, skip_bad=True)
        return list(corpus.batches(label=label)), list(corpus.skipped)

    quickly = read()
    monkeypatch.setattr(_kernel, "json_columns", lambda *arguments: None)
    assert quickly == read()


@pytest.mark.parametrize("split", ["file", "line", "paragraph"])
def test_plain_text_is_built_as_the_corpus_gives_it(gpt2, tmp_path, split):
    (folder := tmp_path / "texts").mkdir()
    for number, odd in enumerate([b"", b"\xed\xa0\x80", b"\xff"]):
        (folder / f"{number}.txt").write_bytes("é 猫\n\n".encode() * 9 + b"a%s\n\nb\n" % odd)
    corpus = tl.Corpus(folder, split=split, skip_bad=True)
    data = tl.build(corpus, gpt2, tmp_path / "out")
    assert [gpt2.decode(ids[:-1]) for ids in data] == list(corpus)
