"""Rank files, tekken.json, vocab.json with merges.txt, and vocab.txt; ranks against tiktoken."""

from base64 import b64decode, b64encode

import tiktoken
from encoding import oracle
from formats.examples import BYTE_RANKS, settings_files
from fuzz import laws

from tokenloom.tokenizer.patterns.dialects import to_tiktoken
from tokenloom.tokenizer.spec.byte_level import to_byte_level

MERGES = [
    *((b"a", b"b"), (b"ab", b"c"), (b" ", b" "), (b" ", b"abc"), (b"k", b"i"), (b"t", b"e")),
    *((b"ki", b"te"), (b"\xe7", b"\x8c"), (b"\xe7\x8c", b"\xab"), (b"1", b"2"), (b"  ", b"  ")),
]
TOKENS = [*BYTE_RANKS, *(left + right for left, right in MERGES)]
PATTERNS = [
    "cl100k",
    r"\S+|\s+",
    r"(?i:'s|'t)|\p{L}++|\p{N}{1,3}+|\s+(?!\S)|\s+$|[\s\S]",
    r"(?s)\b\w+?\b|[^\x{20}-\u007e&&\PL]{1,2}|(?<=a)\d|.",
]
CODE = ["tokenization_kimi.TikTokenTokenizer", "tokenization_phi3_small.Phi3SmallTokenizer"]
WORD_PIECES = "[PAD] [UNK] [CLS] [SEP] [MASK] the red kite ##s ' a ##b ##c 1 ##2 bar 猫 , <s> </s>"


def folders():
    folders = [*map(_rank_file, PATTERNS), _tekken("v13", ["<unk>", "<s>", "[X]"]), _tekken("v3")]
    folders += [_with_merges() | _of_class(name) for name in ("GPT2", "Roberta", "Qwen2")]
    bert = {"vocab.txt": WORD_PIECES.replace(" ", "\n")}
    folders += [_with_merges(), bert, bert | _of_class("MPNet")]
    folders.append(dict(zip(("encoder.json", "vocab.bpe"), _with_merges().values(), strict=True)))
    folders.append({"vocab.txt": WORD_PIECES.replace(" ", "\r\n").encode("utf-16")})
    folders += [_clip(), *map(_with_code, CODE)]
    for main, size in ((_with_merges(), len(TOKENS) + 5), (bert, 20), (_tekken("v3"), 300)):
        folders += [main | beside for beside in settings_files(size)]
    return folders


def _rank_file(pattern):
    lines = [b"%b %d\n" % (b64encode(token), rank) for rank, token in enumerate(TOKENS)]
    special_tokens = {"<s>": 300, "[MASK]": len(TOKENS)}
    return {"ranks.tiktoken": b"".join(lines), "pattern": pattern, "special": special_tokens}


def _tekken(version, special_tokens=None):
    sizes = {"default_vocab_size": len(TOKENS) + 23, "default_num_special_tokens": 24}
    rows = [{"rank": n, "token_bytes": b64encode(token).decode()} for n, token in enumerate(TOKENS)]
    file = {"config": {"pattern": PATTERNS[1], "version": version, **sizes}, "vocab": rows}
    if special_tokens:
        file["special_tokens"] = [{"rank": n, "token_str": t} for n, t in enumerate(special_tokens)]
    return {"tekken.json": file}


def _with_merges():
    tokens = [*map(to_byte_level, TOKENS), "<s>", "</s>", "<unk>", "<pad>", "<mask>"]
    lines = [
        "#version: 0.2",
        *(f"{to_byte_level(left)} {to_byte_level(right)}" for left, right in MERGES),
    ]
    return {"vocab.json": {t: n for n, t in enumerate(tokens)}, "merges.txt": "\n".join(lines)}


def _clip():
    letters = [to_byte_level(token) + end for end in ("", "</w>") for token in BYTE_RANKS]
    tokens = [*letters, "ki", "te</w>", "kite</w>", "<|startoftext|>", "<|endoftext|>"]
    merges = "#version: 0.2\nk i\nt e</w>\nki te</w>"
    return {"vocab.json": {t: n for n, t in enumerate(tokens)}, "merges.txt": merges}


def _with_code(name):
    rows = {len(TOKENS): {"content": "[BOS]", "special": True}, 300: {"content": "<s>"}}
    config = {"auto_map": {"AutoTokenizer": [name, None]}, "added_tokens_decoder": rows}
    return {"ranks.tiktoken": _rank_file("")["ranks.tiktoken"], "tokenizer_config.json": config}


def _of_class(family):
    options = {"add_prefix_space": True, "trim_offsets": True, "strip_accents": False}
    return {"tokenizer_config.json": {"tokenizer_class": f"{family}Tokenizer", **options}}


def mutate(content, random):
    """Most changes to a rank file's bytes spoil its base64, or take a byte's token away."""
    if random.random() < 0.3:
        return None
    lines = content.splitlines() or [b""]
    if random.random() < 0.5:
        token = b"".join(random.choices(TOKENS[-12:], k=random.choice([0, 2, 2, 3, 40])))
        rank = len(lines) + random.choice([1, 1, 1000, 70_000])
        lines.append(b"%b %d" % (b64encode(token) or b"=", rank))
    else:
        one, other = random.randrange(len(lines)), -random.randint(1, min(len(lines), 20))
        (first, _, rank), (second, _, its_rank) = (lines[i].partition(b" ") for i in (one, other))
        lines[one], lines[other] = b"%b %b" % (first, its_rank), b"%b %b" % (second, rank)
    return b"\n".join(lines)


def check_loaded(tok, texts, files, folder):
    laws.assert_works_and_survives_saving(tok, texts, folder)
    if pattern := files.get("pattern"):
        _assert_ids_of_the_reference(tok, texts, files["ranks.tiktoken"], pattern.decode())


def _assert_ids_of_the_reference(tok, texts, content, pattern):
    if pattern.isalnum():
        pattern = to_tiktoken(tok.spec.splitters[0].pattern.source)
    try:
        rows = map(bytes.split, filter(bytes.strip, content.splitlines()))
        ranks = {b64decode(token): int(rank) for token, rank in rows}
        reference = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    except ValueError:
        return
    for text in texts:
        expected = oracle.attempt(reference.encode_ordinary, text)
        # tiktoken drops what its pattern does not match.
        if expected is not None and reference.decode(expected) == text:
            assert tok.encode(text) == expected, ascii(text)
