"""Whether the chat template runs, and the control tokens that it writes exist."""

import re
from collections.abc import Iterator

from msgspec import structs

from tokenloom.audit.check.results import Finding, error, quoted, warning
from tokenloom.engine.tokenizer import Tokenizer
from tokenloom.errors import TokenloomError, UnsupportedError
from tokenloom.prompts.chat import encode_chat

_SAMPLE_ROLES = (("user",), ("user", "assistant"), ("system", "user", "assistant", "user"))
_COMMENT = re.compile(r"\{#.{0,5000}?#\}", re.DOTALL)
# Other tags, such as <tools>, are ordinary text in many templates.
_MARKER = re.compile(
    r"<[|｜][\w▁./-]{1,60}[|｜]>|<(?:/?s|bos|eos|(?:start|end)_of_\w{1,30})>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS)\]"
)
# Zephyr, TinyLlama and Llama 2 were trained to read these as several ordinary tokens.
_OFTEN_TEXT = {"<|system|>", "<|user|>", "<|assistant|>", "[INST]", "[/INST]"}
_ADD_THEM = "Use the template that was made for this vocabulary, or a vocabulary that has them."


def template_findings(tok: Tokenizer, template: str) -> Iterator[Finding]:
    source = _COMMENT.sub("", template)
    texts, failures = [], []
    # Renderings too, since a template may build a marker from a role's name.
    for roles in _SAMPLE_ROLES:
        messages = [{"role": role, "content": "Hello"} for role in roles]
        try:
            texts.append(encode_chat(tok, messages, add_generation_prompt=roles[-1] == "user").text)
        except TokenloomError as failure:
            failures.append(failure)
    if not texts:
        report = warning if isinstance(failures[0], UnsupportedError) else error
        yield report("template", "The chat template renders no plain chat.", str(failures[0]))
    for role, token in structs.asdict(tok.spec.roles).items():
        if token is None and re.search(rf"\b{role}_token\b", source):
            message = f"The chat template uses {role}_token, and the tokenizer names none."
            yield warning("template", message, f"Set {role}_token in tokenizer_config.json.")
    yield from _marker_findings(tok, sorted(set(_MARKER.findall("\0".join([source, *texts])))))


def _marker_findings(tok: Tokenizer, markers: list[str]) -> Iterator[Finding]:
    controls = tok._controls
    not_controls = [marker for marker in markers if not controls.find(marker)]
    ordinary = [marker for marker in not_controls if tok.token_to_id(marker) is not None]
    absent = [marker for marker in not_controls if marker not in ordinary]
    if absent:
        message = f"The chat template writes {quoted(absent)}, which the vocabulary lacks."
        if _OFTEN_TEXT.issuperset(absent):
            remedy = f"That is right if the model was trained on them as text. If not: {_ADD_THEM}"
            yield warning("template", message, remedy)
        else:
            yield error("template", message, _ADD_THEM)
    if ordinary:
        yield warning(
            "template",
            f"The chat template writes {quoted(ordinary)}, which a user's text can spell too.",
            'List them under added_tokens in tokenizer.json, with "special": true.',
        )
