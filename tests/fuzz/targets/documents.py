"""Any bytes, as a document for the kernel's other loops: chunks, cleaning, JSON and profiles."""

import functools
import json
from collections import Counter
from itertools import pairwise

import numpy as np
from chunking import laws
from fuzz import mutations
from fuzz.targets import _specimens

import tokenloom as tl
from tokenloom import _kernel
from tokenloom.pipeline.letters import alphabet
from tokenloom.pipeline.quality import measures
from tokenloom.pipeline.redaction import Redactor, scanning
from tokenloom.pipeline.words import word_characters

TRACED = ["chunking", "pipeline.redaction"]
# Model-written, and no value is anyone's.
SAMPLES = [
    "Dr. Kite flew. Did it?\n\nIt did... e.g. over the 猫が好き。And it did\n- a\n- a\n",
    "# One\n\n```\na\n\nb\n```\nTwo\n---\n🇯🇵👍🏽",
    'ann@example.org, 10.0.0.1, fe80::1:2, password = "x9Kq2\\u00e9mZ7", call 202-555-0100',
    "DE89 3704 0044 0532 0130 00, SSN: 078-05-1120, 4111 1111 1111 1111 https://a:b@c.example",
    '{"id": -12, "text": "a\\n\\u00e9\\ud83e\\udd89 猫", "a": [{"b": null}, 1.5e3, true]}'
    '\n{"text":""}',
]
FRAGMENTS = [
    *mutations.FRAGMENTS,
    *(word.encode() for sample in SAMPLES for word in sample.split(" ")),
    *(
        b"\\n",
        b"\\udc00",
        b"%40",
        b"&#64;",
        b"ghp_",
        b"AKIA",
        b"+44 ",
        b"false",
        b"\n## ",
        b"\n~~~\n",
    ),
]
WIDER = "\n🦉"
_REDACTOR = Redactor("all")
_SCRIPTS = np.arange(0x1000).astype(np.uint8)


def seeds():
    return [{"law": law.encode(), "text": sample.encode()} for law in LAWS for sample in SAMPLES]


def mutate(name, content, random):
    return mutations.with_fragments(content, random, FRAGMENTS)


def check(parts):
    return LAWS[parts["law"].decode()](parts["text"], mutations.as_text(parts["text"])) is not False


def chunks_fit_and_cover(data, text):
    tok, limit = _specimens.named("lossless gpt2").tok, 12 + len(text) // 4
    if text:
        laws.checked(tok, text, limit, overlap=len(text) % 3 // 2 * 5)


def a_truncated_text_fits(data, text):
    tok, keep = _specimens.named("lossless gpt2").tok, ["start", "end", "both"][len(text) % 3]
    kept = tl.truncate(tok, text, limit := len(text) // 2, keep=keep)
    assert tok.count(kept) <= limit
    assert keep == "both" or (text.startswith if keep == "start" else text.endswith)(kept)


def findings_lie_in_order(data, text):
    edges = [edge for start, end, _ in _REDACTOR.find(text) for edge in (start, end - 1)]
    assert all(one <= other for one, other in pairwise([0, *edges, len(text) - 1])) or not text


def width_changes_no_clue_or_size(data, text):
    """The ending makes Python store the same characters more widely."""
    scan = scanning._scanner().scan
    assert scan((text,)) == scan((text + WIDER,))
    is_valid = data.decode(errors="ignore") == text
    assert _kernel.is_utf8(data) == is_valid
    assert _kernel.utf8_size(text) == (len(data) if is_valid else -1)


def measures_are_each_texts_own(data, text):
    arguments = measures._traits(), {"the": 6, "dr.": 1, "and": 18}
    first, _, again = _kernel.measure_quality((text, text[::-1], text), *arguments).reshape(3, -1)
    assert first.tolist() == again.tolist() and first[1] <= first[0] <= len(text)


def a_copy_in_parts_is_a_duplicate(data, text):
    sketcher, middle = _kernel.Sketcher(word_characters(), 4), len(text) // 3
    sketcher.sketch((text[:middle],), True)
    rows = sketcher.sketch((text[middle:], text, text[1:]), False).reshape(3, -1)
    assert rows[0].tobytes() == rows[1].tobytes()
    signatures = np.hstack([np.eye(3, 16, dtype=np.uint8), rows])
    survivors, exact = _kernel.DuplicateIndex(0.8).judge(signatures[[0, 1, 2, 0]])
    assert survivors[0] == -1 and survivors[3] == 0 and exact.tolist() == [False] * 3 + [True]


def a_passage_is_found_in_its_own_text(data, text):
    anchors, hashes, has_any = _kernel.passages_of(alphabet(), (text,), [28], 12, 156, 40)
    index = _kernel.PassageIndex(np.unique(anchors), (np.unique(hashes),))
    search, middle = _kernel.PassageSearch(index, alphabet()), len(text) // 3
    search.sets_met((text[:middle],), True)
    assert search.sets_met((text[middle:],), False) == ({0: [0]} if has_any[0] else {})


def json_is_declined_or_read_rightly(data, text, wrapper=b"%s"):
    label = _kernel.JSON_STRING | _kernel.JSON_INTEGER | _kernel.JSON_NULL | _kernel.JSON_ABSENT
    fields, lines, utf8 = (
        [("text", _kernel.JSON_STRING), ("id", label)],
        wrapper % data,
        len(data) % 2 == 1,
    )
    if not (read := _kernel.json_columns(lines, fields, 2, 1, utf8)):
        return False
    rows = [json.loads(row.decode(), parse_int=str) for row in lines.split(b"\n") if row.strip()]
    texts = [row["text"].encode() if utf8 else row["text"] for row in rows]
    assert read[2] == [texts, [row.get("id") or None for row in rows]]


def ids_are_counted_rightly(data, text):
    array, middle = np.frombuffer(data, np.uint8), len(data) // 2
    ids, bounds = array.astype([np.uint16, np.int32][middle % 2]), np.array([0, middle, len(data)])
    spellings = np.arange(257, dtype=np.uint32) * 3
    scripts = _kernel.token_scripts(array, np.minimum(spellings, len(data)), _SCRIPTS)
    counter = _kernel.DocumentCounter(scripts)
    counter.add(ids, bounds[:2], bounds[1:], True)
    (rows, by_script), counts = counter.totals(), sorted(Counter(data).items())
    expected = [[i, n, (i in data[:middle]) + (i in data[middle:])] for i, n in counts]
    assert rows.reshape(-1, 3).tolist() == expected and by_script.sum() == 2
    uses = _kernel.count_kinds(ids, bounds, _SCRIPTS[:256] % 3)[0]
    assert np.array_equal(uses, np.bincount(array, minlength=256))
    alike = _kernel.first_alike(array.astype(np.uint32), bounds[:2], bounds[1:])
    assert alike.tolist() == [0, data[:middle] != data[middle:]]


LAWS = {
    "chunk": chunks_fit_and_cover,
    "truncate": a_truncated_text_fits,
    "redact": findings_lie_in_order,
    "clues": width_changes_no_clue_or_size,
    "quality": measures_are_each_texts_own,
    "duplicates": a_copy_in_parts_is_a_duplicate,
    "passages": a_passage_is_found_in_its_own_text,
    "json": json_is_declined_or_read_rightly,
    "json string": functools.partial(json_is_declined_or_read_rightly, wrapper=b'{"text":"%s"}'),
    "profile": ids_are_counted_rightly,
}
CHOICES = {"law": LAWS}
