"""Any text, through the loops of training: counting words, BPE's merges and Unigram's sums."""

import functools
import math
import pickle
from collections import Counter
from itertools import pairwise

import numpy as np
from encoding import texts
from fuzz import mutations

from tokenloom import _kernel
from tokenloom.tokenizer.engine import compile_engine
from tokenloom.tokenizer.spec import Spec, models, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import ALPHABET
from tokenloom.training.counting import word_reader

_BYTES = models.BPE(tuple(ALPHABET), ())
# Its merges may not take the unknown token, which stands for every other character.
_CHARACTERS = models.BPE(("<unk>", *"abehtxz01 é猫🦉"), (), unk_id=0)
SPECS = {
    "words": Spec(_BYTES, splitters=(pre_tokenizers.ByteLevel(use_regex=True),)),
    "phrases": Spec(_BYTES, splitters=(pre_tokenizers.ByteLevel(use_regex=False),)),
    "characters": Spec(_CHARACTERS, splitters=(pre_tokenizers.FixedLength(24),)),
}
# Ids beyond 16 bits make the trainer take wide cells.
NARROW, WIDE = 400, 2**16 + 1


def seeds():
    samples = ["the theme, the 猫猫猫 abab aaaaa|the hat|é🦉é🦉", *texts.HARD[3:5]]
    return [
        {"spec": spec.encode(), "law": law.encode(), "texts": sample.encode()}
        for spec in SPECS
        for law in LAWS
        for sample in samples
    ]


def mutate(name, content, random):
    return mutations.with_fragments(content[:600], random)


@functools.cache
def _compiled(name):
    return word_reader(SPECS[name]), compile_engine(SPECS[name]).kernel


def check(parts):
    name, documents = parts["spec"].decode(), parts["texts"].decode(errors="ignore").split("|")
    law = parts["law"].decode()
    longest = _kernel.LONGEST_UNIGRAM_WORD if law == "unigram" else 2**31
    # A document's first character says how often it occurs.
    times = [1 + ord(each[:1] or "\0") % 4 * 5 for each in documents]
    words = _kernel.WordCounts()
    words.add(_compiled(name)[0], tuple(documents), times, longest, 1)
    LAWS[law](name, words, dict(words.commonest(len(words))), zip(documents, times, strict=True))
    return True


def counts_are_those_of_the_pieces(name, words, counts, documents):
    expected = Counter()
    for text, times in documents:
        for piece in _compiled(name)[1].pieces(text, False):
            expected[piece] += times
    assert counts == expected and words.distinct_bytes == sum(map(len, counts))
    characters = sum(len(word.decode()) * count for word, count in counts.items())
    assert sum(row[3] for row in words.characters()) == characters


def dropping_keeps_some_of_the_words(name, words, counts, documents):
    fewer, budget = pickle.loads(pickle.dumps(words)), words.distinct_bytes // 2
    match budget % 4:
        case 0:
            lost = fewer.shrink(budget, 1, 1)
            assert len(fewer) + fewer.distinct_bytes <= budget
            left = fewer.commonest(len(fewer))
            assert lost == sum(len(word) * count for word, count in counts.items() - set(left))
        case 1:
            fewer.thin(budget, 1, 1)
            assert len(fewer) + fewer.distinct_bytes <= budget
        case 2:
            fewer.absorb(words, 2)
            fewer.drop_bursts(words, 6)
            assert dict(fewer.commonest(len(fewer))) == {
                w: 3 * n for w, n in counts.items() if n >= 6
            }
        case 3:
            fewer.cut_at_unknown(_compiled(name)[0], words)
            return
    assert dict(fewer.commonest(len(fewer))).keys() <= counts.keys()


def merges_are_the_commonest_pairs(name, words, counts, documents, vocab_size=NARROW):
    tokens, by_byte = SPECS[name].model.tokens, name != "characters"
    barred, first = bytes(token == "<unk>" for token in tokens), len(tokens)
    trainer = _kernel.BpeTrainer(
        words, _compiled(name)[0], by_byte, barred, vocab_size, len(counts) % 2 == 1
    )
    trainer.trust(range(first))
    merges = trainer.run(first, sum(map(len, counts)) % 64, 2**31)

    # Each id is a character, so that str.replace makes a merge.
    ids = {token: chr(number) for number, token in enumerate(tokens)}
    spelled = "\uffff".join(
        word.decode("latin-1") if by_byte else "".join(ids.get(c, "\ufffe") for c in word.decode())
        for word in counts
    )
    for product, (left, right, _) in enumerate(merges, first):
        spelled = spelled.replace(chr(left) + chr(right), chr(product))
    pairs = Counter()
    for word, count in zip(spelled.split("\uffff"), counts.values(), strict=False):
        for pair in pairwise(map(ord, word)):
            pairs[pair] += count * (0xFFFE not in pair)
    count, pair = min(((-count, pair) for pair, count in pairs.items()), default=(0, ()))
    assert trainer.best() == ((*pair, -count) if count else None)
    if count:
        trainer.merge(*pair, first + len(merges))


def expectations_cover_the_text(name, words, counts, documents):
    found = _kernel.find_seeds(words, 16, 2 + len(counts) % 30)
    assert all(piece.decode() and any(piece in word for word in counts) for piece, _ in found)
    pieces = [*(bytes([byte]) for byte in set(b"?".join([b"", *counts]))), *dict(found)]
    scores = -1.0 - np.arange(len(pieces)) % 7
    expected = np.frombuffer(_kernel.expected_counts(words, pieces, scores, 1))
    size = sum(len(word) * count for word, count in counts.items())
    assert math.isclose(expected @ [*map(len, pieces)], size, rel_tol=1e-3)
    detours = np.frombuffer(_kernel.find_detours(pieces, scores)).reshape(-1, 2).tolist()
    for piece, (score, length) in zip(pieces, detours, strict=True):
        assert 2 <= length <= len(piece) if len(piece) > 1 else score == -math.inf


LAWS = {
    "counts": counts_are_those_of_the_pieces,
    "dropping": dropping_keeps_some_of_the_words,
    "bpe": merges_are_the_commonest_pairs,
    "wide bpe": functools.partial(merges_are_the_commonest_pairs, vocab_size=WIDE),
    "unigram": expectations_cover_the_text,
}
CHOICES = {"spec": SPECS, "law": LAWS}
