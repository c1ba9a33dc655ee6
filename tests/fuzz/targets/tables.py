"""Compiled tables, with edits: the kernel must refuse them or run them within its memory.

An input with `tokens` goes to the loops that build tables instead.
"""

import functools
import json
import os
import struct
from unittest.mock import patch

import numpy as np
from fuzz import mutations
from fuzz.laws import unless_refused
from fuzz.targets import _specimens

import tokenloom
from tokenloom import _kernel
from tokenloom.tokenizer.engine import compile_tables
from tokenloom.tokenizer.engine.decoding.decoder import Decoder
from tokenloom.tokenizer.engine.host_finder import find_matches

# Which table, what to do to it, the width of its items, which item, and the new value.
EDIT = struct.Struct("<HBBII")
MOST_EDITS = 4
VALUES = [*range(17), 63, 64, 65, 0x80, 0xBF, 0xF0, 0xFF, 256, 257, 0xD800, 0xFFFF, 0x110000]
VALUES += [2**21 - 1, 2**22 - 1, 2**31, 2**32 - 2, 2**32 - 1]
TEXT = "It's 1234 Größe ﬁ e\u0301\u0323 한\u1161 <s>[MASK]\n\n 🦉" + "z" * 50 + "猫" * 6
CHOICES = {"tokenizer": _specimens.NAMES}


def seeds():
    found = [{"tokenizer": name.encode(), "edits": b""} for name in _specimens.NAMES]
    tokens = "a b c ab abc bc 猫 é 猫é ab猫 aa aaaa".encode()
    return [*found, {"tokens": tokens}]


def mutate(name, content, random):
    if name == "tokens":
        words = content.split(b" ")
        joined = b" ".join([*words[:40], b"".join(random.choices(words, k=2))])
        return random.choice([joined, mutations.with_fragments(content[:300], random)])
    if content and random.random() < 0.2:
        return None
    place = random.getrandbits(random.choice([2, 7, 9, 32]))
    value = random.choice([random.choice(VALUES), random.getrandbits(random.choice([8, 11, 32]))])
    kept = (
        content[: random.randrange(MOST_EDITS) * EDIT.size]
        if len(content) % EDIT.size == 0
        else b""
    )
    return kept + EDIT.pack(*(random.getrandbits(bits) for bits in (16, 8, 8)), place, value)


def edited(table, action, width, place, value):
    if isinstance(table, int):
        return [value, value, max(table - 1, 0), table + 1][action % 4]
    size = 1 << width % 3
    items = np.frombuffer(table, f"<u{size}", len(table) // size).copy()
    if not len(items):
        return value.to_bytes(4, "little") * (place % 300)
    place, value = place % len(items), value % 256**size
    # One changed item is seldom one that the text reads, so most actions change many.
    match action % 8:
        case 0:
            return table[: place * size]
        case 1:
            return table + table[place * size :]
        case 2:
            items[place] = value
        case 3:
            items[place:] = value
        case 4:
            items[items == items[place]] = items[value % len(items)]
        case 5:
            items[place % 4 :: 2 + width % 2 * 2] ^= 1 << value % (8 * size)
        case 6:
            items = np.roll(items, place)
        case 7:
            items[items == items[place]] = value
    return items.tobytes() + table[items.nbytes :]


@functools.cache
def tables_of(name):
    return compile_tables(_specimens.named(name).tok.spec)


def _edits(parts):
    data = parts.get("edits", b"")[: MOST_EDITS * EDIT.size]
    return list(EDIT.iter_unpack(data[: len(data) // EDIT.size * EDIT.size]))


def check(parts):
    if "tokens" in parts:
        return check_builders(parts["tokens"].split(b" "))
    name = parts["tokenizer"].decode()
    tables, names = dict(tables_of(name)), list(tables_of(name))
    key = ""
    for number, action, *change in _edits(parts):
        key = names[number % len(names)]
        if action < 240:
            tables[key] = edited(tables.get(key, 0), action, *change)
        elif action < 248:
            tables[key] = tables_of(name)[names[change[1] % len(names)]]
        else:
            tables.pop(key, None)
    specimen = _specimens.named(name)
    if key.startswith("decode."):
        return unless_refused(decode, tables, specimen.tok) is not None
    if not key.startswith("normalizers.") and sum(parts["edits"]) % 7:
        # They are most of the bytes that the kernel has to check.
        tables = {
            name: each for name, each in tables.items() if not name.startswith("normalizers.")
        }
    with _specimens.backend(_kernel.backends()[sum(parts["edits"]) % len(_kernel.backends())]):
        return unless_refused(encode, tables, specimen.sample[:40] + TEXT, sum(parts["edits"]))


def decode(tables, tok):
    ids = [*range(min(tok.vocab_size, 300))]
    return Decoder(tables, lambda: tok.spec).decode(ids, tok.vocab_size % 2 == 0, True)


def encode(tables, text, way):
    engine, raw = _kernel.Engine(tables, find_matches, 5000), text.encode() + b"\xff a\xe7\x8c"
    match way // 2 % 6:
        case 0:
            engine.encode_placed(raw, True, False)
        case 1:
            engine.encode_placed(text, True, True)
        case 2:
            engine.verbatim(raw, True, 0)
            engine.normalize(text)
        case _:
            ids = engine.encode_many((text, raw[-70:]), (), True, way % 5 == 0, 1)[0].tolist()
            assert all(0 <= token_id < tables["id_limit"] for token_id in ids)
    return True


def check_builders(tokens):
    texts = [token.decode(errors="ignore") for token in tokens]
    joined, bounds = _kernel.join(tokens)
    assert joined == b"".join(tokens) and len(bounds) == 4 * len(tokens) + 4
    assert _kernel.heads(tokens)[15::16] == bytes(min(len(token), 16) for token in tokens)
    unless_refused(_kernel.build_trie, tokens)
    unless_refused(_kernel.charsmap_triggers, b" ".join(tokens))
    tokens, by_character = list(dict.fromkeys(filter(None, tokens))), len(joined) % 2 == 1
    merges = _kernel.derive_merges(tokens, range(len(tokens)), by_character)
    assert all(tokens[left] + tokens[right] == tokens[made] for left, right, made in merges)
    rows = np.frombuffer(_kernel.merge_rows(tokens, [m[:2] for m in merges], 0)[0], np.uint32)
    assert rows[3::4].tolist() == [made for _, _, made in merges]
    _kernel.last_ranks(tokens, rows.reshape(-1, 4), by_character)
    _kernel.build_pair_table(rows.reshape(-1, 4))
    vocab = json.dumps({text: n for n, text in enumerate(texts)}, ensure_ascii=by_character)
    assert _kernel.counted_keys(vocab.encode()) in (None, tuple(texts))
    return True


def check_files(parts, folder):
    """The same edits to a file of the cache must be noticed, and the tables built again."""
    if not (edits := _edits(parts)) or edits[0][0] % 16:
        return
    model = '{"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "a": 1}}'
    (source := folder / "tokenizer.json").write_text(f'{{"model": {model}}}')
    with patch.dict(os.environ, TOKENLOOM_TABLES_DIR=str(folder / "cache")):
        tokenloom.load(source)
        (entry,) = (folder / "cache").iterdir()
        sound = damaged = entry.read_bytes()
        for _, *change in edits:
            damaged = edited(damaged, *change)
        entry.write_bytes(damaged)
        tok = tokenloom.load(source)
    assert tok.encode("a") == [1] and tok.decode([1, 0]) == "a ?"
    assert entry.read_bytes() == sound
