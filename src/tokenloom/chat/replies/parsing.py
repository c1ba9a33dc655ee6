"""A reply's text to its content, reasoning and calls, by a learned grammar."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenloom.chat.rendering import Request, remembered
from tokenloom.chat.replies import literals
from tokenloom.chat.replies.grammar import Calls, Grammar, grammar_of, split_reasoning

# The schemas of each tool's parameters, by their names.
Schemas = Mapping[str, Mapping[str, Any]]
# No pattern of a grammar is longer.
_LONGEST_HELD = 1024


@dataclass
class Call:
    name: str
    arguments: dict[str, Any]
    id: str | None = None


@dataclass
class Reply:
    content: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    is_malformed: bool = False


def parse(
    grammar: Grammar, schemas: Schemas, text: str, *, is_thinking: bool, is_whole: bool
) -> Reply:
    """Unless `is_whole`, it leaves out whatever more text could change."""
    reasoning, rest = split_reasoning(grammar.thinking, text, is_open=is_thinking)
    if not (is_whole or rest):
        reasoning = _settled(grammar, reasoning)
    if not rest:
        reasoning = _before_ending(grammar, reasoning)
    reply, stretches = Reply(reasoning=reasoning.strip()), []
    calls, at = grammar.calls, 0
    while calls and (lead := calls.lead.search(rest, at)):
        found, end, may_go_on = _section(calls, schemas, rest, lead)
        if not found or not (is_whole or end < len(rest)):
            break
        stretches.append(rest[at : lead.start()])
        reply.calls += found
        # What follows may become the section's next call, which needs no lead of its own.
        at = len(rest) if may_go_on and not is_whole else end
    last = rest[at:]
    meant = calls and (calls.trigger.search(rest, at) or calls.lead.search(rest, at))
    if not is_whole:
        ahead = calls and calls.lead.search(rest, at)
        stop = min(each.start() for each in (meant, ahead) if each) if meant else len(rest)
        last = _settled(grammar, rest[at:stop])
    elif meant:
        reply.is_malformed = True
    reply.content = "\n".join(filter(None, (_unwrapped(grammar, s) for s in (*stretches, last))))
    return reply


@remembered
def unreadable(request: Request) -> frozenset[str]:
    """Which of "content", "reasoning" and "calls" do not come back from the template's samples."""
    grammar, wrong = grammar_of(request), set()
    for part, (text, wanted) in zip(
        ("content", "reasoning", "calls"), grammar.samples, strict=True
    ):
        reply = parse(grammar, {}, text, is_thinking=False, is_whole=True)
        calls = [{"name": call.name, "arguments": call.arguments} for call in reply.calls]
        found = {"content": reply.content, "reasoning": reply.reasoning, "calls": calls}
        if wanted[part] and found != wanted:
            wrong.add(part)
    return frozenset(wrong)


def _settled(grammar: Grammar, text: str) -> str:
    found = grammar.unfinished.search(text, max(len(text) - _LONGEST_HELD, 0), partial=True)
    return text[: found.start()] if found else text


def _before_ending(grammar: Grammar, text: str) -> str:
    return text[: found.start()] if (found := grammar.after_content.match(text)) else text


def _unwrapped(grammar: Grammar, text: str) -> str:
    text = _before_ending(grammar, text)
    if found := grammar.before_content.match(text):
        text = text[found.end() :]
    # An indent belongs to the text, and a single space to the template.
    text = text.lstrip("\r\n").rstrip()
    return text if text.startswith("  ") else text.removeprefix(" ")


def _section(calls: Calls, schemas: Schemas, text: str, lead: Any) -> tuple[list[Call], int, bool]:
    """The well-formed calls from `lead` on, their end, and whether more text could add one."""
    found: list[Call] = []
    best: tuple[int, int] = 0, 0
    named = lead.groupdict()
    while read := _arguments(calls, text, lead.end()):
        values, at = read
        trail, lead = calls.trail.match(text, at), calls.link.match(text, at)
        later = (lead or trail).groupdict()
        name = named.get("name") or later.get("last_name")
        if not name:
            break
        schema = schemas.get(name, {})
        arguments = {
            key: literals.typed(value, literals.types_in(schema.get(key)), is_bare=is_bare)
            for key, value, is_bare in values
        }
        found.append(Call(name, arguments, named.get("id") or later.get("last_id")))
        best = (len(found), trail.end()) if trail else best
        if not lead:
            break
        named = later
    return found[: best[0]], best[1], bool(found and calls.link.match(text, at, partial=True))


def _bare_value(calls: Calls, text: str, at: int) -> tuple[str, int] | None:
    """It, and where it ends."""
    wraps = calls.wrapper and text.startswith(calls.wrapper[0], at)
    opener, closer = calls.wrapper if calls.wrapper and wraps else ("", "")
    for end in calls.value_end.finditer(text, at):
        if text.endswith(closer + calls.before_value_end * bool(wraps), at, end.start()):
            value = text[at + len(opener) : end.start()].removesuffix(calls.before_value_end)
            return value.removesuffix(closer), end.start()
    return None


def _arguments(calls: Calls, text: str, at: int) -> tuple[list[tuple[str, Any, bool]], int] | None:
    """Each with whether its value is bare, and where they end."""
    values, before = [], calls.opening
    while (start := before.match(text, at)) and (key := calls.key.match(text, start.end())):
        if calls.quote is not None:
            try:
                value, at = literals.read(text, key.end(), calls.quote)
            except (ValueError, RecursionError):
                return None
        elif bare := _bare_value(calls, text, key.end()):
            value, at = bare
        else:
            return None
        is_bare = calls.quote is None and not (calls.marks_texts and key["text"])
        values.append((key["key"], value, is_bare))
        before = calls.comma
    end = (calls.closing if values else calls.empty).match(text, at)
    goes_on = end and (calls.link.match(text, end.end()) or calls.trail.match(text, end.end()))
    return (values, end.end()) if goes_on else None
