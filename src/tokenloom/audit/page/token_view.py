"""Pieces of text as the coloured runs that the `tokens` macro draws."""

import html
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup
from msgspec import Struct

from tokenloom.chunking.graphemes import is_edge

_SHAPING = r"\u180b-\u180f\u200c\u200d\ufe00-\ufe0f\U000e0020-\U000e007f\U000e0100-\U000e01ef"
# Controls, odd spaces, and what Unicode lets a font draw as nothing.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u2000-\u200f"
    r"\u2028-\u202f\u205f-\u206f\u2800\u3000\u3164\ud800-\udfff\ufeff\uffa0\ufff0-\ufffb\ufffe"
    rf"\uffff\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff{_SHAPING}]"
)
# In running text these shape an emoji or a letter that is not ASCII, and so can be seen.
_AT_WORK = re.compile(rf"(?<=[^\x00-\x7f\s])[{_SHAPING}]")


class Piece(Struct, frozen=True):
    """Text as it is in the corpus, and its ids: several where tokens cut a character apart."""

    text: str
    ids: tuple[int, ...]
    kind: Literal["token", "bytes", "unknown", "dropped"] = "token"


@dataclass(frozen=True)
class Run:
    text: str
    ids: tuple[int, ...]
    lost: bool


def runs(pieces: Sequence[Piece]) -> list[Run]:
    """Pieces that share what a reader takes for one character, such as a letter and its vowel
    sign, become one run: a browser cannot colour them apart."""
    text = "".join(piece.text for piece in pieces)
    groups: list[list[Piece]] = []
    floor = position = 0
    for piece in pieces:
        if not groups or (piece.text and position and is_edge(text, floor, position)):
            groups.append([])
            floor = position
        groups[-1].append(piece)
        position += len(piece.text)
    return [
        Run(
            "".join(piece.text for piece in group).replace("\r\n", "\n").replace("\n", "↵\n"),
            tuple(itertools.chain.from_iterable(piece.ids for piece in group)),
            any(piece.kind in ("unknown", "dropped") and piece.text.strip() for piece in group),
        )
        for group in groups
    ]


def spans(pieces: Sequence[Piece]) -> Markup:
    """No white space stands between them: it would show, and would part joined letters.

    A page has thousands, which a template would take several times as long to write.
    """
    written = []
    for run in runs(pieces):
        marks = f' data-tokens="{len(run.ids)}"' if len(run.ids) > 1 else ""
        if run.lost or not run.ids:
            marks = ' class="lost"' if run.lost else ' class="skipped"'
        title = " ".join(map("{:d}".format, run.ids)) or "no token"
        written.append(f'<span title="{title}"{marks}>{_marked(run.text, shaped=True)}</span>')
    return Markup("".join(written))


def spelled(text: str, *, shaped: bool = False) -> Markup:
    """With an escape for each invisible character. If `shaped`, joiners at work are left alone."""
    return Markup(_marked(text, shaped=shaped))


def _marked(text: str, *, shaped: bool) -> str:
    def escape(found: re.Match[str]) -> str:
        if shaped and _AT_WORK.match(found.string, found.start()):
            return found[0]
        return f'<bdi class="escape" dir="ltr">{found[0].encode("unicode_escape").decode()}</bdi>'

    return _INVISIBLE.sub(escape, html.escape(text))


def visible(token: str) -> Markup:
    """On one line, and with its white space to be seen."""
    return spelled(token.replace(" ", "·").replace("\n", "↵").replace("\t", "→"))


def direction(text: str) -> Literal["ltr", "rtl"]:
    """That of most of its letters. A browser would go by the first."""
    if text.isascii():
        return "ltr"
    kinds = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"
