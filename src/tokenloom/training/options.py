"""Checks what a caller asks of a trainer, before any text is read."""

from collections.abc import Iterable, Sequence

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.patterns import published
from tokenloom.spec import splitters
from tokenloom.spec.byte_alphabet import STAND_INS
from tokenloom.spec.pattern import Pattern
from tokenloom.spec.splitters import Splitter
from tokenloom.spec.validation import ID_LIMIT


def check_model(model: str) -> None:
    if model != "bpe":
        raise UnsupportedError(f"model is {model!r}, which tokenloom cannot train. Give 'bpe'.")


def checked_vocab_size(vocab_size: int, *, least: int) -> int:
    if not hasattr(vocab_size, "__index__") or not least <= vocab_size <= ID_LIMIT:
        raise InputError(
            f"vocab_size (--vocab-size) is {vocab_size!r}. Give a whole number from {least}, "
            f"which holds the bytes and the special tokens, to {ID_LIMIT}."
        )
    return int(vocab_size)


def checked_special_tokens(special_tokens: Sequence[str]) -> list[str]:
    if isinstance(special_tokens, str) or not isinstance(special_tokens, Iterable):
        raise InputError("special_tokens is not a list. Give one such as ['<|endoftext|>'].")
    tokens = list(special_tokens)
    seen = set()
    for token in tokens:
        if not isinstance(token, str) or not token or any(0xD800 <= ord(c) < 0xE000 for c in token):
            raise InputError(f"The special token {token!r:.80} is empty or not text. Remove it.")
        if len(token) == 1 and token in STAND_INS:
            raise InputError(
                f"The special token {token!r} is also the token of a byte. Choose a longer one."
            )
        if token in seen:
            raise InputError(f"The special token {token!r:.80} is listed twice. List it once.")
        seen.add(token)
    return tokens


def splitters_for(pattern: str) -> tuple[Splitter, ...]:
    if pattern == "gpt2":
        return (splitters.ByteLevel(use_regex=True),)
    # A bare word is a mistyped name far more often than a pattern.
    if pattern not in published.NAMED and (
        not isinstance(pattern, str) or not set(pattern) & set("\\[|+*")
    ):
        raise InputError(
            f"There is no pattern called {pattern!r:.80}. Give one of "
            f"{', '.join(published.NAMED)}, or a regular expression."
        )
    return splitters.Split(Pattern(published.NAMED.get(pattern, pattern))), splitters.ByteLevel()
