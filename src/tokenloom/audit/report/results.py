"""The report as plain data, which is also its JSON. docs/metrics.md defines every figure.

A share runs from 0 to 1. A ratio is None where there is nothing to divide by.
"""

from typing import Literal

from msgspec import Struct

from tokenloom.audit.page.token_view import Piece

FORMAT_VERSION = 1
# The groups of documents without a label, and of labels beyond the most that are told apart.
UNLABELLED = "(none)"
OTHERS = "(others)"
# "corpus" is text that no record shows the tokenizer to have learned from.
MeasuredOn = Literal["held-out", "training", "partly training", "corpus"]
Severity = Literal["problem", "warning", "note"]


class Example(Struct, frozen=True):
    """A short, redacted text. Its pieces join into it; `decoded` is set if that differs."""

    pieces: tuple[Piece, ...]
    decoded: str | None = None


class Word(Struct, frozen=True):
    """`count` is in the sample. `extendable` says that `extend` takes it as a term.

    `tokens` and `pieces` are of the first occurrence that is split.
    """

    text: str
    count: int
    tokens: int
    pieces: tuple[str, ...]
    extendable: bool = False
    # Its tokens beyond one, summed over the sample. A word may be split only in some places.
    extra_tokens: int = 0
    # The different sampled documents that hold it.
    documents: int | None = None


class Words(Struct, frozen=True):
    """From the sample. Where most letters are in unspaced scripts, a character is the unit."""

    unit: Literal["word", "character"]
    count: int
    tokens_per_word: float | None
    split_share: float | None
    worst: tuple[Word, ...]


class Loss(Struct, frozen=True):
    unknown_tokens: int
    unknown_share: float | None
    # Tokens that hold only part of a character, or that are a byte-fallback entry.
    byte_tokens: int
    byte_share: float | None
    # Bytes that a byte-level vocabulary has no token for.
    dropped_bytes: int
    # From the sample: passages that decode to anything else, even in spacing alone.
    altered_share: float | None
    # From the sample: characters, other than white space, that do not come back.
    lost_share: float | None


class Lengths(Struct, frozen=True):
    """Of documents, in tokens, framing included."""

    mean: float
    p50: int
    p90: int
    p99: int
    longest: int
    over_context_share: float | None


class Usage(Struct, frozen=True):
    """Over all text for the whole corpus, and from the sample for any other group."""

    distinct_tokens: int
    entropy_bits: float | None
    renyi_efficiency: float | None
    # Always from the sample.
    repeated_share: float | None


class Interval(Struct, frozen=True):
    """At 95%. Under five documents give no `low` or `high`."""

    value: float
    low: float | None
    high: float | None


class BitsPerByte(Interval, frozen=True):
    # The part of `value` that is charged for text which does not come back.
    for_loss: float


class HeldOut(Struct, frozen=True):
    """A group's text that training left out. A text is a document, or a passage of a long one."""

    texts: int
    bytes: int
    tokens: int
    bytes_per_token: Interval | None


class Group(Struct, frozen=True):
    """The whole corpus, or the documents with one label. `tokens` leaves out framing."""

    name: str
    documents: int
    bytes: int
    tokens: int
    bytes_per_token: float | None
    price: float | None
    loss: Loss
    words: Words
    lengths: Lengths
    usage: Usage
    # As many as `bytes` where the sample is all of the text.
    sampled_bytes: int
    example: Example | None
    # If set, `bytes_per_token`, `loss.byte_share` and the sample are of this text alone.
    held_out: HeldOut | None = None
    # For the whole corpus, and for a language or a script.
    bits_per_byte: BitsPerByte | None = None


class LanguageCost(Struct, frozen=True):
    """Over the segments that the language shares with the reference."""

    language: str
    segments: int
    tokens: int
    reference_tokens: int
    ratio: float
    # Of the language's whole group: text that is lost looks cheap.
    unknown_share: float | None
    lost_share: float | None


class Parity(Struct, frozen=True):
    """`languages` has the dearest first, and holds the reference too."""

    reference: str
    gini: float
    languages: tuple[LanguageCost, ...]
    # Languages with segments that could not be shown to be translations of the reference's.
    unaligned: tuple[str, ...]
    sampled: bool


class Entry(Struct, frozen=True):
    """A token, with its count in the corpus. `kind` names the personal data that it looks like."""

    id: int
    text: str
    count: int
    kind: str | None = None


class Repeat(Struct, frozen=True):
    """A run of tokens, with its count in the sample."""

    text: str
    ids: tuple[int, ...]
    count: int


class Vocabulary(Struct, frozen=True):
    """Control tokens count towards `size` alone."""

    size: int
    used: int
    unused: int
    rare: int
    unreachable: int
    # (rank, count), at ranks that are evenly spaced on a logarithmic axis.
    rank_frequency: tuple[tuple[int, int], ...]
    commonest: tuple[Entry, ...]
    unused_examples: tuple[Entry, ...]
    rare_examples: tuple[Entry, ...]
    unreachable_examples: tuple[Entry, ...]
    personal: tuple[Entry, ...]
    repeats: tuple[Repeat, ...]
    missing_bytes: tuple[int, ...]
    embedding_parameters: int


class Suspect(Struct, frozen=True):
    """`documents` are those with different texts, and are counted up to three."""

    id: int
    text: str
    count: int
    documents: int
    reason: Literal["private", "long", "few documents"]


class Suspicious(Struct, frozen=True):
    """`tokens` lists the first of them. `learned` says that tokenloom learned any."""

    count: int = 0
    uses: int = 0
    learned: bool = False
    tokens: tuple[Suspect, ...] = ()


class Remedy(Struct, frozen=True):
    """What a finding's command is made of. Without a `verb`, the advice says that nothing helps."""

    advice: str
    verb: Literal["train", "extend", "prune", "chunk"] | None = None
    options: tuple[str, ...] = ()
    out: str | None = None
    # What the command does with a corpus, if it takes one.
    corpus: Literal["read", "learned", "parallel"] | None = None
    # The share of the finding's figure that it removes, where that is known.
    gain: float | None = None


class LostCharacter(Struct, frozen=True):
    """`count` is in the sample."""

    character: str
    count: int


class Term(Struct, frozen=True):
    text: str
    tokens: int
    pieces: tuple[str, ...]
    # Whether it decodes to itself.
    intact: bool


class Glossary(Struct, frozen=True):
    """`terms` has the dearest first."""

    coverage: float
    tokens_per_term: float
    terms: tuple[Term, ...]


class Code(Struct, frozen=True):
    """From the sample of the documents that are code."""

    documents: int
    sampled_bytes: int
    tokens_per_identifier: float | None
    split_identifier_share: float | None
    split_operator_share: float | None
    tokens_per_indent: float | None
    indent_token_share: float | None
    keeps_indentation: bool
    example: Example | None


class Modalities(Struct, frozen=True):
    """The tokens of mixed records. Those of images and audio include their markers."""

    text_tokens: int
    image_tokens: int
    audio_tokens: int
    framing_tokens: int
    total_tokens: int
    images: int
    sounds: int


class TokenizerReport(Struct, frozen=True):
    """Every tokenizer has the same groups in the same order, with the most bytes first."""

    name: str
    fingerprint: str
    context: int | None
    overall: Group
    # Scripts where no document has a language: see `Measurements.languages_are_scripts`.
    languages: tuple[Group, ...]
    domains: tuple[Group, ...]
    sources: tuple[Group, ...]
    vocabulary: Vocabulary
    lost_characters: tuple[LostCharacter, ...]
    parity: Parity | None
    glossary: Glossary | None
    code: Code | None
    modalities: Modalities | None = None
    measured_on: MeasuredOn = "corpus"
    suspicious: Suspicious = Suspicious()
    # tokenloom trained or extended it on other text, so this corpus may be its test set.
    held_out: bool = False
    # By the kind of each finding that is about this tokenizer.
    remedies: dict[str, Remedy] = {}


class Finding(Struct, frozen=True):
    severity: Severity
    sentence: str
    command: str | None = None
    kind: str | None = None


class Measurements(Struct, frozen=True):
    # The paths, globs and URLs, as they may be shown. Empty for texts in memory.
    corpus: tuple[str, ...]
    documents: int
    bytes: int
    languages_are_scripts: bool
    # For a million tokens.
    price: float | None
    width: int
    tokenizers: tuple[TokenizerReport, ...]
    # Plain sentences on what was sampled or left out, to be shown with the figures.
    notes: tuple[str, ...]
    format_version: int = FORMAT_VERSION
    # Sentences on whether the tokenizers had seen the text, to be shown before the figures.
    basis: tuple[str, ...] = ()
    # For each tokenizer after the first, its bits per byte less the first's, on the same documents.
    bits_differences: tuple[Interval, ...] = ()
    # For the findings' commands: the options that read the corpus and loaded the tokenizers.
    corpus_options: tuple[str, ...] = ()
    tokenizer_options: tuple[tuple[str, str], ...] = ()
