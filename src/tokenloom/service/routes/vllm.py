"""vLLM's /tokenize and /detokenize, with its defaults. As there, unknown fields are ignored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.service.parsing import parse
from tokenloom.service.refusal import Refusal
from tokenloom.service.routes.prompts import Records, chat_of
from tokenloom.service.routes.route import (
    PYTHON_INLINE_BYTES,
    Answer,
    Call,
    Id,
    Question,
    Route,
    listed,
)
from tokenloom.service.routes.texts import ids_of, spellings
from tokenloom.spec.vocabulary import frame_of

# For a tokenizer that states no length, since clients expect a number.
_NO_LIMIT = 2**31 - 1


class TokenizeQuestion(Question, kw_only=True, forbid_unknown_fields=False):
    prompt: str | None = None
    messages: Records | None = None
    add_special_tokens: bool | None = None
    return_token_strs: bool | None = False
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    tools: Records | None = None
    documents: Records | None = None
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    reasoning_effort: str | None = None


class DetokenizeQuestion(Question, kw_only=True, forbid_unknown_fields=False):
    tokens: list[Id]


class TokenizeAnswer(Answer):
    count: int
    max_model_len: int
    tokens: list[int]
    token_strs: list[str] | None


class DetokenizeAnswer(Answer):
    prompt: str


def tokenize(call: Call, question: TokenizeQuestion) -> TokenizeAnswer:
    """The ids of a `prompt` or of `messages`, for clients of vLLM."""
    if question.chat_template is not None:
        message = "This server runs no template of a caller's. Leave chat_template out."
        raise Refusal(400, "bad_request", message)
    if question.prompt is not None:
        (ids,) = ids_of(call, (question.prompt,), question.add_special_tokens is not False, True)
    elif question.messages is not None:
        ids = _chat_ids(call, question, question.messages)
    else:
        raise Refusal(400, "bad_request", "The request has no text. Give prompt or messages.")
    call.saw(ids)
    strings = spellings(call, ids) if question.return_token_strs else None
    length = call.served.context_length or _NO_LIMIT
    return TokenizeAnswer(*call.labels, len(ids), length, listed(ids), strings)


def detokenize(call: Call, question: DetokenizeQuestion) -> DetokenizeAnswer:
    """The text of `tokens`, for clients of vLLM."""
    text = call.served.tokenizer.decode(question.tokens)
    call.exchange.tokens = len(question.tokens)
    return DetokenizeAnswer(*call.labels, text)


def _chat_ids(call: Call, question: TokenizeQuestion, messages: Records) -> NDArray[np.int32]:
    variables = dict(question.chat_template_kwargs or {})
    if question.reasoning_effort is not None:
        variables["reasoning_effort"] = question.reasoning_effort
    _, ids = chat_of(
        call,
        [_as_vllm_renders(message, call.settings.max_depth) for message in messages],
        variables,
        tools=question.tools,
        documents=question.documents,
        add_generation_prompt=question.add_generation_prompt,
        continue_final_message=question.continue_final_message,
    )
    if not question.add_special_tokens:
        return ids
    before, after = (np.array(side, np.int32) for side in frame_of(call.served.tokenizer.spec))
    return np.concatenate([before, ids, after])


def _as_vllm_renders(message: dict[str, Any], max_depth: int) -> dict[str, Any]:
    """Content becomes one string, and a tool call's arguments an object."""
    parts = message.get("content")
    if parts is None or isinstance(parts, list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in parts or ()]
        if not all(isinstance(text, str) for text in texts):
            raise Refusal(400, "bad_request", "A message has a part that is not text. Remove it.")
        message["content"] = "\n".join(map(str, texts))
    calls = message.get("tool_calls")
    if not calls:
        message.pop("tool_calls", None)
    for tool_call in calls if isinstance(calls, list) else ():
        function = tool_call.get("function") if isinstance(tool_call, dict) else None
        if isinstance(function, dict) and isinstance(
            text := function.get("arguments") or "{}", str
        ):
            try:
                function["arguments"] = parse(text.encode(), dict, max_depth)
            except Refusal as refusal:
                reason = f"In a tool call's arguments: {refusal.message}"
                raise Refusal(refusal.status, refusal.code, reason) from None
    return message


ROUTES = (
    Route("/tokenize", TokenizeQuestion, TokenizeAnswer, tokenize, PYTHON_INLINE_BYTES),
    Route("/detokenize", DetokenizeQuestion, DetokenizeAnswer, detokenize),
)
