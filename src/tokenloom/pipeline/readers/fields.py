"""Which of a record's fields hold its text, its label and the rest, whatever its format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenloom.pipeline.readers.options import Options

TEXT_REMEDY = "Name the field that holds the text with text_field= (--text-field)"
LABEL_REMEDY = "Give every record the field that by= (--by) names"
CHAT_HINT = "; read chats with chat=True (--chat)"
MIXED_HINT = "; read parts of text, images and audio with mixed=True (--mixed)"
_REPLY_REMEDY = "Put the reply that is to be learned in that field"
_BULK_HINT = (
    "In an Elasticsearch export, such as Wikipedia's cirrus dumps, such a line precedes each "
    "document and holds no text. Remove these lines"
)
MEDIA_FIELDS = ("image", "images", "image_url", "audio", "audios", "video", "videos")
SYSTEM_FIELDS = ("system", "system_prompt")
# OpenAI's and TRL's name for a list of messages, and ShareGPT's.
_MESSAGE_LISTS = ("messages", "conversations", "conversation")
# The field of a question in Alpaca and in TRL, and the names that its reply may have.
_REPLIES = {"instruction": ("output", "response"), "prompt": ("completion", "response")}
_WITH_A_QUESTION = ("input", "context", "history", "label")


class BadRecordError(Exception):
    """Holds a reason and a remedy."""


@dataclass(frozen=True)
class Fields:
    """The fields' names, as a file spells them. A nested field's name is its keys, with dots."""

    text: str
    label: str | None = None
    id: str | None = None
    lang: str | None = None
    domain: str | None = None
    tools: str | None = None
    # Those whose content would be lost, if they have any.
    beside: tuple[str, ...] = ()
    # The keys that lead to each of the nested ones.
    nested: tuple[tuple[str, ...], ...] = ()
    # Where `text` is only a chat's question, its reply.
    reply: str | None = None
    # All that a chat is made from besides `text` and `tools`.
    companions: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        single = (name for name in vars(self).values() if isinstance(name, str))
        return list(dict.fromkeys([*single, *self.beside, *self.companions]))

    def path(self, name: str) -> tuple[str, ...]:
        return next((path for path in self.nested if ".".join(path) == name), (name,))

    def keys_in(self, record: Mapping[str, Any]) -> object:
        """Equal for two records only if the same names are found in both."""
        if not self.nested:
            return list(record)
        levels = (_value_at(record, path[:n]) for path in self.nested for n in range(len(path)))
        return [isinstance(level, dict) and list(level) for level in levels]

    def flattened(self, record: Mapping[str, Any]) -> Mapping[str, Any]:
        """The record, with the nested fields at its top too."""
        return {**record, **{".".join(path): _value_at(record, path) for path in self.nested}}


def text_names(options: Options) -> tuple[str, ...]:
    """The names that the text may have, best first."""
    if options.text_field:
        return (options.text_field,)
    if options.mixed:
        return ("parts", "content", "text")
    return (*_MESSAGE_LISTS, *_REPLIES) if options.chat else ("text", "content")


def plain_name(name: str) -> str:
    return name.strip().casefold()


def find_fields(
    record: Mapping[str, Any],
    options: Options,
    label: str | None,
    *,
    settled: Fields | None = None,
    columns: Sequence[str] | None = None,
) -> Fields:
    """In any letter case. An earlier record may have `settled` the text's name.

    A table gives its `columns` too, since unlike a record's keys two of them may be the same.
    """
    if not options.needs_text:
        return Fields("")
    keys = record if columns is None else columns
    alike = _by_plain_name(keys)
    nested: list[tuple[str, ...]] = []

    def required(wanted: tuple[str, ...], purpose: str, remedy: str) -> str:
        if found := _spellings(alike, wanted):
            return _only(found, purpose, remedy)
        if "." in wanted[0]:
            nested.append(_path_to(wanted[0], record, purpose, remedy))
            return ".".join(nested[-1])
        if wanted[0] == "text" and alike.keys() & {*_MESSAGE_LISTS, *_REPLIES}:
            remedy += CHAT_HINT
        if wanted[0] == "text" and "parts" in alike:
            remedy += MIXED_HINT
        if list(keys) == ["index"]:
            remedy = _BULK_HINT
        raise BadRecordError(f"no field {wanted[0]!r} (its fields: {_listed(keys)})", remedy)

    def optional(*wanted: str) -> str | None:
        return next((key for key in _spellings(alike, wanted) if key != text), None)

    by_shape = options.chat and not options.text_field
    names = (settled.text,) if settled else text_names(options)
    if by_shape:
        # A question without its reply is the last choice.
        names = tuple(sorted(names, key=lambda n: n in _REPLIES and not alike.keys() & _REPLIES[n]))
    text = required(names, "text", TEXT_REMEDY)
    reply, others = None, ["functions"] if by_shape else []
    if by_shape and plain_name(text) in _REPLIES:
        reply = required(_REPLIES[plain_name(text)], "reply", _REPLY_REMEDY)
        others += [reply, *_WITH_A_QUESTION]
    # OpenAI's and TRL's lists have the system prompt in them, so one beside them is in doubt.
    if by_shape and plain_name(text) != "messages":
        others += SYSTEM_FIELDS
    companions = tuple(filter(None, map(optional, others)))
    tools = optional("tools")
    # Nested messages may have their tools beside them.
    if options.chat and nested and "tools" in _value_at(record, nested[0][:-1]):
        nested.append((*nested[0][:-1], "tools"))
        tools = ".".join(nested[-1])
    label = required((label,), "label", LABEL_REMEDY) if label else None
    if label == text:
        raise BadRecordError(f"the field {label!r} is the text", "Name another with by= (--by)")
    about = optional("id"), optional("lang", "language"), optional("domain")
    found = map(optional, _content_names(options))
    beside = tuple(key for key in found if key and key not in (label, *companions))
    return Fields(text, label, *about, tools, beside, tuple(nested), reply, companions)


def has_text(record: object, options: Options) -> bool:
    if not isinstance(record, dict):
        return False
    if not options.needs_text:
        return True
    try:
        fields = find_fields(record, options, None)
    except BadRecordError:
        return False
    text = _value_at(record, fields.path(fields.text))
    return isinstance(text, str | list if options.chat or options.mixed else str)


def _content_names(options: Options) -> tuple[str, ...]:
    """Whoever names the text's field shows that no other is wanted, unless media are."""
    if options.text_field:
        return MEDIA_FIELDS if options.mixed else ()
    if options.mixed:
        return (*MEDIA_FIELDS, *text_names(options))
    return (*MEDIA_FIELDS, *SYSTEM_FIELDS) if options.chat else MEDIA_FIELDS


def _path_to(name: str, record: Mapping[str, Any], purpose: str, remedy: str) -> tuple[str, ...]:
    """The keys that a dotted name spells. At each level, the key with the most dots in it wins."""
    path: tuple[str, ...] = ()
    parts, value = name.split("."), record
    while parts:
        if not isinstance(value, Mapping):
            raise BadRecordError(f"no field {name!r} ({'.'.join(path)!r} has no fields)", remedy)
        starts = [".".join(parts[:count]) for count in range(len(parts), 0, -1)]
        if not (found := _spellings(_by_plain_name(value), starts)):
            whose = f"the fields of {'.'.join(path)!r}" if path else "its fields"
            raise BadRecordError(f"no field {name!r} ({whose}: {_listed(value)})", remedy)
        key = _only(found, purpose, remedy)
        path, parts, value = (*path, key), parts[key.count(".") + 1 :], value[key]
    return path


def _value_at(value: Any, path: Sequence[str]) -> Any:
    for key in path:
        # In a column of structs, a whole struct may be null.
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _by_plain_name(keys: Collection[str]) -> dict[str, list[str]]:
    alike: dict[str, list[str]] = {}
    for key in keys:
        alike.setdefault(plain_name(key), []).append(key)
    return alike


def _spellings(alike: Mapping[str, list[str]], wanted: Sequence[str]) -> list[str]:
    """The keys for the first of the `wanted` names that has any. An exact match is enough."""
    for name in wanted:
        if found := alike.get(plain_name(name)):
            return [key for key in found if key == name] or found
    return []


def _only(found: list[str], purpose: str, remedy: str) -> str:
    if len(found) > 1:
        reason = f"both {found[0]!r} and {found[1]!r} could be the {purpose}"
        raise BadRecordError(reason, remedy if found[0] != found[1] else "Rename one of them")
    return found[0]


def _listed(keys: Collection[str]) -> str:
    return ", ".join(f"{key!r:.60}" for key in list(keys)[:8]) or "none"
