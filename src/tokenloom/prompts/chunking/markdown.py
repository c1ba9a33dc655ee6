"""Finds a Markdown text's headings and fenced code."""

import re
from typing import NamedTuple

# Starting with a line feed makes the search many times as fast as ^ would.
_MARK = re.compile(
    r"\n(?=[ \t#`~=-])(?:[ \t]*+(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+)(?P<info>[^\n]*)"
    r"| {0,3}(?:(?P<hashes>#{1,6})[ \t][^\n]*|(?P<rule>={2,}+|-{2,}+)[ \t]*+(?![^\n])))"
)


class Heading(NamedTuple):
    level: int
    end: int


class Outline(NamedTuple):
    # By where they start, in order.
    headings: dict[int, Heading]
    # The start and the end of each fenced block in turn.
    fence_edges: list[int]


def outline(text: str) -> Outline:
    headings: dict[int, Heading] = {}
    fence_edges: list[int] = []
    fence = ""
    taken = 0
    # With a line feed in front, a match starts where its line does in `text`, and ends where
    # the next line does.
    for mark in _MARK.finditer("\n" + text):
        start, end = mark.start(), min(mark.end(), len(text))
        if fence:
            if (mark["fence"] or "").startswith(fence) and not mark["info"].strip():
                fence = ""
                fence_edges.append(end)
        elif mark["fence"]:
            fence = mark["fence"]
            fence_edges.append(start)
        elif mark["hashes"]:
            headings[start] = Heading(len(mark["hashes"]), end)
        elif start > taken:
            title = text.rfind("\n", 0, start - 1) + 1
            stands_alone = title == taken or _follows_blank_line(text, title)
            if stands_alone and text[title:start].strip():
                headings[title] = Heading(1 if mark["rule"][0] == "=" else 2, end)
        taken = end
    return Outline(headings, fence_edges)


def _follows_blank_line(text: str, start: int) -> bool:
    return text[text.rfind("\n", 0, start - 1) + 1 : start].isspace()
