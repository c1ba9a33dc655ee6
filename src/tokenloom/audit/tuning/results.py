"""What `tune` gives: the candidates, the one that it recommends, and why."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from tokenloom.audit.bigrams import Estimate
from tokenloom.audit.tuning.recipes import RECIPE_FILE, TEMPLATE_FILE, recipe_files
from tokenloom.io import Location, Output
from tokenloom.io.records import TOKENIZER_CLAIMS, list_files
from tokenloom.io.work_folder import staged
from tokenloom.pipeline import Corpus
from tokenloom.tokenizer import Tokenizer
from tokenloom.training.options import TrainingOptions


@dataclass(frozen=True)
class Candidate:
    name: str
    # Those that were searched, as `train` takes them.
    options: Mapping[str, Any]
    tokens: int
    bytes_per_token: float
    bits_per_byte: Estimate
    # Its bits per byte less the fewest of any candidate.
    behind: Estimate
    # Whether it cannot be told apart from the candidate with the fewest.
    tied: bool
    # Each language's tokens, as a multiple of the cheapest language's. Empty for a single one.
    languages: Mapping[str, float]
    embedding_parameters: int
    tokenizer: Tokenizer = field(repr=False)
    training: TrainingOptions = field(repr=False)

    @property
    def disparity(self) -> float | None:
        """The dearest language's tokens, as a multiple of the cheapest's."""
        return max(self.languages.values(), default=None)

    def to_dict(self) -> dict[str, Any]:
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        estimates = {k: v._asdict() for k, v in plain.items() if isinstance(v, Estimate)}
        return plain | estimates | {"disparity": self.disparity}


@dataclass(frozen=True)
class Tuning:
    # From the fewest bits per byte to the most.
    candidates: Sequence[Candidate] = field(repr=False)
    recommended: Candidate
    reason: str
    notes: Sequence[str]
    # Why each candidate that has no figures has none, by its name.
    left_out: Mapping[str, str]
    sample_bytes: int
    held_out_bytes: int
    held_out_documents: int
    seconds: float
    corpus: Corpus = field(repr=False)

    @property
    def best(self) -> Tokenizer:
        """The recommended tokenizer, as it was trained on the sample."""
        return self.recommended.tokenizer

    def to_dict(self) -> dict[str, Any]:
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        candidates = [each.to_dict() for each in self.candidates]
        return plain | {"recommended": self.recommended.name, "candidates": candidates}

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        candidate: Candidate | None = None,
        overwrite: bool = False,
    ) -> None:
        """The recommended tokenizer or another `candidate`, and the recipe to train it in full."""
        with staged(output(folder, overwrite)) as aside:
            self.write(aside, os.fspath(folder), candidate or self.recommended)

    def write(self, aside: Path, folder: str, candidate: Candidate) -> None:
        """Into `aside`, whose files will be moved to `folder`."""
        candidate.tokenizer.save(aside)
        size = candidate.options["vocab_size"]
        for name, text in recipe_files(self.corpus, candidate.training, size, folder).items():
            (aside / name).write_bytes(text.encode())
        # A recipe that was edited is the user's, and is never replaced.
        list_files(Location(aside), checksums=True)


def output(folder: str | os.PathLike[str], overwrite: bool) -> Output:
    claims = (*TOKENIZER_CLAIMS, RECIPE_FILE, TEMPLATE_FILE)
    return Output(folder, overwrite=overwrite, claims=claims)
