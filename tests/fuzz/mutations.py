"""Changes one part of a fuzz target's input: as its target says, as JSON, or as bytes."""

import copy
import json

EDGES = [0, 1, -1, 2, 255, 256, 65535, 65536, 2**31 - 1, 2**31, 2**32, 2**63 - 1, 2**63, -(2**63)]
ODD_VALUES = [
    *(None, True, False, [], {}, [[]], [None], {"": None}, 10**30),
    *(0.5, -0.0, 1e308, float("inf"), float("nan")),
    *("", " ", "\0", "\ud800", "é", "▁", "😀", "..", "a" * 300),
]


def mutated(files, target, random, change_bytes):
    name = random.choice(sorted(files))
    content, changed = files[name], None
    if hasattr(target, "mutate"):
        changed = target.mutate(name, content, random)
    if changed is None and random.random() < 0.75:
        changed = _as_json(content, random, change_bytes)
    return {**files, name: change_bytes(content) if changed is None else changed}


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
        case str():
            return change_bytes(value.encode(errors="replace")).decode(errors="replace")
        case list():
            return random.sample(value, random.randint(0, len(value)))
    return random.choice(ODD_VALUES)
