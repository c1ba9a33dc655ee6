"""A .model file's denormalization rules, which rewrite the text that the tables give."""

import functools
from collections import deque

from msgspec import structs

from tokenloom import _kernel
from tokenloom.tokenizer.engine.compiling import compile_encoding
from tokenloom.tokenizer.engine.decoding import utf8
from tokenloom.tokenizer.engine.decoding.stream import Echo, TextSource
from tokenloom.tokenizer.engine.host_finder import find_matches
from tokenloom.tokenizer.spec import Spec, decoders, models, normalizers

# Of a unit in the map's trie, as in kernel/normalize/charsmap.h.
_LABEL, _ENDS_A_KEY = 0x800000FF, 256


class Denormalizer:
    """In sentencepiece it is a second normalizer, so the kernel's does the work."""

    def __init__(self, spec: Spec) -> None:
        (step,) = (s for s in spec.decoders or () if isinstance(s, decoders.Denormalize))
        rules = normalizers.SentencePiece(**structs.asdict(step), whitespace_as_suffix=False)
        model = models.SentencePiece("word", ("?",), (0.0,), (models.PieceKind.UNKNOWN,), 0, False)
        self._engine = _kernel.Engine(compile_encoding(Spec(model, (rules,))), find_matches, 0)
        self._minds_ends = step.add_dummy_prefix or step.remove_extra_whitespaces
        size = int.from_bytes(step.charsmap[:4], "little")
        self._units = memoryview(step.charsmap[4 : 4 + size]).cast("I")
        self._goes_on = functools.cache(
            lambda node: any(self._step(node, byte) for byte in range(256))
        )

    def rewrite(self, text: str) -> str:
        return self._engine.normalize(text)

    def rewrite_bytes(self, data: bytes) -> bytes:
        """Stray bytes stay, and no rule reaches across one."""
        parts = utf8.STRAY_BYTE.split(utf8.escaping(data, True)[0])
        parts[::2] = map(self.rewrite, parts[::2])
        return utf8.unescape("".join(parts))

    def source(self, plain: TextSource, prompt: list[int]) -> TextSource:
        return _Source(self, plain, prompt)

    def settled(self, text: str) -> int:
        """How many characters come out the same whatever follows them."""
        if self._minds_ends or not self._units:
            return 0
        at = 0
        while at < len(text) and (end := self._match_end(text, at)):
            at = end
        return at

    def _match_end(self, text: str, start: int) -> int | None:
        """Of the longest key at `start`, or else of the character. None if more text may tell."""
        node, longest = _offset(self._units[0]), start + 1
        for at in range(start, len(text)):
            for byte in text[at].encode():
                if not (unit := self._step(node, byte)):
                    return longest
                node ^= byte ^ _offset(unit)
            if unit & _ENDS_A_KEY:
                longest = at + 1
        return None if self._goes_on(node) else longest

    def _step(self, node: int, byte: int) -> int:
        """The child's unit, or 0."""
        unit = self._units[node ^ byte] if byte and node ^ byte < len(self._units) else 0
        return unit if unit & _LABEL == byte else 0


def _offset(unit: int) -> int:
    return unit >> 10 << ((unit & 512) >> 6)


class _Source:
    """Holds back the text that may yet be the start of a rule."""

    def __init__(self, rules: Denormalizer, source: TextSource, prompt: list[int]) -> None:
        self._rules, self._source = rules, source
        held = "".join(map(source.push, prompt))
        self._held = held[rules.settled(held) :]
        self._echo = Echo(rules.rewrite(self._held))
        self._pushed = self._size = 0
        # Pairs of a length of the source's text, and the number of ids that it covers.
        self._marks: deque[tuple[int, int]] = deque()
        self.waiting_ids = 0

    def push(self, token_id: int) -> str:
        text = self._source.push(token_id)
        self._pushed += 1
        self._size += len(text)
        self._marks.append((self._size, self._pushed - self._source.waiting_ids))
        text = self._held + text
        cut = self._rules.settled(text)
        self._held = text[cut:]
        self.waiting_ids += 1
        while self._marks and self._marks[0][0] <= self._size - len(self._held):
            self.waiting_ids = self._pushed - self._marks.popleft()[1]
        return self._echo.remove(self._rules.rewrite(text[:cut]))

    def finish(self) -> str:
        self.waiting_ids = 0
        return self._echo.remove(self._rules.rewrite(self._held + self._source.finish()))
