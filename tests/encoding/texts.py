"""Model-written hard texts, generated ones, and the seeds that generate them."""

import os


def seeds(count):
    """TOKENLOOM_TEST_SEEDS=1000:2000 runs those seeds instead, for a longer search."""
    chosen = os.environ.get("TOKENLOOM_TEST_SEEDS")
    return range(*map(int, chosen.split(":"))) if chosen else range(count)


WORDS = ["a", "b", "ab", "the", "The", "kite", "RED", "camelCase", "s", "x", "aaa"]
SPACES = [*" \t\n\r\v\f\x85\xa0\u1680\u2003\u2028\u202f\u3000", "  ", "   ", "\r\n", "\n\n", " \n "]
NUMBERS = ["1", "23", "456", "7890123", "٣", "²", "½", "Ⅷ", "１２", "𝟗"]
SYMBOLS = [*".,!?-_/'\"$+<>#▁Ġ…—。¿´¨", "...", "``", "''", "##", "</w>"]
CONTRACTIONS = ["'s", "'S", "'t", "'re", "'VE", "'m", "'ll", "'Ll", "'d", "'ſ", "'r", "’s"]
CASED = [*"éÉßẞİıΣςǅǆÅÅΩﬁŉжЖʰª", "ΟΔΟΣ"]
MARKS = [*"\u0301\u0302\u0323\u0327\u0344\u0345\u05b0\u093c\u0f73\u1df9\u20dd\u3099", "e\u0301"]
HANGUL = ["한", "가", "\u1112\u1161\u11ab", "\u1100", "\u1161", "\u11a8", "ㄱ", "㈜"]
SCRIPTS = [*"猫好がカーｶﾞ㍿豈𠀀\U0002f800\U000323b0ﷺم\u0600ำก", "क्षि", "ো"]
EMOJI = ["🦉", "👩\u200d👩\u200d👧", "👍🏽", "🇯🇵", "🇫", "❤\ufe0f", "1\ufe0f\u20e3", "™"]
CONTROLS = [*"\0\x01\x04\x1c\x1f\x7f\x9f\xad\u200b\u200d\u200e\ufeff\ufffd\ue000\U0010ffff"]
GROUPS = [
    *(WORDS, WORDS, SPACES, NUMBERS, SYMBOLS, CONTRACTIONS),
    *(CASED, MARKS, HANGUL, SCRIPTS, EMOJI, CONTROLS),
]

HARD = [
    "",
    " ",
    "\n",
    "Hello, world! It's 12:30, and THEY'LL pay $1,234,567.89 (or 50%).",
    "  two leading,  two between, and two trailing  ",
    "def f(x):\r\n\tif x:\n        return x**2  # twice\n\n\n    \n",
    "https://example.com/a/b?c=d&e=f#g\n//\n/path",
    "Größe Bär İstanbul ΟΔΟΣ ǅ ﬁne ½ ㍿ ｶﾞ ﷺ",
    "cafe\u0301 tie\u0302\u0301ng x\u0301\u1df9 a\u0301\u0323 \u0301alone",
    "한국어 \u1112\u1161\u11ab\u1100\u1173\u11af 猫が好きです。नमस्ते दुनिया สวัสดีครับ مرحبا",
    "👩\u200d👩\u200d👧 🇯🇵🇫🇷🇫 👍🏽 1\ufe0f\u20e3 \U000323b0's",
    "a\0b\x04c\x7f\x85\xa0\xad\u200b\u2028\u3000\ufeff\ufffd lo▁hi ▁ Ġ",
    *("0" * 26, "z" * 700, " " * 300 + "x", "=-" * 333, "猫" * 250, "9" * 100, "\n " * 70),
]


def palette(rng, size=14):
    """A few fragments, so that they meet each other often."""
    return [" ", " ", "a", *(rng.choice(rng.choice(GROUPS)) for _ in range(size))]


def text(rng, fragments, longest=14):
    return "".join(rng.choices(fragments, k=rng.randint(1, longest)))


def mixed(rng, count, longest=30):
    return [text(rng, palette(rng), longest) for _ in range(count)]


def prose(rng, size):
    """Words and spaces, with something hard now and then."""
    plain = [f"{word} " for word in (*WORDS, "flies.", "over,", "猫が", "12", "it's")]
    lines = [
        "".join(rng.choices(plain, k=9)) + text(rng, palette(rng), 3) + rng.choice(" \n")
        for _ in range(400)
    ]
    return "".join(rng.choices(lines, k=size // 30))[:size]
