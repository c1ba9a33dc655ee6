"""Seeded English pages, many of them near a limit of some rule.

`python pages.py > verdicts.txt`, with datatrove 0.10.1 and spaCy installed, writes their verdicts.
"""

import random
import zlib

WORDS = (
    "the the the and and of of to to with that have be from this their which are not by kite hill "
    "wind river harbour ferry sheep morning lantern orchard meadow bridge village weather letter "
    "garden window carries circles follows watches gathers opens crosses quiet narrow bright old"
).split()
ODDITIES = (
    "don't it’s well-known (seen) 1984 12% $40 3-4 e.g. Mr. U.S. “quoted” and/or this—that a,b "
    "www.example.org/a-b café ★ [1] [edit] ... … ## *** _x_ end.Next 3.14 it! really? -- | &"
).split()
LINES = (
    "Please turn on JavaScript to see the map.",
    "Read the privacy policy of this site.",
    "Lorem ipsum dolor sit amet.",
    "Put {name} where the name goes.",
    "Home",
)


def page(seed):
    rng = random.Random(seed)
    odd = rng.choice([0, 0.05, 0.1, 0.2])
    words = rng.choice([WORDS] * 12 + [WORDS[14:], ["the", "of", "to", "by"], WORDS[:8:2]])
    if rng.random() < 0.03:
        words = [
            "the",
            *(a + b + c for a in WORDS[20:23] for b in WORDS[23:26] for c in WORDS[30:33]),
        ]

    def sentence():
        count = rng.randint(2, 14)
        return " ".join(rng.choice(ODDITIES if rng.random() < odd else words) for _ in range(count))

    start = rng.choice([""] * 12 + ["- ", "• ", "# "])
    ends = rng.choice([["."], [".", "!", ""], [".", ".", "..."], [".", '."', "…", "?"]])
    again, refrain = rng.choice([0, 0, 0.1, 0.3]), rng.choice([0, 0, 0.2, 0.6])
    chorus = " ".join(rng.choices(words, k=rng.randint(2, 12)))
    lines = []
    for _ in range(rng.randint(3, 20)):
        parts = [chorus if rng.random() < refrain else sentence() for _ in range(rng.randint(1, 2))]
        line = start + ". ".join(parts) + rng.choice(ends)
        line = rng.choice(LINES) if rng.random() < 0.03 else line
        lines.append(rng.choice(lines) if lines and rng.random() < again else line)
    return rng.choice(["\n", "\n", "\n\n"]).join(lines)


def pages():
    return list(map(page, range(400)))


def kept(text):
    return f"kept:{zlib.crc32(text.encode()):08x}"


if __name__ == "__main__":
    from datatrove.data import Document
    from datatrove.pipeline import filters

    kinds = filters.GopherRepetitionFilter, filters.GopherQualityFilter, filters.C4QualityFilter
    judges = [kind() for kind in kinds]
    for text in pages():
        documents = [Document(text, "") for _ in judges]
        results = [(judge.filter(d), d) for judge, d in zip(judges, documents, strict=True)]
        print(*(kept(d.text) if result is True else result[1] for result, d in results))
