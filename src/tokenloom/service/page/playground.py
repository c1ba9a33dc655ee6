"""A text as one served tokenizer sees it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tokenloom.audit.page.token_view import Piece
from tokenloom.audit.report.tokens import ASIDE, BYTES, UNKNOWN, pieces_of, place
from tokenloom.service.catalog import LoadedModel

_KINDS = {BYTES: "bytes", UNKNOWN: "unknown", ASIDE: "control"}


@dataclass(frozen=True)
class Token:
    id: int
    text: str
    kind: str


@dataclass(frozen=True)
class View:
    tokens: list[Token]
    lines: list[list[Piece]]
    # How many of the tokens stand around the text, as BOS does.
    framing: int
    bytes_per_token: float | None
    unknown: int
    partial: int
    # None if it is the text itself.
    decoded: str | None


def view_of(model: LoadedModel, text: str, *, framing: bool) -> View:
    tok = model.tokenizer
    placed = place(tok, text)
    ids = tok.encode_with_offsets(text).ids if framing else placed.ids
    decoded = tok.decode(placed.ids)
    unknown, partial = model.count_unknown_and_bytes(ids)
    return View(
        tokens=[_token(model, id_) for id_ in ids.tolist()],
        lines=_lines(pieces_of(text, placed, model.kinds)),
        framing=len(ids) - len(placed.ids),
        bytes_per_token=len(text.encode()) / len(ids) if len(ids) else None,
        unknown=unknown,
        partial=partial,
        decoded=None if decoded == text else decoded,
    )


def _token(model: LoadedModel, id_: int) -> Token:
    text = model.tokenizer.token_bytes(id_).decode(errors="backslashreplace")
    return Token(id_, text, _KINDS.get(int(model.kinds[id_]), ""))


def _lines(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Each line takes its own direction. A token that runs past a line's end stays whole."""
    lines: list[list[Piece]] = []
    for piece in pieces:
        for text in [piece.text] if piece.ids else re.findall(r".*\n|.+", piece.text):
            if not lines or lines[-1][-1].text.endswith("\n"):
                lines.append([])
            lines[-1].append(Piece(text, piece.ids, piece.kind))
    return lines
