"""Small random models, as tokenizer.json spells them, that fit some given words."""

UNKNOWN = "<unk>"
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def tokenizer_file(model, **parts):
    return {"version": "1.0", "added_tokens": [], "model": model, **parts}


def numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def symbols_of(word, prefix="", suffix=""):
    last = len(word) - 1
    return [prefix * (i > 0) + c + suffix * (i == last) for i, c in enumerate(word)]


def substrings(rng, words, count, longest=5):
    starts = [(word, rng.randrange(len(word))) for word in rng.choices(words, k=count)]
    return [word[start : start + rng.randint(2, longest)] for word, start in starts]


def most_of(rng, tokens):
    share = rng.choice([1, 1, 0.9])
    return [token for token in sorted(set(tokens)) if rng.random() < share]


def grown_merges(rng, rows, known, prefix, count):
    """Joins neighbours in one row at a time, so that a token is often reached in several ways."""
    merges = {}
    for row in rng.choices(rows, k=count):
        i = rng.randrange(len(row))
        if len(pair := tuple(row[i : i + 2])) == 2 and all(part in known for part in pair):
            merges[pair] = product = pair[0] + pair[1][len(prefix) :]
            row[i : i + 2] = [product]
            known[product] = None
    return list(merges)


def bpe(rng, words, alphabet=(), **chosen):
    model = {
        "type": "BPE",
        "unk_token": rng.choice([UNKNOWN, UNKNOWN, None]),
        "fuse_unk": rng.random() < 0.5,
        "byte_fallback": rng.random() < 0.3,
        "ignore_merges": rng.random() < 0.3,
        "continuing_subword_prefix": rng.choice(["", "", "", "", "##"]),
        "end_of_word_suffix": rng.choice(["", "", "", "", "</w>"]),
    } | chosen
    prefix, suffix = model["continuing_subword_prefix"], model["end_of_word_suffix"]
    rows = [symbols_of(word, prefix, suffix) for word in words]
    known = dict.fromkeys([*most_of(rng, (s for row in rows for s in row)), *alphabet])
    merges = grown_merges(rng, rows, known, prefix, rng.choice([10, 100, 400]))
    if rng.random() < 0.4:
        rng.shuffle(merges)
    fallback = most_of(rng, BYTE_TOKENS) if model["byte_fallback"] else []
    vocab = numbered([UNKNOWN, *known, *fallback, *rng.choices(words, k=4)])
    return model | {"vocab": vocab, "merges": merges}


def wordpiece(rng, words):
    prefix = rng.choice(["##", "##", "", "▁"])
    pieces = [*"".join(words), *substrings(rng, words, 40)]
    tokens = most_of(rng, [*pieces, *(prefix + piece for piece in pieces)])
    return {
        "type": "WordPiece",
        "unk_token": UNKNOWN,
        "continuing_subword_prefix": prefix,
        "max_input_chars_per_word": rng.choice([4, 100, 10_000]),
        "vocab": numbered([UNKNOWN, *tokens]),
    }


def unigram(rng, words):
    fallback = rng.random() < 0.3
    tokens = most_of(rng, [*"".join(words), *substrings(rng, words, 60)])
    tokens = numbered([UNKNOWN, *tokens, *(most_of(rng, BYTE_TOKENS) if fallback else [])])
    # Few and short scores: they tie often, and every JSON parser reads them alike.
    scale = rng.choice([1, 10])
    vocab = [[token, -rng.randint(1, 12) / scale] for token in tokens]
    vocab += [
        [token, -rng.randint(1, 12) / scale] for token, _ in rng.choices(vocab[1:] or vocab, k=2)
    ]
    return {"type": "Unigram", "unk_id": 0, "byte_fallback": fallback, "vocab": vocab}


def word_level(rng, words):
    vocab = numbered([UNKNOWN, *most_of(rng, words)])
    return {"type": "WordLevel", "unk_token": UNKNOWN, "vocab": vocab}


def any_model(rng, words):
    return rng.choice([bpe, bpe, bpe, wordpiece, unigram, unigram, word_level])(rng, words)
