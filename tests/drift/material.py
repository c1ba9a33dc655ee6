"""Seeded documents whose words come in bursts, as those of real text do. Model-written."""

import json
import random
from pydoc_data.topics import topics

import tokenloom as tl

WORDS = " ".join(topics.values()).split()[:20_000]
THAI = ["แมว", "นอน", "บน", "กี่ทอผ้า", "เส้นด้าย", "สีแดง", "หน้าต่าง", "วันนี้"]


def documents(seed, count, thai=0):
    rng = random.Random(seed)

    def english():
        start = rng.randrange(len(WORDS) - 100)
        passage = WORDS[start : start + rng.choice([5, 20, 80])]
        return " ".join(passage + rng.choices(passage, k=1) * rng.choice([0, 0, 30]))

    return [" ".join(rng.choices(THAI, k=12)) if n < thai else english() for n in range(count)]


def profile_of(texts, tok):
    return tl.profile(tl.Corpus.from_texts(texts), tokenizer=tok, threads=1)


def save(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path
