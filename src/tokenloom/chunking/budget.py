"""Measures stretches of one text against a limit in tokens, reading little more than fits."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.tokenizer import Tokenizer, require_tokenizer

# Tokens this many characters from a window's edge may not be those of the whole text. WordPiece
# looks furthest: a word of over 100 characters is one unknown token.
_MARGIN = 128
# How many characters a rough reach encodes at once.
_BLOCK = 1 << 16
# How many tokens fewer a stretch may take alone than it does in place.
_SLACK = 3
# More tokens than any text has, and few enough for the kernel's numbers.
_ENDLESS = 1 << 40

_Block = tuple[int, int, NDArray[np.int32]]


class TokenBudget:
    """`fits` is the truth. A reach is a close guess, as text may encode differently once cut."""

    def __init__(self, tok: Tokenizer, second: Tokenizer | None, text: str, limit: int) -> None:
        self.tokenizers = (tok,) if second is None else (tok, second)
        for name, each in zip(("tok", "second_tokenizer"), self.tokenizers, strict=False):
            require_tokenizer(name, each)
        check_text("text", text)
        self._tok, self._second = tok, second
        self.text = text
        self.limit = whole_number("max_tokens", limit, 0, flag=False)
        self._locators = [TokenLocator(each, text) for each in self.tokenizers]
        special_count = max(locator.special_count for locator in self._locators)
        # What the limit leaves for the text's own tokens.
        self.room = self.limit - special_count
        if self.room < 0:
            raise InputError(
                f"max_tokens is {limit}, but the tokenizer adds {special_count} special tokens to "
                "every text. Raise max_tokens."
            )

    def count_within(self, text: str) -> int | None:
        """The first tokenizer's count, if the text fits every tokenizer."""
        count = self._tok.count(text)
        if count > self.limit or (self._second and self._second.count(text) > self.limit):
            return None
        return count

    def fits(self, text: str) -> bool:
        return self.count_within(text) is not None

    def most(self, text: str) -> int:
        return max(tok.count(text) for tok in self.tokenizers)

    def reach(self, start: int, spare: int = 0) -> int:
        """Where the text from `start` meets the limit, less `spare` tokens."""
        left = self.limit - spare
        return min(
            [locator.ahead(start, left - locator.special_count) for locator in self._locators]
        )

    def rough_reaches(self) -> list[tuple[Callable[[int, int], _Block], int]]:
        """Each tokenizer's blocks, and how many of their tokens go a little past `reach`."""
        return [
            (locator.block, min(self.limit - locator.special_count + _SLACK, _ENDLESS))
            for locator in self._locators
        ]

    def reach_back(self, floor: int, end: int, spare: int) -> int:
        """The same, backwards from `end` and no further than `floor`."""
        left = self.limit - spare
        return max(
            locator.behind(floor, end, left - locator.special_count) for locator in self._locators
        )


class TokenLocator:
    """Finds how far a number of one tokenizer's tokens go, in a window that grows as needed."""

    def __init__(self, tok: Tokenizer, text: str) -> None:
        self.special_count = tok.count("")
        self._tok = tok
        self._text = text
        # Characters to a token, as last seen and with some to spare.
        self._pace = 5.0

    def block(self, start: int, least: int) -> _Block:
        """A long stretch's end, how far its tokens are the whole text's, and their edges in it."""
        stop = min(start + max(least, _BLOCK), len(self._text))
        return stop, stop - _MARGIN, token_edges(self._tok, self._text[start:stop])

    def ahead(self, start: int, tokens: int) -> int:
        most = len(self._text) - start
        width = self._first_width(tokens, most)
        while True:
            edges = token_edges(self._tok, self._text[start : start + width])
            taken: int = edges.item(2 * tokens) if 2 * tokens < len(edges) else width
            if width >= most or taken + _MARGIN <= width:
                self._pace = 1.15 * taken / (tokens or 1)
                return start + taken
            width = min(2 * width, most)

    def behind(self, floor: int, end: int, tokens: int) -> int:
        most = end - floor
        width = self._first_width(tokens, most)
        while True:
            edges = token_edges(self._tok, self._text[end - width : end])
            left: int = edges.item(-1 - 2 * tokens) if 2 * tokens < len(edges) else 0
            if width >= most or left >= _MARGIN:
                return end - width + left
            width = min(2 * width, most)

    def _first_width(self, tokens: int, most: int) -> int:
        return min(int(min(tokens, most) * self._pace) + _MARGIN + 32, most)


def token_edges(tok: Tokenizer, text: str) -> NDArray[np.int32]:
    """Each token's start and end in turn, without special tokens and with its white space."""
    return tok.engine.encode_untrimmed(text).offsets.ravel()


def check_text(name: str, text: object) -> None:
    if not isinstance(text, str):
        remedy = "Decode it first" if isinstance(text, bytes) else "Give one string"
        raise InputError(f"{name} is {type(text).__name__}, not str. {remedy}.")
