"""The step that drops junk, by the published rules of Gopher and C4."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tokenloom import _kernel
from tokenloom.arguments import one_or_many
from tokenloom.errors import InputError
from tokenloom.pipeline.documents import Batch, judged_by_start
from tokenloom.pipeline.log import Log
from tokenloom.pipeline.step import Step, option


@dataclass(frozen=True)
class Quality(Step):
    """It imports its rules late, since they bring NumPy."""

    order = 40

    quality: bool = option(False, None, "Drop junk, by the rules of Gopher and C4.")
    quality_rules: Sequence[str] = option(
        (),
        "NAME",
        "In place of the usual rules: gopher_repetition, gopher_quality, c4, or one rule. "
        "Repeat for more.",
    )

    def __post_init__(self) -> None:
        if self.quality not in (None, False, True):
            raise InputError(
                f"quality (--quality) is {self.quality!r:.80}. Give True or False, and name "
                "rules with quality_rules (--quality-rules)."
            )
        names = one_or_many(self.quality_rules or ())
        chosen = sorted({part.strip() for name in names for part in str(name).split(",")})
        self.set_options(quality=bool(self.quality) and not chosen, quality_rules=tuple(chosen))
        if chosen:
            self._rules()

    def recorded(self) -> dict[str, Any]:
        return (
            {"quality_rules": [*self.quality_rules]} if self.quality_rules else super().recorded()
        )

    def apply(self, batch: Batch, log: Log) -> Batch:
        from tokenloom.pipeline.quality import apply_rules

        if self._removes_lines() and (batch.chats or batch.mixed):
            raise InputError(
                "The rule c4_lines, which is part of c4, cannot remove lines from a chat or a "
                "mixed record. Name the other rules in quality_rules (--quality-rules)."
            )
        return apply_rules(self._rules(), batch, log)

    def apply_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Batch:
        if self._removes_lines():
            return super().apply_long(batch, chunks, log)
        most = _kernel.MEASURED_CHARACTERS
        return judged_by_start(batch, chunks, most, lambda start: self.apply(start, log))

    def _removes_lines(self) -> bool:
        from tokenloom.pipeline.quality.c4 import LINE_RULE

        return LINE_RULE in self._rules()

    def _rules(self) -> set[str]:
        from tokenloom.pipeline.quality import RULE_SETS, RULES, USUAL_RULES

        for name in (name for name in self.quality_rules if name not in (*RULE_SETS, *RULES)):
            raise InputError(
                f"quality_rules (--quality-rules) names {name!r:.80}. The sets of rules are "
                f"{', '.join(RULE_SETS)}, and the rules in them are {', '.join(RULES)}."
            )
        names = self.quality_rules or USUAL_RULES
        return {rule for name in names for rule in RULE_SETS.get(name, (name,))}
