"""A Markdown text's headings and fenced code, as a CommonMark parser finds them.

The parser is slow, and takes a hundred bytes for each line. So it is given only the stretches that
need it: a heading or a fence at the very start of its line is one, whatever list or quote precedes.
"""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING, NamedTuple

from tokenloom.chunking.patterns import with_plain_line_ends

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

# Starting with a line feed makes a search many times as fast as ^ would.
_OUTLINE_MARK = re.compile(r"\n {0,3}(?:#{1,6}(?!\S)|(?:=++|-++)[ \t]*+(?![^\n]))")
# A line that may make a heading or a fence, or start HTML, which hides them.
_MARK = re.compile(
    r"\n(?:(?P<hashes>#{1,6})(?![^ \t\n])|(?P<fence>`{3,}+(?![^\n`]*+`)|~{3,}+)"
    r"| {0,3}+(?:#{1,6}(?![^ \t\n])|(?P<rule>=++|-++)[ \t]*+(?![^\n])|<[A-Za-z/!?])"
    r"|[-+*>0-9.) \t]*+(?:```|~~~))"
)
# To the parser, white space that ends the text is no line.
_REST_OF_LINE = re.compile(r"[^\n]*+\n?(?:[ \t]++\Z)?")
# Here every block has ended, except for a fence or HTML that is in no other block.
_RESTART = re.compile(r"\n[ \t\r]*+\n(?=\S)")
_LAST_RESTART = re.compile(rf"(?s:.*){_RESTART.pattern}")
# About how many characters are copied at a time.
_WINDOW = 1 << 18
# CommonMark has no front matter, and would take its last lines for an underlined heading.
_FRONT_MATTER = re.compile(
    r"(?:---[ \t]*\n(?=(?:#[^\n]*+\n)*+[^\n]*:).*?\n(?:---|\.\.\.)"
    r"|\+\+\+[ \t]*\n.*?\n\+\+\+)[ \t]*(?:\n|\Z)",
    re.DOTALL,
)
# A quote takes one level, and a list two.
_MOST_LEVELS = 32


class Heading(NamedTuple):
    level: int
    end: int


class Outline(NamedTuple):
    # By where they start, in order. One inside a list or a quote starts no section.
    headings: dict[int, Heading]
    # The start and the end of each fenced block in turn. Front matter counts as one.
    fence_edges: list[int]


class _Opening(NamedTuple):
    """The first line of a block that a window leaves open, if any. It alone says what ends it."""

    line: str
    position: int


def outline(text: str) -> Outline:
    found = Outline({}, [])
    start = int(text.startswith("\ufeff"))
    if text.startswith(("---", "+++"), start):
        for stop in (_restart_after(text, _WINDOW), len(text)):
            if front_matter := _FRONT_MATTER.match(with_plain_line_ends(text[:stop]), start):
                start = front_matter.end()
                found.fence_edges.extend((0, start))
                break
    # A byte-order mark belongs to the first line.
    carried = _Opening("", start if found.fence_edges else 0)
    while start < len(text):
        stop = _restart_after(text, start + max(_WINDOW, len(carried.line)))
        carried = _Window(text, start, stop, carried, found).read()
        start = stop
    return found


def _restart_after(text: str, position: int) -> int:
    restart = _RESTART.search(text, position)
    return restart.end() if restart else len(text)


class _Window:
    """Adds a stretch of a text to its outline."""

    def __init__(self, text: str, start: int, stop: int, carried: _Opening, found: Outline) -> None:
        self._text = f"\n{carried.line}{with_plain_line_ends(text[start:stop])}"
        self._offset = stop - len(self._text)
        self._first = carried.position
        self._is_last = stop == len(text)
        self._found = found

    def read(self) -> _Opening:
        start = self._read_closed_blocks()
        return _Opening(self._text[start : self._line_end(start)], self._position(start))

    def _read_closed_blocks(self) -> int:
        """Returns the stretch's end, or the start of a block that is still open there."""
        text, done = self._text, 1
        if self._is_last and not ("```" in text or "~~~" in text or _OUTLINE_MARK.search(text)):
            return len(text)
        while mark := _MARK.search(text, done - 1):
            start = mark.start() + 1
            if hashes := mark["hashes"]:
                done = self._add(len(hashes), start, self._line_end(start))
            elif fence := mark["fence"]:
                closing = _closing(fence[0], len(fence)).search(text, start)
                if not (closing or self._is_last):
                    return start
                done = self._add(0, start, self._line_end(closing.end()) if closing else len(text))
            else:
                restart = _LAST_RESTART.match(text, done - 1, start + 1)
                done = restart.end() if restart else done
                # Most underlined headings are one line, which a letter shows to be a paragraph.
                if mark["rule"] and text[done].isalpha() and text.find("\n", done) == start - 1:
                    done = self._add(1 + ("-" in mark["rule"]), done, self._line_end(start))
                    continue
                stop = _restart_after(text, start)
                while (done := self._parse(done, stop)) < stop:
                    if stop == len(text):
                        return done
                    stop = _restart_after(text, 2 * stop - done)
        return len(text)

    def _parse(self, start: int, stop: int) -> int:
        """Returns `stop`, or the start of a block that is still open there."""
        from markdown_it.rules_block import StateBlock

        state = StateBlock(self._text[start:stop], _parser(), {}, _OutlineTokens())
        state.md.block.tokenize(state, 0, state.lineMax)
        goes_on = stop < len(self._text) or not self._is_last
        for token in state.tokens:
            first, end = (start + state.bMarks[line] for line in token.map or ())
            if goes_on and end == stop and not token.level:
                return first
            if token.type != "html_block":
                self._add(0 if token.type == "fence" else int(token.tag[1:]), first, end)
        return stop

    def _add(self, level: int, start: int, end: int) -> int:
        """A heading, or with level 0 a fence. Returns `end`."""
        if level:
            self._found.headings[self._position(start)] = Heading(level, self._offset + end)
        else:
            self._found.fence_edges.extend((self._position(start), self._offset + end))
        return end

    def _position(self, start: int) -> int:
        return self._first if start == 1 else self._offset + start

    def _line_end(self, position: int) -> int:
        rest = _REST_OF_LINE.match(self._text, position)
        return rest.end() if rest else position


@functools.lru_cache(maxsize=16)
def _closing(character: str, length: int) -> re.Pattern[str]:
    return re.compile(rf"\n {{0,3}}+{character}{{{length},}}+[ \t]*+(?![^\n])")


class _OutlineTokens(list["Token"]):
    """Keeps no other tokens, which would take hundreds of bytes for each line."""

    def append(self, token: Token) -> None:
        if token.type == "fence" or (
            token.type in ("heading_open", "html_block") and not token.level
        ):
            super().append(token)


@functools.cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import blockquote, paragraph

    def too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        # At its own limit, the parser would pass over all the rest of the text.
        return state.level >= _MOST_LEVELS and paragraph(state, start, end, silent)

    def marked_quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        # The parser looks ahead through unmarked lines for each quote, in quadratic time.
        # A paragraph runs on into such lines without that.
        stop = start + 1
        while not silent and stop < end and _is_quoted(state, start) and _is_quoted(state, stop):
            stop += 1
        return blockquote(state, start, stop, silent)

    parser = MarkdownIt("commonmark", {"maxNesting": 2 * _MOST_LEVELS})
    rules = parser.block.ruler
    rules.before("blockquote", "too_deep", too_deep)
    rules.at("blockquote", marked_quote, {"alt": ["paragraph", "blockquote", "list"]})
    # Link definitions are paragraphs to us, and an unclosed title takes quadratic time.
    rules.disable("reference")
    # The rules are compiled on first use, which is not safe in two threads at once.
    rules.getRules("")
    return parser


def _is_quoted(state: StateBlock, line: int) -> bool:
    marked = state.src.startswith(">", state.bMarks[line] + state.tShift[line])
    return marked and state.sCount[line] >= state.blkIndent
