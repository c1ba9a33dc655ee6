"""Evaluation sets, and which of their passages give a document away."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, chain, groupby, pairwise, takewhile
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom import _kernel
from tokenloom.errors import InputError
from tokenloom.io.naming import PublicNames
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.all_fields import records_of
from tokenloom.pipeline.code import code_rows
from tokenloom.pipeline.documents import TEXTS_IN_MEMORY, Batch
from tokenloom.pipeline.letters import LETTER, alphabet
from tokenloom.pipeline.listing import Listing
from tokenloom.pipeline.log import Skips
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.sources import Source

_RUN_WORDS = 13
# Only so many letters of a word count, so that one long name is not enough.
_WORD_LETTERS = 6
# The fewest letters that tell a text from a common phrase. A run with fewer is a row of numbers.
_RUN_LETTERS = 20
_QUESTION_LETTERS, _MAIN_TEXT_LETTERS, _OTHER_LETTERS = 14, 18, 28
_NEVER = _RUN_WORDS * _WORD_LETTERS
# A short text that a file has this often is a label, or a stock answer.
_STOCK_TIMES = 3
_QUESTION_FIELD = re.compile("question|prompt|query|problem", re.IGNORECASE)
_QUESTION_MARKS = tuple("?\uff1f\u061f")
# Such as an id, a URL or high_school_biology.
_NAME = re.compile(r"\s*[!-~]*\s*")
# A folder with more entries holds the items of one set.
_MOST_SETS_IN_FOLDER = 100
_log = logging.getLogger("tokenloom")

_Hashes = NDArray[np.uint64]
# A record's texts, each with the name of its field.
_Item = list[tuple[str, str]]


class EvaluationSets:
    """Hashes of their passages, and none of their text."""

    def __init__(self, anchors: _Hashes, hashes: dict[str, _Hashes]) -> None:
        self._stored, self.names = (anchors, hashes), list(hashes)
        self._index = _kernel.PassageIndex(anchors, tuple(hashes.values()))
        self._alphabet = alphabet()
        digests = (hashlib.sha256(each.data).digest() for each in hashes.values())
        self.sha256 = hashlib.sha256(b"".join(digests)).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return EvaluationSets, self._stored

    def search(self) -> _kernel.PassageSearch:
        """For one thread."""
        return _kernel.PassageSearch(self._index, self._alphabet)


def read_sets(given: Sequence[Any]) -> EvaluationSets:
    """Each is a name or a `Corpus`, whose class cannot be imported here."""
    listings = [Listing.of([each]) if isinstance(each, str) else each.listing for each in given]
    public = PublicNames(without_surrogates(name) for each in listings for name in each.names)
    anchors: list[_Hashes] = []
    hashes: dict[str, list[_Hashes]] = {}
    skips, unsought = Skips(), Counter[str]()
    for each, listing in zip(given, listings, strict=True):
        before = sum(map(len, anchors))
        for name, batches in _files_of(each, listing, skips):
            name = public(without_surrogates(name))
            if not (items := [item for batch in batches for item in _items(batch)]):
                continue
            *found, left = _passages(items)
            anchors.append(found[0])
            hashes.setdefault(name, []).append(found[1])
            unsought[name] += left
        if sum(map(len, anchors)) == before:
            raise InputError(
                f"The evaluation set {', '.join(map(public, listing.names)) or 'in memory'} has no "
                "text that is long enough to look for. Give decontaminate (--decontaminate) the "
                "files that hold its questions."
            )
    if skips:
        _log.warning("In the evaluation sets: %s", skips.summary())
    if counts := [f"{count:,} of {name}" for name, count in (+unsought).most_common()]:
        listed = ", ".join(counts[:3]) + ", ..." * (len(counts) > 3)
        _log.warning("Evaluation records that are too short to look for: %s.", listed)
    return EvaluationSets(_distinct(anchors), {n: _distinct(some) for n, some in hashes.items()})


def _files_of(given: Any, listing: Listing, skips: Skips) -> Iterator[tuple[str, Iterable[Batch]]]:
    """Each file's records, after the name of its set."""
    options = Options()
    if not isinstance(given, str):
        if given.in_memory or given.steps:
            with closing(given.batches(fields=True, mixed=True)) as batches:
                yield next(iter(listing.names), TEXTS_IN_MEMORY), map(Batch.whole, batches)
            return
        options = replace(given.options, text_field=None, chat=False, mixed=False)
    for skip in listing.skips():
        skips.add(skip)
    for argument, group in groupby(listing.files(), attrgetter("argument")):
        files = list(group)
        for name, file in zip(_set_names(argument, files), files, strict=True):
            yield name, records_of(Listing([file]), options, skips)


def _set_names(argument: str, files: list[Source]) -> list[str]:
    """Each file or folder where a folder or a glob branches is a set of its own."""
    folders = zip(*(file.name.split("/")[:-1] for file in files), strict=False)
    start = sum(len(same[0]) + 1 for same in takewhile(lambda each: len({*each}) == 1, folders))
    names = [file.name[:start] + file.name[start:].partition("/")[0] for file in files]
    return names if len(set(names)) <= _MOST_SETS_IN_FOLDER else [argument] * len(files)


def _items(batch: Batch) -> Iterator[_Item]:
    for row, document in enumerate(batch.documents()):
        if document.fields:
            yield list(dict.fromkeys([*_texts_in(document.fields), ("", document.text)]))
            continue
        yield [("", document.text)]
        # A plain file may have an item on each line. A line of code is in any program.
        lines = [*filter(str.strip, document.text.splitlines())]
        if document.line is None and len(lines) > 1 and not code_rows(batch.select([row]))[0]:
            yield from ([("", line)] for line in lines)


def _texts_in(record: object) -> Iterator[tuple[str, str]]:
    pending = [("", record)]
    while pending:
        match pending.pop():
            case name, str(text):
                yield name, text
            case name, bytes(data) if b"\0" not in data:
                yield name, data.decode(errors="replace")
            case _, dict(members):
                pending += reversed(members.items())
            case name, list(members) | tuple(members):
                pending += ((name, each) for each in reversed(members))


def _passages(items: list[_Item]) -> tuple[_Hashes, _Hashes, int]:
    """One file's anchors and hashes, and how many of its records have none."""
    items = [[each for each in item if not _NAME.fullmatch(each[1])] for item in items]
    times = Counter(text for item in items for text in {text for _, text in item})

    def least_letters(item: _Item) -> Iterator[int]:
        longest = max((len(text) for _, text in item), default=0)
        for number, (field, text) in enumerate(item):
            if text.rstrip().endswith(_QUESTION_MARKS) or _QUESTION_FIELD.search(field):
                yield _QUESTION_LETTERS
            elif times[text] >= _STOCK_TIMES and len(item) > 1:
                yield _NEVER
            else:
                yield _MAIN_TEXT_LETTERS if (number, len(text)) == (0, longest) else _OTHER_LETTERS

    word = _WORD_LETTERS * LETTER
    anchors, hashes, has_any = _kernel.passages_of(
        alphabet(),
        tuple(text for item in items for _, text in item),
        [letters * LETTER for letters in chain.from_iterable(map(least_letters, items))],
        word,
        _RUN_WORDS * word,
        _RUN_LETTERS * LETTER,
    )
    found, bounds = has_any.tolist(), pairwise(accumulate(map(len, items), initial=0))
    # What holds only names, as a table's header does, is no item.
    return anchors, hashes, sum(a < b and not any(found[a:b]) for a, b in bounds)


def _distinct(parts: list[_Hashes]) -> _Hashes:
    """Sorted. np.unique takes many times the time and the memory."""
    values = np.concatenate(parts)
    parts.clear()
    values.sort()
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return values[is_new]
