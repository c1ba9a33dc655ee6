"""Text, images and sounds to one sequence of ids, and back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tokenloom.errors import InputError
from tokenloom.media.codebooks import Codebook, codebooks_of
from tokenloom.media.files import NOUNS, MediaFile, opened
from tokenloom.media.grids import ImageGrid
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.spec.vocabulary import ids_around_text

if TYPE_CHECKING:
    from PIL.Image import Image

    from tokenloom.tokenizer.engine.decoding.decoder import Ids

# A string is always text. Bytes and paths are files, whose contents tell their modality.
Part = str | bytes | os.PathLike[str]


def encode(
    tok: Tokenizer, parts: Iterable[Part], *, add_special_tokens: bool = True
) -> NDArray[np.int32]:
    """The ids of the parts in order, with one BOS or EOS around them all.

    A file that cannot be read is an InputError that names its path, or "Part N" for bytes.
    """
    books = codebooks_of(tok)
    before, after = _frame(tok, add_special_tokens)
    ids = list(before)
    for name, part in _named(parts):
        if isinstance(part, str):
            ids += tok.encode(part, add_special_tokens=False)
            continue
        with opened(part, name) as file:
            book = _codebook_for(file, books)
            codes = book.centres.nearest(book.grid.cut(file)) + book.ids.codes.start
        ids += [book.ids.start_marker, *codes.tolist(), book.ids.end_marker]
    return np.array(ids + after, np.int32)


def count(tok: Tokenizer, parts: Iterable[Part], *, add_special_tokens: bool = True) -> int:
    """The length of what `encode` gives, from the files' headers. Only an MP3 is decoded."""
    books = codebooks_of(tok)
    total = sum(map(len, _frame(tok, add_special_tokens)))
    for name, part in _named(parts):
        if isinstance(part, str):
            total += tok.count(part, add_special_tokens=False)
            continue
        with opened(part, name) as file:
            total += _codebook_for(file, books).grid.count(file) + 2
    return total


def decode(
    tok: Tokenizer, ids: Ids, *, skip_special_tokens: bool = False
) -> list[str | Image | NDArray[np.float32]]:
    """The parts in order: text, a Pillow image for an image, and log-mel frames for a sound."""
    books = codebooks_of(tok)
    numbers = _checked(tok, ids)
    is_media = np.zeros(len(numbers), np.bool_)
    for book in books.values():
        is_media |= (book.ids.ids.start <= numbers) & (numbers < book.ids.ids.stop)
    places = np.append(np.flatnonzero(is_media), len(numbers))
    parts: list[str | Image | NDArray[np.float32]] = []
    done = 0
    while done < len(numbers):
        start = int(places[places.searchsorted(done)])
        if text := tok.decode(numbers[done:start], skip_special_tokens=skip_special_tokens):
            parts.append(text)
        if start == len(numbers):
            break
        modality = next(name for name, b in books.items() if int(numbers[start]) in b.ids.ids)
        book = books[modality]
        codes = _codes_at(numbers, start, modality, book)
        parts.append(book.grid.join(book.centres.vectors[codes]))
        done = start + len(codes) + 2
    return parts


def _named(parts: Iterable[Part]) -> Iterator[tuple[str, Part]]:
    """Neighbouring texts are joined, so that where they were cut changes no id."""
    if isinstance(parts, str | bytes) or not isinstance(parts, Iterable):
        raise InputError("parts is not a list. Pass a list of texts, paths and files' bytes.")
    texts: list[str] = []
    for number, part in enumerate(parts, 1):
        if isinstance(part, str):
            texts.append(part)
            continue
        if texts:
            yield "", "".join(texts)
            texts.clear()
        yield f"Part {number}", part
    if texts:
        yield "", "".join(texts)


def _frame(tok: Tokenizer, framed: bool) -> tuple[list[int], list[int]]:
    return ids_around_text(tok.spec) if framed else ([], [])


def _codebook_for(file: MediaFile, books: dict[str, Codebook]) -> Codebook:
    if file.modality not in books:
        raise InputError(
            f"{file.name} is {NOUNS[file.modality]}, and this tokenizer has no {file.modality} "
            "codebook. Learn one with tokenloom.media.learn (tokenloom media learn)."
        )
    return books[file.modality]


def _checked(tok: Tokenizer, ids: Ids) -> NDArray[np.int64]:
    given = list(ids) if isinstance(ids, Iterator) else ids
    # Its errors name an id that is unknown or no whole number, with its place.
    tok.decode_bytes(given, skip_special_tokens=True)
    return np.array(given, np.int64, ndmin=1)


def _codes_at(
    ids: NDArray[np.int64], start: int, modality: str, book: Codebook
) -> NDArray[np.int64]:
    """The codes between the marker at `start` and its end marker."""
    known, end = book.ids, start + 1
    remedy = "Give the whole of it, from its start marker to its end marker."
    if ids[start] != known.start_marker:
        raise InputError(f"The {modality} id at position {start} follows no start marker. {remedy}")
    while end < len(ids) and int(ids[end]) in known.codes:
        end += 1
    if end == len(ids) or ids[end] != known.end_marker:
        raise InputError(f"The {modality} at position {start} breaks off at {end}. {remedy}")
    codes = ids[start + 1 : end] - known.codes.start
    if isinstance(book.grid, ImageGrid) and len(codes) != book.grid.tokens:
        raise InputError(
            f"The image at position {start} has {len(codes):,} codes. "
            f"Give exactly {book.grid.tokens:,}, one for each patch."
        )
    return codes
