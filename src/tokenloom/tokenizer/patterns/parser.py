"""Parses a pattern as Oniguruma does for tokenizers, refusing what we could not match exactly."""

import functools
import re

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.patterns import charsets
from tokenloom.tokenizer.patterns.charsets import CharSet
from tokenloom.tokenizer.patterns.tree import (
    Atomic,
    Backreference,
    Capture,
    Chars,
    Choice,
    Look,
    Node,
    Repeat,
    Series,
    can_be_empty,
    walk,
)
from tokenloom.unicode import CODE_POINTS, case_groups, class_edges, expanding_folds, property_edges

# Keeps every recursion over a pattern's tree far from Python's limit.
MAX_DEPTH = 32

PROPERTY = r"\\([pP])\{(\^?)([^}]*)\}"
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "v": "\v", "a": "\a", "e": "\x1b"}
_SHORTHANDS = {"s": "space", "d": "digit", "h": "xdigit", "w": "word"}
_POSIX = "alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit"

Flags = frozenset[str]

_MAX_COUNT = 100_000  # Oniguruma's own limit.
_ANY = Chars(charsets.ANYTHING)
_NEWLINE = Chars(charsets.of("\n"))
_NOT_NEWLINE = Chars(charsets.complement(_NEWLINE.members))
_TEXT_START = Look(_ANY, behind=True, negated=True)
_TEXT_END = Look(_ANY, negated=True)
_MORE_TEXT = Look(_ANY)
_FIXED_ATOMS: dict[str, Node] = {
    "^": Choice((_TEXT_START, Series((Look(_NEWLINE, behind=True), _MORE_TEXT)))),
    "$": Look(_NOT_NEWLINE, negated=True),
    r"\A": _TEXT_START,
    r"\z": _TEXT_END,
    r"\Z": Look(Series((Repeat(_NEWLINE, 0, 1), _TEXT_END))),
    r"\N": _NOT_NEWLINE,
    r"\O": _ANY,
    r"\R": Atomic(
        Choice(
            (
                Series((Chars(charsets.of("\r")), _NEWLINE)),
                Chars(charsets.of("\n\v\f\r\x85\u2028\u2029")),
            )
        )
    ),
}


def quoted(source: str) -> str:
    return repr(source if len(source) <= 300 else source[:300] + "...")


class Cursor:
    def __init__(self, source: str) -> None:
        self.source = source
        self.position = 0

    def at_end(self) -> bool:
        return self.position == len(self.source)

    def sees(self, *texts: str) -> bool:
        return self.source.startswith(texts, self.position)

    def skip(self, text: str) -> bool:
        if found := self.sees(text):
            self.position += len(text)
        return found

    def take(self, expression: str) -> re.Match[str] | None:
        if found := re.compile(expression).match(self.source, self.position):
            self.position = found.end()
        return found

    def next_char(self, expected: str) -> str:
        if self.at_end():
            raise self.malformed(f"expected {expected}")
        self.position += 1
        return self.source[self.position - 1]

    def since(self, start: int) -> str:
        return self.source[start : self.position]

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.unsupported(f"nesting more than {MAX_DEPTH} deep")

    def malformed(self, fault: str) -> InputError:
        return InputError(
            f"the pattern {quoted(self.source)} is malformed at character {self.position}: {fault}"
        )

    def unsupported(self, feature: str) -> UnsupportedError:
        return UnsupportedError(
            f"the pattern {quoted(self.source)} uses {feature} (at character {self.position}), "
            "which tokenloom cannot reproduce exactly; rewrite the pattern without it"
        )


def read_class_escape(cursor: Cursor, *, bracketed: bool) -> CharSet | None:
    r"""The set for an escape such as \s or \p{L}, if the cursor is at one."""
    if found := cursor.take(r"\\([sdhwSDHW])"):
        name, negated = _SHORTHANDS[found[1].lower()], found[1].isupper()
    elif found := cursor.take(PROPERTY):
        name, negated = found[3], (found[1] == "P") != bool(found[2])
    elif cursor.sees(r"\p{", r"\P{"):
        raise cursor.malformed("expected } after the property's name")
    else:
        return None
    chars = property_edges(name)
    if chars is None:
        raise cursor.unsupported(f"the unknown property {found[0]}")
    # Outside brackets Oniguruma consults a Latin-1 table, which counts ² and ½ as word characters.
    if not bracketed and chars == class_edges("word"):
        chars = class_edges("unbracketed_word")
    return charsets.complement(chars) if negated else chars


def read_char(cursor: Cursor) -> str:
    """A literal character, escaped or not."""
    if not cursor.skip("\\"):
        return cursor.next_char("a character")
    if found := cursor.take(r"x\{([0-9a-fA-F]{1,8})\}|u([0-9a-fA-F]{4})"):
        value = int(found[1] or found[2], 16)
        if value >= CODE_POINTS or 0xD800 <= value < 0xE000:
            raise cursor.unsupported(f"\\{found[0]}, a number that is no character")
        return chr(value)
    if found := cursor.take(r"x([0-9a-fA-F]{1,2})|(0[0-7]{0,2})"):
        value = int(found[1], 16) if found[1] else int(found[2], 8)
        if value >= 0x80:
            raise cursor.unsupported(f"the raw byte \\{found[0]} in place of \\x{{{value:x}}}")
        return chr(value)
    char = cursor.next_char("a character after the backslash")
    if char in _CONTROLS:
        return _CONTROLS[char]
    if char.isascii() and char.isalnum():
        raise cursor.unsupported(f"the escape \\{char}")
    return char


def read_bracketed(cursor: Cursor, *, caseless: bool = False, depth: int = 0) -> CharSet:
    """The class whose opening bracket the cursor has just passed."""
    cursor.check_depth(depth)
    negated = cursor.skip("^")
    # A closing bracket in first place is a literal.
    operands = [[_read_range(cursor)] if cursor.sees("]") else []]
    while not cursor.skip("]"):
        if cursor.at_end():
            raise cursor.malformed("expected ]")
        if cursor.skip("&&"):
            operands.append([])
        else:
            operands[-1].append(_read_item(cursor, depth))
    if not all(operands):
        raise cursor.unsupported("&& with nothing on one side")
    chars = charsets.intersection(map(charsets.union, operands))
    if caseless:
        chars = charsets.in_any_case(chars)
        if not negated:
            _refuse_expanding(cursor, chars)
    return charsets.complement(chars) if negated else chars


def _read_item(cursor: Cursor, depth: int) -> CharSet:
    if found := cursor.take(rf"\[:(\^?)({_POSIX}):\]"):
        chars = class_edges(f"posix_{found[2]}")
        chars = charsets.complement(chars) if found[1] else chars
    elif found := cursor.take(r"\[:[^\]]*:\]"):
        raise cursor.unsupported(f"the unknown POSIX class {found[0]}")
    elif cursor.skip("["):
        chars = read_bracketed(cursor, depth=depth + 1)
        if _sees_range_dash(cursor):
            raise cursor.unsupported("a dash after a nested class")
    elif (escaped := read_class_escape(cursor, bracketed=True)) is not None:
        chars = escaped
    else:
        return _read_range(cursor)
    if _sees_range_dash(cursor):
        raise cursor.malformed("a range cannot start with a class")
    return chars


def _read_range(cursor: Cursor) -> CharSet:
    first = last = _read_bracketed_char(cursor)
    if _sees_range_dash(cursor):
        cursor.skip("-")
        if cursor.sees("["):
            raise cursor.unsupported("a range that ends with a class")
        if read_class_escape(cursor, bracketed=True) is not None:
            raise cursor.malformed("a range cannot end with a class")
        last = _read_bracketed_char(cursor)
        if last < first:
            raise cursor.malformed(f"the range from {first!r} to {last!r} runs backwards")
    return (ord(first), ord(last) + 1)


def _read_bracketed_char(cursor: Cursor) -> str:
    return "\b" if cursor.skip(r"\b") else read_char(cursor)


def _sees_range_dash(cursor: Cursor) -> bool:
    return cursor.sees("-") and not cursor.sees("-]", "-&&")


def _refuse_expanding(cursor: Cursor, chars: CharSet) -> None:
    for code_point, folded in expanding_folds().items():
        if charsets.contains(chars, code_point):
            raise cursor.unsupported(f"(?i) on {chr(code_point)!r}, which also matches {folded!r}")


def parse(source: str, *, literal: bool = False) -> Node:
    """Raises InputError if the pattern is malformed, UnsupportedError if it is beyond us."""
    if literal:
        return Series(tuple(Chars(charsets.of(char)) for char in source))
    parser = _Parser(source)
    root = parser.choice(frozenset(), depth=0)
    if not parser.cursor.at_end():
        raise parser.cursor.malformed("this ) closes nothing")
    return root


class _Parser:
    def __init__(self, source: str) -> None:
        self.cursor = Cursor(source)
        escapes = source.replace("\\\\", "")
        self.keeps_captures = any(f"\\{digit}" in escapes for digit in "123456789")
        self.opened_groups = 0
        self.closed_groups: set[int] = set()

    def choice(self, flags: Flags, depth: int) -> Node:
        self.cursor.check_depth(depth)
        options = [self.series(flags, depth)]
        while self.cursor.skip("|"):
            options.append(self.series(flags, depth))
        return options[0] if len(options) == 1 else Choice(tuple(options))

    def series(self, flags: Flags, depth: int) -> Node:
        items: list[Node] = []
        self.skip_comments(flags)
        while not (self.cursor.at_end() or self.cursor.sees("|", ")")):
            if switch := self.cursor.take(r"\(\?([a-zA-Z-]+)\)"):
                # This governs the rest of the group, bars and all: a(?i)b|c is a(?i:b|c).
                item = self.choice(self.switched(flags, switch[1]), depth + 1)
            else:
                item = self.repeated(self.atom(flags, depth), flags)
            items += item.items if isinstance(item, Series) else (item,)
        self.refuse_expanding_folds(items)
        return items[0] if len(items) == 1 else Series(tuple(items))

    def atom(self, flags: Flags, depth: int) -> Node:
        cursor = self.cursor
        if cursor.skip("("):
            group = self.group(flags, depth + 1)
            if not cursor.skip(")"):
                raise cursor.malformed("expected )")
            return group
        if cursor.skip("["):
            return Chars(read_bracketed(cursor, caseless="i" in flags))
        if cursor.skip("."):
            return _ANY if "m" in flags else _NOT_NEWLINE
        if found := cursor.take(r"[$^]|\\[AzZNOR]"):
            return _FIXED_ATOMS[found[0]]
        if found := cursor.take(r"\\([bB])"):
            return _word_boundary(negated=found[1] == "B")
        if found := cursor.take(r"\\([1-9][0-9]{0,8})"):
            return self.backreference(int(found[1]), flags)
        if (members := read_class_escape(cursor, bracketed=False)) is not None:
            return Chars(members)
        if self.quantified(_ANY):
            raise cursor.malformed("there is nothing to repeat")
        # Oniguruma reads the numbers before it finds that the brace opens no count.
        if found := cursor.take(r"(?=\{([0-9]*),?([0-9]*))"):
            for digits in found.groups():
                self.count(digits)
        char = read_char(cursor)
        if "i" in flags:
            return Chars(charsets.of(case_groups().get(ord(char), char)), caseless=char)
        return Chars(charsets.of(char))

    def group(self, flags: Flags, depth: int) -> Node:
        cursor = self.cursor
        if found := cursor.take(r"\?([=!])"):
            return Look(self.choice(flags, depth), negated=found[1] == "!")
        if found := cursor.take(r"\?<([=!])"):
            return self.lookbehind(flags, depth, negated=found[1] == "!")
        if cursor.skip("?>"):
            return Atomic(self.choice(flags, depth))
        if found := cursor.take(r"\?([a-zA-Z-]*):"):
            return self.choice(self.switched(flags, found[1]), depth)
        if cursor.take(r"\?(?:<[A-Za-z_][A-Za-z0-9_]*>|'[A-Za-z_][A-Za-z0-9_]*')"):
            if self.keeps_captures:
                raise cursor.unsupported("named groups together with backreferences")
            return self.choice(flags, depth)
        if found := cursor.take(r"\?[^)]|\*[A-Z]+"):
            raise cursor.unsupported(f"the group ({found[0]}")
        number = self.opened_groups = self.opened_groups + 1
        body = self.choice(flags, depth)
        self.closed_groups.add(number)
        return Capture(body, number) if self.keeps_captures else body

    def lookbehind(self, flags: Flags, depth: int, *, negated: bool) -> Node:
        groups_before = self.opened_groups
        body = self.choice(flags, depth)
        if negated and self.opened_groups > groups_before:
            raise self.cursor.malformed("a negative lookbehind cannot capture")
        if feature := next(filter(None, map(_unsafe_behind, walk(body))), None):
            raise self.cursor.unsupported(f"a lookbehind that holds {feature}")
        return Look(body, behind=True, negated=negated)

    def backreference(self, number: int, flags: Flags) -> Node:
        if number not in self.closed_groups:
            raise self.cursor.unsupported(f"\\{number} where no such group has ended")
        if "i" in flags:
            raise self.cursor.unsupported("a backreference under (?i)")
        return Backreference(number)

    def repeated(self, node: Node, flags: Flags) -> Node:
        for _ in range(3):
            self.skip_comments(flags)
            repeat = self.quantified(node)
            if repeat is None:
                return node
            node = repeat
        raise self.cursor.unsupported("three quantifiers in a row")

    def quantified(self, body: Node) -> Node | None:
        """The body under the quantifier at the cursor, if one is there."""
        if found := self.cursor.take(r"([?*+])([?+]?)"):
            least, most = int(found[1] == "+"), 1 if found[1] == "?" else None
            repeat = self.repeat(body, least, most, lazy=found[2] == "?")
            return Atomic(repeat) if found[2] == "+" else repeat
        # After braces, + is another quantifier and never means possessive. So is ? after {n}.
        if found := self.cursor.take(r"\{([0-9]+)\}"):
            return self.repeat(body, self.count(found[1]), self.count(found[1]), lazy=False)
        if found := self.cursor.take(r"\{(?!,\})([0-9]*),([0-9]*)\}(\??)"):
            least, most = self.count(found[1]), self.count(found[2]) if found[2] else None
            if most is not None and most < least:
                raise self.cursor.unsupported(f"the backward count {found[0]}")
            return self.repeat(body, least, most, lazy=bool(found[3]))
        return None

    def repeat(self, body: Node, least: int, most: int | None, *, lazy: bool) -> Node:
        if _is_assertion(body):
            raise self.cursor.unsupported("a repeated anchor or lookaround")
        # Whether an empty turn ends such a loop depends on how Oniguruma chose to compile it.
        if max(least, most or 0) > 1 and can_be_empty(body):
            raise self.cursor.unsupported("a counted repeat of something that can be empty")
        return body if least == most == 1 else Repeat(body, least, most, lazy)

    def count(self, digits: str) -> int:
        if len(digits := digits.lstrip("0") or "0") > 9 or int(digits) > _MAX_COUNT:
            raise self.cursor.malformed(f"a count may be {_MAX_COUNT} at most")
        return int(digits)

    def switched(self, flags: Flags, letters: str) -> Flags:
        if "s" in letters:
            raise self.cursor.malformed("there is no flag s; (?m) lets a dot match a newline")
        if unknown := set(letters) - set("imx-"):
            raise self.cursor.unsupported(f"the flag {min(unknown)}")
        on, _, off = letters.partition("-")
        return flags.union(on).difference(off)

    def skip_comments(self, flags: Flags) -> None:
        comment = r"\(\?#(?:[^\\)]|\\[\s\S])*\)"
        self.cursor.take(rf"(?:{comment}|[ \t\n\r\f]|#.*)*" if "x" in flags else f"(?:{comment})*")

    def refuse_expanding_folds(self, items: list[Node]) -> None:
        """Oniguruma lets a caseless ss match ß, and ß match ss, by rules that vary with context."""
        letters = [item.caseless if isinstance(item, Chars) else "" for item in items]
        if not any(letters):
            return
        text = _one_case("".join(letter or "\0" for letter in letters))
        for char, folded in _expanding_pairs():
            if char in text or folded in text:
                raise self.cursor.unsupported(f"(?i) where it equates {char!r} and {folded!r}")


def _unsafe_behind(node: Node) -> str | None:
    """Oniguruma runs a lookbehind forwards, the regex library backwards. That must not matter."""
    match node:
        case Look(behind=behind, negated=negated) if negated or not behind:
            return None if node is _TEXT_START or node is _MORE_TEXT else "another assertion"
        case Atomic():
            return "a possessive repeat or atomic group"
        case Capture() | Backreference():
            return "a backreference or its group"
        case Series(items) if can_be_empty(node) and any(isinstance(i, Repeat) for i in items):
            return "only optional parts"  # Oniguruma rejects most of these.
    return None


def _is_assertion(node: Node) -> bool:
    if isinstance(node, Choice):
        return any(map(_is_assertion, node.options))
    return isinstance(node, Look)


def _one_case(text: str) -> str:
    return "".join(case_groups().get(ord(char), char)[0] for char in text)


@functools.cache
def _expanding_pairs() -> list[tuple[str, str]]:
    return [(_one_case(chr(char)), _one_case(folded)) for char, folded in expanding_folds().items()]


def _word_boundary(*, negated: bool) -> Node:
    word = Chars(class_edges("unbracketed_word"))
    word_ends = Series((Look(word, behind=True), Look(word, negated=True)))
    word_starts = Series((Look(word, behind=True, negated=True), Look(word)))
    return Look(Choice((word_ends, word_starts)), negated=negated)
