"""Token shards: building them from a corpus, and reading them back."""

from tokenloom.datasets.building import build
from tokenloom.datasets.dataset import Dataset, open_dataset

__all__ = ["Dataset", "build", "open_dataset"]
