"""Well-known split patterns, in tokenizer.json's dialect. Start-up reads this: import nothing."""

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
_SYMBOLS_THEN_SLASHES = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
_SYMBOLS_WITHOUT_MARKS = r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

# Unlike Llama 3's, this keeps the white space that ends a text in one piece.
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)

LLAMA3 = "|".join((_CONTRACTIONS, _LEAD + r"\p{L}+", r"\p{N}{1,3}", _SYMBOLS, _SPACES))

QWEN2 = "|".join((_CONTRACTIONS, _LEAD + r"\p{L}+", r"\p{N}", _SYMBOLS, _SPACES))

QWEN35 = "|".join(
    (_CONTRACTIONS, _LEAD + r"[\p{L}\p{M}]+", r"\p{N}", _SYMBOLS_WITHOUT_MARKS, _SPACES)
)

O200K = "|".join(
    (
        f"{_LEAD}{UPPER}*{LOWER}+{_CONTRACTIONS}?",
        f"{_LEAD}{UPPER}+{LOWER}*{_CONTRACTIONS}?",
        r"\p{N}{1,3}",
        _SYMBOLS_THEN_SLASHES,
        _SPACES,
    )
)

TEKKEN = "|".join(
    (
        f"{_LEAD}{UPPER}*{LOWER}+",
        f"{_LEAD}{UPPER}+{LOWER}*",
        r"\p{N}",
        _SYMBOLS_THEN_SLASHES,
        _SPACES,
    )
)

_UPPER_NOT_HAN = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LOWER_NOT_HAN = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"

KIMI = "|".join(
    (
        r"[\p{Han}]+",
        f"{_LEAD}{_UPPER_NOT_HAN}*{_LOWER_NOT_HAN}+{_CONTRACTIONS}?",
        f"{_LEAD}{_UPPER_NOT_HAN}+{_LOWER_NOT_HAN}*{_CONTRACTIONS}?",
        r"\p{N}{1,3}",
        _SYMBOLS,
        _SPACES,
    )
)

# It keeps only what it matches, so it drops white space.
CLIP = (
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
)

# Three splits in a row, spelled as DeepSeek's file has them: with real line breaks, not escapes.
DEEPSEEK = (
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*"
    "|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
)

# Marks stay with their letters, and a short number with the word before it, as in "utf8".
DEFAULT = "|".join(
    (
        _CONTRACTIONS,
        r"[^\r\n\p{L}\p{M}\p{N}]?[\p{L}\p{M}]+(?:\p{N}{1,3}(?!\p{N}))?",
        r"\p{N}{1,3}",
        _SYMBOLS_WITHOUT_MARKS,
        _SPACES,
    )
)

_CAPITAL = r"[\p{Lu}\p{Lt}]"
_OPERATOR = r"-+*/%=<>!&|^~:?."

# A line break keeps its indentation, names part at capitals and underscores, operators stay whole.
CODE = "|".join(
    (
        r"[ \t]*[\r\n]+[ \t]*",
        rf" ?_*(?:{_CAPITAL}?{LOWER}+|{_CAPITAL}+(?!{LOWER}))(?:\p{{N}}{{1,3}}(?!\p{{N}}))?",
        r" ?\p{N}{1,3}",
        f" ?[{_OPERATOR}]+",
        " ?_+",
        rf" ?[^\s\p{{L}}\p{{M}}\p{{N}}_\{_OPERATOR}]+",
        r"\s+(?!\S)|\s+",
    )
)

# Two neighbouring characters decide each cut, so no token that is learned under it can cross one.
# The ids are then the same without it, and a .model file has no pre-tokenizer.
SENTENCEPIECE = r" *[\p{L}\p{M}]+| *\p{N}| *[^ \p{L}\p{M}\p{N}]+| +"

# What a tokenizer with superwords still cuts off: numbers, runs of symbols, and all but the last of
# several spaces. SuperBPE's takes two combining marks for such a run. Ours also cuts after a
# paragraph, so that any prose has seams.
SUPERBPE = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"
LOOSE = r"\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]{3,}[\r\n]*|[.!?。।][\r\n]+| +(?!\S)"

# Their matches around a lone space are free of text that is far from it.
LOCAL = (*DEEPSEEK, CODE, SUPERBPE, LOOSE, LOOSE.replace("{1,3}", ""))

NAMED = {
    "default": DEFAULT,
    "gpt2": GPT2,
    "cl100k": CL100K,
    "llama3": LLAMA3,
    "qwen2": QWEN2,
    "qwen3.5": QWEN35,
    "o200k": O200K,
    "tekken": TEKKEN,
}

ONE_DIGIT, THREE_DIGITS = r"\p{N}", r"\p{N}{1,3}"
# The one or two digits that start a longer number and leave the rest a multiple of three. Unlike a
# lookahead from every group, this takes a backtracking engine linear time.
LEADING_DIGITS = r"(?<!\p{N})\p{N}{1,2}(?=(?:\p{N}{3})+(?!\p{N}))"


def regrouped(pattern: str, group: str) -> str | None:
    """With `group` as its only branch that takes digits, if it is known to have such a branch."""
    if pattern == GPT2 or pattern not in (*NAMED.values(), LOOSE):
        return None
    branches = pattern.replace(r"(?:\p{N}{1,3}(?!\p{N}))?", "").split("|")
    return "|".join(group if each in (ONE_DIGIT, THREE_DIGITS) else each for each in branches)
