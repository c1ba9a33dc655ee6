"""Cuts a long text where its ids cannot change, so that parts can be streamed or shared out.

A seam lies at a lone space between two words. Every step of a pipeline that has a reach looks only
so far, so a seam is proven by the kernel cutting the text around it into the same pieces whether
it is given whole or in two.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, AnyStr

from tokenloom import _kernel
from tokenloom._kernel import Engine
from tokenloom.errors import InputError

PART_SIZE = 1 << 18
_SPACE_IN_TEXT = re.compile(r"[ \n](?<=[\w.,;:!?)}\]。！？।].)(?=\w)", re.DOTALL)
_SPACE_IN_BYTES = re.compile(rb"[ \n](?<=[\w.,;:!?)}\]\x80-\xbf].)(?=[\w\xc2-\xf4])", re.DOTALL)
# Superwords cross most spaces, but seldom one by a number, after symbols or after a paragraph.
_FIRM_SPACE = (
    r"[ \n](?:(?<=[A-Za-z].)(?=[0-9])|(?=\w)"
    r"(?:(?<=[0-9].)|(?<=[!-/:-@]{2}.)|(?<=[^\w\s]\n)|(?<=[^\w\s]\n\n)|(?<=[^\w\s]\r\n)))"
)
_TRIES = 8
# The kernel takes no part this long, so reading on would only fill memory.
_TOO_LONG = 2 << 30


def find_seams(engine: Engine, reach: int, texts: Iterable[Any]) -> list[tuple[int, int, int]]:
    """For each seam: its text's number, where one part ends, and where the next starts."""
    return [
        (number, *seam)
        for number, text in enumerate(texts)
        for position in range(PART_SIZE, len(text) - PART_SIZE // 2, PART_SIZE)
        if (seam := _find_seam(engine, reach, text, position))
    ]


def cut_into_parts(
    engine: Engine, reach: int, chunks: Iterable[str], longest: int | None, name: str
) -> Iterator[str]:
    held: list[str] = []
    held_bytes = 0
    fresh = ""
    for chunk in chunks:
        fresh += chunk
        start = 0
        for position in range(PART_SIZE, len(fresh) - PART_SIZE, PART_SIZE):
            if reach and (seam := _find_seam(engine, reach, fresh, position)):
                yield "".join([*held, fresh[start : seam[0]]])
                held, held_bytes, start = [], 0, seam[1]
        settled = max(start, len(fresh) - 2 * PART_SIZE)
        held.append(fresh[start:settled])
        fresh = fresh[settled:]
        if longest and sum(map(len, held)) >= longest:
            yield "".join(held)
            held, held_bytes = [], 0
        elif (held_bytes := held_bytes + _kernel.utf8_size(held[-1])) >= _TOO_LONG:
            raise InputError(
                f"{name} has {_TOO_LONG >> 30} GiB of text with no place where this tokenizer can "
                "cut it. Divide it into documents, as split='line' (--split line) does."
            )
    yield "".join([*held, fresh])


def _find_seam(engine: Engine, reach: int, text: AnyStr, position: int) -> tuple[int, int] | None:
    """Where one part ends and the next starts, soon after `position`."""
    pattern = _SPACE_IN_TEXT if isinstance(text, str) else _SPACE_IN_BYTES
    firm = re.compile(_FIRM_SPACE if isinstance(text, str) else _FIRM_SPACE.encode(), re.DOTALL)
    found = (each.finditer(text, position, position + PART_SIZE // 16) for each in (pattern, firm))
    for space in chain.from_iterable(islice(spaces, _TRIES) for spaces in found):
        at = space.start()
        first, last = max(at - reach, 0), at + reach
        # The space goes with the second part, is left for a prefix to put back, or ends the first.
        for end, start in ((at, at), (at, at + 1), (at + 1, at + 1)):
            if _holds(engine, text[first:last], text[first:end], text[start:last]):
                return end, start
    return None


def _holds(engine: Engine, whole: AnyStr, before: AnyStr, after: AnyStr) -> bool:
    for parse_special in (False, True):
        left, right = engine.pieces(before, parse_special), engine.pieces(after, parse_special)
        if not (left and right) or left + right != engine.pieces(whole, parse_special):
            return False
    return True
