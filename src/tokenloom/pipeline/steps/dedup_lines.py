"""The step that removes boilerplate: lines that many documents share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_64_intdigest

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.pipeline.code import code_rows
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.log import Log
from tokenloom.pipeline.step import Step, option

if TYPE_CHECKING:
    from tokenloom.pipeline.repeated_lines import RepeatedLines

_DOCUMENTS = 7
# In UTF-8. Alone amid a document's own text, a shorter line is a heading or a reply, not a menu.
_TELLING_BYTES = 40
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
# Of a line without its margins. Pages that quote code often lose its fences and indentation.
_CODE = re.compile(
    r"""
      [^\w]*$ | [\d\W]*$
    | .*(?: [;{}(\[\\] | \): )$
    | (?: \#\s*(?:include|define|if|ifn?def|elif|endif|else|pragma)\b | \#! | //|/\*
        | >>>|\$\ | @\w+$ | </?\w.*>$ | "\S*"$ | ".*",$ )
    | (?: import|from|package|using|use|def|class|return|raise|throw|yield|except|catch|elif
        | require(?:_\w+)?|pip3?|npm|git|sudo|cd|export ) \ [^.]*(?:\.\S[^.]*)*$
    | (?: else|try|except|finally|default|public|private|protected|pass|break|continue|return
        | begin|end|do|done|then|fi|esac ) :?$
    | [\w.\[\]]+ (?: \ ?[-+*/|:]?=\ ?\S | \(.*\),?$ )
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class DeduplicateLines(Step):
    order = 17

    dedup_lines: bool = option(False, None, "Remove lines that many documents share, but no code.")
    line_documents: int = option(_DOCUMENTS, "N", f"How many that takes. Default: {_DOCUMENTS}.")

    def __post_init__(self) -> None:
        value: Any = self.dedup_lines
        if value not in (None, True, False):
            raise InputError(
                f"dedup_lines is {value!r:.80}. Give True, and any number as line_documents."
            )
        least = whole_number("line_documents", self.line_documents, 2, 1 << 30)
        if least != _DOCUMENTS and not value:
            raise InputError("line_documents (--line-documents) needs dedup_lines (--dedup-lines).")
        self.set_options(dedup_lines=bool(value), line_documents=least)

    def knowing(self, lines: RepeatedLines) -> DeduplicateLines:
        return _Surveyed(self.dedup_lines, self.line_documents, lines)

    def apply(self, batch: Batch, log: Log) -> Batch:
        if batch.chats or batch.mixed:
            raise InputError(
                "dedup_lines (--dedup-lines) takes plain text, and would cut into chats or mixed "
                "records. Leave it out."
            )
        repeats = self._repeated(batch).within(batch.texts)
        texts, emptied = list(batch.texts), {}
        for row, is_code in zip(repeats, code_rows(batch.select([*repeats])), strict=True):
            if not is_code:
                texts[row], removed = _without(texts[row], repeats[row])
                log.removed_lines += removed
                if not texts[row].strip():
                    emptied[row] = "repeated_lines"
        return log.drop(replace(batch, texts=texts), emptied)

    def apply_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Batch:
        """It is no page, and stays as it is."""
        return batch

    def _repeated(self, batch: Batch) -> RepeatedLines:
        """A sample is not worth a survey of the corpus, so each of its batches stands for that."""
        from tokenloom.pipeline.repeated_lines import RepeatedLines

        return RepeatedLines.among(batch.texts, self.line_documents)


@dataclass(frozen=True)
class _Surveyed(DeduplicateLines):
    lines: Any = None

    @property
    def learned(self) -> str:
        return str(self.lines.digest)

    def _repeated(self, batch: Batch) -> RepeatedLines:
        lines: RepeatedLines = self.lines
        return lines


def _without(text: str, repeated: set[int]) -> tuple[str, int]:
    """What is left of the text, and how many lines went."""
    lines = text.split("\n")
    filled = [number for number, line in enumerate(lines) if line.strip()]
    shared, fence = set[int](), ""
    for number in filled:
        line = lines[number]
        if mark := _FENCE.match(line):
            fence = ("" if mark[1].startswith(fence) else fence) if fence else mark[1]
        elif not fence and xxh3_64_intdigest(line.encode().strip()) in repeated:
            shared |= set() if _CODE.match(line.strip()) else {number}
    going = set[int]()
    for is_shared, numbers in groupby(filled, shared.__contains__):
        first, *others = run = list(numbers)
        at_edge = first in (filled[0], filled[-1])
        if is_shared and (
            others or at_edge or len(lines[first].strip().encode()) >= _TELLING_BYTES
        ):
            going.update(run)
    kept: list[str] = []
    after_gap = False
    for number, line in enumerate(lines):
        if number in going:
            after_gap = True
        # Blank lines around what went do not add up.
        elif line.strip() or not after_gap or (kept and kept[-1].strip()):
            kept.append(line)
            after_gap = after_gap and not line.strip()
    while after_gap and kept and not kept[-1].strip():
        kept.pop()
    return "\n".join(kept), len(going)
