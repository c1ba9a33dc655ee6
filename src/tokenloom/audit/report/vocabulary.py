"""How a vocabulary is used, and what is in it."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tokenloom.audit.report.origin import Origin
from tokenloom.audit.report.passages import Encoded, Numbers, ranges, share
from tokenloom.audit.report.results import Entry, Repeat, Usage, Vocabulary
from tokenloom.audit.report.tokens import ASIDE, PLAIN, Subject
from tokenloom.errors import TokenloomError
from tokenloom.pipeline.redaction.private import findings_in
from tokenloom.pipeline.redaction.quoting import Quoter, quoted
from tokenloom.tokenizer import with_piece_cache

_RENYI_ORDER = 2.5
_RUN = 4
_MOST_RARE = 4
_LISTED = 20
_CURVE_POINTS = 80
# What a token's text is tried between. Few tokens join a Cyrillic or a Thai letter to another.
_SURROUNDINGS = (("", ""), ("ж", ""), ("a", ""), ("1", ""), ("ฮ", ""), ("\n", "a"), ("!", "1"))


def usage_in(encoded: Encoded, passages: Numbers, uses: Numbers | None = None) -> Usage:
    """`uses` has exact counts by id, to be taken instead of the sample's."""
    ids = encoded.ids[ranges(encoded.bounds, passages)]
    counts = np.unique(ids, return_counts=True)[1] if uses is None else uses[uses > 0]
    runs = np.sort(_runs(encoded, passages)[1])
    repeated = share(np.count_nonzero(runs[1:] == runs[:-1]), len(runs))
    if not len(counts):
        return Usage(0, None, None, None)
    shares = counts / counts.sum()
    renyi = math.log2((shares**_RENYI_ORDER).sum()) / (1 - _RENYI_ORDER)
    entropy = float((shares * np.log2(shares)).sum())
    efficiency = share(abs(renyi), math.log2(encoded.subject.tok.vocab_size))
    return Usage(len(counts), abs(entropy), efficiency, repeated)


def _runs(encoded: Encoded, passages: Numbers) -> tuple[Numbers, NDArray[np.uint64]]:
    """Where each run of tokens within a passage starts, and its hash."""
    places = ranges(encoded.bounds, passages)
    stops = encoded.bounds[passages + 1]
    places = places[places + _RUN <= np.repeat(stops, stops - encoded.bounds[passages])]
    hashes = np.zeros(len(places), np.uint64)
    for step in range(_RUN):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes += encoded.ids[places + step].astype(np.uint64)
    return places, hashes


def _repeats(encoded: Encoded, passages: Numbers) -> tuple[Repeat, ...]:
    places, hashes = _runs(encoded, passages)
    public = encoded.are_public(places, _RUN)
    places, hashes = places[public], hashes[public]
    distinct, counts = np.unique(hashes, return_counts=True)
    repeats = []
    for number in np.argsort(-counts, kind="stable")[:_LISTED]:
        if counts[number] > 1:
            start = places[np.argmax(hashes == distinct[number])]
            ids = encoded.ids[start : start + _RUN].tolist()
            repeats.append(Repeat(encoded.subject.text_of(*ids), tuple(ids), int(counts[number])))
    return tuple(repeats)


def vocabulary_of(
    encoded: Encoded,
    passages: Numbers,
    uses: Numbers,
    quoter: Quoter,
    origin: Origin,
    width: int,
    threads: int,
) -> Vocabulary:
    subject = encoded.subject

    def entries(ids: Iterable[int]) -> tuple[Entry, ...]:
        counted = ((int(i), int(uses[i])) for i in ids)
        return tuple(
            Entry(i, origin.withheld(i, n) or quoter.token(subject.text_of(i), n), n)
            for i, n in counted
        )

    def spread(ids: Numbers) -> tuple[Entry, ...]:
        return entries(ids[:: max(len(ids) // _LISTED, 1)][:_LISTED])

    ordinary = subject.kinds != ASIDE
    used, unused = np.flatnonzero(ordinary & (uses > 0)), np.flatnonzero(ordinary & (uses == 0))
    rare = used[uses[used] <= _MOST_RARE]
    unreachable = _unreachable(subject, unused[subject.kinds[unused] == PLAIN], threads)
    ranked = used[np.argsort(-uses[used], kind="stable")]
    ranks = np.geomspace(1, len(used), _CURVE_POINTS).round().tolist() if len(used) else []
    texts = [data.decode(errors="replace") for data in subject.spellings]
    return Vocabulary(
        size=len(uses),
        used=len(used),
        unused=len(unused),
        rare=len(rare),
        unreachable=len(unreachable),
        rank_frequency=tuple((r, int(uses[ranked[r - 1]])) for r in sorted(set(map(int, ranks)))),
        commonest=entries(ranked[:_LISTED]),
        unused_examples=spread(unused),
        rare_examples=spread(rare),
        unreachable_examples=spread(unreachable),
        personal=tuple(
            Entry(id_, quoted(texts[id_], found), int(uses[id_]), found[0][2])
            for id_, found in sorted(findings_in(texts).items())
            if ordinary[id_]
        ),
        repeats=_repeats(encoded, passages),
        missing_bytes=tuple(subject.missing_bytes),
        embedding_parameters=len(uses) * width,
    )


def _unreachable(subject: Subject, ids: Numbers, threads: int) -> Numbers:
    """Those that their own text does not give, in any of a few surroundings."""
    # Its piece cache would grow to hold a whole vocabulary that is never seen again.
    tok = with_piece_cache(subject.tok, 0)
    for before, after in ((a.encode(), b.encode()) for a, b in _SURROUNDINGS):
        texts = [before + subject.spellings[id_] + after for id_ in ids.tolist()]
        try:
            batch = tok.encode_batch(texts, add_special_tokens=False, threads=threads)
        except TokenloomError:
            # A vocabulary without an unknown token may refuse the surroundings themselves.
            continue
        reached = np.zeros(len(subject.kinds), np.bool_)
        reached[batch.ids] = True
        ids = ids[~reached[ids]]
    return ids
