"""`resize`: a model's checkpoint, written again for an extended or pruned tokenizer."""

from tokenloom.encoder.resizing.resizing import Resized, resize

__all__ = ["Resized", "resize"]
