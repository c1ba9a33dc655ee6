"""Trains one candidate on the sample, and measures it on the held-out text."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tokenloom.audit import bigrams
from tokenloom.audit.tuning.sampling import Excerpt, joined
from tokenloom.audit.tuning.space import Setting
from tokenloom.errors import InputError
from tokenloom.pipeline import Corpus, Executor
from tokenloom.pipeline.documents import BY_SOURCE, utf8_size
from tokenloom.profiles.scripts import main_script
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.engine import Batch
from tokenloom.training.options import TrainingOptions
from tokenloom.training.trainer import train_sizes

# The tags and the script of text that is in no language, such as code.
_NO_LANGUAGE = {"", "zxx", "und", "Common"}
# Less of a language than this says more of its documents than of the tokenizer.
_LEAST_LANGUAGE_BYTES = 2000
_MOST_TRANSLATED_BYTES = 50_000_000


@dataclass(frozen=True)
class Trial:
    setting: Setting
    options: TrainingOptions
    tokenizer: Tokenizer
    # For each held-out document.
    bits: NDArray[np.float64]
    tokens: int
    # Tokens for the same text or, without translations, for a byte.
    costs: dict[str, float]


class Bench:
    """What all the candidates have in common."""

    def __init__(
        self,
        corpus: Corpus,
        train: Sequence[Excerpt],
        test: Sequence[Excerpt],
        translations: Corpus | None,
        undrawn: set[str],
        executor: Executor,
        scratch: Path,
    ) -> None:
        train, test = joined(train), joined(test)
        self._train, self._executor, self._scratch = train, executor, scratch
        self._shown = corpus.quoter().label
        # Labels that have a weight, but no text to train on.
        self.undrawn = [self._shown(name) for name in sorted(undrawn)]
        self._seen, self._unseen = ([each.text for each in side] for side in (train, test))
        self.train_bytes = sum(map(utf8_size, self._seen))
        self.sizes = np.array(list(map(utf8_size, self._unseen)))
        # Scripts stand in for languages only where no document has one.
        by_scripts = not any(each.language for each in test)
        names = [main_script(each.text) if by_scripts else each.language for each in test]
        self._languages = np.array(names, dtype=object)
        self._amounts = {
            name: size
            for name, size in _sums(self._languages, self.sizes).items()
            if size >= _LEAST_LANGUAGE_BYTES and name not in _NO_LANGUAGE
        }
        self._translated: list[str] | None = None
        if translations is not None:
            self._translated, names = _translations(translations, {e.language for e in train})
            self._languages, self._amounts = np.array(names, dtype=object), dict.fromkeys(names, 1)

    def measure(
        self, setting: Setting, options: TrainingOptions, tick: Callable[[], None]
    ) -> Trial:
        """`tick` is called often, and may raise to end the work."""
        corpus, on_sample = self._as_corpus(options)
        (tok,), _ = train_sizes(
            corpus, on_sample, [setting.vocab_size], self._executor, lambda *_: tick(), None
        )

        def encoded(texts: list[str]) -> Batch:
            tick()
            return tok.encode_batch(texts, add_special_tokens=False, threads=self._executor.threads)

        seen, unseen = encoded(self._seen), encoded(self._unseen)
        compared = unseen if self._translated is None else encoded(self._translated)
        tokens = _sums(self._languages, np.diff(compared.bounds))
        costs = {self._shown(name): tokens[name] / n for name, n in sorted(self._amounts.items())}
        tick()
        bits = bigrams.held_out_bits(seen, unseen, tok.vocab_size)
        return Trial(setting, options, tok, bits, len(unseen.ids), costs)

    def _as_corpus(self, options: TrainingOptions) -> tuple[Corpus, TrainingOptions]:
        """A mix needs labels, which only records in a file can have."""
        if options.label is None:
            return Corpus.from_texts(self._seen), options
        field = "label" if options.label in (BY_SOURCE, "text") else options.label
        if not (file := self._scratch / "sample.jsonl").exists():
            with file.open("w", encoding="utf-8") as lines:
                for each in self._train:
                    print(
                        json.dumps({"text": each.text, field: self._shown(each.label)}), file=lines
                    )
        # The tokenizer records these names, so a source goes by its public one.
        weights = options.weights and {self._shown(k): n for k, n in options.weights.items()}
        weights = weights and {k: n for k, n in weights.items() if k not in self.undrawn}
        return Corpus(file, text_field="text"), replace(options, by=field, weights=weights)


def _sums(names: NDArray[np.object_], amounts: NDArray[np.int64]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for name, amount in zip(names, amounts.tolist(), strict=True):
        sums[name] += amount
    return sums


def _translations(corpus: Corpus, wanted: set[str]) -> tuple[list[str], list[str]]:
    """The texts and their languages. Only the `wanted` ones, unless the corpus names none."""
    texts, names, size, takes_all = [], [], 0, not any(wanted)
    for batch in corpus.batches():
        for text, language in zip(batch.whole().texts, batch.origins.langs, strict=True):
            name = (language or "").strip()
            if text and name not in _NO_LANGUAGE and (takes_all or name in wanted):
                texts.append(text)
                names.append(name)
                size += utf8_size(text)
        if size > _MOST_TRANSLATED_BYTES:
            raise InputError(
                f"translations (--translations) holds over {_MOST_TRANSLATED_BYTES // 10**6} MB. "
                "Give a part of it; a few pages in each language are enough."
            )
    if len(counts := Counter(names).most_common()) < 2:
        raise InputError(
            "translations (--translations) has fewer than two of the corpus's languages. Name "
            "each record's in the field lang, as the corpus spells it."
        )
    if counts[0][1] != counts[-1][1]:
        (most, many), (fewest, few) = counts[0], counts[-1]
        raise InputError(
            f"translations (--translations) has {many} documents in {most!r:.40} but {few} in "
            f"{fewest!r:.40}. Give the same documents in every language."
        )
    return texts, names
