"""The rules of Gopher (Rae et al. 2021), under datatrove's names and in its order.

They were made for English. Where a limit depends on how long a language's words are, other
languages have a wider one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tokenloom.pipeline.quality.measures import Column, Mask, Measures


class Rule(NamedTuple):
    figure: Callable[[Measures], Column]
    # Whether a figure is beyond a limit.
    beyond: np.ufunc
    english_limit: float
    other_limit: float

    def broken(self, measures: Measures, english: Mask) -> Mask:
        limits = np.where(english, self.english_limit, self.other_limit)
        return np.asarray(self.beyond(self.figure(measures), limits))


def _share(part: Column, whole: Column) -> Column:
    return part / np.maximum(whole, 1)


def _least(figure: Callable[[Measures], Column], limit: float, other: float) -> Rule:
    return Rule(figure, np.less, limit, other)


def _most(figure: Callable[[Measures], Column], limit: float, other: float | None = None) -> Rule:
    return Rule(figure, np.greater, limit, other or limit)


def _runs(size: int, limit: float) -> Rule:
    # Five words say less where each is a syllable, and so repeat more.
    return _most(
        lambda m: _share((m.commonest if size < 5 else m.repeated)[size], m.characters),
        limit,
        2 * limit,
    )


REPETITION = {
    "empty": _least(lambda m: m.characters, 1, 1),
    "dup_para_frac": _most(lambda m: _share(m.repeated_paragraphs, m.paragraphs), 0.3),
    "dup_para_char_frac": _most(lambda m: _share(m.in_repeated_paragraphs, m.characters), 0.2),
    "dup_line_frac": _most(lambda m: _share(m.repeated_lines, m.filled_lines), 0.3),
    "dup_line_char_frac": _most(lambda m: _share(m.in_repeated_lines, m.characters), 0.2),
    "top_2_gram": _runs(2, 0.2),
    "top_3_gram": _runs(3, 0.18),
    "top_4_gram": _runs(4, 0.16),
    "duplicated_5_n_grams": _runs(5, 0.15),
    "duplicated_6_n_grams": _runs(6, 0.14),
    "duplicated_7_n_grams": _runs(7, 0.13),
    "duplicated_8_n_grams": _runs(8, 0.12),
    "duplicated_9_n_grams": _runs(9, 0.11),
    "duplicated_10_n_grams": _runs(10, 0.1),
}
QUALITY = {
    "gopher_short_doc": _least(lambda m: m.words, 50, 25),
    "gopher_long_doc": _most(lambda m: m.words, 100_000, 200_000),
    "gopher_below_avg_threshold": _least(lambda m: _share(m.word_characters, m.words), 3, 1.5),
    "gopher_above_avg_threshold": _most(lambda m: _share(m.word_characters, m.words), 10, 25),
    "gopher_too_many_hashes": _most(lambda m: _share(m.hashes, m.tokens), 0.1),
    "gopher_too_many_ellipsis": _most(lambda m: _share(m.ellipses, m.tokens), 0.1),
    "gopher_too_many_bullets": _most(lambda m: _share(m.bullet_lines, m.lines), 0.9),
    "gopher_too_many_end_ellipsis": _most(lambda m: _share(m.ellipsis_lines, m.lines), 0.3),
    "gopher_below_alpha_threshold": _least(lambda m: _share(m.lettered, m.tokens), 0.8, 0.6),
    "gopher_enough_stop_words": _least(lambda m: m.stop_words, 2, 0),
}
