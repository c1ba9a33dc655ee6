"""Typed access to a JSON object, with errors that name the field."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import msgspec

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.spec.validation import invalid

REQUIRED: Any = object()
_DEEPEST = 64


class Fields(NamedTuple):
    """A JSON object and its place in the file. Bulky values may still be msgspec.Raw."""

    values: dict[str, Any]
    place: str = ""

    def name(self, key: str) -> str:
        return f"{self.place}.{key}" if self.place else key

    def get(self, key: str, kind: Any, default: Any = REQUIRED) -> Any:
        """The value as the type `kind`. A missing or null one gives the default."""
        value = self.values.get(key)
        if type(value) is kind:
            return value
        try:
            if isinstance(value, msgspec.Raw):
                value = msgspec.json.decode(value, type=kind | None)
            elif value is not None:
                value = msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            problem, _, inner = str(error).partition(" - at `$")
            raise invalid(self.name(key) + inner.rstrip("`"), f"{problem:.200}") from None
        if value is None and default is REQUIRED:
            raise invalid(self.name(key), "this field is missing")
        return default if value is None else value

    def child(self, key: str) -> "Fields":
        return Fields(self.get(key, dict[str, Any]), self.name(key))

    def children(self, key: str, default: Any = REQUIRED) -> list["Fields"]:
        rows = self.get(key, list[dict[str, Any]], default)
        return [Fields(row, f"{self.name(key)}[{number}]") for number, row in enumerate(rows)]

    def has(self, *keys: str) -> bool:
        return all(key in self.values for key in keys)

    def unknown_type(self, known: Collection[str]) -> InputError:
        return UnsupportedError(
            f"{self.name('type')}: {self.get('type', str)!r:.80} is not a type that tokenloom "
            f"knows ({', '.join(sorted(known))}). Check its spelling, or upgrade tokenloom."
        )


def flattened(parent: Fields, key: str, members: str) -> Iterator[Fields]:
    """The components at `key` in order, with each Sequence replaced by its `members`."""
    pending = [(parent.child(key), 0)] if parent.get(key, dict, None) is not None else []
    while pending:
        component, depth = pending.pop()
        if depth > _DEEPEST:
            raise invalid(key, f"Sequences are nested more than {_DEEPEST} deep")
        if component.get("type", str, "Sequence" if component.has(members) else "") == "Sequence":
            pending += [(child, depth + 1) for child in reversed(component.children(members))]
        else:
            yield component


def as_sequence(components: list[dict[str, Any]], members: str) -> dict[str, Any]:
    return components[0] if len(components) == 1 else {"type": "Sequence", members: components}
