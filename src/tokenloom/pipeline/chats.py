"""The text of a chat, as redaction and the search for duplicates see it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import Chat

if TYPE_CHECKING:
    from tokenloom.pipeline.redaction import Redactor

# Templates branch on these, or join a call to its result by them.
_STRUCTURE = frozenset({"role", "type", "id", "tool_call_id"})
# Below these, every key is the user's own.
_DATA = frozenset({"arguments", "response"})
_INSTRUCTING_ROLES = ("system", "developer")


def redact_chats(chats: Sequence[Chat], redactor: Redactor) -> tuple[list[Chat], Counter[str]]:
    """Redacts every string that is not structure: contents, reasoning, tool calls and tools."""
    fields = [[chat.messages, chat.tools] for chat in chats]
    texts, counts = redactor.redact_many(_strings(fields))
    if not counts:
        return list(chats), counts
    fresh = iter(texts)
    return [Chat(*pair) for pair in _rewritten(fields, lambda _: next(fresh))], counts


def redact_fields(records: Sequence[Any], redactor: Redactor) -> list[Any]:
    """Every string of each record, at any depth."""
    fresh = iter(redactor.redact_many(_strings(records, is_data=True))[0])
    return list(_rewritten(records, lambda _: next(fresh), is_data=True))


def strings_of(chat: Chat) -> list[str]:
    """All that `redact_chats` searches."""
    return _strings([chat.messages, chat.tools])


def content_of(chat: Chat) -> bytes:
    """Equal only for chats that agree in everything, roles and tools included."""
    return json.dumps([chat.messages, chat.tools or None], sort_keys=True, default=str).encode()


def wording_of(chat: Chat) -> str:
    """Without instructions and tools, which can outweigh the turns of chats that share them."""
    turns = [turn for turn in chat.messages if turn.get("role") not in _INSTRUCTING_ROLES]
    return "\n".join(_strings(turns))


def _strings(value: object, *, is_data: bool = False) -> list[str]:
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text if text.isascii() else without_surrogates(text))
        return text

    _rewritten(value, note, is_data=is_data)
    return found


def _rewritten(value: Any, rewrite: Callable[[str], str], *, is_data: bool = False) -> Any:
    """A copy, made without recursion, since a record may be nested to any depth."""
    top = [value]
    pending: list[tuple[Any, Any, bool]] = [(top, 0, is_data)]
    while pending:
        parent, key, is_data = pending.pop()
        child = parent[key]
        if isinstance(child, str):
            if is_data or key not in _STRUCTURE:
                parent[key] = rewrite(child)
        elif isinstance(child, bytes):
            # Parquet often holds a page's HTML so. An image or a sound is not UTF-8.
            with suppress(UnicodeDecodeError):
                parent[key] = rewrite(child.decode()).encode()
        elif isinstance(child, dict | list | tuple):
            copy = parent[key] = dict(child) if isinstance(child, dict) else list(child)
            keys = list(copy) if isinstance(copy, dict) else range(len(copy))
            is_data = is_data or key in _DATA or (key == "content" and isinstance(copy, dict))
            pending += [(copy, inner, is_data) for inner in reversed(keys)]
    return top[0]
