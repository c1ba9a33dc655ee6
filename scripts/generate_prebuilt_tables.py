"""Regenerate prebuilt.msgpack, after a change to Unicode's tables or to a function named here.

python scripts/generate_prebuilt_tables.py
"""

import inspect
import zlib
from pathlib import Path

import msgspec

from tokenloom.tokenizer.engine import compiling
from tokenloom.tokenizer.engine.compiling import normalizing, packing, pre_tokenizing, stored

OUTPUT = Path(__file__).parents[1] / "src/tokenloom/tokenizer/engine/compiling/prebuilt.msgpack"
BERT = ("bert clean", "bert chinese")
CALLS = [
    (compiling._neighbours,),
    (normalizing._fused, BERT),
    (normalizing._fused_around, BERT, "NFD", ("bert accents", "lowercase")),
    (normalizing._unicode_form, "NFC"),
    (normalizing._unicode_form, "NFKC"),
    (pre_tokenizing._bert_tables,),
    *((pre_tokenizing._word_tables, name) for name in pre_tokenizing._WORD_RULES),
]


def main() -> None:
    # One of the functions calls another, which must not answer from the old file.
    stored._archive = stored.Archive
    archive, places = stored.Archive(), {}
    for function, *arguments in CALLS:
        tables = packing.flatten(inspect.unwrap(function)(*arguments))
        archive.calls[stored.call_name(function, tuple(arguments))] = {
            name: value if isinstance(value, int) else (places.setdefault(value, len(places)),)
            for name, value in tables.items()
        }
    archive.arrays = [(len(array), zlib.compress(array, 9)) for array in places]
    OUTPUT.write_bytes(msgspec.msgpack.encode(archive))


if __name__ == "__main__":
    main()
