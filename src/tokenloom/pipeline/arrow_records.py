"""Records of any shape as Arrow tables, and one schema for tables that differ.

Values that no one type can hold, such as numbers among strings, take Arrow's JSON type.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa

# An object with more keys is a mapping, which a column for each key would blow up.
_MOST_KEYS = 256
# Parquet's readers give up on schemas that are much deeper.
_DEEPEST = 16
_JSON = pa.json_()
_UNFIT = (pa.ArrowException, OverflowError, TypeError)

_Encode = Callable[[Any], bytes]


def table_of(records: Sequence[Mapping[str, Any]], schema: Any, encode: _Encode) -> Any:
    """`schema` is that of the file which they came from, if it has one. `encode` gives JSON."""

    def members(values: Sequence[Any], declared: Any, depth: int) -> dict[str, Any]:
        types = {member.name: member.type for member in declared or ()}
        return {
            key: array([v.get(key) if v else None for v in values], types.get(key), depth + 1)
            for key in keys_of(values) or types
        }

    def array(values: list[Any], declared: Any, depth: int) -> Any:
        kinds = set(map(type, values)) - {NoneType}
        with suppress(*_UNFIT):
            if declared is not None and pa.types.is_map(declared):
                return pa.array([pairs and list(map(tuple, pairs)) for pairs in values], declared)
            if declared is not None and kinds != {dict}:
                return pa.array(values, declared)
        if kinds.isdisjoint((dict, list, tuple)):
            if len(kinds) < 2 or kinds == {int, float}:
                with suppress(*_UNFIT):
                    return pa.array(values)
        elif depth < _DEEPEST:
            absent = pa.array([value is None for value in values], pa.bool_())
            if kinds == {dict} and 0 < len(keys_of(values)) <= _MOST_KEYS:
                inner = members(values, declared, depth)
                return pa.StructArray.from_arrays([*inner.values()], [*inner], mask=absent)
            if kinds <= {list, tuple}:
                ends = pa.array(accumulate((len(v or ()) for v in values), initial=0), pa.int32())
                flat = list(chain.from_iterable(filter(None, values)))
                items = array(flat, getattr(declared, "value_type", None), depth + 1)
                return pa.ListArray.from_arrays(ends, items, mask=absent)
        return _as_json(values, encode)

    return pa.table(members(records, schema, 0))


def keys_of(records: Iterable[Mapping[str, Any] | None]) -> dict[str, None]:
    return dict.fromkeys(chain.from_iterable(filter(None, records)))


def joined(first: Any, second: Any) -> Any:
    """The type that holds the values of both."""
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if pa.types.is_struct(first) and pa.types.is_struct(second):
        types = {member.name: member.type for member in first}
        for member in second:
            types[member.name] = joined(types.get(member.name, pa.null()), member.type)
        return pa.struct(types) if len(types) <= _MOST_KEYS else _JSON
    if _is_list(first) and _is_list(second):
        return pa.list_(joined(first.value_type, second.value_type))
    plain = [each.value_type if pa.types.is_dictionary(each) else each for each in (first, second)]
    with suppress(pa.ArrowException):
        both = [pa.schema({"value": each}) for each in plain]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    return _JSON


def converted(values: Any, kind: Any, encode: _Encode) -> Any:
    """An array, as a type that `joined` gave for its own."""
    if values.type == kind:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if kind == _JSON:
        return _as_json([unpadded(value, values.type) for value in values.to_pylist()], encode)
    if pa.types.is_struct(kind):
        own = dict(zip(values.type.names, values.flatten(), strict=True))
        none = pa.nulls(len(values))
        inner = [converted(own.get(each.name, none), each.type, encode) for each in kind]
        return pa.StructArray.from_arrays(inner, fields=list(kind), mask=values.is_null())
    if _is_list(kind):
        lists = values.cast(pa.list_(values.type.value_type))
        items = converted(lists.values, kind.value_type, encode)
        return pa.ListArray.from_arrays(lists.offsets, items, kind, mask=lists.is_null())
    return values.cast(kind)


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not (
        pa.types.is_map(kind)
    )


def _as_json(values: list[Any], encode: _Encode) -> Any:
    return pa.array([None if value is None else encode(value) for value in values], _JSON)


def unpadded(value: Any, kind: Any) -> Any:
    """An Arrow value in Python, without the nulls that fill up a struct, and with JSON as such."""
    if value is not None and kind == _JSON:
        return msgspec.Raw(value)
    if isinstance(value, dict):
        return {k: unpadded(v, kind[k].type) for k, v in value.items() if v is not None}
    return [unpadded(v, kind.value_type) for v in value] if value and _is_list(kind) else value
