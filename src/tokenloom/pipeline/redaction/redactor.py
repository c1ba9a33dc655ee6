"""Findings to placeholders, in whole texts and in streams."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter, le

from tokenloom.errors import InputError
from tokenloom.pipeline.redaction.allowing import AllowList
from tokenloom.pipeline.redaction.patterns import OwnPattern
from tokenloom.pipeline.redaction.scanning import KINDS, Finding, scan

# A long text is searched in windows at fixed places, each with a margin on both sides. So memory
# is bounded, and the result cannot depend on how the text was cut into chunks.
WINDOW = 1 << 20
MARGIN = 1 << 16
_START, _END = itemgetter(0), itemgetter(1)


class Redactor:
    """Replaces what is of the given `kinds` (or "all"), and what the named `patterns` match.

    What is `allowed` stays.
    """

    def __init__(
        self,
        kinds: str | Iterable[str] = (),
        patterns: Mapping[str, str] | None = None,
        allowed: Iterable[str] = (),
    ) -> None:
        asked = list(kinds) if isinstance(kinds, Iterable) and type(kinds) is not str else [kinds]
        for kind in asked:
            if kind != "all" and kind not in KINDS:
                raise InputError(
                    f"redact (--redact) names {kind!r:.80}. Choose all, or from {', '.join(KINDS)}."
                )
        if not isinstance(patterns, Mapping | None):
            raise InputError(
                f"redact_patterns is a {type(patterns).__name__}. Give a dict of patterns by name."
            )
        self.kinds = tuple(kind for kind in KINDS if kind in asked or "all" in asked)
        self._patterns = [OwnPattern(name, source) for name, source in (patterns or {}).items()]
        self._ranks = [*sorted(pattern.name for pattern in self._patterns), *KINDS]
        self._allowed = AllowList(allowed)

    def find(self, text: str) -> list[Finding]:
        """Each (start, end, kind), in order. Findings that overlap become one."""
        windows = self._windows([text])
        return merged((each for _, _, findings in windows for each in findings), self._ranks)

    def redact_many(self, texts: Sequence[str]) -> tuple[list[str], Counter[str]]:
        """The redacted texts, and the number of placeholders of each kind."""
        counter: Counter[str] = Counter()
        redacted = list(texts)
        all_short = max(map(len, texts), default=0) <= WINDOW
        found = scan(texts if all_short else [t * (len(t) <= WINDOW) for t in texts], self.kinds)
        for number in found if all_short and not self._patterns else range(len(texts)):
            text, findings = texts[number], found.get(number, [])
            if len(text) > WINDOW:
                redacted[number] = "".join(self.redact_chunks([text], counter))
                continue
            for pattern in self._patterns:
                spans = pattern.spans(text, 0, len(text), ends=True)
                findings += [(start, end, pattern.name) for start, end in spans]
            findings = self._allowed.others(text, findings)
            redacted[number] = "".join(self._replaced([(0, text, findings)], counter))
        return redacted, counter

    def redact_chunks(self, chunks: Iterable[str], counter: Counter[str]) -> Iterator[str]:
        """Redacts one text that comes in chunks, and adds its placeholders to `counter`."""
        return filter(None, self._replaced(self._windows(chunks), counter))

    def _replaced(
        self, windows: Iterable[tuple[int, str, list[Finding]]], counter: Counter[str]
    ) -> Iterator[str]:
        done = 0
        for offset, text, findings in windows:
            pieces = []
            for start, end, kind in merged(findings, self._ranks):
                if start >= done:
                    pieces += [text[done - offset : start - offset], placeholder(kind)]
                    counter[kind] += 1
                done = max(done, end)
            yield "".join([*pieces, text[done - offset :]])
            done = max(done, offset + len(text))

    def _windows(self, chunks: Iterable[str]) -> Iterator[tuple[int, str, list[Finding]]]:
        """Each window's offset and text, and the findings that start in it."""
        resume = dict.fromkeys(self._patterns, 0)
        for offset, text, lead, ends in _with_margins(chunks):
            shift, stop = offset - lead, min(lead + WINDOW, len(text))
            findings = [
                (start + shift, end + shift, kind)
                for start, end, kind in scan([text], self.kinds).get(0, [])
                if lead <= start < stop
            ]
            for pattern in self._patterns:
                first = max(lead, resume[pattern] - shift)
                for start, end in pattern.spans(text, first, stop, ends=ends):
                    findings.append((start + shift, end + shift, pattern.name))
                    resume[pattern] = end + shift
            yield offset, text[lead:stop], self._allowed.others(text, findings, shift)


def placeholder(kind: str) -> str:
    return f"<{kind.upper()}>"


def merged(findings: Iterable[Finding], ranks: Sequence[str] = KINDS) -> list[Finding]:
    """In order. Those that overlap become one, which the first of them names."""
    ordered = sorted(findings)
    if len(ordered) < 2 or all(map(le, map(_END, ordered), map(_START, ordered[1:]))):
        return ordered
    apart: list[Finding] = []
    for start, end, kind in sorted(
        ordered, key=lambda found: (found[0], -found[1], ranks.index(found[2]))
    ):
        if apart and start < apart[-1][1]:
            apart[-1] = (apart[-1][0], max(end, apart[-1][1]), apart[-1][2])
        else:
            apart.append((start, end, kind))
    return apart


def _with_margins(chunks: Iterable[str]) -> Iterator[tuple[int, str, int, bool]]:
    """A window's offset, its text with margins, the first margin's size, and if the text ends."""
    held: list[str] = []
    offset = lead = size = 0
    for chunk in chunks:
        for start in range(0, len(chunk), WINDOW):
            held.append(chunk[start : start + WINDOW])
            size += len(held[-1])
            if size > lead + WINDOW + MARGIN:
                text = "".join(held)
                yield offset, text[: lead + WINDOW + MARGIN], lead, False
                held = [text[lead + WINDOW - MARGIN :]]
                offset, lead, size = offset + WINDOW, MARGIN, len(held[0])
    text = "".join(held)
    for start in range(lead, len(text), WINDOW):
        yield offset + start - lead, text, start, True
