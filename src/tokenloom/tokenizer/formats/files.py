"""Getting at the content of a tokenizer's files, however they were saved or mis-downloaded."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tokenloom.errors import InputError
from tokenloom.io.text import decode, utf8_start
from tokenloom.tokenizer.formats import mistakes
from tokenloom.tokenizer.spec.validation import SURROGATE

# The largest published vocabulary files are a tenth of this; a model's weights are more.
_LARGEST = 512 * 2**20
_BLOCK = 2**20
LINE_END = re.compile(r"\r\n?|\n")
# UTF-16 or UTF-32 without a mark, of a text that starts in ASCII.
_WIDE_TEXT = re.compile(rb"\0{0,3}(?:[\t-\r -~]\0(?:\0\0)?){4}")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Put the file's name in front of any InputError."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def check_size(size: int, read_head: Callable[[int], bytes]) -> None:
    """Of a file that is too large, only enough is read to say what it is."""
    if size > _LARGEST:
        mistakes.refuse_other_file(head := read_head(mistakes.HEAD_SIZE))
        mistakes.refuse_other_text(head)
        raise InputError("it is too large to be a tokenizer. Give the tokenizer's file.")


def read_content(path: str) -> bytes:
    """A vocabulary's or a config's bytes, unless the file is plainly something else."""
    data = _read_bytes(path)
    # Formats are told apart, and parsed, as UTF-8 with no mark.
    if utf8_start(data) != 0:
        data = decode_text(data).encode()
    mistakes.refuse_other_file(data)
    return data


def read_text(path: str) -> str:
    return decode_text(_read_bytes(path))


def decode_text(data: bytes) -> str:
    try:
        text = decode(data)
        if "\0" not in text[:2]:
            return text
        problem = "it is UTF-32, or UTF-16 without a byte-order mark"
    except UnicodeDecodeError as error:
        problem = f"byte {error.start} is not UTF-8"
    if utf8_start(data) == 0 and mistakes.is_binary(data) and not _WIDE_TEXT.match(data):
        raise InputError(
            "this is binary data, in no format that a tokenizer is kept in. Check that it is the "
            "right file, or give the model's folder."
        )
    raise InputError(f"{problem}. Check that it is the right file, and save it as UTF-8.")


def reads_back(text: str) -> bool:
    """Whether a file of this text would not be taken for one in another encoding."""
    return decode(text.encode()) == text and "\0" not in text[:2]


def read_json(path: str) -> Any:
    """A small settings file. Python writes these, so they may hold NaN and lone surrogates."""
    text = decode_text(read_content(path))
    try:
        value = json.loads(text)
        if _ESCAPED_SURROGATE.search(text):
            return json.loads(SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
        return value
    except (ValueError, RecursionError) as error:
        raise not_json(error) from None


def read_json_object(path: str) -> dict[str, Any]:
    value = read_json(path)
    if not isinstance(value, dict):
        raise InputError("it does not hold a JSON object. Get a fresh copy of the file.")
    return value


def not_json(error: Exception) -> InputError:
    reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
    return InputError(
        f"the JSON is cut short or damaged ({reason}). Download or export the file again."
    )


def _read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            check_size(size := os.fstat(file.fileno()).st_size, file.read)
            blocks = [file.read(size)]
            # A pipe states no size.
            while block := file.read(_BLOCK):
                check_size(size := size + len(block), lambda _: b"".join(blocks[:2]))
                blocks.append(block)
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path and its permissions.") from None
    return b"".join(blocks)
