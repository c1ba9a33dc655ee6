"""Learning vocabularies from corpora."""

from tokenloom.training.sizes import compare_sizes
from tokenloom.training.trainer import train

__all__ = ["compare_sizes", "train"]
