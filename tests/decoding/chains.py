"""Decoders as tokenizer.json spells them, and tokens that tell them apart."""

import itertools

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
FALLBACK = {"type": "ByteFallback"}
FUSE = {"type": "Fuse"}


def replace(source, content, kind="String"):
    return {"type": "Replace", "pattern": {kind: source}, "content": content}


def strip(content, start, stop):
    return {"type": "Strip", "content": content, "start": start, "stop": stop}


def metaspace(scheme):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme}


def word_piece(prefix, cleanup):
    return {"type": "WordPiece", "prefix": prefix, "cleanup": cleanup}


def ctc(cleanup):
    return {"type": "CTC", "pad_token": "<pad>", "word_delimiter_token": "|", "cleanup": cleanup}


END_OF_WORD = {"type": "BPEDecoder", "suffix": "</w>"}
STEPS = [
    *(BYTE_LEVEL, FALLBACK, FUSE, END_OF_WORD, ctc(True), ctc(False)),
    *(metaspace("always"), metaspace("first"), metaspace("never")),
    *(word_piece("##", True), word_piece("##", False), word_piece("", True)),
    *(replace("▁", " "), replace("ab", ""), replace("", "-"), replace("a", "é")),
    *(
        replace(r"\s+", "_", "Regex"),
        replace("(?<!\n)^ ", "", "Regex"),
        replace("b*", "+", "Regex"),
    ),
    *(strip(" ", 1, 0), strip(" ", 2, 0), strip("▁", 1, 0), strip("a", 0, 1), strip("a", 1, 2)),
]
PUBLISHED_CHAINS = [
    None,
    [],
    *([step] for step in STEPS),
    [replace("▁", " "), FALLBACK, FUSE],
    [replace("▁", " "), FALLBACK, FUSE, strip(" ", 1, 0)],
    [replace("ab", ""), FALLBACK, FUSE, strip(" ", 1, 0)],
    [metaspace("first"), FALLBACK, FUSE],
    [FALLBACK, metaspace("always")],
    [FALLBACK, replace("▁", " ", "Regex"), FUSE, replace("(?<!\n)^ ", "", "Regex")],
    [BYTE_LEVEL, strip(" ", 1, 0)],
    [BYTE_LEVEL, replace("</w>", " ")],
    [END_OF_WORD, BYTE_LEVEL],
]

WORDS = [
    *("a", "b", "ab", "aba", " ", "  b", "\n", ".", "'s", "n't", "' x", "do not", "|", "<pad>"),
    *("▁", "▁a", "▁▁b▁", "##", "##b", "##.", "a</w>", "</w>", "a</w>b", "<0xZZ>", "猫", "🦉"),
    *("Ġ", "Ġb", "Ã", "©", "Ã©", "ðŁ", "¦", "ī", "Ġ猫", "\ufffd", "x" * 15, "y" * 16, "▁z" * 20),
]
CHARACTERS = [
    ["<0x20>"],
    ["<0x+A>"],
    ["<0xC3>", "<0xa9>"],
    ["<0xE2>", "<0x96>", "<0x81>"],
    ["<0xF0>", "<0x9F>", "<0xA6>", "<0x89>"],
]
TOKENS = [*WORDS, *itertools.chain(*CHARACTERS)]
ADDED = [{"content": "<s>", "special": True}, {"content": "▁new one"}]


def tokenizer_file(tokens, decoder, added=(), normalizer=None):
    vocab = {token: number for number, token in enumerate(tokens) if token is not None}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {
        "version": "1.0",
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
        "added_tokens": [{"id": 0, **flags, **token} for token in added],
        "normalizer": normalizer,
        "decoder": {"type": "Sequence", "decoders": decoder} if decoder is not None else None,
    }
