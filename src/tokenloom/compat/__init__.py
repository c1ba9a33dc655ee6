"""Stand-ins for the tokenizers of transformers and tiktoken, with their originals' defaults."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenloom.compat import tiktoken
    from tokenloom.compat.transformers.auto import AutoTokenizer

__all__ = ["AutoTokenizer", "tiktoken"]

if not TYPE_CHECKING:
    # Imported on first use, so that neither stand-in pays for the other.
    def __getattr__(name: str) -> object:
        if name == "AutoTokenizer":
            return import_module(f"{__name__}.transformers.auto").AutoTokenizer
        if name == "tiktoken":
            return import_module(f"{__name__}.tiktoken")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
