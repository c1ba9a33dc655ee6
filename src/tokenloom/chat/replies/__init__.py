"""Sampled ids to a message: its content, its reasoning and its calls."""

import codecs
import re
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex

from tokenloom.chat import sampling
from tokenloom.chat.calls import function_of
from tokenloom.chat.encoding import sample_chat
from tokenloom.chat.messages import Message
from tokenloom.chat.rendering import Request, remembered
from tokenloom.chat.replies.grammar import grammar_of
from tokenloom.chat.replies.parsing import Reply, Schemas, parse, unreadable
from tokenloom.chat.replies.stated import Stated
from tokenloom.errors import UnsupportedError
from tokenloom.io.text import without_surrogates
from tokenloom.tokenizer import Tokenizer, require_tokenizer

# Put inside a control token's spelling that the model wrote as text, so that no pattern takes it.
_AS_TEXT = "\ufdd0"
_PROMPT_END = 256
# A stream reads its whole text again, so it waits until that has grown by one part in this many.
_GROWTH = 1024


def parse_reply(
    tok: Tokenizer,
    ids: Iterable[SupportsIndex],
    *,
    tools: Iterable[Any] | None = None,
    chat_template: str | None = None,
    variables: Mapping[str, Any] | None = None,
) -> Message:
    """The assistant's message that `ids` spell, which were sampled after a generation prompt.

    A call that is not well formed stays in `content`, and sets `malformed`. See docs/agents.md.
    """
    return ReplyStream(tok, tools=tools, chat_template=chat_template, variables=variables).read(ids)


class ReplyStream:
    """`parse_reply` for ids that come a few at a time."""

    def __init__(
        self,
        tok: Tokenizer,
        *,
        tools: Iterable[Any] | None = None,
        chat_template: str | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        require_tokenizer("tok", tok)
        options: dict[str, Any] = {"chat_template": chat_template, "variables": variables}
        chat = sample_chat(tok, ["user"], tools=tools, add_generation_prompt=True, **options)
        self._start(chat.request, chat.text, 0)

    @classmethod
    def after(cls, request: Request, prompt: str, calls_before: int) -> "ReplyStream":
        stream = cls.__new__(cls)
        stream._start(request, prompt, calls_before)  # noqa: SLF001
        return stream

    def _start(self, request: Request, prompt: str, calls_before: int) -> None:
        self._tok, self._grammar, self._calls_before = (
            request.tok,
            grammar_of(request),
            calls_before,
        )
        self._spellings, self._schemas = _control_spellings(request), _schemas(request.tools or ())
        end = prompt[-_PROMPT_END:].rstrip()
        self._is_thinking = any(
            f.end() == len(end) for f in self._grammar.thinking[0].finditer(end)
        )
        template = request.tok.spec.settings.get("response_template")
        self._stated = Stated(template, prompt, request.tools) if template else None
        wrong = set() if template else unreadable(request) - {None if request.tools else "calls"}
        if wrong:
            raise UnsupportedError(
                f"The chat template writes a reply's {min(wrong)} in a form that tokenloom cannot "
                "learn. Give the tokenizer a response_template in tokenizer_config.json."
            )
        # The text through the last control token, and the text since.
        self._text = self._run = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._sent, self._next_reading = self._message(Reply()), 0

    def feed(self, ids: SupportsIndex | Iterable[SupportsIndex]) -> Message:
        """What these ids add to `content`, `reasoning_content` and `tool_calls`, if anything."""
        given: Any = ids
        is_one = not isinstance(given, Iterable) or getattr(given, "shape", None) == ()
        self._take([given] if is_one else given)
        if (length := len(self._text) + len(self._run)) < self._next_reading:
            return {}
        self._next_reading = length + length // _GROWTH
        return self._news(self._parsed(is_whole=False))

    def flush(self) -> Message:
        """As `feed`, for all that was held back. Call it after the last id."""
        return self._news(self.read(()))

    @property
    def message(self) -> Message:
        """As `parse_reply`, for the ids so far."""
        return self._parsed(is_whole=True)

    def read(self, ids: Iterable[SupportsIndex]) -> Message:
        """Takes ids without reporting them, and gives `message`."""
        self._take(ids)
        return self.message

    def _take(self, ids: Iterable[SupportsIndex]) -> None:
        flags, tok = self._tok.engine.controls.flags, self._tok
        text, run = [self._text], [self._run]
        for token_id in tok.engine.decoder.checked(ids):
            if flags[token_id]:
                run.append(self._decoder.decode(b"", final=True))
                text += self._as_text("".join(run)), tok.id_to_token(token_id)
                run = []
            else:
                run.append(self._decoder.decode(tok.token_bytes(token_id)))
        self._text, self._run = "".join(text), "".join(run)

    def _as_text(self, run: str) -> str:
        return self._spellings.sub(lambda found: f"{found[0][0]}{_AS_TEXT}{found[0][1:]}", run)

    def _parsed(self, *, is_whole: bool) -> Message:
        cut_off = "\ufffd" * (is_whole and bool(self._decoder.getstate()[0]))
        text = self._text + self._as_text(self._run) + cut_off
        if self._stated:
            return self._message(self._stated.parse(text, is_whole=is_whole))
        options = {"is_thinking": self._is_thinking, "is_whole": is_whole}
        return self._message(parse(self._grammar, self._schemas, text, **options))

    def _message(self, reply: Reply) -> Message:
        calls = [
            # Some templates insist on nine letters or digits.
            sampling.call(call.name, call.id or f"call{number:05}", call.arguments)
            for number, call in enumerate(reply.calls, self._calls_before + 1)
        ]
        message: Message = {
            "role": "assistant",
            "content": reply.content,
            "reasoning_content": reply.reasoning or None,
        }
        message |= {"tool_calls": calls or None} | (
            {"malformed": True} if reply.is_malformed else {}
        )
        return _restored(message)  # type: ignore[no-any-return]

    def _news(self, message: Message) -> Message:
        news = {}
        for name in ("reasoning_content", "content", "tool_calls"):
            now, sent = message[name] or (), self._sent[name] or ()
            if len(now) > len(sent) and (not sent or now[: len(sent)] == sent):
                news[name], self._sent[name] = now[len(sent) :], now
        return news


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        return {_restored(key): _restored(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_restored, value))
    # An escape in an argument may spell half a character, which no encoder of UTF-8 takes.
    return without_surrogates(value.replace(_AS_TEXT, "")) if isinstance(value, str) else value


@remembered
def _control_spellings(request: Request) -> re.Pattern[str]:
    """Of those that the template may write, and the stop tokens."""
    tok, stops = request.tok, sampling.endings_of(request).stops
    tokens = map(tok.id_to_token, tok.engine.controls.flags.nonzero()[0].tolist())
    known = [t for t in tokens if len(t) > 1 and (t in stops or t in request.template.source)]
    return re.compile("|".join(map(re.escape, known)) or "(?!)")


def _schemas(tools: Iterable[Message]) -> Schemas:
    found = {}
    for tool in tools:
        function = function_of(tool)
        parameters = function.get("parameters")
        properties = parameters.get("properties") if isinstance(parameters, dict) else None
        if isinstance(properties, dict):
            found[str(function.get("name"))] = properties
    return found
