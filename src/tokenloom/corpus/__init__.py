"""Files to batches of documents."""

from tokenloom.corpus.batches import Batch, Chat, LongDocument, Origins
from tokenloom.corpus.feeding import Portion, Progress, cut_portions, portions
from tokenloom.corpus.reader import Corpus, CorpusLike, as_corpus

__all__ = [
    "Batch",
    "Chat",
    "Corpus",
    "CorpusLike",
    "LongDocument",
    "Origins",
    "Portion",
    "Progress",
    "as_corpus",
    "cut_portions",
    "portions",
]
