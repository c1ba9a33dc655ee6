"""Sampled encodings: BPE dropout and Unigram sampling."""

from __future__ import annotations

import hashlib
import logging
import math
import secrets
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from tokenloom import _kernel
from tokenloom.arguments import whole_number
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.engine.compiling import compile_encoding
from tokenloom.tokenizer.engine.host_finder import find_matches
from tokenloom.tokenizer.spec import Spec, models

# About the score of one Unigram piece, so that each further piece costs a factor of `dropout`.
_PIECE_SCORE = -10


@dataclass(frozen=True)
class Sampling:
    dropout: float
    seed: int
    # The number of the first text. A text's sample is decided by its number and the seed.
    first: int = 0

    @classmethod
    def of(cls, dropout: Any, seed: Any) -> Sampling | None:
        """From a caller's options. None means plain encoding."""
        if seed is not None:
            seed = whole_number("seed", seed, 0, 2**64 - 1)
        if dropout is None:
            if seed is not None:
                raise InputError(
                    "seed (--seed) applies only with dropout (--dropout). Give both, or neither."
                )
            return None
        if (
            isinstance(dropout, bool)
            or not isinstance(dropout, Real)
            or not 0 <= float(dropout) <= 1
        ):
            raise InputError(
                f"dropout (--dropout) is {dropout!r:.80}. Give a number from 0 to 1, such as 0.1."
            )
        if not dropout:
            return None
        return cls(float(dropout), secrets.randbits(64) if seed is None else seed)

    @property
    def alpha(self) -> float:
        """sentencepiece's parameter for Unigram, which falls as the noise grows."""
        return math.log(self.dropout) / _PIECE_SCORE

    def branch(self, number: int) -> Sampling:
        """An unrelated stream for each `number`, such as an epoch's."""
        digest = hashlib.sha256(b"%d %d %d" % (self.seed, self.first, number)).digest()
        return Sampling(self.dropout, int.from_bytes(digest[:8], "little"))

    def after(self, texts: int) -> Sampling:
        return replace(self, first=self.first + texts)


def require_sampler(spec: Spec) -> None:
    model = spec.model
    if isinstance(model, models.SentencePiece) and model.algorithm in ("word", "char"):
        name = f"SentencePiece {model.algorithm}"
    elif isinstance(model, models.WordPiece | models.WordLevel):
        name = type(model).__name__
    else:
        return
    raise UnsupportedError(
        f"dropout (--dropout) needs a BPE or Unigram model, and this is a {name} model, which "
        "has one way to encode a text. Leave it out."
    )


def sampler_for(plain: _kernel.Engine, spec: Spec) -> _kernel.Engine:
    """Only the plain tables of a list of merges leave out something that sampling needs."""
    require_sampler(spec)
    if not isinstance(spec.model, models.BPE):
        return plain
    sampler = _kernel.Engine(compile_encoding(spec, sampled=True), find_matches, 0)
    if len(sampler.pieces("a b", False)) < 2:
        logging.getLogger("tokenloom").warning(
            "This tokenizer does not split text into words, so dropout changes only the last few "
            "merges of a text or phrase, as in tokenizers. For more noise, raise dropout, or load "
            "its tokenizer.model if it has one."
        )
    return sampler
