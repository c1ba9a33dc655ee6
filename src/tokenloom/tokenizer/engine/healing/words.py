"""Which of a text's pieces the pre-tokenizers may yet cut otherwise, once more text follows."""

from itertools import groupby
from typing import NoReturn

import numpy as np

from tokenloom import unicode
from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.engine.compiling.finders import automaton_of
from tokenloom.tokenizer.patterns import published, term_lists
from tokenloom.tokenizer.patterns.automaton import Automaton, automaton_of_class, sure_to_match
from tokenloom.tokenizer.spec import Spec
from tokenloom.tokenizer.spec import pre_tokenizers as steps
from tokenloom.tokenizer.spec.pattern import Pattern


def refuse(what: str) -> NoReturn:
    raise UnsupportedError(
        f"This tokenizer cannot heal a prompt: with {what}, there is no telling which ids a "
        "continuation may change. Use encode, and end the prompt where a word ends."
    )


class Scanner:
    """Runs a pattern that isolates its matches over a text that may go on."""

    def __init__(self, automaton: Automaton) -> None:
        self._classes = automaton.classes
        self._rows = automaton.transitions.tolist()
        self._sure = sure_to_match(automaton.transitions.astype(np.intp)).tolist()
        self.leaves_gaps = not all(self._sure[entry >> 1] for entry in self._rows[1][:-1])

    def open_piece(self, text: str) -> tuple[int, int]:
        """Where the first piece that may still change starts, and how far it is sure to reach."""
        columns = self._classes[np.frombuffer(text.encode("utf-32-le"), np.uint32)].tobytes()
        rows, size = self._rows, len(text)
        gap = start = 0
        while start < size:
            state, end = 1, start
            for at in range(start, size):
                entry = rows[state][columns[at]]
                if entry & 1:
                    end = at
                if not (state := entry >> 1):
                    break
            else:
                if set(rows[state]) == {1}:  # The match ends here, whatever follows.
                    return size, size
                end = size if self._sure[state] else end
                return (start, end) if end > start else (gap, start)
            gap, start = (end, end) if end > start else (gap, start + 1)
        return gap, size


class NumberScanner:
    """Cuts behind the leading digits of numbers, which depend on where each number ends."""

    def __init__(self) -> None:
        self._is_digit = unicode.members("N")

    def open_piece(self, text: str) -> tuple[int, int]:
        start = end = 0
        for is_number, run in groupby(text, lambda character: self._is_digit[ord(character)]):
            size = len(list(run))
            if is_number and end + size == len(text):
                return start, end + 1
            if is_number and size > 3 and size % 3:
                start = end + size % 3
            end += size
        return start, end


def scanners_of(spec: Spec) -> list[Scanner | NumberScanner]:
    """One for each step. None at all if every cut depends on its two neighbours alone."""
    for number, step in enumerate(spec.splitters, 1):
        respells = isinstance(step, steps.ByteLevel | steps.Metaspace)
        if respells and number < len(spec.splitters):
            refuse(f"a pre-tokenizer after {type(step).__name__}")
    if all(map(_minds_only_neighbours, spec.splitters)):
        return []
    scanners: list[Scanner | NumberScanner] = []
    for step in spec.splitters:
        automaton, drops_gaps = None, False
        match step:
            case steps.ByteLevel(prefix, use_regex) if not (prefix and scanners):
                if not use_regex:
                    continue
                automaton = automaton_of(Pattern(published.NAMED["gpt2"]))
            case steps.Digits(individual):
                digits = unicode.members("rust_numeric")
                automaton = automaton_of_class(digits, repeat=not individual)
            case steps.Split(Pattern(published.LEADING_DIGITS, False), "MergedWithPrevious", False):
                scanners.append(NumberScanner())
                continue
            case steps.Split(pattern) if term_lists.isolated_by(pattern.source):
                refuse("terms that its pattern would otherwise cut")
            case steps.Split(pattern, "Isolated") | steps.Split(pattern, "Removed", True):
                automaton, drops_gaps = automaton_of(pattern), step.behavior == "Removed"
        if automaton is None or ((scanner := Scanner(automaton)).leaves_gaps and drops_gaps):
            refuse(f"the pre-tokenizer {step!r:.200}")
        scanners.append(scanner)
    return scanners


def _minds_only_neighbours(step: steps.PreTokenizer) -> bool:
    match step:
        case steps.ByteLevel():
            return not step.use_regex
        case steps.Split(pattern):
            return pattern.literal and len(pattern.source) == 1 and step.behavior != "Removed"
        case steps.Punctuation(behavior):
            return behavior != "Removed"
    return not isinstance(step, steps.UnicodeScripts | steps.FixedLength | steps.CharDelimiter)
