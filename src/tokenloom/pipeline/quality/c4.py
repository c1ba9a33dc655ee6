"""The rules of C4 (Raffel et al. 2020, section 2.2), under datatrove's names.

C4 keeps the lines that read as English sentences, and judges a page by those alone.
"""

import re
from collections.abc import Collection, Iterator

from tokenloom.pipeline.quality.measures import ABBREVIATIONS

PAGE_RULES = ("lorem_ipsum", "curly_bracket", "too_few_sentences")
# It removes lines, and no page.
LINE_RULE = "c4_lines"
_LEAST_SENTENCES = 5
_LEAST_WORDS = 3
_LONGEST_WORD = 1000
_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)\]")
_POLICIES = (
    *("terms of use", "privacy policy", "cookie policy"),
    *("uses cookies", "use of cookies", "use cookies"),
)
_NO_ABBREVIATION = "".join(rf"(?<!\b{re.escape(word)}\.)" for word in ABBREVIATIONS)
# With the start of the next sentence.
_SENTENCE_END = re.compile(
    rf"(?:[!?]|\.(?<!\.\.)(?<!\b[A-Z]\.){_NO_ABBREVIATION})(?:[\"'”’)\]]*+\s\W{{0,9}}\w|[A-Z][a-z])"
)


def fault_of(text: str, rules: Collection[str], *, english: bool) -> str | None:
    """The first of the rules that a page breaks. Only that against filler is for any language."""
    filler = "lorem_ipsum" in rules and "lorem ipsum" in text.lower()
    bracket = english and "curly_bracket" in rules and "{" in text
    lacking = _LEAST_SENTENCES if english and "too_few_sentences" in rules else 0
    for line in _whole_lines(text) if filler or bracket or lacking else ():
        lower = line.lower()
        if filler and "lorem ipsum" in lower:
            return "lorem_ipsum"
        if bracket and "{" in line and "javascript" not in lower:
            return "curly_bracket"
        if lacking > 0 and not _is_notice(lower):
            lacking -= 1 + len(_SENTENCE_END.findall(line))
        if lacking <= 0 and not (filler or bracket):
            break
    return "too_few_sentences" if lacking > 0 else None


def kept_lines(text: str) -> str:
    return "\n".join(line for line in _whole_lines(text) if not _is_notice(line.lower())).strip()


def _whole_lines(text: str) -> Iterator[str]:
    """Those that end as a sentence does, without their marks of citation."""
    for line in map(str.strip, text.splitlines()):
        bare = _CITATION.sub("", line) if "[" in line else line
        if bare.endswith((".", "?", "!", '"', "'")) and not bare.endswith("..."):
            words = line.split(maxsplit=-1 if len(line) > _LONGEST_WORD else _LEAST_WORDS)
            if len(words) >= _LEAST_WORDS and max(map(len, words)) <= _LONGEST_WORD:
                yield bare


def _is_notice(lower: str) -> bool:
    return "javascript" in lower or any(phrase in lower for phrase in _POLICIES)
