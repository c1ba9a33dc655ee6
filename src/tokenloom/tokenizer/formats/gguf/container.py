"""A GGUF file's keys and values. The tensors after them are never read.

The gguf package makes an array of each string, which takes seconds for one vocabulary.
A warm `load` runs this module, so it must import nothing slow.
"""

import mmap
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats.locating import GGUF_MAGIC

# Gemma 4's metadata, the largest known, has 16 MB and 780,000 strings.
MOST_BYTES = 64 * 2**20
_MOST_VALUES = 2**22
_MOST_KEYS = 2**16

_HEAD = struct.Struct("<4sIQQ")
_SIZE = struct.Struct("<Q")
# Each type's code in `struct`, by its number. "s" is a string, and "[" an array.
_CODES = "BbHhIif?s[Qqd"
_ARRAY_CODES = {str: "s", int: "i", float: "f"}
_SCALAR_CODES = {str: "s", int: "I", bool: "?"}

Value = str | int | bool | bytes | list[str] | list[int] | list[float]


@contextmanager
def mapped(path: str) -> Iterator[mmap.mmap]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


class Metadata:
    """Finds where each value lies, and decodes only those that are asked for."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
        self._data, self._limit = data, min(len(data), MOST_BYTES)
        self._values_left = _MOST_VALUES
        self.end = 0
        _, version, self.tensor_count, count = self._take(_HEAD.format)
        if version not in (2, 3):
            kind = "is big-endian" if version and not version & 0xFFFF else f"has version {version}"
            raise UnsupportedError(
                f"this GGUF file {kind}, and tokenloom reads the little-endian versions 2 and 3. "
                "Convert the model again with a current llama.cpp."
            )
        if count > _MOST_KEYS:
            raise _damaged(f"it claims {count:,} keys")
        # Where the entry starts, where its type stands, and where it ends.
        self._places: dict[str, tuple[int, int, int]] = {}
        for _ in range(count):
            start = self.end
            self._skip("s", 1)
            key, typed = data[start + _SIZE.size : self.end].decode(errors="replace"), self.end
            if (code := self._take_code()) == "[":
                self._skip(self._take_code(), *self._take("<Q"))
            else:
                self._skip(code, 1)
            if key in self._places:
                raise _damaged(f"the key {key!r:.80} is there twice")
            self._places[key] = start, typed, self.end

    def values(self, prefixes: tuple[str, ...]) -> dict[str, Any]:
        return {key: self._value(key) for key in self._places if key.startswith(prefixes)}

    def entries(self) -> dict[str, bytes]:
        return {key: self._data[start:end] for key, (start, _, end) in self._places.items()}

    def tensor_list(self) -> tuple[bytes, dict[bytes, tuple[int, ...]]]:
        """The list of tensors that follows the metadata, and each one's shape, rows last."""
        start, shapes = self.end, {}
        for _ in range(self.tensor_count):
            (name,) = self._take(f"<{self._take('<Q')[0]}s")
            shapes[name] = self._take(f"<{self._take('<I')[0]}Q")
            self._take("<IQ")
        listed, self.end = self._data[start : self.end], start
        return listed, shapes

    def _value(self, key: str) -> Any:
        data, at = self._data, self._places[key][1]
        code, count, at = _CODES[data[at]], 1, at + 4
        if is_array := code == "[":
            code, count, at = _CODES[data[at]], _SIZE.unpack_from(data, at + 4)[0], at + 12
        if code != "s":
            if is_array and code in "Bb":
                return data[at : at + count]
            numbers = struct.unpack_from(f"<{count}{code}", data, at)
            return list(numbers) if is_array else numbers[0]
        texts: list[str] = []
        try:
            for _ in range(count):
                start = at + 8
                at = start + _SIZE.unpack_from(data, at)[0]
                texts.append(data[start:at].decode())
        except UnicodeDecodeError:
            raise _damaged(f"string {len(texts)} of {key:.80} is not UTF-8") from None
        return texts if is_array else texts[0]

    def _take(self, layout: str) -> tuple[Any, ...]:
        start = self.end
        self._move_to(start + struct.calcsize(layout))
        return struct.unpack_from(layout, self._data, start)

    def _take_code(self) -> str:
        if (number := self._take("<I")[0]) >= len(_CODES):
            raise _damaged(f"byte {self.end - 4} names no type")
        return str(_CODES[number])

    def _skip(self, code: str, count: int) -> None:
        self._values_left -= count
        if code == "[":
            raise _damaged("it has an array of arrays")
        if self._values_left < 0:
            raise _damaged(f"it claims over {_MOST_VALUES:,} values")
        if code != "s":
            return self._move_to(self.end + count * struct.calcsize(f"<{code}"))
        data, at, last, size_at = self._data, self.end, self._limit - 8, _SIZE.unpack_from
        for _ in range(count):
            if at > last:
                self._move_to(at + 8)
            at += 8 + size_at(data, at)[0]
        self._move_to(at)

    def _move_to(self, end: int) -> None:
        if end > self._limit:
            is_cut = self._limit < MOST_BYTES
            raise _damaged(
                "it is cut short" if is_cut else f"it claims over {MOST_BYTES >> 20} MiB"
            )
        self.end = end


def header(entries: Mapping[str, bytes], tensor_count: int = 0) -> bytes:
    return b"".join([_HEAD.pack(GGUF_MAGIC, 3, tensor_count, len(entries)), *entries.values()])


def packed(values: Mapping[str, Value]) -> dict[str, bytes]:
    """Each key's entry, in the types that llama.cpp insists on."""
    return {key: _packed("s", [key]) + _typed(value) for key, value in values.items()}


def _typed(value: Value) -> bytes:
    if isinstance(value, str | int):
        code = _SCALAR_CODES[type(value)]
        return struct.pack("<I", _CODES.index(code)) + _packed(code, [value])
    code = "B" if isinstance(value, bytes) else _ARRAY_CODES[type(value[0]) if value else str]
    start = struct.pack("<IIQ", _CODES.index("["), _CODES.index(code), len(value))
    return start + _packed(code, value)


def _packed(code: str, values: Any) -> bytes:
    if code == "s":
        return b"".join([_SIZE.pack(len(data)) + data for data in map(str.encode, values)])
    return struct.pack(f"<{len(values)}{code}", *values)


def _damaged(problem: str) -> InputError:
    return InputError(f"the GGUF metadata is damaged: {problem}. Download the file again.")
