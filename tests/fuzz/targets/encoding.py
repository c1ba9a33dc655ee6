"""Any bytes, as text for every kind of tokenizer, by each of the kernel's ways to encode."""

import functools
from unittest.mock import patch

import numpy as np
from fuzz import mutations
from fuzz.targets import _specimens

from tokenloom import _kernel
from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer import with_piece_cache
from tokenloom.tokenizer.engine import seams

# Python stores a str in 1, 2 or 4 bytes a character, and the kernel reads each in its own way.
FORMS = {
    "text": lambda data: data.decode(errors="ignore"),
    "surrogates": mutations.as_text,
    "latin-1": lambda data: data.decode("latin-1"),
    "bytes": bytes,
}


def seeds():
    return [
        {
            "tokenizer": name.encode(),
            "law": law.encode(),
            "form": list(FORMS)[(number + place) % len(FORMS)].encode(),
            "text": _specimens.named(name).sample[:60].encode(),
        }
        for number, name in enumerate(_specimens.NAMES)
        for place, law in enumerate(LAWS)
    ]


def mutate(name, content, random):
    return mutations.with_fragments(content, random)


def check(parts):
    name, text = parts["tokenizer"].decode(), FORMS[parts["form"].decode()](parts["text"])
    tok, parse_special = _specimens.named(name).tok, len(text) % 3 > 0
    ids = tok.encode(text, parse_special=parse_special)
    LAWS[parts["law"].decode()](name, tok, text, parse_special, ids)
    return True


def offsets_fit(name, tok, text, parse_special, ids):
    placed = tok.encode_with_offsets(text, parse_special=parse_special)
    assert placed.ids.tolist() == ids
    assert all(0 <= edge <= len(text) for edge in placed.offsets.ravel().tolist())


@functools.cache
def _with_small_cache(name, size):
    return with_piece_cache(_specimens.named(name).tok, size)


def backends_and_caches_agree(name, tok, text, parse_special, ids):
    twin = _with_small_cache(name, len(text) % 4 * 3000)
    with _specimens.backend(_kernel.backends()[-1]):
        assert twin.encode(text, parse_special=parse_special) == ids
    assert twin.count(text, parse_special=parse_special) == len(ids)


def the_reference_agrees(name, tok, text, parse_special, ids):
    if isinstance(text, str) and _kernel.utf8_size(text) >= 0:
        expected_ids, expected_spans = _specimens.named(name).reference(text)
        placed = tok.encode_with_offsets(text, parse_special=True)
        assert expected_ids in (None, placed.ids.tolist())
        assert expected_spans in (None, placed.offsets.tolist())
        assert tok.encode(text.encode(), parse_special=parse_special) == ids


def seams_change_nothing(name, tok, text, parse_special, ids):
    # So that texts as short as these are cut.
    with patch.object(seams, "PART_SIZE", 128), patch.object(_kernel, "LONG_TEXT", 128):
        batch = tok.encode_batch([text[:9], text], parse_special=parse_special, threads=1)
    assert batch[1].tolist() == ids


def text_stays_text(name, tok, text, parse_special, ids):
    dtype = np.uint16 if tok.vocab_size <= 2**16 else np.int32
    own = tok.engine.encode_between([text], [0], [1], dtype)[0][1:-1]
    assert not tok.engine.controls.flags[own].any()
    if name.startswith("lossless") and isinstance(text, bytes):
        assert tok.decode_bytes(own) == text
    if isinstance(text, str):
        around = tok.engine.kernel.encode_around(text, [])
        assert around[: len(around) // 4].tolist() == own.tolist()


def samples_spell_the_text(name, tok, text, parse_special, ids):
    try:
        sample = tok.encode(text, parse_special=parse_special, dropout=0.3, seed=len(text))
    except UnsupportedError:
        return
    assert all(0 <= token_id < tok.vocab_size for token_id in sample)
    if name.startswith("lossless"):
        assert tok.decode_bytes(sample) == tok.decode_bytes(ids)


def backends_normalize_and_split_alike(name, tok, text, parse_special, ids):
    kernel, found = tok.engine.kernel, []
    for backend in _kernel.backends():
        with _specimens.backend(backend):
            is_text = isinstance(text, str) and _kernel.utf8_size(text) >= 0
            other = kernel.normalize(text) if is_text else kernel.verbatim(text, parse_special, 0)
            found.append((kernel.pieces(text, parse_special), other))
    assert found[0] == found[-1]


LAWS = {
    "offsets": offsets_fit,
    "backends": backends_and_caches_agree,
    "reference": the_reference_agrees,
    "seams": seams_change_nothing,
    "controls": text_stays_text,
    "dropout": samples_spell_the_text,
    "pieces": backends_normalize_and_split_alike,
}
CHOICES = {"tokenizer": _specimens.NAMES, "law": LAWS, "form": FORMS}
