"""Any chain of decoders, run step by step. Tables are far faster, where they apply."""

from collections.abc import Sequence
from typing import Protocol

from tokenloom.tokenizer.engine.decoding import rewriting, utf8
from tokenloom.tokenizer.engine.decoding.ids import checked_ids
from tokenloom.tokenizer.engine.decoding.layout import SPECIAL
from tokenloom.tokenizer.engine.decoding.rewriting import decodable_tokens, steps_of
from tokenloom.tokenizer.engine.decoding.stream import Echo
from tokenloom.tokenizer.spec import Spec, decoders

# Stands for the text around a token. It is a noncharacter, which no decoder should mention.
_NEIGHBOUR = "\U0010ffff"


class Stage(Protocol):
    """One decoder, which takes tokens in instalments to serve both whole texts and streams."""

    def feed(self, tokens: list[str], final: bool) -> list[str]:
        """The output that later tokens can no longer change; if `final`, all that is left."""

    def is_holding(self) -> bool: ...


class Chain:
    def __init__(self, spec: Spec, flags: memoryview) -> None:
        self._steps = steps_of(spec)
        self._tokens, _ = decodable_tokens(spec)
        self._flags = flags

    def decode(self, ids: object, skip_special: bool, skip_unknown: bool) -> str:
        return _decode(self._steps, self._kept_tokens(ids, skip_special, skip_unknown), False)

    def decode_bytes(self, ids: object, skip_special: bool, skip_unknown: bool) -> bytes:
        tokens = self._kept_tokens(ids, skip_special, skip_unknown)
        return utf8.unescape(_decode(self._steps, tokens, keep_bytes=True))

    def token_bytes(self, token_id: int) -> bytes:
        token = self._tokens[token_id]
        for number, step in enumerate(self._steps):
            if isinstance(step, rewriting.Rewrite):
                (token,) = rewriting.rewrite(step, [token], first=False, last=False)
                continue
            token = _decode([step], [token], keep_bytes=True)
            if isinstance(step, decoders.Fuse | decoders.ByteLevel):
                later = self._steps[number + 1 :]
                text = _decode(later, [_NEIGHBOUR + token + _NEIGHBOUR], keep_bytes=True)
                token = text.removeprefix(_NEIGHBOUR).removesuffix(_NEIGHBOUR)
                break
        return utf8.unescape(token)

    def source(self, prompt: list[int]) -> "ChainSource":
        return ChainSource(self._steps, self._tokens, prompt)

    def _kept_tokens(self, ids: object, skip_special: bool, skip_unknown: bool) -> list[str]:
        skipped = SPECIAL if skip_special else 0
        known = checked_ids(ids, self._flags, skip_unknown)
        return [self._tokens[i] for i in known if not self._flags[i] & skipped]


class ChainSource:
    """A stream's text, as the stages release it."""

    def __init__(
        self, steps: Sequence[decoders.Decoder], tokens: list[str], prompt: list[int]
    ) -> None:
        self._tokens = tokens
        self._stages = _build_stages(steps, keep_bytes=False)
        self.waiting_ids = 0
        context = [tokens[i] for i in prompt]
        released = _feed(self._stages, context, final=False)
        # The stages may still hold some of the prompt's text, which the caller has already.
        echo = _decode(steps, context, keep_bytes=False)[len(released) :]
        ending = _decode(steps, context, keep_bytes=True)[-1:]
        if ending and ord(ending) in utf8.ESCAPES:
            echo = echo.rstrip(utf8.REPLACEMENT)
        self._echo = Echo(echo)

    def push(self, token_id: int) -> str:
        text = _feed(self._stages, [self._tokens[token_id]], final=False)
        is_holding = any(stage.is_holding() for stage in self._stages)
        self.waiting_ids = self.waiting_ids + 1 if is_holding else 0
        return self._echo.remove(text)

    def finish(self) -> str:
        self.waiting_ids = 0
        return self._echo.remove(_feed(self._stages, [], final=True))


def _decode(steps: Sequence[decoders.Decoder], tokens: list[str], keep_bytes: bool) -> str:
    return _feed(_build_stages(steps, keep_bytes), tokens, final=True)


def _feed(stages: list[Stage], tokens: list[str], final: bool) -> str:
    for stage in stages:
        tokens = stage.feed(tokens, final)
    return "".join(tokens)


def _build_stages(steps: Sequence[decoders.Decoder], keep_bytes: bool) -> list[Stage]:
    """With `keep_bytes`, stray bytes come out as `utf8.escaping` gives them."""
    stages: list[Stage] = []
    joined = False
    for step in steps:
        if isinstance(step, decoders.Fuse):
            joined = True
        elif joined:
            stages.append(_stage_after_joining(step, keep_bytes))
        else:
            stages.append(_stage(step, keep_bytes))
            joined = isinstance(step, decoders.ByteLevel)
    return stages


def _stage(step: decoders.Decoder, keep_bytes: bool) -> Stage:
    match step:
        case decoders.ByteLevel():
            return _ByteLevel(utf8.escaping if keep_bytes else utf8.replacing_sequences)
        case decoders.ByteFallback():
            return _ByteFallback(keep_bytes)
        case decoders.CTC():
            return _Ctc(step)
        case decoders.EndOfWord():
            return _EndOfWord(step)
    assert isinstance(step, rewriting.Rewrite), "Fuse and SentencePiece's steps have no stage"
    return _Rewriting(step)


def _stage_after_joining(step: decoders.Decoder, keep_bytes: bool) -> Stage:
    """From here on there is one token, and what arrives are its fragments."""
    match step:
        case decoders.Metaspace():
            return _EachFragment(step)
        case decoders.Replace(pattern) if pattern.literal and len(pattern.source) == 1:
            return _EachFragment(step)
    return _WholeText(_stage(step, keep_bytes))


class _Rewriting:
    def __init__(self, step: rewriting.Rewrite) -> None:
        self._step = step
        self._started = False

    def feed(self, tokens: list[str], final: bool) -> list[str]:
        head = rewriting.rewrite(self._step, tokens[:1], first=not self._started, last=False)
        self._started |= bool(tokens)
        return head + rewriting.rewrite(self._step, tokens[1:], first=False, last=False)

    def is_holding(self) -> bool:
        return False


class _EndOfWord:
    def __init__(self, step: decoders.EndOfWord) -> None:
        self._step = step
        self._latest: list[str] = []

    def feed(self, tokens: list[str], final: bool) -> list[str]:
        tokens = self._latest + tokens
        self._latest = tokens[-1:]
        body = rewriting.rewrite(self._step, tokens[:-1], first=False, last=False)
        if final:
            body += rewriting.rewrite(self._step, self._latest, first=False, last=True)
        return body

    def is_holding(self) -> bool:
        return bool(self._latest)


class _Ctc:
    def __init__(self, step: decoders.CTC) -> None:
        self._step = step
        self._previous: str | None = None

    def feed(self, tokens: list[str], final: bool) -> list[str]:
        kept = []
        for token in tokens:
            if token != self._previous:
                text = token.replace(self._step.pad_token, "")
                if self._step.cleanup:
                    text = rewriting.clean_up(text).replace(self._step.word_delimiter, " ")
                if text:
                    kept.append(text)
            self._previous = token
        return kept

    def is_holding(self) -> bool:
        return False


class _ByteLevel:
    def __init__(self, read: utf8.Reader) -> None:
        self._read = read
        self._unfinished = b""

    def feed(self, tokens: list[str], final: bool) -> list[str]:
        data = self._unfinished + b"".join(map(rewriting.byte_level_bytes, tokens))
        text, self._unfinished = self._read(data, final)
        return [text]

    def is_holding(self) -> bool:
        return bool(self._unfinished)


class _ByteFallback:
    """A run of byte tokens becomes one token, which each stray byte interrupts."""

    def __init__(self, keep_bytes: bool) -> None:
        self._keep_bytes = keep_bytes
        self._run = bytearray()

    def feed(self, tokens: list[str], final: bool) -> list[str]:
        out: list[str] = []
        for token in tokens:
            if byte := rewriting.fallback_byte(token):
                self._run += byte
            else:
                out += [*self._end_run(), token]
        return out + self._end_run() if final else out

    def is_holding(self) -> bool:
        return bool(self._run)

    def _end_run(self) -> list[str]:
        if not self._run:
            return []
        parts = utf8.STRAY_BYTE.split(utf8.escaping(bytes(self._run), True)[0])
        self._run.clear()
        if not self._keep_bytes:
            parts[1::2] = utf8.REPLACEMENT * (len(parts) // 2)
        return list(filter(None, parts))


class _EachFragment:
    def __init__(self, step: rewriting.Rewrite) -> None:
        self._step = step

    def feed(self, tokens: list[str], final: bool) -> list[str]:
        return rewriting.rewrite(self._step, tokens, first=True, last=True)

    def is_holding(self) -> bool:
        return False


class _WholeText:
    """For a step that must see the whole text before any of it is certain."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._fragments: list[str] = []

    def feed(self, tokens: list[str], final: bool) -> list[str]:
        self._fragments += tokens
        return self._stage.feed(["".join(self._fragments)], True) if final else []

    def is_holding(self) -> bool:
        return True
