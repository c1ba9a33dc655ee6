"""What the stand-in's calls return."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tokenloom.errors import InputError

# Rows of tokens, offset_mapping, word_ids and sequence_ids, under those names.
Details = Mapping[str, list[list[Any]]]


class Span(NamedTuple):
    start: int
    end: int


class BatchEncoding(UserDict[str, Any]):
    """Model inputs by name, and where each token came from.

    Offsets and words take a second pass over the texts, which waits until they are asked for.
    """

    def __init__(
        self,
        data: Mapping[str, Any] | None = None,
        details: Details | Callable[[], Details] | None = None,
    ) -> None:
        super().__init__(data)
        self._details = details

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["data"][name]
        except KeyError:
            raise AttributeError(f"These model inputs have no {name}.") from None

    def __getstate__(self) -> dict[str, Any]:
        return {"data": self.data, "_details": self._all_details()}

    def to(self, device: Any, *, non_blocking: bool = False) -> BatchEncoding:
        """Move the tensors, in place."""
        for name, value in self.data.items():
            if hasattr(value, "to"):
                self.data[name] = value.to(device=device, non_blocking=non_blocking)
        return self

    def tokens(self, batch_index: int = 0) -> list[str]:
        return list(self._row("tokens", batch_index))

    def word_ids(self, batch_index: int = 0) -> list[int | None]:
        return [None if n < 0 else n for n in self._row("word_ids", batch_index)]

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        return [None if n < 0 else n for n in self._row("sequence_ids", batch_index)]

    def token_to_word(
        self, batch_or_token_index: int, token_index: int | None = None
    ) -> int | None:
        row, token = _row_and_index(batch_or_token_index, token_index)
        return self.word_ids(row)[token]

    def token_to_chars(
        self, batch_or_token_index: int, token_index: int | None = None
    ) -> Span | None:
        row, token = _row_and_index(batch_or_token_index, token_index)
        is_text = self._row("sequence_ids", row)[token] >= 0
        return Span(*self._row("offset_mapping", row)[token]) if is_text else None

    def char_to_token(
        self, batch_or_char_index: int, char_index: int | None = None, sequence_index: int = 0
    ) -> int | None:
        row, char = _row_and_index(batch_or_char_index, char_index)
        spans = self._of_sequence("offset_mapping", row, sequence_index)
        return next((token for token, (start, end) in spans if start <= char < end), None)

    def word_to_tokens(
        self, batch_or_word_index: int, word_index: int | None = None, sequence_index: int = 0
    ) -> Span | None:
        row, word = _row_and_index(batch_or_word_index, word_index)
        tokens = [t for t, n in self._of_sequence("word_ids", row, sequence_index) if n == word]
        return Span(tokens[0], tokens[-1] + 1) if tokens else None

    def _of_sequence(self, name: str, row: int, sequence: int) -> list[tuple[int, Any]]:
        owners = self._row("sequence_ids", row)
        return [(t, value) for t, value in enumerate(self._row(name, row)) if owners[t] == sequence]

    def _row(self, name: str, row: int) -> list[Any]:
        if (details := self._all_details()) is None:
            raise InputError("These inputs were not made from text. Ask the result of the call.")
        return details[name][row]

    def _all_details(self) -> Details | None:
        if callable(self._details):
            self._details = self._details()
        return self._details


def _row_and_index(first: int, second: int | None) -> tuple[int, int]:
    return (0, first) if second is None else (first, second)
