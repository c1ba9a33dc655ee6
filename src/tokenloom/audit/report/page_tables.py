"""Which figures the report's tables hold, and how each is written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from tokenloom.audit.figures import MISSING, decimal, money, percent, whole
from tokenloom.audit.report.results import Group, TokenizerReport


@dataclass(frozen=True)
class Cell:
    value: float | None
    text: str
    style: str
    range: str = ""


@dataclass(frozen=True)
class Measure:
    title: str
    path: str
    write: Callable[[float | None], str]
    is_loss: bool = False

    def cell(self, subject: Group | TokenizerReport) -> Cell:
        value = attrgetter(self.path)(subject)
        text = self.write(value)
        unspaced = isinstance(subject, Group) and subject.words.unit == "character"
        if unspaced and value is not None and self.path.startswith("words."):
            text += "*"
        if value is False:
            return Cell(value, text, "bad")
        return Cell(value, text, "nil" if not value else "bad" if self.is_loss else "")


class _Estimated(Measure):
    """With its interval."""

    def cell(self, subject: Group | TokenizerReport) -> Cell:
        if (found := getattr(subject, self.path)) is None:
            return Cell(None, MISSING, "nil")
        ends = "" if found.low is None else f"{self.write(found.low)} to {self.write(found.high)}"
        return Cell(found.value, self.write(found.value), "", ends)


def _yes(value: float | None) -> str:
    return "yes" if value else "no"


_TOKENS = Measure("Tokens", "tokens", whole)
_PRICE = Measure("Price", "price", money)
_BYTES_PER_TOKEN = Measure("Bytes per token", "bytes_per_token", decimal)
BITS = _Estimated("Bits per byte", "bits_per_byte", decimal)
_PER_WORD = Measure("Tokens per word", "words.tokens_per_word", decimal)
_SPLIT = Measure("Split words", "words.split_share", percent)
_UNKNOWN = Measure("Unknown tokens", "loss.unknown_share", percent, is_loss=True)
_BYTE_TOKENS = Measure("Byte tokens", "loss.byte_share", percent)
_LOST = Measure("Text lost", "loss.lost_share", percent, is_loss=True)
_ALTERED = Measure("Passages altered", "loss.altered_share", percent, is_loss=True)
_DROPPED = Measure("Bytes dropped", "loss.dropped_bytes", whole, is_loss=True)
_LENGTHS = (
    Measure("Median length", "lengths.p50", whole),
    Measure("90th percentile", "lengths.p90", whole),
    Measure("99th percentile", "lengths.p99", whole),
    Measure("Longest", "lengths.longest", whole),
    Measure("Over context", "lengths.over_context_share", percent),
)
_USAGE = (
    Measure("Distinct tokens", "usage.distinct_tokens", whole),
    Measure("Entropy, bits", "usage.entropy_bits", decimal),
    Measure("Rényi efficiency", "usage.renyi_efficiency", decimal),
    Measure("Repeated tokens", "usage.repeated_share", percent),
)

# The first view of each kind of group is open, and the others are folded.
GROUP_VIEWS = {
    "Cost and loss": (_BYTES_PER_TOKEN, _PER_WORD, _UNKNOWN, _BYTE_TOKENS, _LOST),
    "Bigram bits per byte": (BITS,),
    "Tokens, split words and round trips": (_TOKENS, _PRICE, _SPLIT, _ALTERED, _LOST),
    "Document lengths": _LENGTHS,
    "Vocabulary use": _USAGE,
}
COST_AND_LOSS = (
    *(_TOKENS, _PRICE, _BYTES_PER_TOKEN, BITS, _PER_WORD, _SPLIT),
    *(_UNKNOWN, _BYTE_TOKENS, _DROPPED, _LOST, _ALTERED),
)
LENGTHS_AND_USAGE = (*_LENGTHS, *_USAGE)
VOCABULARY = (
    Measure("Size", "vocabulary.size", whole),
    Measure("Used", "vocabulary.used", whole),
    Measure("Rare", "vocabulary.rare", whole),
    Measure("Unused", "vocabulary.unused", whole),
    Measure("Unreachable", "vocabulary.unreachable", whole),
    Measure("Embedding parameters", "vocabulary.embedding_parameters", whole),
    Measure("Context", "context", whole),
)
MODALITIES = (
    Measure("Text tokens", "modalities.text_tokens", whole),
    Measure("Image tokens", "modalities.image_tokens", whole),
    Measure("Audio tokens", "modalities.audio_tokens", whole),
    Measure("Framing tokens", "modalities.framing_tokens", whole),
    Measure("All tokens", "modalities.total_tokens", whole),
    Measure("Images", "modalities.images", whole),
    Measure("Sounds", "modalities.sounds", whole),
)
CODE = (
    Measure("Tokens per identifier", "code.tokens_per_identifier", decimal),
    Measure("Split identifiers", "code.split_identifier_share", percent),
    Measure("Split operators", "code.split_operator_share", percent),
    Measure("Tokens per indent", "code.tokens_per_indent", decimal),
    Measure("Tokens spent on indents", "code.indent_token_share", percent),
    Measure("Keeps indentation", "code.keeps_indentation", _yes),
)
GLOSSARY = (
    Measure("Terms that are one token", "glossary.coverage", percent),
    Measure("Tokens per term", "glossary.tokens_per_term", decimal),
)


# Where the terminal sets tokenizers side by side, it gives these for each group.
BY_GROUP = (_BYTES_PER_TOKEN, BITS, _PER_WORD, _LOST)


def flat(rows: Sequence[Sequence[Group]]) -> list[Group]:
    return [group for row in rows for group in row]


def measured(
    measures: Sequence[Measure], subjects: Sequence[Group | TokenizerReport]
) -> list[Measure]:
    """Leaves out what no subject has a figure for, such as a price that was not given."""
    return [m for m in measures if any(m.cell(subject).value is not None for subject in subjects)]
