"""The counts of held-out text, and what a report says of the text that it measured."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokenloom import _kernel
from tokenloom.audit.figures import decimal, percent, size
from tokenloom.audit.report.labels import WHOLE, Labels, members
from tokenloom.audit.report.results import HeldOut, TokenizerReport
from tokenloom.audit.report.sampling import Passage, Sampler, room_of
from tokenloom.audit.report.screening import ratio_of
from tokenloom.audit.report.tokens import Subject
from tokenloom.pipeline import Batch
from tokenloom.pipeline.documents import Origins
from tokenloom.training.holding import Held

# A group with less is measured on its training text.
_LEAST_BYTES = 1000


@dataclass(frozen=True)
class HeldGroup:
    figures: HeldOut
    byte_tokens: int
    sample: list[Passage]


def held_groups(held: Sequence[Held], subject: Subject) -> list[dict[str, HeldGroup]]:
    """By partition, and then by label. Empty if no text was held."""
    if not held:
        return []
    texts = [each.text for each in held]
    origins = Origins(
        [None] * len(held),
        [each.lang for each in held],
        [each.domain for each in held],
        [each.file for each in held],
        [each.source for each in held],
        [None] * len(held),
    )
    batch = Batch(texts, origins)
    ids = subject.tok.encode_batch(texts, add_special_tokens=False, threads=1)
    byte_tokens = _kernel.count_kinds(ids.ids, ids.bounds, subject.kinds)[1][::2]
    rows = np.column_stack([batch.sizes, np.diff(ids.bounds), byte_tokens]).astype(np.int64)
    private = {row: each.private for row, each in enumerate(held) if each.private}
    labels, sampler = Labels(batch, texts), Sampler(texts, map(str, range(len(held))), private)
    partitions: list[dict[str, HeldGroup]] = [{} for _ in labels.names]
    for number, names in enumerate(labels.names):
        numbers = labels.numbers[number]
        # A group's few held documents limit its precision, which more passages would not raise.
        room = room_of(number, len(names) if number == WHOLE else 2 * len(names))
        samples = sampler.samples(numbers, room) if names else {}
        for label, places in members(numbers) if names else ():
            own, tokens, in_bytes = rows[places].sum(axis=0).tolist()
            if label < len(names) and own >= _LEAST_BYTES:
                ratio = ratio_of(*rows[places, :2].T) if tokens else None
                figures = HeldOut(len(places), own, tokens, ratio)
                group = HeldGroup(figures, in_bytes, samples[label].passages)
                partitions[number][names[label]] = group
    return partitions


def basis_of(tok: TokenizerReport, name: str, why_not_held: str | None) -> str | None:
    """What a reader must know of the text behind a tokenizer's figures."""
    whole = tok.overall
    if held := whole.held_out:
        doubt = ""
        if (ratio := held.bytes_per_token) and ratio.low:
            doubt = f"Bytes per token: {decimal(ratio.low)} to {decimal(ratio.high)} at 95%. "
        return (
            f"Measured on held-out text: {size(held.bytes)} that the tokenizer was not trained on, "
            f"{percent(held.bytes / whole.bytes)} of the corpus. {doubt}Counts of tokens, "
            "lost text, lengths, translations and the vocabulary's use are of the whole corpus."
        )
    if tok.measured_on == "corpus":
        return None
    reason = f"Nothing could be held back from training, since {why_not_held}. "
    part = "some of these files" if tok.measured_on == "partly training" else "this corpus"
    return reason * bool(why_not_held) + (
        f"Measured on training text: {name} learned from {part}, so expect new text to cost more."
    )
