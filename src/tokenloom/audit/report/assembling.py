"""From the counts and the sample to one tokenizer's figures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tokenloom.audit.report import labels
from tokenloom.audit.report.census import Census, GroupCounts, name_of
from tokenloom.audit.report.extendable import term_test
from tokenloom.audit.report.held_out import HeldGroup
from tokenloom.audit.report.origin import Origin
from tokenloom.audit.report.parity import Alignment
from tokenloom.audit.report.passages import Encoded, Sheet, share
from tokenloom.audit.report.results import (
    UNLABELLED,
    Group,
    Lengths,
    Loss,
    LostCharacter,
    Modalities,
    TokenizerReport,
)
from tokenloom.audit.report.sampling import Passage
from tokenloom.audit.report.screening import Screen
from tokenloom.audit.report.tokens import Subject
from tokenloom.audit.report.vocabulary import usage_in, vocabulary_of
from tokenloom.audit.report.words import code_in, glossary_of, words_in
from tokenloom.pipeline import Corpus

WIDTH = 2048
_WORST_OVERALL, _WORST_IN_GROUP = 50, 5
_LOST_CHARACTERS = 30
_TELLING_EXAMPLE = 60
_SCREENED = (labels.WHOLE, labels.LANGUAGE, labels.SCRIPT)


@dataclass(frozen=True)
class Settings:
    threads: int
    context: int | None = None
    price: float | None = None
    width: int = WIDTH
    terms: Sequence[str] = ()
    reference: str | None = None
    parallel: bool = False
    # For one tokenizer that has just been trained: what it did not see, or else why it saw all.
    held: Sequence[Mapping[str, HeldGroup]] = ()
    why_not_held: str | None = None


class Evidence:
    """What the tokenizers' reports have in common. `groups` is by partition, and then by name."""

    def __init__(self, census: Census, corpus: Corpus, first: Subject, settings: Settings) -> None:
        self.tallies, self.is_mixed = census.tallies, corpus.options.mixed
        self.has_languages = census.has_languages
        self.quoter = corpus.quoter()
        self.quoter.add(census.private)
        self.groups = [each.shown(n, self.quoter) for n, each in enumerate(census.partitions)]
        self.whole = self.groups[labels.WHOLE]["all"]
        self.held = [
            {name_of(label, self.quoter): group for label, group in own.items()}
            for own in settings.held or [{} for _ in self.groups]
        ]
        for own, groups in zip(self.held, self.groups, strict=True):
            # What loses nothing needs no second sample to show it.
            for name in own.keys() & groups.keys():
                if first.tok.provenance["trained"]["lossless"]:
                    groups[name].sample.passages = own[name].sample
        names = [(n, name) for n, groups in enumerate(self.groups) for name in groups]
        samples = [self.groups[n][name].sample.passages for n, name in names]
        self.sheet = Sheet([*samples, *(self.sample(*each) for each in names)])
        self.screen = Screen(self.sheet, (self.sample(*e) for e in names if e[0] in _SCREENED))

    def sample(self, partition: int, name: str) -> list[Passage]:
        """For costs: of held-out text, if the group has enough. Loss is sought in all its text."""
        held = self.held[partition].get(name)
        return held.sample if held else self.groups[partition][name].sample.passages


class Assembler:
    def __init__(
        self, evidence: Evidence, number: int, subject: Subject, origin: Origin, settings: Settings
    ) -> None:
        self._evidence, self._number, self._settings = evidence, number, settings
        self._tally, self._subject, self._origin = evidence.tallies[number], subject, origin
        self._sheet = sheet = evidence.sheet
        tok = self._subject.tok
        self._encoded = Encoded(sheet, self._subject)
        self.bits = evidence.screen.bits_of(self._encoded)
        self._context = settings.context or tok.spec.context_length
        self._framing = tok.count("")
        self._whole = sheet.numbers_of(evidence.whole.sample.passages)
        self._vocabulary = vocabulary_of(
            self._encoded,
            self._whole,
            self._tally.uses,
            evidence.quoter,
            origin,
            settings.width,
            settings.threads,
        )
        self._extendable = term_test(tok)

    def report(self, alignment: Alignment | None) -> TokenizerReport:
        evidence, subject, terms = self._evidence, self._subject, self._settings.terms
        languages = self._groups(labels.LANGUAGE if evidence.has_languages else labels.SCRIPT)
        lost: Counter[str] = Counter()
        for passage in self._whole.tolist():
            lost.update(self._encoded.lost.get(passage))
        code = None
        kind = evidence.groups[labels.KIND].get(labels.CODE)
        if kind and (sample := kind.sample.passages):
            size = sum(passage.size for passage in sample)
            code = code_in(self._encoded, self._sheet.numbers_of(sample), kind.documents, size)
        overall = self._group(labels.WHOLE, "all", evidence.whole)
        return TokenizerReport(
            name=subject.name,
            fingerprint=subject.tok.fingerprint,
            context=self._context,
            overall=overall,
            languages=languages,
            domains=self._groups(labels.DOMAIN),
            sources=self._groups(labels.SOURCE),
            vocabulary=self._vocabulary,
            lost_characters=tuple(LostCharacter(*x) for x in lost.most_common(_LOST_CHARACTERS)),
            parity=alignment.parity(self._number, languages) if alignment else None,
            glossary=glossary_of(subject, terms) if terms else None,
            code=code,
            modalities=self._modalities(overall) if evidence.is_mixed else None,
            measured_on="held-out" if overall.held_out else self._origin.seen,
            held_out=self._origin.held_out,
        )

    def _modalities(self, overall: Group) -> Modalities:
        parts, tokens = Counter(self._tally.media), Counter(self._tally.media_tokens)
        framing = overall.documents * self._framing
        return Modalities(
            text_tokens=overall.tokens,
            image_tokens=tokens["image"],
            audio_tokens=tokens["audio"],
            framing_tokens=framing,
            total_tokens=overall.tokens + tokens.total() + framing,
            images=parts["image"],
            sounds=parts["audio"],
        )

    def _groups(self, partition: int) -> tuple[Group, ...]:
        groups = self._evidence.groups[partition]
        if list(groups) == [UNLABELLED]:
            return ()
        names = sorted(groups, key=lambda name: (-groups[name].bytes, name))
        return tuple(self._group(partition, name, groups[name]) for name in names)

    def _group(self, partition: int, name: str, counts: GroupCounts) -> Group:
        encoded, price = self._encoded, self._settings.price
        evidence, is_whole = self._evidence, partition == labels.WHOLE
        held, sample = evidence.held[partition].get(name), evidence.sample(partition, name)
        unseen = held.figures if held else None
        passages, checked = map(self._sheet.numbers_of, (sample, counts.sample.passages))
        documents, size = counts.documents, counts.bytes
        tokens, byte_tokens, unknown, dropped, media = counts.sums[self._number]
        billed = tokens + media + documents * self._framing
        altered = [passage for passage in checked.tolist() if passage in encoded.decoded]
        lost = sum(encoded.lost[passage].total() for passage in altered if passage in encoded.lost)
        texts = [text for n in passages[:_WORST_OVERALL] if (text := self._sheet.quotes[n].strip())]
        shown = max(texts, key=lambda text: min(len(text), _TELLING_EXAMPLE), default=None)
        most_worst = _WORST_OVERALL if is_whole else _WORST_IN_GROUP
        return Group(
            name=name,
            documents=documents,
            bytes=size,
            tokens=tokens,
            bytes_per_token=share(unseen.bytes, unseen.tokens) if unseen else share(size, tokens),
            price=None if price is None else price * billed / 1e6,
            loss=Loss(
                unknown_tokens=unknown,
                unknown_share=share(unknown, tokens),
                byte_tokens=byte_tokens,
                byte_share=share(held.byte_tokens, held.figures.tokens)
                if held
                else share(byte_tokens, tokens),
                dropped_bytes=dropped,
                altered_share=share(
                    len(altered), sum(bool(p.text) for p in counts.sample.passages)
                ),
                lost_share=self._sheet.share_of_visible(lost, checked),
            ),
            words=words_in(encoded, passages, most_worst, self._extendable),
            lengths=self._lengths(counts.lengths[self._number]),
            usage=usage_in(encoded, passages, self._tally.uses if is_whole else None),
            sampled_bytes=sum(passage.size for passage in sample),
            example=self._subject.example(shown) if shown else None,
            held_out=unseen,
            bits_per_byte=evidence.screen.figure(self.bits, passages)
            if partition in _SCREENED
            else None,
        )

    def _lengths(self, documents_by_length: Mapping[int, int]) -> Lengths:
        lengths, counts = np.array(sorted(documents_by_length.items())).T
        lengths, total = lengths + self._framing, int(counts.sum())
        ranks = [-(-total * percent // 100) for percent in (50, 90, 99, 100)]
        p50, p90, p99, longest = lengths[np.searchsorted(np.cumsum(counts), ranks)].tolist()
        over = self._context and share(counts[lengths > self._context].sum(), total)
        return Lengths(int(lengths @ counts) / total, p50, p90, p99, longest, over)
