"""Whether the rows that `resize` added have been trained."""

from collections.abc import Iterator

from tokenloom.audit.figures import counted
from tokenloom.models.check.results import Outcome, Unchecked, warning
from tokenloom.models.new_rows import OTHER_LANGUAGES, NewRows

# A smaller loss is within the noise of the few passages that a fit holds out.
_NOTABLE_RATIO = 1.02


def training_findings(new: NewRows) -> Iterator[Outcome]:
    if count := sum(stop - start for start, stop in new.untrained):
        yield warning(
            "new_rows",
            f"The model needs training: `resize` left it {counted(count, 'untrained row')}. "
            + OTHER_LANGUAGES,
            "Train the model on text that has those tokens. For a causal one, give that text to "
            "`tokenloom resize --fit`.",
        )
    if new.bits_per_byte and new.bits_per_byte[1] > new.bits_per_byte[0] * _NOTABLE_RATIO:
        original, fitted = new.bits_per_byte
        yield warning(
            "new_rows",
            f"The model needs training: after its fit it took {fitted:.3f} bits per byte, and "
            f"{original:.3f} before it was resized. Other languages of the same script are "
            "affected too.",
            "Resize the source again with more --fit-minutes, or train the whole model.",
        )
    elif not new.is_compared:
        yield Unchecked(
            "new_rows",
            "The model was fitted after its resize, and so was never compared with its source. "
            "Run `tokenloom evaluate` on both.",
        )
