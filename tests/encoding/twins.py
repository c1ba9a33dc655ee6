"""Each model of tokenizer.json, written the slow and obvious way: from one word to its tokens."""

from itertools import pairwise

from encoding.vocabularies import symbols_of


def encode(model, word):
    twin = {"BPE": bpe, "WordPiece": wordpiece, "Unigram": unigram, "WordLevel": word_level}
    rows = model["vocab"]
    ids = rows if isinstance(rows, dict) else {token: i for i, (token, _) in enumerate(rows)}
    return [ids[token] for token in twin[model["type"]](model, word)]


def bpe(model, word):
    if model["ignore_merges"] and word in model["vocab"]:
        return [word]
    ranks = {tuple(pair): rank for rank, pair in enumerate(model["merges"])}
    row = _first_symbols(model, word)
    while found := [(ranks[pair], i) for i, pair in enumerate(pairwise(row)) if pair in ranks]:
        _, i = min(found)
        row[i : i + 2] = [row[i] + row[i + 1][len(model["continuing_subword_prefix"]) :]]
    return row


def _first_symbols(model, word):
    """As in tokenizers, an unknown token waits, and byte tokens may overtake it."""
    row, waiting = [], []
    for symbol in symbols_of(word, model["continuing_subword_prefix"], model["end_of_word_suffix"]):
        if symbol in model["vocab"]:
            row, waiting = [*row, *waiting, symbol], []
        elif spelled := _byte_tokens(model, symbol, model["vocab"]):
            row += spelled
        elif model["unk_token"]:
            row += [] if model["fuse_unk"] else waiting
            waiting = [model["unk_token"]]
    return row + waiting


def _byte_tokens(model, text, known):
    tokens = [f"<0x{byte:02X}>" for byte in text.encode()]
    return tokens if model["byte_fallback"] and all(token in known for token in tokens) else None


def wordpiece(model, word):
    if len(word) > model["max_input_chars_per_word"]:
        return [model["unk_token"]]
    row = []
    while word:
        prefix = model["continuing_subword_prefix"] if row else ""
        sizes = [n for n in range(1, len(word) + 1) if prefix + word[:n] in model["vocab"]]
        if not sizes:
            return [model["unk_token"]]
        row.append(prefix + word[: sizes[-1]])
        word = word[sizes[-1] :]
    return row


def unigram(model, word):
    scores = dict(model["vocab"])
    longest, unknown_score = max(map(len, scores)), min(scores.values()) - 10
    best = [(0.0, [])]
    for end in range(1, len(word) + 1):
        paths = [
            (best[start][0] + scores.get(piece, unknown_score), [*best[start][1], piece])
            for start in range(max(end - longest, 0), end)
            if (piece := word[start:end]) in scores or len(piece) == 1
        ]
        # Of equal paths the first wins, which is the one with the longest last piece.
        best.append(max(paths, key=lambda path: path[0]))
    row, unknown = [], ""
    for piece in [*best[-1][1], None]:
        if piece is not None and piece not in scores:
            unknown += piece
            continue
        if unknown in scores:
            row.append(unknown)
        elif unknown:
            row += _byte_tokens(model, unknown, scores) or [model["vocab"][model["unk_id"]][0]]
        row, unknown = [*row, piece], ""
    return row[:-1]


def word_level(model, word):
    return [word if word in model["vocab"] else model["unk_token"]]
