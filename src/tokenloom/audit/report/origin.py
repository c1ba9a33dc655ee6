"""What a tokenizer's record says of the text that it learned from."""

import os
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tokenloom.pipeline import Corpus
from tokenloom.tokenizer import Tokenizer, history

_RECORDED_FILES = 100


@dataclass(frozen=True)
class Origin:
    # Ids from this one on were learned by tokenloom. The vocabulary's size if none were.
    first_learned: int
    learned_here: bool
    # It learned from other text only, so the corpus under report may be its test set.
    held_out: bool
    # Those of `train`, if that made the tokenizer as it is.
    options: dict[str, Any] | None


def origin_of(tok: Tokenizer, corpus: Corpus, size: int) -> Origin:
    """`size` is that of the corpus's text, in bytes."""
    steps = list(history.steps(tok.history))
    records = list(history.corpora(tok.history))
    here = any(_is_recorded(corpus, size, record) for record in records)
    firsts = [
        step.parent_vocab_size if isinstance(step, history.Extended) else 0
        for _, step in steps
        if isinstance(step, history.Trained | history.Extended) and step.corpus
    ]
    options = tok.history["trained"].get("options") if steps and steps[0][0] == "trained" else None
    return Origin(
        min(firsts, default=tok.vocab_size),
        here,
        bool(records) and not here,
        options if isinstance(options, dict) else None,
    )


def _is_recorded(corpus: Corpus, size: int, record: dict[str, Any]) -> bool:
    """A report hashes nothing, so sizes stand in unless a build has read the corpus."""
    if record.get("bytes") == size or record["sha256"] == corpus.recorded_contents()["sha256"]:
        return True
    recorded = {(file["name"], file["size"]) for file in record.get("files", ())}
    files = islice(corpus.listing.files(), _RECORDED_FILES)
    return corpus.is_files and {(os.path.basename(f.name), f.size) for f in files} <= recorded
