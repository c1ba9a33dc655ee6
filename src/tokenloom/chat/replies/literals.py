"""The values of a call's arguments: JSON, Python's literals, or either with a token for a quote."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from typing import Any

_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""", re.DOTALL)
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_WORD = re.compile(r"[\w$.-]+")
_SPACE = re.compile(r"\s*")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_TYPES = {"integer": int, "number": int | float, "boolean": bool, "array": list, "object": dict}


def read(text: str, at: int, quote: str) -> tuple[Any, int]:
    """The value that starts there, and where it ends. Raises ValueError or RecursionError."""
    at = _skip(text, at)
    if len(quote) > 1 and text.startswith(quote, at):
        end = text.index(quote, at + len(quote))
        return text[at + len(quote) : end], end + len(quote)
    if found := _STRING.match(text, at):
        return _unescaped(found[0]), found.end()
    if text.startswith(("[", "{"), at):
        return _collection(text, at, quote)
    if found := _NUMBER.match(text, at):
        # JSON has no infinity, which is what 1e999 would become.
        if abs(number := (float if found.lastindex else int)(found[0])) == math.inf:
            raise ValueError(at)
        return number, found.end()
    if (found := _WORD.match(text, at)) and found[0].lower() in _CONSTANTS:
        return _CONSTANTS[found[0].lower()], found.end()
    raise ValueError(at)


def _skip(text: str, at: int) -> int:
    return found.end() if (found := _SPACE.match(text, at)) else at


def _unescaped(literal: str) -> Any:
    try:
        return json.loads(literal, strict=False)
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(literal.replace("\n", "\\n"))
        except SyntaxError as error:
            raise ValueError from error


def _collection(text: str, at: int, quote: str) -> tuple[Any, int]:
    closer, items = "]" if text[at] == "[" else "}", list[Any]()
    at = _skip(text, at + 1)
    while not text.startswith(closer, at):
        if closer == "}":
            word = _WORD.match(text, at)
            key, at = (word[0], word.end()) if word else read(text, at, quote)
            if not isinstance(key, str) or not text.startswith(":", at := _skip(text, at)):
                raise ValueError(at)
            value, at = read(text, at + 1, quote)
            items.append((key, value))
        else:
            value, at = read(text, at, quote)
            items.append(value)
        if text.startswith(",", at := _skip(text, at)):
            at = _skip(text, at + 1)
        elif not text.startswith(closer, at):
            raise ValueError(at)
    return dict(items) if closer == "}" else items, at + 1


def types_in(schema: Any) -> set[str]:
    """Those that a JSON schema allows. Empty if it does not say."""
    if not isinstance(schema, Mapping):
        return set()
    stated = schema.get("type")
    types = {t for t in (stated if isinstance(stated, list) else [stated]) if isinstance(t, str)}
    for name in ("anyOf", "oneOf"):
        choices = list(map(types_in, schema[name])) if isinstance(schema.get(name), list) else []
        # One that does not say, such as a $ref, may be anything.
        if all(choices):
            types.update(*choices)
    if isinstance(values := schema.get("enum"), list) and any(isinstance(v, str) for v in values):
        types.add("string")
    return types


def typed(value: Any, types: set[str], *, is_bare: bool) -> Any:
    """As the schema's `types` have it. A bare value is a text that may spell any other."""
    if isinstance(value, int | float) and types - {"null"} == {"string"}:
        return json.dumps(value)
    if not isinstance(value, str) or not (is_bare or (types and "string" not in types)):
        return value
    try:
        spelled, end = read(value, 0, "")
    except (ValueError, RecursionError):
        return value
    if value[end:].strip() or isinstance(spelled, str):
        return value
    if spelled is None:
        return None if "null" in types or "string" not in types else value
    fits = any(isinstance(spelled, _TYPES[name]) for name in types & _TYPES.keys())
    return spelled if fits or not types else value
