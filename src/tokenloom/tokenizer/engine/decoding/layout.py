"""The decoding tables, as the compiler writes them and the kernel reads them.

Each id has a byte of flags and up to three spellings. The opening one serves at the start of a
text, up to and including the first id without KEEPS_OPENING. The closing one serves for the last
id, and the middle one everywhere else. No tokenizer has both an opening and a closing table.

A row repeats a short middle spelling, padded, with its length in the last byte. A length of NO_ROW
sends the kernel to the flags and spellings instead.
"""

from tokenloom.errors import InputError
from tokenloom.tokenizer.engine.table_cache import Tables

FLAGS = "decode.flags"
ROWS = "decode.rows"
MIDDLE = "decode.middle"
OPENING = "decode.opening"
CLOSING = "decode.closing"
# After a spelling table's key: one 32-bit offset into it for each id, and then its end.
BOUNDS = ".bounds"
BYTE_FALLBACK = "decode.byte_fallback"
# Present where tables cannot express the decoders. There are then only the flags.
STEPWISE = "decode.stepwise"
# Present where the last decoder rewrites the text that the tables give.
DENORMALIZES = "decode.denormalizes"

UNUSED, SPECIAL, KEEPS_OPENING = 1, 2, 4
ROW_SIZE = 16
NO_ROW = 0xFF


def view(tables: Tables, key: str) -> memoryview:
    table = tables.get(key)
    if table is None or isinstance(table, int):
        raise InputError(f"The compiled table {key} is missing or damaged.")
    return memoryview(table)


def spelling_views(tables: Tables, key: str) -> tuple[memoryview, memoryview]:
    return view(tables, key), view(tables, key + BOUNDS)


class Spellings:
    """One spelling table, read by id."""

    def __init__(self, tables: Tables, key: str) -> None:
        self._bytes, bounds = spelling_views(tables, key)
        self._bounds = bounds.cast("I")

    def __getitem__(self, token_id: int) -> bytes:
        return self._bytes[self._bounds[token_id] : self._bounds[token_id + 1]].tobytes()
