"""The published rules of quality: `measures` counts, and `gopher` and `c4` judge."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tokenloom.pipeline.code import code_rows
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.language_tags import languages_of
from tokenloom.pipeline.log import Log
from tokenloom.pipeline.quality import c4, gopher
from tokenloom.pipeline.quality.measures import measure, seems_english

RULE_SETS = {
    "gopher_repetition": (*gopher.REPETITION,),
    "gopher_quality": (*gopher.QUALITY,),
    "c4": (*c4.PAGE_RULES, c4.LINE_RULE),
}
RULES = tuple(rule for rules in RULE_SETS.values() for rule in rules)
# The rest of C4 takes every heading and list, and a line that ends in a curly quote, for junk.
USUAL_RULES = (*gopher.REPETITION, *gopher.QUALITY, "lorem_ipsum", "curly_bracket")


def apply_rules(rules: Collection[str], batch: Batch, log: Log) -> Batch:
    """A document is dropped for the first rule that it breaks, unless it is code."""
    measures = measure(batch.texts)
    english = seems_english(measures)
    for row, lang in enumerate(batch.origins.langs):
        if lang and (languages := languages_of(lang)):
            english[row] = "en" in languages
    faults: dict[int, str] = {}
    for name, rule in (gopher.REPETITION | gopher.QUALITY).items():
        for row in np.flatnonzero(rule.broken(measures, english)).tolist() if name in rules else ():
            faults.setdefault(row, name)
    shortened: dict[int, str] = {}
    for row, (text, is_english) in enumerate(zip(batch.texts, english.tolist(), strict=True)):
        if row in faults:
            continue
        if fault := c4.fault_of(text, rules, english=is_english):
            faults[row] = fault
        elif is_english and c4.LINE_RULE in rules:
            shortened[row] = c4.kept_lines(text)
            faults |= {} if shortened[row] else {row: c4.LINE_RULE}
    rows = sorted({*faults, *shortened})
    rows = [row for row, code in zip(rows, code_rows(batch.select(rows)), strict=True) if not code]
    if changed := {row: shortened[row] for row in rows if row not in faults}:
        log.removed_lines += sum(_lines(batch.texts[row]) - _lines(changed[row]) for row in changed)
        batch = replace(batch, texts=[changed.get(*each) for each in enumerate(batch.texts)])
    return log.drop(batch, {row: faults[row] for row in rows if row in faults})


def _lines(text: str) -> int:
    return sum(1 for line in text.splitlines() if line.strip())
