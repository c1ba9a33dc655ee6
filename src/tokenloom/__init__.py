"""Train tokenizers, encode exactly and fast, and build token datasets."""

from importlib import import_module
from typing import TYPE_CHECKING

from tokenloom.errors import TokenloomError

if TYPE_CHECKING:
    from tokenloom.audit.diff import diff
    from tokenloom.audit.drift import drift
    from tokenloom.audit.profiling import profile
    from tokenloom.audit.report import report
    from tokenloom.audit.tuning import tune
    from tokenloom.chat import Conversation, ReplyStream, encode_chat, parse_reply
    from tokenloom.checking import check
    from tokenloom.chunking import chunk
    from tokenloom.chunking.truncating import truncate
    from tokenloom.datasets import Dataset, build, open_dataset
    from tokenloom.datasets.counting import count
    from tokenloom.datasets.finding import find
    from tokenloom.datasets.loading.batching import batches
    from tokenloom.datasets.removing import remove
    from tokenloom.datasets.verifying import verify
    from tokenloom.job import run
    from tokenloom.models.evaluating import evaluate
    from tokenloom.models.resizing import resize
    from tokenloom.models.text_encoder import Encoder
    from tokenloom.pipeline import Corpus
    from tokenloom.pipeline.cleaning import clean
    from tokenloom.registry.loading import load
    from tokenloom.registry.registry import Registry
    from tokenloom.tokenizer import Tokenizer
    from tokenloom.tokenizer.converting import convert
    from tokenloom.training import compare_sizes, train
    from tokenloom.training.editing import extend, prune, rename

__version__ = "0.1.0"
__all__ = [
    "Conversation",
    "Corpus",
    "Dataset",
    "Encoder",
    "Registry",
    "ReplyStream",
    "Tokenizer",
    "TokenloomError",
    "batches",
    "build",
    "check",
    "chunk",
    "clean",
    "compare_sizes",
    "convert",
    "count",
    "diff",
    "drift",
    "encode_chat",
    "evaluate",
    "extend",
    "find",
    "load",
    "open_dataset",
    "parse_reply",
    "profile",
    "prune",
    "remove",
    "rename",
    "report",
    "resize",
    "run",
    "train",
    "truncate",
    "tune",
    "verify",
]

# Imported on first use, so that a program pays only for the parts it calls.
_HOMES = {
    "Corpus": "pipeline",
    "Dataset": "datasets",
    "Encoder": "models.text_encoder",
    "Registry": "registry.registry",
    "Tokenizer": "tokenizer",
    "batches": "datasets.loading.batching",
    "build": "datasets",
    "check": "checking",
    "chunk": "chunking",
    "clean": "pipeline.cleaning",
    "compare_sizes": "training",
    "convert": "tokenizer.converting",
    "count": "datasets.counting",
    "diff": "audit.diff",
    "drift": "audit.drift",
    "Conversation": "chat",
    "ReplyStream": "chat",
    "encode_chat": "chat",
    "parse_reply": "chat",
    "evaluate": "models.evaluating",
    "extend": "training.editing",
    "find": "datasets.finding",
    "load": "registry.loading",
    "open_dataset": "datasets",
    "profile": "audit.profiling",
    "prune": "training.editing",
    "remove": "datasets.removing",
    "rename": "training.editing",
    "report": "audit.report",
    "resize": "models.resizing",
    "run": "job",
    "train": "training",
    "truncate": "chunking.truncating",
    "tune": "audit.tuning",
    "verify": "datasets.verifying",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tokenloom' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"tokenloom.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
