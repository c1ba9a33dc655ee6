"""What a tokenizer's record says of the text that it learned from."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tokenloom.audit.report.results import MeasuredOn
from tokenloom.pipeline import Corpus
from tokenloom.pipeline.readers.streams import stored_blocks
from tokenloom.tokenizer import Tokenizer, history

WITHHELD = "<WITHHELD>"


@dataclass(frozen=True)
class Origin:
    # Ids from this one on were learned by tokenloom. The vocabulary's size if none were.
    first_learned: int
    seen: MeasuredOn
    # It did not learn from all of the corpus under report, which may hold its test set.
    held_out: bool
    # Those of `train`, if that made the tokenizer as it is.
    options: dict[str, Any] | None
    # It was allowed to learn private values.
    learned_private: bool

    @property
    def learned_here(self) -> bool:
        return self.seen == "training"

    def withheld(self, id_: int, uses: int) -> str | None:
        """A placeholder for a token that may spell a private value which this corpus lacks."""
        is_unseen = self.held_out and id_ >= self.first_learned and not uses
        return WITHHELD if self.learned_private and is_unseen else None


def origins_of(toks: Sequence[Tokenizer], corpus: Corpus) -> list[Origin]:
    """After a pass that hashed what cannot be read again."""
    records = [list(history.corpora(tok.history)) for tok in toks]
    sizes = {file.get("size") for own in records for one in own for file in one.get("files", ())}
    digests = list(_digests(corpus, sizes))
    return [_origin(tok, _seen(own, digests)) for tok, own in zip(toks, records, strict=True)]


def _origin(tok: Tokenizer, seen: MeasuredOn) -> Origin:
    steps = list(history.steps(tok.history))
    firsts = [
        step.parent_vocab_size if isinstance(step, history.Extended) else 0
        for _, step in steps
        if isinstance(step, history.Trained | history.Extended) and step.corpus
    ]
    options = tok.history["trained"].get("options") if steps and steps[0][0] == "trained" else None
    return Origin(
        min(firsts, default=tok.vocab_size),
        seen,
        bool(firsts) and seen != "training",
        options if isinstance(options, dict) else None,
        any(history.options(tok.history, "learn_private")),
    )


def _seen(records: list[dict[str, Any]], digests: list[str | None]) -> MeasuredOn:
    known: set[str] = set()
    for record in records:
        listed = [file.get("sha256") for file in record.get("files", ())]
        # A record lists only its first files.
        if len(digests) == record.get("file_count") and digests[: len(listed)] == listed:
            return "training"
        known.update(filter(None, [record.get("sha256"), *listed]))
    seen = [digest in known for digest in digests if digest != hashlib.sha256().hexdigest()]
    return "corpus" if not any(seen) else "training" if all(seen) else "partly training"


def _digests(corpus: Corpus, sizes: set[object]) -> Iterator[str | None]:
    """A file is read again, for its hash, only if a record lists one of its size."""
    if corpus.in_memory:
        yield corpus.recorded_contents()["sha256"]
    elif corpus.inputs or not corpus.is_files:
        yield from (each.sha256 for each in corpus.inputs)
    else:
        for file in corpus.listing.files() if sizes else ():
            if file.size and file.size not in sizes:
                yield None
                continue
            digest = hashlib.sha256()
            for block in stored_blocks(file):
                digest.update(block)
            yield digest.hexdigest()
