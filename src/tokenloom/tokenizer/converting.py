"""Writing a tokenizer in another format, after checking that the file gives the same ids."""

import logging
import os
import random
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

import numpy as np
import regex

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.io import Location, require_free_file
from tokenloom.io.temporary import temporary_folder
from tokenloom.tokenizer import Tokenizer, require_tokenizer
from tokenloom.tokenizer.formats.exporting import KINDS, Exported, Kind, export
from tokenloom.tokenizer.formats.gguf.weights import write_model
from tokenloom.tokenizer.formats.locating import Sources, sources_at
from tokenloom.tokenizer.formats.reading import read
from tokenloom.tokenizer.loading import load_files
from tokenloom.tokenizer.spec.vocabulary import tokens_by_id

_KIND_BY_SUFFIX: dict[str, Kind] = {
    ".json": "tokenizer.json",
    ".tiktoken": "tiktoken",
    ".gguf": "gguf",
    ".model": "sentencepiece",
}
_SHUFFLED_TEXTS = 2000
# Written by a language model, to touch what formats are most apt to disagree on.
_SAMPLES = (
    "",
    " ",
    "The kite's string wasn't long; THEY'LL tie 2 more, won't they?",
    "  leading spaces, double  spaces,\ttabs and trailing spaces   ",
    "def area(r):\n        return 3.14159 * r**2  # utf8\r\n\r\n\n" + " " * 37 + "pass\n",
    "1 12 123 1234 1234567 0.5e-10 ١٢٣٤ １２３４ ½ x²",
    "https://example.com/a_b?c=d&e=%20 user@example.com ------- ... <0x41> <unk>",
    "Größe, façade, señal, čaj, İstanbul, ǅ, ﬁ, ẞ",
    "cafe\u0301 tie\u0302\u0301ng Việt \u1112\u1161\u11ab 한국어 문장",
    "Рыжий змей летит. Ο ΧΑΡΤΑΕΤΟΣ πετάει.",
    "猫が好きです。ｶﾀｶﾅ、风筝飞得很高！",
    "पतंग उड़ रही है। ঘুড়ি ওড়ে। பட்டம் பறக்கிறது. ว่าวลอยสูง",
    "الطائرة الورقية تطير، העפיפון עף",
    "🦉 👩‍👩‍👧 🇳🇴 \U000323b0 \ufffd lo\u2581hi \u2581",
    "a\x00b\x04c\x1fd\x7fe\x85f\xa0g\u200bh\u2028i\u3000j\ufeffk",
)


def convert(
    tok: Tokenizer,
    out: str | os.PathLike[str],
    *,
    to: Kind | None = None,
    samples: Iterable[str] | None = None,
    model: str | os.PathLike[str] | None = None,
    converter: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write `tok` to the file `out`, in the format `to` or the one that the file's suffix names.

    Nothing is written unless the file gives the same ids on built-in texts, on texts made of the
    vocabulary's tokens and on `samples`. The result has what a rank file must be loaded with.

    A GGUF file also gets the weights of `model`, a folder with `tok` in it, if `converter` is the
    path of llama.cpp's convert_hf_to_gguf.py.
    """
    require_tokenizer("tok", tok)
    kind = to or _KIND_BY_SUFFIX.get(os.path.splitext(out)[1].lower())
    require_free_file(file := Location(out), overwrite=overwrite)
    if kind is None:
        raise InputError(
            f"The name {out} does not say which format to write. "
            f"End it with {' or '.join(_KIND_BY_SUFFIX)}, or pass to= (--to) {' or '.join(KINDS)}."
        )
    if isinstance(samples, str):
        raise InputError("samples is one string. Pass a list of texts.")
    if model is None and converter is None:
        exported = verified(tok, kind, samples or ())
        file.write(exported.data)
    elif model is None or converter is None or kind != "gguf":
        raise InputError(
            "Weights need a .gguf file, model= (--model) and converter= (--converter), which is "
            "llama.cpp's convert_hf_to_gguf.py. Give all three."
        )
    else:
        _require_own_tokenizer(tok, folder := os.path.expanduser(model))
        exported = verified(tok, kind, samples or ())
        write_model(tok.spec, folder, os.fspath(converter), file)
    for departure in exported.departures:
        engine = "llama.cpp" if kind == "gguf" else kind
        logging.getLogger("tokenloom").warning("%s can give other ids. %s", engine, departure)
    return exported


def verified(tok: Tokenizer, kind: Kind, samples: Iterable[str] = ()) -> Exported:
    """The file's content, if that gives the tokenizer's ids but for its `departures`."""
    exported = export(tok.spec, kind)
    copy = _read_back(exported)
    departures = [regex.compile(departure.pattern) for departure in exported.departures]
    adds = "framing" not in exported.left_out
    for text in chain(_SAMPLES, samples, _vocabulary_texts(tok, copy)):
        # sentencepiece finds no special token in text.
        for parse_special in (False,) if kind == "sentencepiece" else (False, True):
            wanted = tok.encode(text, add_special_tokens=adds, parse_special=parse_special)
            got = copy.encode(text, add_special_tokens=adds, parse_special=parse_special)
            if got != wanted and not any(departure.search(text) for departure in departures):
                raise _changed_ids(kind, text, wanted, got)
    return exported


def _require_own_tokenizer(tok: Tokenizer, folder: str) -> None:
    if not os.path.isdir(folder):
        raise InputError(f"{folder} is no folder. Give the model's, with its weights and config.")
    if load_files(sources_at(folder)).fingerprint != tok.fingerprint:
        raise InputError(
            f"The model in {folder} has another tokenizer, so its rows stand for other tokens. "
            "Write a model for this one with `tokenloom resize`, or convert the model's own."
        )


def _read_back(exported: Exported) -> Tokenizer:
    with temporary_folder() as folder:
        path = os.path.join(folder, "converted")
        Location(path).write(exported.data)
        spec = read(Sources(path), pattern=exported.pattern, special_tokens=exported.special_tokens)
    return Tokenizer(spec)


def _vocabulary_texts(tok: Tokenizer, copy: Tokenizer) -> Iterator[str]:
    """Every token alone and among its neighbours, added tokens in context, and tokens at random."""
    ids = [number for number, token in enumerate(tokens_by_id(tok.spec)) if token is not None]
    alone = [tok.decode([number]) for number in ids]
    ours, theirs = (one.encode_batch(alone, add_special_tokens=False) for one in (tok, copy))
    if not (np.array_equal(ours.ids, theirs.ids) and np.array_equal(ours.bounds, theirs.bounds)):
        yield from alone
    for start in range(0, len(ids), 64):
        yield tok.decode(ids[start : start + 64])
    for token in tok.spec.added_tokens:
        yield f"a{token.content}b {token.content} c"
    shuffler = random.Random(0)
    for _ in range(_SHUFFLED_TEXTS):
        yield tok.decode(shuffler.choices(ids, k=shuffler.randint(1, 6)))


def _changed_ids(kind: Kind, text: str, wanted: list[int], got: list[int]) -> UnsupportedError:
    at = next(n for n, (a, b) in enumerate(zip_longest(wanted, got)) if a != b)
    return UnsupportedError(
        f"As {kind}, this tokenizer would change the ids of {text!r:.200}: from position "
        f"{at}, {got[at : at + 8]} instead of {wanted[at : at + 8]}. "
        "Keep the tokenizer in its own format."
    )
