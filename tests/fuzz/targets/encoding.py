"""Any bytes, as text for every kind of tokenizer and for the kernel's other loops over text."""

import json
from unittest.mock import patch

import numpy as np
from encoding import texts
from fuzz.targets import _specimens

from tokenloom import _kernel
from tokenloom.pipeline.redaction import scanning
from tokenloom.pipeline.words import word_characters
from tokenloom.tokenizer import with_piece_cache
from tokenloom.tokenizer.engine import seams

# Around these lengths the kernel changes its way: keys, blocks, long words, windows.
THRESHOLDS = [15, 32, 48, 64, 64, 96, 128, 256, 496, 2048, 4096]
LONGEST_TEXT = 9000
FRAGMENTS = [
    *(fragment.encode() for group in texts.GROUPS for fragment in group),
    *(b"<s>", b"[MASK]", b"<unk>", b"\\n", b"\\u00e9", b"\\ud83e\\udd89", b"\\udc00"),
    *(
        b"\xff",
        b"\x80",
        b"\xe7\x8c",
        b"\xf0\x9f\xa6",
        b"\xed\xa0\xbe",
        b"\xed\xb6\x89",
        b"\xc0\xaf",
    ),
    *(b"a@b.c", b"10.0.0.1", b"fe80::1:2", b"DE89 3704", b"password = ", b"ghp_", b"555-0100"),
]


def seeds():
    return [
        {"tokenizer": name.encode(), "text": _specimens.named(name).sample.encode()}
        for name in _specimens.NAMES
    ]


def mutate(name, content, random):
    if name == "tokenizer":
        return random.choice(_specimens.NAMES).encode()
    start, roll = random.randint(0, len(content)), random.random()
    if roll < 0.4:
        return None
    if roll < 0.5:
        return content[start:][: random.choice(THRESHOLDS[:5])]
    added = b"".join(random.choices(FRAGMENTS, k=random.randint(1, 3)))
    if roll < 0.65:
        added = random.choice([added, content[start : start + random.randint(1, 9)] or added])
        added *= (random.choice(THRESHOLDS) + random.randint(-4, 4)) // len(added) + 1
    return (content[:start] + added + content[start:])[:LONGEST_TEXT]


def check(files, folder):
    name, data = files["tokenizer"].decode(), files["text"]
    specimen = _specimens.named(name)
    tok, text = specimen.tok, data.decode(errors="ignore")
    try:
        with_surrogates = data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        with_surrogates = data.decode(errors="surrogateescape")
    forms = list(dict.fromkeys([text, data, with_surrogates, data[:200].decode("latin-1")]))
    parse_special = len(data) % 3 > 0

    # The first backend meets caches that are warm, and the others caches that overflow.
    results = []
    for number, backend in enumerate(_kernel.backends()):
        twin = with_piece_cache(tok, len(data) % 4 * 3000) if number else tok
        with _specimens.backend(backend):
            results.append(encode_every_way(twin, forms, parse_special))
    assert all(result == results[-1] for result in results)

    ids, spans, _ = results[0][0]
    assert tok.encode(text.encode(), parse_special=parse_special) == ids
    if parse_special:
        expected_ids, expected_spans = specimen.reference(text)
        assert expected_ids in (None, ids) and expected_spans in (None, spans)
    else:
        assert not tok.engine.controls.flags[tok.encode(data, add_special_tokens=False)].any()
    if name.startswith("lossless"):
        assert tok.decode_bytes(tok.encode(data)) == data and tok.decode(ids) == text

    check_json_text(data)
    check_sizes_clues_and_sketches(with_surrogates)
    check_counts(data, np.array(ids, np.int32), tok.vocab_size)


def encode_every_way(tok, forms, parse_special):
    options = {"parse_special": parse_special}
    # So that texts as short as these are cut at seams too.
    with patch.object(seams, "PART_SIZE", 128), patch.object(_kernel, "LONG_TEXT", 256):
        batch = tok.encode_batch(forms, **options)
        counts = [tok.count(form, **options) for form in forms]
    results = []
    for form, row, count in zip(forms, batch, counts, strict=True):
        ids, placed = tok.encode(form, **options), tok.encode_with_offsets(form, **options)
        assert ids == row.tolist() == placed.ids.tolist() and len(ids) == count
        assert ((placed.offsets >= 0) & (placed.offsets <= len(form))).all()
        results.append((ids, placed.offsets.tolist(), placed.word_ids.tolist()))
    return results


def check_json_text(data):
    """The kernel may decline a line, but must not misread one."""
    fields = [("text", _kernel.JSON_STRING)]
    for line in (data, b'{"text":"%s"}' % data.replace(b'"', b'\\"'), b'{"text":"","a":%s}' % data):
        for utf8 in (True, False):
            if read := _kernel.json_columns(line, fields, 1, 1, utf8):
                rows = filter(bytes.strip, line.split(b"\n"))
                texts = [json.loads(row.decode(), parse_int=str)["text"] for row in rows]
                assert read[2] == [[text.encode() for text in texts] if utf8 else texts]


def check_sizes_clues_and_sketches(text):
    has_surrogates = text.encode(errors="ignore").decode() != text
    assert _kernel.utf8_size(text) == (-1 if has_surrogates else len(text.encode()))

    # The ending makes Python store the same characters more widely.
    scan = scanning._scanner().scan
    assert scan((text,)) == scan((text + "\n🦉",))

    sketcher, middle = _kernel.Sketcher(word_characters(), 4), len(text) // 3
    whole = sketcher.sketch((text,), False)
    sketcher.sketch((text[:middle],), True)
    assert np.array_equal(sketcher.sketch((text[middle:],), False), whole)


def check_counts(data, ids, vocab_size):
    bounds = np.linspace(0, len(data), vocab_size + 1, dtype=np.uint32)
    by_code_point = np.arange(0x1000).astype(np.uint8)
    scripts = _kernel.token_scripts(np.frombuffer(data, np.uint8), bounds, by_code_point)
    counter, middle = _kernel.DocumentCounter(scripts), len(ids) // 2
    counter.add(ids, np.array([0, middle]), np.array([middle, len(ids)]), True)
    rows, by_script = counter.totals()
    distinct, counts = np.unique(ids, return_counts=True)
    documents = np.isin(distinct, ids[:middle]).astype(int) + np.isin(distinct, ids[middle:])
    assert rows.tolist() == np.stack([distinct, counts, documents], 1).ravel().tolist()
    assert by_script.sum() == 2
