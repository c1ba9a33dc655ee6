import gzip

import pytest

import tokenloom as tl

PAGES = ["Kites circle.\nWARC/1.0\n\nOver the hill.\n", "猫\r\n", "Owls hunt."]


def record(content, kind="conversion", **headers):
    data = content.encode() if isinstance(content, str) else content
    lines = [f"WARC-{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\n{''.join(lines)}Content-Length: {len(data)}\r\n\r\n"
    return head.encode() + data + b"\r\n\r\n"


RECORDS = [
    record("publisher: nobody\r\n", "warcinfo"),
    record(
        PAGES[0],
        Target_URI="https://example.org/kites",
        Date="2024-05-18T01:58:10Z",
        Record_ID="<urn:uuid:1>",
        Identified_Content_Language="eng,deu",
    ),
    *map(record, PAGES[1:]),
]
WET = b"".join(RECORDS)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.warc.wet.gz", b"".join(map(gzip.compress, RECORDS))), ("a.txt", WET)],
    ids=["compressed", "misnamed"],
)
def test_pages_are_documents_with_their_headers(corpus, tmp_path, name, content):
    pages = corpus(name, content)
    assert list(pages) == list(tl.Corpus(tmp_path)) == PAGES and not pages.skipped
    first, *_ = documents = list(pages.documents())
    assert first.fields == {
        "text": PAGES[0],
        "id": "<urn:uuid:1>",
        "url": "https://example.org/kites",
        "date": "2024-05-18T01:58:10Z",
        "lang": "en",
        "language": "eng,deu",
    }
    assert [WET.split(b"\n")[each.line - 1] for each in documents] == [b"WARC/1.0\r"] * 3
    origins = next(pages.batches()).origins
    assert (origins.ids[0], origins.langs) == ("<urn:uuid:1>", ["en", None, None])


def test_a_cut_or_a_wrong_length_is_an_error_even_with_skip_bad(corpus):
    start = len(WET) - len(RECORDS[-1])
    cut = [WET[:end] for end in range(start + 1, len(WET) - 4)]
    wrong = [WET.replace(b"Length: 5\r", b"Length: %d\r" % size) for size in (2, 9, 30, -1)]
    for content in (*cut, *wrong, WET[: start + 33] + WET):
        with pytest.raises(tl.TokenloomError, match=r"line \d+: this record of a web archive"):
            list(corpus("a.wet", content, skip_bad=True))
    with pytest.raises(tl.TokenloomError, match="longer than 512 MiB"):
        list(corpus("a.wet", WET.replace(b"Length: 5\r", b"Length: 5000000000\r")))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (record("HTTP/1.1 200 OK\r\n\r\n<html>", "response"), "not extracted text.*WET files"),
        (record(b"caf\xe9"), "0xE9 is not valid UTF-8"),
    ],
    ids=["response", "bytes"],
)
def test_what_is_no_text_is_a_bad_record(corpus, bad, cause):
    with pytest.raises(tl.TokenloomError, match=f"line 1: .*{cause}"):
        list(corpus("a.warc", bad + WET))
    lenient = corpus("a.warc", bad + WET, skip_bad=True)
    assert list(lenient) == PAGES and len(lenient.skipped) == 1
