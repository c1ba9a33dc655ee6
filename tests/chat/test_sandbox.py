"""A template cannot reach Python, run for long or fill memory."""

import tracemalloc

import pytest
from chat.material import TEMPLATES, assistant, user

import tokenloom as tl

BIG = "{% set big = 'a' * 1000000 %}"


def repeated(first, again, times=200):
    return (
        f"{{% set ns = namespace(x={first}) %}}{{% for i in range({times}) %}}"
        f"{{% set ns.x = {again} %}}{{% endfor %}}{{{{ ns.x }}}}"
    )


EXPRESSIONS = [
    *(
        "'a' * 10**9",
        "10**9 * [0]",
        "[big] * 1000",
        "10**(10**10)",
        "10**10**10**10**10",
        "range(10**9) | list",
    ),
    *("'a' | center(10**9)", "'a'.ljust(10**9)", "'1'.zfill(10**9)", "'\t'.expandtabs(10**9)"),
    *("'%1000000000s' % 'a'", "'%*s' % (10**9, 'a')", "'%.1000000000f' | format(1.0)"),
    *("'%(a)1000000000s' % {'a': 1}", "('%(a)s' * 1000) % {'a': big}", "'%999999999d' is odd"),
    *("'{:1000000000}'.format(1)", "'{:{}}'.format(1, 10**9)", "('{0}' * 1000).format(big)"),
    *("'a\nb' | indent(10**9)", "('a\n' * 1000) | indent(big)", "range(1000) | join(big)"),
    *("big.join(big)", "big | replace('a', big)", "big.replace('', big)"),
    *("big.translate({97: big})", "[[1]] | tojson(indent=10**9)", "(1).to_bytes(10**9, 'big')"),
    *("'a'.encode().center(10**9)", "[1] | batch(10**9, 0) | list", "[1] | slice(10**9) | list"),
    *("1 | round(-1000000000)", "lipsum(10**9)", "big | wordwrap(1, wrapstring=big)"),
    *("range(1000) | map('center', 1000000) | list", "dict.fromkeys(range(1000), big)"),
    *("range(1000) | map(attribute='x', default=big) | join", "strftime_now('%999999Y' * 99999)"),
    *("('a' | safe).center(10**9)", "('{:1000000000}' | safe).format(1)"),
    *("[(big | safe).upper] * 1000", "([[0]] * 99999) | sum(start=[])"),
    "range(0, 99999 * (2**61 - 1), 2**61 - 1) | unique | list",
    "dict.fromkeys(range(0, 99999 * (2**61 - 1), 2**61 - 1))",
]
PROGRAMS = [
    *(BIG + "{{ " + expression + " }}" for expression in EXPRESSIONS),
    *(repeated("'ab'", again) for again in ("ns.x + ns.x", "ns.x ~ ns.x", "[ns.x, ns.x] | join")),
    *(repeated("[1]", again) for again in ("ns.x + ns.x", "[ns.x, ns.x]", "dict(a=ns.x, b=ns.x)")),
    repeated("3", "ns.x * ns.x"),
    BIG + repeated("0", "'b' in big", 99999),
    BIG + repeated("0", "big.count('b')", 99999),
    BIG + repeated("big[:-1] + 'a'", "ns.x if ns.x == big else 0", 99999),
    BIG + "{% for i in range(9999) %}{{ big }}{% endfor %}",
    BIG + "{% set x %}{% for i in range(9999) %}{{ big }}{% endfor %}{% endset %}",
    "{% for a in range(99999) %}{% for b in range(99999) if false %}{% endfor %}{% endfor %}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}",
    "{% block a %}{{ self.a() }}{% endblock %}",
    "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
]


@pytest.mark.parametrize("template", PROGRAMS, ids=lambda text: text.removeprefix(BIG)[:90])
def test_a_runaway_template_is_stopped_in_little_memory(smol, template):
    tl.encode_chat(smol, [user("a")])
    tracemalloc.start()
    try:
        with pytest.raises(tl.TokenloomError, match="chat template") as raised:
            tl.encode_chat(smol, [user("a")], chat_template=template)
        assert tracemalloc.get_traced_memory()[1] < 200e6
        assert not isinstance(raised.value.__cause__, MemoryError)
    finally:
        tracemalloc.stop()


def test_calls_that_branch_run_out_of_steps(smol):
    template = "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}"
    with pytest.raises(tl.TokenloomError, match="too many steps"):
        tl.encode_chat(smol, [user("a")], chat_template=template)


@pytest.mark.parametrize(
    "template",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ raise_exception.__globals__.keys() }}",
        "{{ '{0.__class__.__mro__}'.format('') }}",
        "{{ ('' | attr('__class__')).mro() }}",
        "{{ 'a'._marks.upper() }}",
        "{{ messages.append(1) }}",
        "{{ messages[0].update(a=1) }}",
        "{{ namespace(_a=1) }}",
        "{{ namespace().__class__.mro() }}",
        "{% include 'other' %}",
    ],
)
def test_python_is_out_of_reach(smol, template):
    with pytest.raises(tl.TokenloomError, match="chat template"):
        tl.encode_chat(smol, [user("a")], chat_template=template)


@pytest.mark.parametrize("name", sorted(TEMPLATES))
def test_the_budget_grows_with_the_chat(tok, name):
    for messages in ([user("a"), assistant("b")] * 3000, [user("word " * 1_000_000)]):
        assert len(tl.encode_chat(tok, messages, chat_template=TEMPLATES[name]).ids) > 10_000


def test_a_template_may_look_through_all_messages_for_each(tok):
    search = "{% for other in messages %}{% if false %}" + "{{ other.role }}" * 99 + "{% endif %}"
    template = "{% for m in messages %}" + search + "{% endfor %}a{% endfor %}"
    assert tl.encode_chat(tok, [user("")] * 2000, chat_template=template).text == "a" * 2000


@pytest.mark.parametrize("name", ["list", "length", "batch(2)"])
def test_a_filter_block_that_writes_no_text_is_refused(tok, name):
    with pytest.raises(tl.TokenloomError, match="The chat template stopped"):
        tl.encode_chat(tok, [user("a")], chat_template=f"{{% filter {name} %}}a{{% endfilter %}}")
