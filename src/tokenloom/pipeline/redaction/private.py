"""Where the private text is, for work that must neither learn it nor show it, nor change it."""

import sys
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from tokenloom.pipeline.redaction.redactor import merged
from tokenloom.pipeline.redaction.scanning import KINDS, Finding, scan

# A cue is near its value, and a private key runs on for long.
_BEHIND, _AHEAD = 1 << 11, 1 << 15


def findings_in(texts: Sequence[str]) -> dict[int, list[Finding]]:
    """Those of each text that has any, by its number, in order and apart."""
    return {number: merged(found) for number, found in scan(texts, KINDS).items()}


def findings_by_chunk(chunks: Iterable[str]) -> Iterator[tuple[str, list[Finding]]]:
    """Each chunk of one text, with the findings that touch it. Those may reach past its ends."""
    before = ""
    carried: list[Finding] = []
    for chunk, after in _with_what_follows(chunks):
        lead, size = len(before), len(chunk)
        text = "".join((before, chunk, after))
        found = shifted(findings_in([text]).get(0, []), lead, lead + size)
        found = merged(carried + found) if carried else found
        yield chunk, found
        before = text[max(lead + size - _BEHIND, 0) : lead + size]
        carried = shifted(found, size, sys.maxsize)


def shifted(findings: Sequence[Finding], first: int, last: int) -> list[Finding]:
    """Of findings in order and apart, those that touch `text[first:last]`, from its start."""
    low = bisect_right(findings, first, key=itemgetter(1))
    high = bisect_left(findings, last, key=itemgetter(0))
    if not first:
        return list(findings[low:high])
    return [(start - first, end - first, kind) for start, end, kind in findings[low:high]]


def around(text: str, findings: Iterable[Finding]) -> list[str]:
    """The text before each finding, and that after the last."""
    stretches, done = [], 0
    for start, end, _ in findings:
        stretches.append(text[done:start] if start > 0 else "")
        done = end
    return [*stretches, text[done:]]


def _with_what_follows(chunks: Iterable[str]) -> Iterator[tuple[str, str]]:
    waiting: deque[str] = deque()
    size = 0

    def first() -> tuple[str, str]:
        return waiting.popleft(), "".join(chunk[:_AHEAD] for chunk in waiting)[:_AHEAD]

    for chunk in chunks:
        waiting.append(chunk)
        size += len(chunk)
        while size - len(waiting[0]) >= _AHEAD:
            size -= len(waiting[0])
            yield first()
    while waiting:
        yield first()
