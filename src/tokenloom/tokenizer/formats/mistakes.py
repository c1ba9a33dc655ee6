"""What people give in place of a tokenizer's file, by how it starts, and what to do about each."""

import re
from collections.abc import Collection

from tokenloom.errors import InputError
from tokenloom.io import signatures

# Enough to tell each kind, even JSON Lines with a long first record.
HEAD_SIZE = 2**20
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")

_FOLDER = "Give the model's folder or hub id, or the tokenizer's file that is published with it"
_DATA = "Give a tokenizer here, and the data as the corpus"
_WRONG = "Check that it is the right file, and give the tokenizer's"

_DOWNLOADS = (
    (
        rb"\s*version https://git-lfs",
        "a Git LFS pointer, not the file itself",
        "Run `git lfs pull` in its repository",
    ),
    (
        rb"\s*(?i:<!doctype html|<html|<\?xml)",
        "a web page, probably an error or a login form",
        "Download the raw file again",
    ),
)
_BINARIES = (
    (rb'.{4}\0{4}\{\s*"', "a model's weights in safetensors", _FOLDER),
    (
        signatures.ZIP + rb".{26}[^/]*/(?:data\.pkl|\.format_version|data/)|\x80.\x8a\nl\xfc\x9c",
        "a PyTorch checkpoint",
        _FOLDER,
    ),
    (
        rb"\x80[\x02-\x05]",
        "a Python pickle, which could run any code if it were opened",
        "If you trust it and it holds a tokenizer, unpickle that and save it with its own library",
    ),
    (rb"\x08[\x01-\x1f][\x12\x1a\x28\x32\x3a]", "an ONNX model", _FOLDER),
    (rb"lmgg|fmgg|tjgg|algg", "a model in GGML or GGJT, llama.cpp's formats before GGUF", _FOLDER),
    (rb"\x89HDF\r\n", "an HDF5 file, such as Keras keeps weights in", _FOLDER),
    (rb"\x93NUMPY|" + signatures.ZIP + rb".{26}[ -~]+\.npy", "NumPy's array data", _WRONG),
    (
        rb"[^\0]\0{6}[\0\x80][\x01-\x20]\0\0\0",
        "llama2.c's tokenizer.bin, which lacks the rules for text",
        "Give the tokenizer.model that it was exported from",
    ),
    (rb"PAR1|ARROW1\0|\xff{4}..\0\0", "a table in Parquet or Arrow", _DATA),
    (
        rb"SQLite format 3\0",
        "an SQLite database",
        "If it is a registry, give it as registry= (--registry), and load name@version",
    ),
    (b"|".join(signatures.IMAGES.values()), "an image", _WRONG),
    (b"|".join(signatures.SOUNDS.values()), "a sound", _WRONG),
    (
        signatures.TAR,
        "a tar archive, as NeMo's .nemo files are",
        "Unpack it with `tar -xf`, and give the tokenizer's file, such as *tokenizer.model",
    ),
    (
        b"|".join((signatures.COMPRESSED, signatures.ZIP, signatures.SEVEN_ZIP_OR_RAR)),
        "a compressed file or an archive",
        "Unpack it first",
    ),
)
_TEXTS = (
    (
        rb"(?:[^\t\n]+\t-?\d[\d.e+-]*\r?\n){3}",
        "SentencePiece's .vocab listing, which lacks the rules for text",
        "Give the .model file that was written with it",
    ),
    (
        rb"(?:#version[^\n]*\n)?(?:\S+ \S+(?: \d+)?\r?\n){0,50}?\S+ \S+</w>(?: \d+)?\r?\n",
        "a list of merges with no ids: the codes of subword-nmt or fastBPE, or CLIP's merges.txt",
        "Give the vocab.json or tokenizer.json that goes with it",
    ),
    (rb"#version", "only the merges", "Give the vocab.json that goes with them"),
    (
        rb"(?:\S+ [1-9]\d*(?: #fairseq:\w+)?\r?\n){3}",
        "a list of tokens and counts, such as fairseq's dict.txt",
        "Give the folder of the model as transformers has it, with its vocabulary and config",
    ),
    (
        rb"\W{0,2}/s>\W?: 0\r?\n",
        "Marian's vocab.yml, which has only the ids",
        "Give the folder of the model as transformers has it, with source.spm and vocab.json",
    ),
    (rb'\{[^\n]*\}[ \t\r]*\n\s*\{"', "JSON Lines, as a corpus is", _DATA),
    (rb"\s*\[\s*\{\s*\"", "a JSON array of records, as a corpus is", _DATA),
)
# Lists of tokens and numbers look much like a rank file, but for its base64.
_RANK_LINES = re.compile(rb"\s*(?:(?:(?:[A-Za-z0-9+/=]{4})+|=)[ \t]+\d+\s+){3}")
# Keys that give away a JSON file that is no vocabulary.
_SETTINGS = (
    (("added_tokens_decoder", "padding_side", "eos_token", "unk_token"), "a tokenizer's"),
    (("model_type", "architectures", "transformers_version", "weight_map"), "a model's"),
    (("tokenizer_class", "do_lower_case", "chat_template", "fingerprint"), "a tokenizer's"),
)


def refuse_other_file(data: bytes) -> None:
    """For any of a tokenizer's files: a failed download, or a binary file of another kind."""
    # Some signatures are words, which a list of tokens may start with.
    _refuse(data, _DOWNLOADS + (_BINARIES if is_binary(data) else ()))


def refuse_other_text(data: bytes) -> None:
    """For a vocabulary's file: text that goes with tokenizers, and is not one."""
    if not _RANK_LINES.match(data):
        _refuse(data, _TEXTS)


def refuse_settings(keys: Collection[str]) -> None:
    """`keys` are those of a JSON object whose values are no ids."""
    for telling, owner in _SETTINGS:
        if any(key in keys for key in telling):
            raise InputError(
                f"this is not a tokenizer.json but {owner} settings, which hold no vocabulary. "
                "Give the folder that it is in."
            )


def is_binary(data: bytes) -> bool:
    return _CONTROL_BYTE.search(data, 0, 512) is not None


def _refuse(data: bytes, kinds: tuple[tuple[bytes, str, str], ...]) -> None:
    head = data[:HEAD_SIZE]
    for signature, kind, remedy in kinds:
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"this is {kind}. {remedy}.")
