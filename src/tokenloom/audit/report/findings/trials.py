"""Remedies tried on the sample, so that advice is known to run and its numbers are measured."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tokenloom.audit.report.assembling import Evidence, Settings
from tokenloom.audit.report.labels import CODE, KIND
from tokenloom.audit.report.origin import Origin
from tokenloom.audit.report.passages import Encoded, Sheet
from tokenloom.audit.report.sampling import Passage
from tokenloom.audit.report.suspects import Screening
from tokenloom.audit.report.tokens import BYTES, UNKNOWN, Subject, subject_of
from tokenloom.audit.report.words import code_in
from tokenloom.errors import TokenloomError, UnfilledError
from tokenloom.pipeline import Corpus
from tokenloom.pipeline.redaction.private import around
from tokenloom.tokenizer import Tokenizer
from tokenloom.training import train
from tokenloom.training.editing import extend

_BYTES_PER_TOKEN = 200
_MOST_NEW_TOKENS = 2000
# The bytes, and the token that ends a document.
LEAST_VOCABULARY = 257
_MOST_VOCABULARY = 32_000
_TESTED_ONE_IN = 4
_ENOUGH_PASSAGES = 40


@dataclass(frozen=True)
class Figures:
    """Of one tokenizer, on the passages that trials are measured on."""

    tokens: int
    unknown_tokens: int
    byte_tokens: int
    lost_characters: int


@dataclass(frozen=True)
class Trial:
    """`size` is that of a new vocabulary, or the number of tokens added to the old one."""

    tok: Tokenizer
    size: int


class Trials:
    """For one tokenizer. Nothing is tried before a finding asks for it, and nothing twice."""

    def __init__(
        self,
        evidence: Evidence,
        number: int,
        subject: Subject,
        origin: Origin,
        corpus: Corpus,
        settings: Settings,
    ) -> None:
        whole, tally = evidence.whole, evidence.tallies[number]
        self.subject, self.uses, self.terms = subject, tally.uses, settings.terms
        self.corpus, self.threads, self._evidence = corpus, settings.threads, evidence
        self.origin = origin
        self.screening = Screening(subject, tally, whole.documents, evidence.quoter, self.origin)
        self.sample = self._learned = self._tested = whole.sample.passages
        # A few passages are learned by heart. Where the command will see far more text, or other
        # text, only passages that the trial has not seen tell what it will do.
        is_small = _TESTED_ONE_IN * sum(passage.size for passage in self.sample) < whole.bytes
        if (is_small or self.origin.held_out) and len(self.sample) >= _ENOUGH_PASSAGES:
            self._tested = self.sample[::_TESTED_ONE_IN]
            self._learned = [p for n, p in enumerate(self.sample) if n % _TESTED_ONE_IN]
        self.figures = functools.cache(self._figures)

    @functools.cached_property
    def extended(self) -> Trial | None:
        """None if the tokenizer cannot be extended, or the sample has nothing to add."""
        tok, text = self.subject.tok, _corpus_of(self._learned)
        # WordPiece needs a character in two forms, and a quarter is kept for longer tokens.
        characters = 3 * len(set().union(*(passage.text for passage in self._learned)))
        most = min(
            max(self._evidence.whole.bytes // _BYTES_PER_TOKEN, characters), _MOST_NEW_TOKENS
        )
        return self._filled(lambda n: extend(tok, text, new_tokens=n, threads=self.threads), most)

    @functools.cached_property
    def trained(self) -> Trial | None:
        return self.trained_with(())

    def trained_with(self, terms: Sequence[str]) -> Trial | None:
        text = _corpus_of(self._learned)
        # A term is reached a byte at a time at worst, bare and after a space.
        for_terms = sum(2 * len(term.encode()) for term in terms)
        most = min(max(self._evidence.whole.bytes // _BYTES_PER_TOKEN, 1000), _MOST_VOCABULARY)
        make = functools.partial(train, text, terms=terms, threads=self.threads)
        return self._filled(lambda n: make(vocab_size=n), most + for_terms, LEAST_VOCABULARY)

    def tokens_of_sample(self, tok: Tokenizer) -> int:
        texts = [passage.text for passage in self.sample]
        return len(tok.encode_batch(texts, add_special_tokens=False, threads=self.threads).ids)

    def tokens_per_indent(self, tok: Tokenizer) -> float:
        sheet = Sheet([self._evidence.groups[KIND][CODE].sample.passages])
        encoded = Encoded(sheet, subject_of("", tok))
        return code_in(encoded, np.arange(len(sheet.texts)), 0, 0).tokens_per_indent or 0

    def _filled(self, make: Callable[[int], Tokenizer], size: int, least: int = 1) -> Trial | None:
        """What the sample can fill, the corpus can too."""
        size = max(_rounded(size), least)
        while True:
            try:
                return Trial(make(size), size)
            except UnfilledError as error:
                # Passages are cut out of their documents, which makes a few words of its own.
                lower = max(_rounded(error.reached * 9 // 10), least)
            except TokenloomError:
                return None
            if lower >= size:
                return None
            size = lower

    @functools.cached_property
    def _sheet(self) -> Sheet:
        return Sheet([self._tested])

    def _figures(self, tok: Tokenizer) -> Figures:
        subject = self.subject if tok is self.subject.tok else subject_of("", tok)
        encoded = Encoded(self._sheet, subject)
        kinds = np.bincount(subject.kinds[encoded.ids], minlength=UNKNOWN + 1).tolist()
        return Figures(
            len(encoded.ids),
            kinds[UNKNOWN],
            kinds[BYTES],
            sum(lost.total() for lost in encoded.lost.values()),
        )


def _corpus_of(passages: Sequence[Passage]) -> Corpus:
    """Without private values, which a passage may hold too little of to be recognised."""
    return Corpus.from_texts([text for p in passages for text in around(p.text, p.private)])


def _rounded(count: int) -> int:
    """Down, to two figures."""
    return count - count % int(10 ** max(len(str(count)) - 2, 0))
