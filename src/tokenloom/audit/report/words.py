"""How words, a glossary's terms and the parts of code are split."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from tokenloom.audit.report.passages import Encoded, Numbers, share
from tokenloom.audit.report.results import Code, Glossary, Term, Word, Words
from tokenloom.audit.report.tokens import Subject, place
from tokenloom.pipeline.redaction.quoting import quoted

_LONGEST_WORD = 60
_IDENTIFIER = re.compile(r"\b[^\W\d]\w*")
_OPERATOR = re.compile(
    r"(?:[=!]=|<<|>>|\*\*|//|[-+*/%&|^<>=!:])=|&&|\|\||\+\+|--|->|=>|::|<<|>>|\*\*"
)
_INDENT = re.compile(r"^[ \t]+(?=\S)", re.MULTILINE)


def words_in(
    encoded: Encoded, passages: Numbers, most_worst: int, extendable: Callable[[str], bool]
) -> Words:
    sheet = encoded.sheet
    words, characters = sheet.words.within(passages), sheet.characters.within(passages)
    by_character = len(characters) > (sheet.words.ends[words] - sheet.words.starts[words]).sum()
    spans, rows, keys = (
        (sheet.characters, characters, sheet.character_keys)
        if by_character
        else (sheet.words, words, sheet.word_keys)
    )
    starts, ends = spans.starts[rows], spans.ends[rows]
    firsts, tokens = encoded.covering(starts, ends)
    total = tokens.sum()
    if by_character:
        # A token that holds several characters counts once.
        runs = sheet.unspaced_runs
        inside = runs.within(passages)
        total = encoded.covering(runs.starts[inside], runs.ends[inside])[1].sum()
    worst = []
    extra = np.maximum(tokens - 1, 0) * (ends - starts <= _LONGEST_WORD)
    public = sheet.is_public(starts, ends) & encoded.are_public(firsts, tokens)
    keys = keys[rows]
    for row, count, waste in _most_wasteful(keys, extra * public, most_worst):
        text = sheet.text[starts[row] : ends[row]]
        ids = encoded.ids[firsts[row] : firsts[row] + tokens[row]].tolist()
        pieces = tuple(map(encoded.subject.text_of, ids))
        holding = np.searchsorted(sheet.starts, starts[keys == keys[row]], "right") - 1
        documents = len(set(sheet.documents[holding].tolist()))
        worst.append(Word(text, count, len(ids), pieces, extendable(text), waste, documents))
    return Words(
        "character" if by_character else "word",
        len(rows),
        share(total, len(rows)),
        share(np.count_nonzero(tokens > 1), len(rows)),
        tuple(worst),
    )


def _most_wasteful(keys: Numbers, extra: Numbers, most: int) -> list[tuple[int, int, int]]:
    """For words that recur: where each is first split, how often it occurs, and its waste."""
    _, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
    waste = np.bincount(numbers, extra) * (counts > 1)
    return [
        (int(np.argmax((numbers == number) & (extra > 0))), int(counts[number]), int(waste[number]))
        for number in np.argsort(-waste, kind="stable")[:most]
        if waste[number]
    ]


def glossary_of(subject: Subject, terms: Sequence[str]) -> Glossary:
    tok, found = subject.tok, []
    for term in terms:
        placed = place(subject.tok, "a " + term)
        ids = placed.ids[placed.offsets[:, 1] > len("a ")].tolist()
        intact = tok.decode(tok.encode(term, add_special_tokens=False)) == term
        shown = quoted(term)
        pieces = tuple(map(subject.text_of, ids)) if shown == term else (shown,)
        found.append(Term(shown, len(ids), pieces, intact))
    return Glossary(
        sum(term.tokens == 1 and term.intact for term in found) / len(found),
        sum(term.tokens for term in found) / len(found),
        tuple(sorted(found, key=lambda term: -term.tokens)),
    )


def code_in(encoded: Encoded, passages: Numbers, documents: int, sampled_bytes: int) -> Code:
    sheet, numbers = encoded.sheet, passages.tolist()

    def spans(pattern: re.Pattern[str]) -> tuple[Numbers, Numbers]:
        found = [
            match.span()
            for n in numbers
            for match in pattern.finditer(sheet.text, sheet.starts[n], sheet.starts[n + 1] - 1)
        ]
        starts, ends = np.array(found, np.int64).reshape(-1, 2).T
        return starts, ends

    identifiers, operators = (encoded.covering(*spans(p))[1] for p in (_IDENTIFIER, _OPERATOR))
    starts, ends = spans(_INDENT)
    # The tokens before the first that holds the line's own text.
    on_indents = (encoded.covering(ends, ends + 1)[0] - encoded.covering(starts, ends)[0]).sum()
    texts = [sheet.texts[number] for number in numbers]
    shown = next((n for n in numbers if _INDENT.search(sheet.texts[n], 1, 100)), numbers[0])
    return Code(
        documents,
        sampled_bytes,
        share(identifiers.sum(), len(identifiers)),
        share(np.count_nonzero(identifiers > 1), len(identifiers)),
        share(np.count_nonzero(operators > 1), len(operators)),
        share(on_indents, len(starts)),
        share(on_indents, np.diff(encoded.bounds)[passages].sum()),
        all(
            _INDENT.findall(text, 1) == _INDENT.findall(encoded.decoded.get(number, text), 1)
            for number, text in zip(numbers, texts, strict=True)
        ),
        encoded.subject.example(sheet.quotes[shown]),
    )
