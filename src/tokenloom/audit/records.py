"""A result as the plain values that its JSON holds."""

import json
from typing import Any

import msgspec


def as_record(result: msgspec.Struct) -> dict[str, Any]:
    # msgspec's own encoder refuses a file name that is not UTF-8.
    record: dict[str, Any] = json.loads(json.dumps(msgspec.to_builtins(result)))
    return record
