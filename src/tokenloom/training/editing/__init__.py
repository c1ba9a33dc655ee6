"""Changing a tokenizer that a model already depends on."""

from tokenloom.training.editing.extending import extend
from tokenloom.training.editing.pruning import prune
from tokenloom.training.editing.renaming import rename

__all__ = ["extend", "prune", "rename"]
