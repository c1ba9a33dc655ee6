"""Any ids, through many chains of decoders, at once and as a stream."""

import functools
import json
from random import Random

import numpy as np
from decoding import chains
from encoding import oracle, vocabularies
from fuzz.laws import unless_refused
from fuzz.targets import _specimens

from tokenloom.tokenizer.engine.decoding import layout
from tokenloom.tokenizer.engine.decoding.chain import Chain
from tokenloom.tokenizer.spec.byte_level import ALPHABET

TRACED = ["tokenizer.engine.decoding"]
# The bytes at which UTF-8's rules change.
EDGES = bytes.fromhex("00 7f 80 8f 90 9f a0 bf c0 c2 c4 df e0 ed ef f0 f4 f5 ff")
BYTE_TOKENS = [spelled[byte] for spelled in (ALPHABET, vocabularies.BYTE_TOKENS) for byte in EDGES]
TOKENS = list(dict.fromkeys([*chains.TOKENS, *BYTE_TOKENS]))
# A chain is a list of steps, None, or the name of a specimen that has its own.
CHAINS = [*chains.PUBLISHED_CHAINS, *(n for n in _specimens.NAMES if n.startswith("sentencepiece"))]
ODD_CHAINS = [Random(seed).choices(chains.STEPS, k=2 + seed % 3) for seed in range(120)]


def seeds():
    return [
        {
            "decoders": json.dumps(chain).encode(),
            "law": law.encode(),
            "ids": bytes(range(n, 256, 19)),
        }
        for chain in CHAINS
        for n, law in enumerate(LAWS)
    ]


def mutate(name, content, random):
    start, run = random.randint(0, len(content)), random.randbytes(random.randint(1, 3))
    # The kernel copies 2,048 tokens at a time.
    run *= random.choices([1, 17, 2049 // len(run)], [1000, 40, 1])[0]
    return random.choice([None, content[:start][-30:] + run + content[start:][:30]])


@functools.cache
def opened(decoders):
    """The tokenizer and, for a tokenizer.json, its slow twin and its reference."""
    if isinstance(chain := json.loads(decoders), str):
        return _specimens.named(chain).tok, None, None
    file = chains.tokenizer_file(TOKENS, chain, chains.ADDED)
    tok = _specimens.load(json.dumps(file).encode())
    twin = Chain(tok.spec, layout.view(tok.engine._tables, layout.FLAGS))
    return tok, twin, oracle.open_reference(file)


def check(parts):
    tok = opened(parts["decoders"])[0]
    ids = [byte * tok.vocab_size // 256 for byte in parts["ids"]]
    options = {"skip_special_tokens": len(ids) % 2 == 1}
    LAWS[parts["law"].decode()](parts, tok, ids, options, tok.decode(ids, **options))
    return True


def containers_and_unknown_ids_change_nothing(parts, tok, ids, options, text):
    given = ids.copy()
    given.insert(len(ids) // 2, [-1, tok.vocab_size, 2**15 - 1][len(ids) % 3])
    assert unless_refused(tok.decode, given) is None
    strided = np.repeat(given, 2)[::2]
    row = [tuple(given), iter(given), np.array(given, np.int16), strided][sum(ids) % 4]
    assert tok.decode(row, skip_unknown=True, **options) == text


def the_twin_and_the_reference_agree(parts, tok, ids, options, text):
    (_, twin, reference), skips = opened(parts["decoders"]), options["skip_special_tokens"]
    raw = tok.decode_bytes(ids, **options)
    assert "\ufffd" in text or raw == text.encode()
    if twin:
        assert (twin.decode(ids, skips, False), twin.decode_bytes(ids, skips, False)) == (text, raw)
        expected = oracle.attempt(reference.decode, ids, skips)
        # tokenizers destroys a whole run of byte tokens for one stray byte.
        assert expected in (None, text) or "\ufffd" in expected


def _streamed(stream, ids):
    return "".join(map(stream.push, ids)) + stream.finish()


def a_stream_adds_up(parts, tok, ids, options, text):
    middle = len(ids) // 2 * (sum(ids) % 2)
    stream = tok.decode_stream(prompt_ids=ids[:middle], **options)
    if middle:
        assert text.endswith(_streamed(stream, ids[middle:]))
    else:
        assert _streamed(stream, ids) == text and stream.released_ids == len(ids)


def a_stream_stops(parts, tok, ids, options, text):
    if stop := text[len(text) // 2 :][:3]:
        stream = tok.decode_stream(stop=stop, **options)
        assert _streamed(stream, ids) == text.partition(stop)[0] and stream.stopped == stop


@functools.cache
def _spelling_bytes():
    ways = (ALPHABET, chains.BYTE_LEVEL), (vocabularies.BYTE_TOKENS, chains.FALLBACK)
    files = (chains.tokenizer_file(tokens, [step]) for tokens, step in ways)
    return [_specimens.load(json.dumps(file).encode()) for file in files]


_EACH_REPLACED = dict.fromkeys(range(0xDC80, 0xDD00), "\ufffd")


def bytes_decode_as_in_python(parts, *_):
    data, (byte_level, fallback) = parts["ids"], _spelling_bytes()
    escaped = data.decode(errors="surrogateescape")
    assert byte_level.decode(list(data)) == data.decode(errors="replace")
    assert fallback.decode(list(data)) == escaped.translate(_EACH_REPLACED)


LAWS = {
    "containers": containers_and_unknown_ids_change_nothing,
    "reference": the_twin_and_the_reference_agree,
    "stream": a_stream_adds_up,
    "stop": a_stream_stops,
    "bytes": bytes_decode_as_in_python,
}
CHOICES = {"decoders": [*map(json.dumps, CHAINS + ODD_CHAINS)], "law": LAWS}
