"""Tokens that look like accidents of the training text.

A token is narrow if at most two different documents hold it and, in a BPE, no token made from it
is held by more. Each number below is a minimum, unless it says otherwise.

long: It has 24 characters without a space, among them a letter or a digit. It is narrow, or
    tokenloom learned it.
few documents: It is narrow, and one of these holds.
    - In a corpus of 3 documents, it has 12 characters and 100 uses.
    - In a corpus of 20 documents, it has 3 characters. It has 20 uses if tokenloom learned it from
      this corpus, and otherwise 100 uses that are 0.2% of all tokens.
    - In a test set of 20 documents, it is learned, has 8 characters and never occurs, though most
      tokens in a run of 200 ids at or after its own have 20 uses. None of these is listed if they
      are over 1% of the vocabulary.
private: Nine tenths of its uses are inside private values that occur 3 times. It is half of such a
    value and 12 bytes long. If it was learned from this corpus with `learn_private`, 5 bytes are
    enough, and so is sharing 12 characters with the value.
"""

import functools
import re
from collections import Counter
from itertools import chain
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from tokenloom.audit.report.census import HOLDERS, Tally
from tokenloom.audit.report.origin import Origin
from tokenloom.audit.report.passages import Numbers
from tokenloom.audit.report.results import Suspect, Suspicious
from tokenloom.audit.report.tokens import PLAIN, Subject
from tokenloom.pipeline.redaction.quoting import Quoter
from tokenloom.pipeline.redaction.redactor import placeholder
from tokenloom.tokenizer.spec import models
from tokenloom.tokenizer.spec.merges import product_ids
from tokenloom.training.editing.glossary import term_ids

Mask = NDArray[np.bool_]
_LISTED = 50
# In characters, without the white space around them.
_SHORT, _ODD, _TELLING, _LONG = 3, 8, 12, 24
_WORD = re.compile(r"[^\W_]")
_LONG_WORD = re.compile(rf"(?=\S*[^\W_])\S{{{_LONG}}}")
# With fewer documents, most tokens are in only one or two.
ENOUGH_DOCUMENTS = 20
_OFTEN, _VERY_OFTEN = 20, 100
_FLOOD = 0.002
_NEIGHBOURS, _MOST_MISSED = 200, 0.01
_REPEATED_VALUE, _MOSTLY = 3, 0.9


class Screening:
    """Of one vocabulary, by its use in the corpus. `ids` has the suspects, the gravest first."""

    def __init__(
        self, subject: Subject, tally: Tally, documents: int, quoter: Quoter, origin: Origin
    ) -> None:
        self._subject, self._quoter, self._origin = subject, quoter, origin
        self._uses, self._holders = tally.uses, np.count_nonzero(tally.holders, axis=1)
        self._ordinary = subject.kinds == PLAIN
        self._ordinary[[token.id for token in subject.tok.spec.added_tokens]] = False
        self._ordinary[list(term_ids(subject.tok))] = False
        self._learned = np.arange(len(self._uses)) >= origin.first_learned
        self._sizes = np.fromiter(map(len, subject.spellings), np.int64)
        self._private = self._in_private_values()
        self._repeated = self._repeated_in_few(documents)
        few = self._ordinary & ~self.spread
        # A published vocabulary has many long names from code, which are fine where they are used.
        long = self._longer(few | (self._ordinary & self._learned), _LONG)
        self._long = {id_ for id_ in long if _LONG_WORD.search(subject.text_of(id_))}
        found = {*self._private, *self._repeated, *self._long}
        if origin.held_out and documents >= ENOUGH_DOCUMENTS:
            missed = few & self._learned & (self._uses == 0) & self._should_be_common()
            words = [i for i in self._longer(missed, _ODD) if _WORD.search(subject.text_of(i))]
            # Any more are a language or a subject that this corpus lacks.
            found.update(words if len(words) <= _MOST_MISSED * len(self._uses) else ())
        self.ids = sorted(
            found, key=lambda i: (i not in self._private, -self._uses[i], -self._sizes[i], i)
        )

    def result(self) -> Suspicious:
        return Suspicious(
            len(self.ids),
            int(self._uses[self.ids].sum()),
            bool(self._learned[self.ids].any()),
            tuple(map(self._suspect, self.ids[:_LISTED])),
        )

    @functools.cached_property
    def spread(self) -> Mask:
        """The tokens that several documents hold or that must stay, and their parts in a BPE."""
        spread: Mask = (self._holders == HOLDERS) | ~self._ordinary
        parts, products = self._merges
        reached = np.zeros(len(products), np.bool_)
        while (fresh := spread[products] & ~reached).any():
            spread[parts[fresh]] = True
            reached |= fresh
        return spread

    def to_drop(self, ids: list[int]) -> list[int]:
        """These and the rare parts that would take their place, less those that go with another."""
        spellings, few = self._subject.spellings, self._ordinary & ~self.spread
        going = np.zeros_like(few)
        going[ids] = True
        for least, wholes, parts in (
            (_SHORT, self._repeated.intersection(ids), few),
            (_TELLING, ids, few & self._learned),
        ):
            text = b"\xff".join(spellings[i] for i in wholes)
            inside = [i for i in np.flatnonzero(parts).tolist() if spellings[i] in text]
            going[[i for i in inside if len(self._subject.text_of(i).strip()) >= least]] = True
        pairs, products = self._merges
        # Of several merges that spell a token, any may be the one that runs.
        stays = np.bincount(products, ~going[pairs].any(axis=1), len(going)) > 0
        going[products] &= stays[products]
        named: list[int] = np.flatnonzero(going).tolist()
        return named

    def may_be_shown(self, id_: int) -> bool:
        return self._suspect(id_).text == self._subject.text_of(id_)

    def _suspect(self, id_: int) -> Suspect:
        uses, holders = int(self._uses[id_]), int(self._holders[id_])
        if kind := self._private.get(id_):
            return Suspect(id_, placeholder(kind), uses, holders, "private")
        text = self._quoter.token(self._subject.text_of(id_), uses)
        text = self._origin.withheld(id_, uses) or text
        return Suspect(id_, text, uses, holders, "long" if id_ in self._long else "few documents")

    @functools.cached_property
    def _merges(self) -> tuple[Numbers, Numbers]:
        model = self._subject.tok.spec.model
        if not isinstance(model, models.BPE):
            return np.empty((0, 2), np.int64), np.empty(0, np.int64)
        pairs = np.fromiter(chain.from_iterable(model.merges), np.int64).reshape(-1, 2)
        return pairs, np.array(product_ids(model), np.int64)

    def _longer(self, chosen: Mask, least: int) -> list[int]:
        ids = np.flatnonzero(chosen & (self._sizes >= least)).tolist()
        return [i for i in ids if len(self._subject.text_of(i).strip()) >= least]

    def _repeated_in_few(self, documents: int) -> set[int]:
        if documents < HOLDERS:
            return set()
        uses, few = self._uses, self._ordinary & ~self.spread
        found = set(self._longer(few & (uses >= _VERY_OFTEN), _TELLING))
        if documents >= ENOUGH_DOCUMENTS:
            # Any book repeats its own names. That matters only if it is what made them tokens.
            bought = self._learned & self._origin.learned_here & (uses >= _OFTEN)
            floods = uses >= max(_VERY_OFTEN, _FLOOD * uses.sum())
            found.update(self._longer(few & (bought | floods), _SHORT))
        return found

    def _should_be_common(self) -> Mask:
        """Training gives ids by frequency, so a token should occur as often as later ones do."""
        runs = np.array_split(self._uses, max(len(self._uses) // _NEIGHBOURS, 1))
        usual = np.maximum.accumulate([np.median(run) for run in reversed(runs)])[::-1]
        return np.repeat(usual >= _OFTEN, list(map(len, runs)))

    def _in_private_values(self) -> dict[int, str]:
        """By id, the kind of the values that account for nearly all its uses."""
        subject = self._subject
        # Otherwise a token such as "gmail" was learned from other text, and gives nothing away.
        learned_them = self._origin.seen != "corpus" and self._origin.learned_private
        values = [(*key, n) for key, n in self._quoter.values.items() if n >= _REPEATED_VALUE]
        texts = [lead + value for _, value, _ in values for lead in ("", "a ")]
        batch = subject.tok.encode_batch(texts, add_special_tokens=False, threads=1)
        inside: Counter[int] = Counter()
        kinds = {}
        for row, (kind, value, times) in enumerate(values):
            least = _SHORT + 2 if learned_them else max(len(value) // 2, _TELLING)
            ids = np.array([*{*batch[2 * row].tolist(), *batch[2 * row + 1].tolist()}], np.int64)
            for id_ in ids[self._ordinary[ids] & (self._sizes[ids] >= least)].tolist():
                inside[id_] += times
                kinds[id_] = kind
        found = {i: kinds[i] for i, n in inside.items() if n >= _MOSTLY * self._uses[i] > 0}
        # A superword runs on past a value's ends, so the value alone does not encode to it.
        parts = {
            part: (kind, times)
            for kind, value, times in (sorted(values, key=itemgetter(2)) if learned_them else ())
            for part in _stretches(value)
        }
        for id_ in self._longer(self._ordinary & self._learned, _TELLING) if parts else ():
            for kind, times in filter(None, map(parts.get, _stretches(subject.text_of(id_)))):
                if times >= _MOSTLY * self._uses[id_]:
                    found[id_] = kind
        return found


def _stretches(text: str) -> list[str]:
    return [text[start : start + _TELLING] for start in range(len(text) - _TELLING + 1)]
