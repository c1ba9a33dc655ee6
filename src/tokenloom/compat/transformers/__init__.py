"""transformers' own tokenizers, with tokenloom's kernel behind their hot paths.

The other modules rely on transformers' insides, so they are imported only for a tested release.
"""

import logging
import os
from contextlib import suppress
from typing import Any, NamedTuple

from tokenloom.io.temporary import temporary_folder

try:
    import transformers
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "This needs transformers. Install it: pip install 'tokenloom[transformers]'. "
        "tokenloom.load works without it.",
        name=error.name,
    ) from error

from tokenloom.compat.transformers.releases import untested
from tokenloom.errors import UnsupportedError
from tokenloom.io import is_url
from tokenloom.registry.loading import load
from tokenloom.registry.locations import is_registered
from tokenloom.tokenizer.formats.folder import write_folder
from tokenloom.tokenizer.formats.sentencepiece.translation import as_plain_bpe
from tokenloom.tokenizer.spec import Spec, models

_log = logging.getLogger("tokenloom")


class AutoTokenizer(transformers.AutoTokenizer):
    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: Any, *inputs: Any, **options: Any
    ) -> Any:
        """The model's own tokenizer, accelerated. It takes all of transformers' options."""
        source, loader = pretrained_model_name_or_path, transformers.AutoTokenizer.from_pretrained
        if _is_for_tokenloom(source):
            with temporary_folder() as folder:
                write_folder(_spec_of(source), folder, samples=(), provenance={})
                tokenizer = loader(folder, *inputs, **options)
            # That folder is gone, and its name would give each load another hash.
            tokenizer.name_or_path = tokenizer.init_kwargs["name_or_path"] = os.fspath(source)
            if tokenizer.init_kwargs.get("vocab_file"):
                tokenizer.vocab_file = tokenizer.init_kwargs["vocab_file"] = ""
        else:
            tokenizer = loader(source, *inputs, **options)
        if reason := untested():
            _log.warning("%s So this is transformers' own tokenizer, in its chats too.", reason)
            return tokenizer
        from tokenloom.compat.transformers.subclassing import accelerated

        return accelerated(tokenizer, options)


def _is_for_tokenloom(source: Any) -> bool:
    """Whether it is a source that transformers does not take."""
    if not isinstance(source, str | os.PathLike):
        return False
    return is_registered(source) or os.path.isfile(source) or is_url(os.fspath(source))


def _spec_of(source: Any) -> Spec:
    """If it can be, one for the tokenizers library: transformers runs a `.model` in Python."""
    spec = load(source).spec
    if isinstance(spec.model, models.SentencePiece):
        with suppress(UnsupportedError):
            return as_plain_bpe(spec, spec.model)
    return spec


def patch_transformers() -> None:
    """Accelerate every tokenizer of transformers in this process. No result changes."""
    if reason := untested():
        _log.warning("%s So it is left as it is.", reason)
        return
    from tokenloom.compat.transformers.methods import METHODS

    for name, method in METHODS.items():
        setattr(transformers.TokenizersBackend, name, method)


class Acceleration(NamedTuple):
    accelerated: bool
    # Why not.
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.accelerated


def acceleration(tokenizer: Any) -> Acceleration:
    """Whether tokenloom's kernel answers for this tokenizer as it now is, and if not, why."""
    if not (reason := untested()):
        from tokenloom.compat.transformers.methods import obstacle

        reason = obstacle(tokenizer)
    return Acceleration(reason is None, reason)
