"""Generated patterns and texts, and the ways of matching that the tests compare."""

from contextlib import suppress

import tiktoken
from tokenizers import Regex, decoders, pre_tokenizers

from tokenloom.errors import InputError

MARK = "\ue000"

ATOMS = (
    *"aaabbs1 '.é",
    *(r"\n", r"\s", r"\S", r"\d", r"\w", r"\W", r"\p{L}", r"\P{L}", r"\p{Lu}", r"\p{Han}", r"\."),
    *("[ab]", "[^a]", "[a-z]", r"[^\s\p{L}]", r"[\w&&[^b]]", "[[:alpha:]]", r"[\r\n]", r"\x{e9}"),
)
ANCHORS = ("$", r"\z", "^", r"\A", r"\b", r"\B", r"\Z")
QUANTIFIERS = (
    *("?", "*", "+", "+", "??", "*?", "+?", "?+", "*+", "++"),
    *("{2}", "{1,2}", "{0,2}", "{2,}", "{,2}", "{1,3}?", "{1,2}+", "{2}?"),
)
GROUPS = ("(?:", "(?:", "(?:", "(", "(?i:", "(?m:", "(?>")
LOOKAROUNDS = ("(?=", "(?!", "(?=", "(?!", "(?<=", "(?<!")
SMALL_ALPHABET = "aaaaabbbbssAB11  \n\n'.éſ²中\u200d"
FRAGMENTS = (
    *"aZéÉǅʰ中あ한ſ\u212a\u0301\u093f1٣²Ⅷ   \t\r\n\n\x0b\x1c\x85\xa0\u3000'!/.$😀\x00\u200d",
    *("'s", "'S", "'ſ", "'ll", "'Re", "'ve", "'d", "'t", "'M", "word", "Word", "WORD", "1234"),
    *("\r\n", "\U000323b0", "\U00010d4a", "\U0010ffff"),
)


def random_pattern(rng, depth=2):
    options = (
        "".join(_random_item(rng, depth) for _ in range(rng.choice((1, 1, 2, 2, 3))))
        for _ in range(rng.choice((1, 1, 2, 3)))
    )
    return "|".join(options)


def accepted_patterns(rng, count, accept, depth=2):
    """Of `count` random patterns, those that `accept` makes something of, each with that result."""
    accepted = []
    for pattern in [random_pattern(rng, depth) for _ in range(count)]:
        with suppress(InputError):
            if (result := accept(pattern)) is not None:
                accepted.append((pattern, result))
    return accepted


def _random_item(rng, depth):
    roll = rng.random()
    if roll < 0.06:
        return rng.choice(ANCHORS)
    if roll < 0.14:
        body = random_pattern(rng, 0) if roll < 0.09 else rng.choice(ATOMS)
        return f"{rng.choice(LOOKAROUNDS)}{body})"
    if roll < 0.36 and depth:
        atom = f"{rng.choice(GROUPS)}{random_pattern(rng, depth - 1)})"
    else:
        atom = rng.choice(ATOMS)
    return atom + (rng.choice(QUANTIFIERS) if rng.random() < 0.45 else "")


def random_texts(rng, count, parts=SMALL_ALPHABET):
    return ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(count)]


def oniguruma_compiles(pattern):
    try:
        Regex(pattern)
    except Exception:  # The library raises nothing narrower.
        return False
    return True


def oniguruma_marks(pattern, texts):
    """Each text with MARK in place of each match. Unlike Split, this shows empty matches."""
    replace = decoders.Replace(Regex(pattern), MARK)
    return [replace.decode([text]) for text in texts]


def marked(text, spans):
    bounds = [0, *(position for span in spans for position in span), len(text)]
    return MARK.join(text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))


def assert_finds_like_oniguruma(find, pattern, texts):
    found = [marked(text, find(text)) for text in texts]
    assert found == oniguruma_marks(pattern, texts), f"{pattern!r} on {texts!r:.500}"


def scan(automaton, text):
    """The spans that an automaton finds, by the rule in its docstring."""
    end_of_text = automaton.transitions.shape[1] - 1
    columns = [*(automaton.classes[ord(char)] for char in text), end_of_text]
    spans = []
    start = 0
    while start < len(text):
        state, position, end = 1, start, None
        while state:
            state, flag = divmod(int(automaton.transitions[state, columns[position]]), 2)
            end = position if flag else end
            position += 1
        if end is not None:
            spans.append((start, end))
        start = start + 1 if end is None else end
    return spans


def tiktoken_pieces(pattern, texts):
    """The matches that are not empty. With every substring a token, each comes out whole."""
    substrings = {t[i:j] for t in texts for j in range(len(t) + 1) for i in range(j + 1)}
    ranks = {piece.encode(): rank for rank, piece in enumerate(substrings)}
    encoding = tiktoken.Encoding("test", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    pieces = ([encoding.decode([token]) for token in encoding.encode_ordinary(t)] for t in texts)
    return [list(filter(None, each)) for each in pieces]


def oniguruma_pieces(pattern, texts):
    """The matches that are not empty."""
    split = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    return [[piece for piece, _ in split.pre_tokenize_str(text)] for text in texts]
