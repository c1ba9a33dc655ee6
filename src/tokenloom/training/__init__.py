"""Learning vocabularies from corpora."""

from tokenloom.training.bpe import train

__all__ = ["train"]
