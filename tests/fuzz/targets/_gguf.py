"""A GGUF file's metadata."""

from formats.examples import gguf, small_charsmap
from fuzz import laws

import tokenloom as tl
from tokenloom.tokenizer.spec.byte_level import BYTE_TOKENS

PIECES = ["<unk>", "<s>", "</s>", "▁", "a", "b", "▁a", "ab", "▁ab", "\n", "<user>"]
KINDS = [2, 3, 3, *[1] * 7, 4]
NUMBERS = [0, 1, 2, 8, 9, 13, 255, 2**21, 2**31, 2**32 - 1, 2**63, 2**64 - 1]


def folders():
    plain = {"tokens": PIECES, "token_type": KINDS, "scores": [-float(n) for n in range(11)]}
    plain |= {"unknown_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "merges": ["a b"]}
    with_bytes = plain | {"tokens": [*PIECES, *BYTE_TOKENS], "token_type": KINDS + [6] * 256}
    with_bytes["scores"] = plain["scores"] + [0.0] * 256
    files = [
        *(gguf(pre=name) for name in ("gpt-2", "llama-bpe", "smollm")),
        gguf(model="llama", add_space_prefix=True, **with_bytes),
        gguf(model="gemma4", **with_bytes),
        gguf(model="t5", precompiled_charsmap=small_charsmap(), add_space_prefix=True, **plain),
        gguf(model="bert", seperator_token_id=2, **plain),
    ]
    return [{"model.gguf": file} for file in files]


def mutate(content, random):
    """Sizes, counts and types, which a changed byte seldom makes extreme."""
    if not content or random.random() < 0.7:
        return None
    at, size = random.randrange(len(content)), random.choice([4, 8])
    number = random.choice(NUMBERS) % 2 ** (8 * size)
    return content[:at] + number.to_bytes(size, "little") + content[at + size :]


def check_loaded(tok, texts, files, folder):
    for text in texts:
        if (ids := laws.encoded(tok, text, parse_special=True)) is not None:
            assert tok.encode_with_offsets(text, parse_special=True).ids.tolist() == ids
            tok.decode(ids)
    laws.unless_refused(tok.save, folder / "saved")
    if (folder / "saved").exists():
        assert tl.load(folder / "saved").fingerprint == tok.fingerprint
