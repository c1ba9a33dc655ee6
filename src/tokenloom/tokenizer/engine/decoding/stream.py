"""Decoding one id at a time."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Protocol, SupportsIndex

from tokenloom.errors import InputError
from tokenloom.tokenizer.engine.decoding import layout, utf8
from tokenloom.tokenizer.engine.decoding.ids import checked_id
from tokenloom.tokenizer.engine.decoding.layout import SPECIAL, Spellings
from tokenloom.tokenizer.engine.decoding.stops import StopFilter, checked_stops
from tokenloom.tokenizer.engine.table_cache import Tables


class TextSource(Protocol):
    """Turns known ids into text, and returns only what no later id can change."""

    # How many of the latest ids have text that is still to come.
    waiting_ids: int

    def push(self, token_id: int) -> str: ...

    def finish(self) -> str: ...


class DecodeStream:
    """The text of one growing sequence of ids. Use it from one thread at a time."""

    def __init__(
        self, source: TextSource, flags: memoryview, stop: str | Iterable[str], skip_special: bool
    ) -> None:
        stops = checked_stops(stop)
        self._source = source
        self._flags = flags
        self._filter = StopFilter(stops) if stops else None
        self._skipped = SPECIAL if skip_special else 0
        self._finished = False
        self._pushed = self._released_ids = 0
        self._decoded_chars = self._released_chars = 0
        # The positions of the ids that the source is waiting on.
        self._waiting: deque[int] = deque()
        # Pairs of a length of text, and the number of ids that it covers.
        self._marks: deque[tuple[int, int]] = deque()

    @property
    def stopped(self) -> str | None:
        """The stop string that ended the text, if one has."""
        return self._filter.met if self._filter else None

    @property
    def released_ids(self) -> int:
        """How many of the pushed ids have had all their text returned."""
        return self._released_ids

    def push(self, token_id: SupportsIndex) -> str:
        """The text that this id makes certain, which may be none."""
        if self._finished:
            raise InputError("this stream is finished. Start another with decode_stream().")
        known = checked_id(token_id, self._flags, self._pushed)
        self._pushed += 1
        if self.stopped is not None:
            return ""
        if self._flags[known] & self._skipped:
            return self._release("")
        self._waiting.append(self._pushed - 1)
        return self._release(self._source.push(known))

    def finish(self) -> str:
        """Whatever was held back. An unfinished character becomes U+FFFD."""
        is_over = self._finished or self.stopped is not None
        self._finished = True
        return "" if is_over else self._release(self._source.finish())

    def _release(self, text: str) -> str:
        while len(self._waiting) > self._source.waiting_ids:
            self._waiting.popleft()
        decoded_ids = self._waiting[0] if self._waiting else self._pushed
        if self._filter is None:
            self._released_ids = decoded_ids
            return text
        self._decoded_chars += len(text)
        self._marks.append((self._decoded_chars, decoded_ids))
        text = self._filter.feed(text, self._finished)
        self._released_chars += len(text)
        while self._marks and self._marks[0][0] <= self._released_chars:
            _, self._released_ids = self._marks.popleft()
        return text


class TableSource:
    def __init__(self, tables: Tables, prompt: list[int]) -> None:
        self._flags = layout.view(tables, layout.FLAGS)
        self._middle = Spellings(tables, layout.MIDDLE)
        self._opening = Spellings(tables, layout.OPENING) if layout.OPENING in tables else None
        self._closing = Spellings(tables, layout.CLOSING) if layout.CLOSING in tables else None
        self._byte_fallback = bool(tables.get(layout.BYTE_FALLBACK))
        self._read = utf8.replacing_bytes if self._byte_fallback else utf8.replacing_sequences
        self._unfinished = b""
        # How the latest token ends if another follows, and if none does.
        self._if_continued = self._if_last = b""
        # Where each waiting id's bytes end, counted from the start of the stream.
        self._ends: deque[int] = deque()
        self._size = 0
        self.waiting_ids = 0
        for token_id in prompt:
            self.push(token_id)
        self._ends.clear()
        self.waiting_ids = 0

    def push(self, token_id: int) -> str:
        if self._opening is None:
            data = self._middle[token_id]
        else:
            data = self._opening[token_id]
            if not self._flags[token_id] & layout.KEEPS_OPENING:
                self._opening = None
        # A token without text still ends a run of byte tokens.
        ends_run = self._byte_fallback and not data
        if self._closing is not None:
            data = self._certain_part(data, self._closing[token_id])
        text, self._unfinished = self._read(self._unfinished + data, ends_run)
        if self._unfinished or self._if_last or self._ends:
            self._count_waiting(len(data))
        return text

    def finish(self) -> str:
        self.waiting_ids = 0
        return self._read(self._unfinished + self._if_last, True)[0]

    def _certain_part(self, continued: bytes, last: bytes) -> bytes:
        shared = shared_length(continued, last)
        data = self._if_continued + continued[:shared]
        self._if_continued, self._if_last = continued[shared:], last[shared:]
        return data

    def _count_waiting(self, new_bytes: int) -> None:
        self._size += new_bytes
        self._ends.append(self._size + (len(self._if_continued) if self._if_last else 0))
        while self._ends and self._ends[0] <= self._size - len(self._unfinished):
            self._ends.popleft()
        self.waiting_ids = max(len(self._ends), bool(self._if_last))


class Echo:
    """The end of a prompt's text, which a source still holds and the caller has already."""

    def __init__(self, text: str) -> None:
        self._text = text

    def remove(self, text: str) -> str:
        shared = shared_length(text, self._text)
        self._text = self._text[shared:] if shared == len(text) else ""
        return text[shared:]


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How far two texts agree."""
    limit = min(len(one), len(other))
    return next((at for at in range(limit) if one[at] != other[at]), limit)
