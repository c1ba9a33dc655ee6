"""Whole documents, each with the file that it came from."""

import logging
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from tokenloom.corpus.batches import Batch, gather
from tokenloom.corpus.files import FilePass
from tokenloom.corpus.reader import Corpus
from tokenloom.corpus.skips import Skip, Skips


class Document(NamedTuple):
    file: str
    # Among the documents read from that file, from 0.
    number: int
    text: str


def documents_by_file(corpus: Corpus) -> Iterator[Document]:
    skipped = Skips()
    files = FilePass(corpus._options, skipped, None, None)
    for source in corpus._sources:
        if isinstance(source, Skip):
            skipped.add(source)
            continue
        with closing(files.documents([source])) as documents:
            texts = chain.from_iterable(
                item.texts if isinstance(item, Batch) else ["".join(item.chunks)]
                for item in gather(documents, files.read)
            )
            yield from (Document(source.name, *numbered) for numbered in enumerate(texts))
    if skipped:
        logging.getLogger("tokenloom").warning("%s", skipped.summary())
