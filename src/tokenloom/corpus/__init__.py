"""Files to batches of documents."""

from tokenloom.corpus.batches import Batch, LongDocument
from tokenloom.corpus.feeding import Portion, Progress, portions
from tokenloom.corpus.reader import Corpus, CorpusLike, as_corpus

__all__ = [
    "Batch",
    "Corpus",
    "CorpusLike",
    "LongDocument",
    "Portion",
    "Progress",
    "as_corpus",
    "portions",
]
