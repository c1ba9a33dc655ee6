"""Changes one part of a fuzz target's input: as its target says, as JSON, or as bytes."""

import copy
import json

from encoding import texts

EDGES = [0, 1, -1, 2, 255, 256, 65535, 65536, 2**31 - 1, 2**31, 2**32, 2**63 - 1, 2**63, -(2**63)]
ODD_VALUES = [
    *(None, True, False, [], {}, [[]], [None], {"": None}, 10**30),
    *(0.5, -0.0, 1e308, float("inf"), float("nan")),
    *("", " ", "\0", "\ud800", "é", "▁", "😀", "..", "a" * 300),
]
# The runner adds the strings in the code under test, such as the keys and types that it knows.
WORDS = []
# Around these lengths the kernel changes its way: keys, blocks, long words, windows.
THRESHOLDS = [15, 32, 48, 64, 96, 128, 256, 496, 2048, 4096]
LONGEST_TEXT = 9000
FRAGMENTS = [
    *(fragment.encode() for group in texts.GROUPS for fragment in group),
    *(b"<s>", b"[MASK]", b"<unk>"),
    *map(bytes.fromhex, ("ff", "80", "e78c", "f09fa6", "eda0be", "edb689", "c0af")),
]


def mutated(parts, target, random, change_bytes):
    name = random.choice(sorted(parts))
    content, changed = parts[name], None
    if name in getattr(target, "CHOICES", ()):
        changed = random.choice(list(target.CHOICES[name])).encode()
    elif hasattr(target, "mutate"):
        changed = target.mutate(name, content, random)
    if changed is None and random.random() < 0.75:
        changed = _as_json(content, random, change_bytes)
    return {**parts, name: change_bytes(content) if changed is None else changed}


def with_fragments(text, random, fragments=FRAGMENTS):
    """A text with fragments put in, or a stretch of it. None leaves it to a change of bytes."""
    start, roll = random.randint(0, len(text)), random.random()
    if roll < 0.3:
        return None
    if roll < 0.5:
        return text[start:][: random.choice(THRESHOLDS[:6])]
    added = b"".join(random.choices(fragments, k=random.randint(1, 3)))
    if roll < 0.6:
        # Each length gets about the same share of the time.
        (length,) = random.choices(THRESHOLDS, [1 / each for each in THRESHOLDS])
        added = random.choice([added, text[start : start + random.randint(1, 9)] or added])
        added *= (length + random.randint(-4, 4)) // len(added) + 1
    return (text[:start] + added + text[start:])[:LONGEST_TEXT]


def as_text(data):
    """Bytes that are not UTF-8 become surrogates, which a str may hold."""
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode(errors="surrogateescape")


def scrambled(content, random):
    """Stands in for libFuzzer's changes of bytes, in tests that run without it."""
    start = random.randint(0, len(content))
    end = start + random.choice([0, 1, 1, 4, len(content)])
    return content[:start] + random.randbytes(random.choice([0, 1, 1, 4])) + content[end:]


def _as_json(content, random, change_bytes):
    try:
        holder = [json.loads(content)]
        parent, key = _some_place(holder, random)
        _change(parent, key, holder, random, change_bytes)
        return json.dumps(holder[0]).encode() if holder else None
    except (ValueError, RecursionError):
        return None


def _some_place(holder, random):
    """Descends level by level, so that a large vocabulary does not outweigh the few settings."""
    parent, key = holder, 0
    while isinstance(child := parent[key], list | dict) and child:
        if parent is not holder and random.random() < 0.15:
            break
        parent = child
        key = (
            random.choice(list(child)) if isinstance(child, dict) else random.randrange(len(child))
        )
    return parent, key


def _change(parent, key, holder, random, change_bytes):
    value, roll = parent[key], random.random()
    if roll < 0.1:
        del parent[key]
    elif roll < 0.2 and isinstance(parent, list):
        parent.insert(random.randint(0, len(parent)), value)
    elif roll < 0.2:
        parent[_near(key, random, change_bytes)] = parent.pop(key) if roll < 0.15 else value
    elif roll < 0.35:
        donor, donor_key = _some_place(holder, random)
        parent[key] = copy.deepcopy(donor[donor_key])
    elif roll < 0.55:
        parent[key] = random.choice(ODD_VALUES + EDGES)
    else:
        parent[key] = _near(value, random, change_bytes)


def _near(value, random, change_bytes):
    """Another value of the same type, which gets past a check of types."""
    match value:
        case bool():
            return not value
        case int():
            return random.choice([value - 1, value + 1, value * 2, random.choice(EDGES)])
        case float():
            return random.choice([-value, value * 1e30, value / 1e30, 0.0])
        case str() if WORDS and random.random() < 0.5:
            return random.choice(WORDS)
        case str():
            return change_bytes(value.encode(errors="replace")).decode(errors="replace")
        case list():
            return random.sample(value, random.randint(0, len(value)))
    return random.choice(ODD_VALUES)
