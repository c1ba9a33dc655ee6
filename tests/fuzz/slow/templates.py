"""Chat templates and messages, through `encode_chat`."""

import functools
import json
import random
import re
import warnings

from chat.material import TEMPLATES, TOKENS, TOOL, random_chat
from fuzz import laws
from jinja2.filters import FILTERS
from jinja2.tests import TESTS

import tokenloom as tl
from tokenloom.tokenizer.spec import AddedToken, Roles, Spec, decoders, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import ALPHABET
from tokenloom.tokenizer.spec.models import BPE

# No template spells this control token, so its id can only have come from a message.
SECRET = "<|\u0e01\u0e02|>"
RARER_SYNTAX = """\
{% macro turn(m, end='<|im_end|>') %}{{ '<|%s|>' % m.role }}{{ caller() }}{{ end }}{% endmacro %}
{% set ns = namespace(n=0, seen=[]) %}{% set head %}{{ bos_token * 2 }}{% endset %}{{ head[3:] }}
{% for m in messages if m.content recursive %}{% set ns.n = ns.n + 2 ** loop.index0 %}
{% call turn(m) %}{{ '{}:{n:>3}'.format(m.content.strip(), n=ns.n) | indent(2) }}{% endcall %}
{% filter upper %}{{ m.content.split(' ') | map('trim') | join('-') }}{% endfilter %}
{% if ns.n > 9 %}{% break %}{% endif %}{% endfor %}
{% block tail %}{{ documents | tojson }}{% endblock %}
"""
OPTIONS = [
    {},
    {"add_generation_prompt": True, "tools": [TOOL], "variables": {"enable_thinking": False}},
    {"continue_final_message": True, "documents": [{"title": "Kites", "text": SECRET}]},
    {"max_tokens": 300, "reserve": 8, "pinned": [0], "summary": "They spoke of kites."},
]
VALUES = [
    *("messages", "messages[0]", "messages[-1].content", "tools", "bos_token", "loop", "self"),
    *("'<|im_end|>'", "''", "'%s{}'", "0", "-1", "3", "10**9", "1e308", "none", "true", "absent"),
    *("[]", "(1, 'a')", "{'a': eos_token}", "range(3)", "namespace()", "cycler(1)", "joiner()"),
]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "~", "in", "==", "<", "and", "or", "if"]
STATEMENTS = [
    "{{ VALUE }}",
    "{% set messages = VALUE %}",
    "{% set bos_token | FILTER %}{{ VALUE }}{% endset %}",
    "{% filter FILTER %}{{ VALUE }}{% endfilter %}",
    "{% generation %}{{ VALUE }}{% endgeneration %}",
    "{% for message in VALUE %}{{ message }}{% endfor %}",
    "{% call VALUE() %}<s>{% endcall %}",
]
METHODS = sorted({name for kind in (str, list, dict) for name in dir(kind) if name[0] != "_"})


@functools.cache
def tokenizer():
    added = [AddedToken(n, text, special=True) for n, text in enumerate([SECRET, *TOKENS], 256)]
    spec = Spec(
        BPE(tuple(ALPHABET), ()),
        splitters=(pre_tokenizers.ByteLevel(use_regex=True),),
        added_tokens=tuple(added),
        decoders=(decoders.ByteLevel(),),
        roles=Roles(bos="<s>", eos="</s>"),
    )
    return tl.Tokenizer(spec)


def seeds():
    rng = random.Random(0)
    found = []
    for name, template in sorted({**TEMPLATES, "rarer": RARER_SYNTAX}.items()):
        for options in OPTIONS:
            messages = random_chat(rng, name, lambda rng: rng.choice(["a kite ", SECRET, "</s>"]))
            call = json.dumps({"messages": messages, **options})
            found.append({"template": template.encode(), "call.json": call.encode()})
    return found


def mutate(name, content, random):
    """Changes to bytes seldom make an expression that parses."""
    if name != "template" or random.random() < 0.3:
        return None
    places = list(re.finditer(rb"(?<=\{\{).*?(?=\}\})|(?<= if ).*?(?=%\})|(?=\{%)|\Z", content))
    start, end = random.choice(places).span()
    statement = random.choice(STATEMENTS).replace("FILTER", random.choice(sorted(FILTERS)))
    written = (statement if start == end else " VALUE ").replace("VALUE", _expression(random, 3))
    return content[:start] + written.encode() + content[end:]


def _expression(random, depth):
    if not depth or random.random() < 0.25:
        return random.choice(VALUES)
    left, right = (f"({_expression(random, depth - 1)})" for _ in range(2))
    arguments = ", ".join(random.choices([right, *VALUES[:16]], k=random.choice([0, 0, 1, 1, 2])))
    return random.choice(
        [
            f"{left} {random.choice(OPERATORS)} {right}",
            f"{left} | {random.choice(sorted(FILTERS))}({arguments})",
            f"{left} is {random.choice(sorted(filter(str.isalpha, TESTS)))}({arguments})",
            f"{left}.{random.choice(METHODS)}({arguments})",
            f"{left}[{right}{random.choice(['', ':', '::-1'])}]",
            f"[{left}, {right}]",
        ]
    )


def check_files(files, folder):
    try:
        call = json.loads(files["call.json"])
    except (ValueError, RecursionError):
        return
    names = {"messages", *(name for options in OPTIONS for name in options)}
    if not (isinstance(call, dict) and "messages" in call and names.issuperset(call)):
        return
    tok, template = tokenizer(), files["template"].decode(errors="surrogateescape")
    with warnings.catch_warnings(action="ignore"):
        chat = laws.unless_refused(tl.encode_chat, tok, chat_template=template, **call)
    if chat is None:
        return
    # A pair of surrogates is one character, and a lone one becomes U+FFFD.
    text = chat.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert tok.decode(chat.ids) == text
    assert tok.token_to_id(SECRET) not in chat.ids or SECRET[2] in template
    if call.get("max_tokens") is not None:
        assert len(chat.ids) + call.get("reserve", 0) <= call["max_tokens"]
    mask = laws.unless_refused(lambda: chat.assistant_mask)
    assert mask is None or (len(mask) == len(chat.ids) and set(mask) <= {0, 1})
