"""Any text, as a model's reply, in the syntax of several chat templates."""

import functools
import json

from chat.material import TEMPLATES, TOKENS, TOOL, assistant, user
from fuzz import mutations
from fuzz.slow.templates import tokenizer

import tokenloom as tl
from tokenloom.chat.encoding import sample_chat

TRACED = ["chat.replies"]
_TURNS = """{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}
{%- for c in m.tool_calls or [] %}CALL{% endfor %}<|im_end|>{% endfor %}
{{- '<|im_start|>assistant\n' if add_generation_prompt }}"""
# Arguments between tags, and as Python's literals.
_CALLS = {
    "tags": "<function={{ c.function.name }}>{% for k, v in c.function.arguments.items() %}"
    "<parameter={{ k }}>{{ v if v is string else v | tojson }}</parameter>{% endfor %}</function>",
    "python": "<call>{{ c.function.name }}({% for k, v in c.function.arguments.items() %}"
    "{{ k }}={{ v | tojson }}{{ ', ' if not loop.last }}{% endfor %})</call>",
}
SYNTAXES = {name: TEMPLATES[name] for name in ("llama3", "mistral", "qwen")}
SYNTAXES |= {name: _TURNS.replace("CALL", call) for name, call in _CALLS.items()}
_ARGUMENTS = {"city": "Köln 🦉", "days": [2, {"a": None}]}
_CALL = {"id": "call00001", "function": {"name": "weather", "arguments": _ARGUMENTS}}
REPLIES = [
    assistant("Sun 🦉 and <b>fog</b>") | {"reasoning_content": "Hm."},
    assistant("") | {"tool_calls": [_CALL]},
]
FRAGMENTS = [
    *(each.encode() for each in (*TOKENS, *"{}[](),:='\"\\ \n🦉", "<think>", "</think>", "True")),
    *(b"\xf0\x9f", rb"\ud800", rb"\u00", b"1e999", b"NaN", b"-0", b"null", b"9" * 30, b'"""'),
]


@functools.cache
def _prompt(syntax):
    options = {"chat_template": SYNTAXES[syntax], "tools": [TOOL], "add_generation_prompt": True}
    return sample_chat(tokenizer(), ["user"], **options)


def seeds():
    found = []
    for syntax, template in SYNTAXES.items():
        for reply in REPLIES:
            chat = tl.encode_chat(tokenizer(), [user("a"), reply], chat_template=template)
            ids = [i for i, is_reply in zip(chat.ids, chat.assistant_mask, strict=True) if is_reply]
            # The name of a part is never changed, so each reply stays with its syntax.
            found.append({syntax: tokenizer().decode_bytes(ids)})
    return found


def mutate(name, content, random):
    if random.random() < 0.2:
        start, end = sorted(random.choices(range(len(content) + 1), k=2))
        return (content[:end] + content[start:])[:600]
    return mutations.with_fragments(content, random, FRAGMENTS)


def check(parts):
    ((syntax, text),) = parts.items()
    ids, prompt = tokenizer().encode(text, parse_special=True), _prompt(syntax)
    stream, cut = tl.ReplyStream.after(prompt.request, prompt.text, 0), sum(text) % (len(ids) + 1)
    news = [stream.feed(ids[:cut]), stream.feed(ids[cut:]), stream.flush()]
    message = stream.message
    json.dumps(message, ensure_ascii=False, allow_nan=False).encode()
    for name in ("content", "reasoning_content", "tool_calls"):
        assert [item for each in news for item in each.get(name, ())] == list(message[name] or ())
    return "malformed" not in message
