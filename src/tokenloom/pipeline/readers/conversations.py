"""A record in any of the usual shapes of fine-tuning data, as one list of messages and tools."""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.documents import Chat
from tokenloom.pipeline.readers.fields import BadRecordError, Fields, plain_name

_Message = dict[str, Any]

_REMEDY = (
    'Give each chat as a list of {"role": ..., "content": ...}, in the field messages or the one '
    "that text_field= (--text-field) names"
)
_SHAREGPT_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "model": "assistant",
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bing": "assistant",
    "bard": "assistant",
    "observation": "tool",
    "function_response": "tool",
    "function": "tool",
}


def chat_of(values: Mapping[Any, Any], fields: Fields) -> Chat:
    own = {plain_name(key): values.get(key) for key in fields.companions}
    try:
        messages = _messages(values.get(fields.text), fields, own)
        tools, functions = _decoded(values.get(fields.tools)), _decoded(own.get("functions"))
        if tools and functions:
            raise BadRecordError("it has both tools and functions", "List them all in tools")
        tools = tools or functions or None
        if not isinstance(tools, list | None):
            raise BadRecordError("the field 'tools' is not a list", "Give the tools as a list")
        if tools and (functions or plain_name(fields.text) == "conversations"):
            tools = _wrapped(tools)
        source = json.dumps([messages, tools], ensure_ascii=False)
        if (scrubbed := without_surrogates(source)) != source:
            messages, tools = json.loads(scrubbed)
    except (ValueError, TypeError, RecursionError) as error:
        reason = f"the field {fields.text!r}, or tools, is not JSON"
        raise BadRecordError(reason, _REMEDY) from error
    for number, message in enumerate(messages, 1):
        _check(message, number)
    return Chat(messages, tools)


def _messages(first: Any, fields: Fields, own: Mapping[str, Any]) -> list[_Message]:
    if fields.reply is None:
        messages = _listed(_decoded(first), fields.text)
    else:
        if str(own.get("label")).casefold() == "false":
            reason = "its label is false, which marks a reply that is not to be learned"
            raise BadRecordError(reason, "Take such records out")
        inputs = [_text(own[name], name) for name in ("input", "context") if own.get(name)]
        if inputs:
            first = "\n".join(filter(None, [_text(first, fields.text), *inputs]))
        # As in TRL, only the completion is learned.
        asked = [
            message | {"weight": 0} if message.get("role") in ("assistant", "model") else message
            for message in _side(first, fields.text, "user")
        ]
        reply = _side(own[plain_name(fields.reply)], fields.reply, "assistant")
        messages = [*_history(own.get("history")), *asked, *reply]
    for name in ("system", "system_prompt"):
        if own.get(name) and own[name] != messages[0].get("content"):
            if messages[0].get("role") == "system":
                reason = f"the field {name!r} and the first message are different system prompts"
                raise BadRecordError(reason, "Keep one of them")
            messages.insert(0, {"role": "system", "content": _text(own[name], name)})
    return list(_with_tool_calls(messages))


def _decoded(value: Any) -> Any:
    """A table can hold a list only as its JSON."""
    return json.loads(value or "null") if isinstance(value, str) else value


def _text(value: Any, field: str) -> str:
    if not isinstance(value, str):
        raise BadRecordError(f"the field {field!r} is not text", "Give it a string")
    return value


def _side(value: Any, field: str, role: str) -> list[_Message]:
    """A prompt or a completion: text, messages, or the JSON of messages."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError, RecursionError):
            found = json.loads(value)
            if found and all(
                isinstance(m, dict) and m.keys() >= {"role", "content"} for m in found
            ):
                value = found
    if isinstance(value, list):
        return _listed(value, field)
    return [{"role": role, "content": _text(value, field)}]


def _history(pairs: Any) -> Iterator[_Message]:
    """Alpaca's earlier turns."""
    with suppress(ValueError):
        pairs = _decoded(pairs)
    for pair in pairs if isinstance(pairs, list) else [pairs] * bool(pairs):
        if not (isinstance(pair, list) and len(pair) == 2):
            reason = "the field 'history' is not a list of pairs"
            raise BadRecordError(reason, "Give each earlier turn as [question, reply]")
        yield {"role": "user", "content": pair[0]}
        yield {"role": "assistant", "content": pair[1]}


def _listed(messages: Any, field: str) -> list[_Message]:
    if not isinstance(messages, list) or not messages:
        raise BadRecordError(f"the field {field!r} is not a list of messages", _REMEDY)
    # What is no mapping has no role, and `_check` says so.
    return [_from_sharegpt(message) if isinstance(message, dict) else {} for message in messages]


def _from_sharegpt(message: _Message) -> _Message:
    speaker = message.get("from")
    if "role" in message or not (
        isinstance(speaker, str) and message.keys() & {"value", "content"}
    ):
        return message
    rest = {key: value for key, value in message.items() if key not in ("from", "value")}
    speaker, content = plain_name(speaker), message.get("value", message.get("content"))
    if speaker in _SHAREGPT_ROLES:
        return {"role": _SHAREGPT_ROLES[speaker], "content": content} | rest
    # Under a name that is not known, a reply would go untrained.
    if speaker != "function_call":
        reason = f"a message is from {speaker!r:.40}, which is no known speaker"
        raise BadRecordError(reason, "Call it system, human, gpt, function_call or observation")
    with suppress(ValueError):
        content = _decoded(content)
    return rest | {"role": "assistant", "content": None, "function_call": content}


def _with_tool_calls(messages: list[_Message]) -> Iterator[_Message]:
    """Templates know only `tool_calls`, and some find a result's call by its id."""
    waiting: deque[_Message] = deque()
    # Mistral's templates take only ids of nine letters and digits.
    ids = (f"call{number:05}" for number in count(1))
    for number, message in enumerate(messages, 1):
        if (old := message.get("function_call")) and not message.get("tool_calls"):
            functions = old if isinstance(old, list) else [old]
            if not all(isinstance(each, dict) and "name" in each for each in functions):
                reason = f"the function call in message {number} is not JSON that has a name"
                raise BadRecordError(reason, 'Write it as {"name": ..., "arguments": ...}')
            calls = [{"id": next(ids), "type": "function", "function": f} for f in functions]
            waiting = deque(calls)
            rest = {key: value for key, value in message.items() if key != "function_call"}
            yield rest | {"tool_calls": calls}
        elif waiting and message.get("role") in ("function", "tool"):
            call = waiting.popleft()
            answering = {"tool_call_id": call["id"], "name": call["function"]["name"]}
            yield answering | message | {"role": "tool"}
        else:
            yield message


def _wrapped(tools: list[Any]) -> list[Any]:
    """Older files list bare functions."""
    return [
        {"type": "function", "function": tool}
        if isinstance(tool, dict) and "name" in tool and "type" not in tool
        else tool
        for tool in tools
    ]


def _check(message: _Message, number: int) -> None:
    role, content = message.get("role"), message.get("content")
    if not isinstance(role, str):
        raise BadRecordError(f"message {number} has no role", _REMEDY)
    # A tool's result may be any data.
    is_whole = message.get("tool_calls") if content is None else role == "tool"
    if not (is_whole or isinstance(content, str | list)):
        raise BadRecordError(f"message {number} has no text as its content", _REMEDY)
    if message.get("weight") not in (None, 0, 1):
        reason = f"message {number} has the weight {message['weight']!r:.40}"
        raise BadRecordError(reason, "Give 1 to learn a reply, or 0 not to")
