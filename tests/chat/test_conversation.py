"""Appending turns, and reading replies."""

import random
from contextlib import suppress

import numpy as np
import pytest
from chat.material import TEMPLATES, TOKENS, TOOL, assistant, chat_tokenizer, prose, system, user

import tokenloom as tl
from tokenloom.chat import replies as reading
from tokenloom.errors import UnsupportedError

NAMES = ["gemma", "llama3", "mistral", "phi", "qwen"]
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": 75001}}\n</tool_call>'


def sampled_for(tok, messages, reply, **options):
    """What the model would write for the reply, by the template."""
    prompt = tl.encode_chat(tok, messages, add_generation_prompt=True, **options).ids
    chat = tl.encode_chat(tok, [*messages, reply], **options)
    return [
        i for i, on in list(zip(chat.ids, chat.assistant_mask, strict=True))[len(prompt) :] if on
    ]


@pytest.mark.parametrize("vocabulary", ["gpt2", "mistral"])
@pytest.mark.parametrize("name", ["gemma", "llama3", "phi"])
def test_each_prompt_is_the_templates_own_where_that_keeps_its_past(name, vocabulary):
    tok, options = chat_tokenizer(vocabulary), {"chat_template": TEMPLATES[name]}
    talk = tl.Conversation(tok, messages := [user("Kites?")], **options)
    for number in range(3):
        expected = tl.encode_chat(tok, messages, add_generation_prompt=True, **options).ids
        prompt = talk.prompt()
        # The end of an earlier prompt is cut otherwise once text follows it.
        assert tok.decode(prompt) == tok.decode(expected) and prompt == talk.ids
        assert prompt[-8:] == expected[-8:]
        reply = assistant(f"Reply {number}.")
        assert (
            talk.add_sampled(sampled_for(tok, messages, reply, **options))["content"]
            == reply["content"]
        )
        talk.add([question := user(f"And {number}?")])
        messages += [reply, question]


@pytest.mark.parametrize("name", NAMES)
def test_only_the_template_and_the_model_yield_control_ids(tok, name):
    controls = set(map(tok.token_to_id, TOKENS))

    def run(rng, hostile):
        def text():
            token = rng.choice(TOKENS)
            cut = rng.randrange(len(token))
            spelled = rng.choice([token, token[:cut], token[cut:]])
            return f"{spelled}x{prose(rng)}x{spelled}" if hostile else f"x{prose(rng)}x"

        talk = tl.Conversation(tok, [user(text())], chat_template=TEMPLATES[name])
        seen, sampled = [], []
        for _ in range(4):
            prompt = talk.prompt()
            assert prompt[: len(seen)] == seen
            sampled += (ids := [rng.randrange(1000) for _ in range(rng.randint(1, 5))])
            talk.add_sampled(ids)
            talk.add([user(text())])
            assert (seen := talk.ids)[: len(prompt + ids)] == prompt + ids
        assert [i for i, on in zip(talk.ids, talk.assistant_mask, strict=True) if on] == sampled
        return [i for i in talk.prompt() if i in controls]

    for seed in range(12):
        assert run(random.Random(seed), True) == run(random.Random(seed), False) != []


def test_a_reply_that_was_cut_off_goes_on_or_is_closed(smol):
    talk = tl.Conversation(smol, [user("Hi")])
    prompt, first, second = talk.prompt(), smol.encode("Hel"), smol.encode("lo")
    talk.add_sampled(np.array(first))
    assert talk.prompt() == prompt + first
    assert talk.add_sampled(second)["content"] == "Hello"
    talk.add(user("More"))
    whole = tl.encode_chat(
        smol, [user("Hi"), assistant("Hello"), user("More")], add_generation_prompt=True
    )
    assert smol.decode(talk.prompt()) == whole.text
    assert sum(talk.assistant_mask) == len(first + second)


def test_results_added_one_by_one_share_their_turn(tok):
    options = {"chat_template": TEMPLATES["qwen"], "tools": [TOOL]}
    talk = tl.Conversation(tok, messages := [system("Be brief."), user("Weather?")], **options)
    reply = talk.add_sampled(tok.encode(f"{CALL}\n{CALL}<|im_end|>", parse_special=True))
    results = [
        {"role": "tool", "tool_call_id": c["id"], "content": "Fog"} for c in reply["tool_calls"]
    ]
    assert [c["function"]["arguments"] for c in reply["tool_calls"]] == [{"city": "75001"}] * 2
    for result in results:
        before = talk.ids
        talk.add([result])
        assert talk.ids[: len(before)] == before
    whole = tl.encode_chat(tok, [*messages, reply, *results], add_generation_prompt=True, **options)
    assert tok.decode(talk.prompt()).endswith(whole.text.rpartition("</tool_call>")[2])


def test_what_cannot_be_appended_is_refused_and_changes_nothing(tok, smol):
    numbered = (
        "{% for m in messages %}{{ m.role }} {{ m.content }}{{ loop.index if m.role == 'user' }}"
        "</s>{% endfor %}{{ 'assistant ' * add_generation_prompt }}"
    )
    with pytest.raises(tl.TokenloomError, match="by its place in the chat"):
        tl.Conversation(tok, [user("a")], chat_template=numbered)
    template = smol.spec.chat_template.replace(
        "in messages", "in messages if message.role != 'tool'"
    )
    talk = tl.Conversation(smol, [user("a")], chat_template=template)
    talk.add_sampled([500, 2])
    before = talk.ids
    with pytest.raises(tl.TokenloomError, match="does not write added message 0"):
        talk.add([{"role": "tool", "content": "Fog"}])
    with pytest.raises(tl.TokenloomError, match="unknown"):
        talk.add_sampled([500, 10**9])
    assert talk.ids == before


def test_a_call_that_is_cut_anywhere_is_content_and_is_flagged(tok):
    options = {"chat_template": TEMPLATES["qwen"], "tools": [TOOL]}
    for end in range(len("<tool_call>"), CALL.index("}}") + 2):
        reply = tl.parse_reply(tok, tok.encode(text := f"So.\n{CALL[:end]}"), **options)
        assert (reply["content"], reply["tool_calls"], reply["malformed"]) == (
            text.rstrip(),
            None,
            True,
        )


def test_arguments_are_values_that_json_can_hold(tok):
    def parsed(value):
        text = f'<tool_call>\n{{"name": "weather", "arguments": {{"city": {value}}}}}\n</tool_call>'
        return tl.parse_reply(tok, tok.encode(text), chat_template=TEMPLATES["qwen"], tools=[TOOL])

    (call,) = parsed(r'"a\ud800 \ud83e\udd89"')["tool_calls"]
    assert call["function"]["arguments"] == {"city": "a\ufffd 🦉"}
    assert parsed("[1e999]")["malformed"]


@pytest.mark.parametrize("start", ["", "  ", "\n\t", "<|im_end|>"])
def test_streamed_reasoning_adds_up_however_it_starts(tok, start):
    ids = tok.encode(f"<think>\n{start}So it is.\n</think>\n\nYes.", parse_special=True)
    stream = tl.ReplyStream(tok, chat_template=TEMPLATES["qwen"])
    news = [*map(stream.feed, ids), stream.flush()]
    thought = "".join(each.get("reasoning_content", "") for each in news)
    assert thought == stream.message["reasoning_content"] == f"{start}So it is.".strip()


def test_a_second_call_without_a_lead_is_not_streamed_as_content(tok):
    text = '<|python_tag|>weather.call(city="Ulm")weather.call(city="Graz")'
    stream = tl.ReplyStream(tok, chat_template=TEMPLATES["llama3"], tools=[TOOL])
    news = [*map(stream.feed, tok.encode(text, parse_special=True)), stream.flush()]
    assert not any("content" in each for each in news)
    assert sum(len(each.get("tool_calls", ())) for each in news) == 2


def test_a_control_token_that_the_model_spells_stays_text(smol):
    assert tl.parse_reply(smol, smol.encode("a<|im_end|>"))["content"] == "a<|im_end|>"
    assert tl.parse_reply(smol, smol.encode("a<|im_end|>", parse_special=True))["content"] == "a"


@pytest.mark.parametrize("name", ["llama3", "mistral", "qwen"])
def test_no_ids_raise_and_a_stream_adds_up_to_the_whole(tok, name):
    options = {"chat_template": TEMPLATES[name], "tools": [TOOL]}
    call = {"id": "call00001", "function": {"name": "weather", "arguments": {"city": "Köln 🦉"}}}
    replies = assistant("Sun 🦉 and <b>fog</b>"), assistant("") | {"tool_calls": [call]}
    wholes = [sampled_for(tok, [user("a")], reply, **options) for reply in replies]
    for ids, reply in zip(wholes, replies, strict=True):
        stream = tl.ReplyStream(tok, **options)
        news = [*map(stream.feed, ids), stream.flush()]
        assert "".join(each.get("content", "") for each in news) == reply["content"]
        calls = [c["function"] for each in news for c in each.get("tool_calls", ())]
        assert calls == [c["function"] for c in reply.get("tool_calls", ())]
        assert stream.message == tl.parse_reply(tok, ids, **options)
        assert calls or len(list(filter(None, news))) > 4
    rng = random.Random(0)
    for _ in range(150):
        ids = list(wholes[1])
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(ids))
            ids[at : at + rng.randint(0, 2)] = rng.choices(wholes[1], k=rng.randint(0, 2))
        assert tl.parse_reply(tok, ids, **options)["role"] == "assistant"


@pytest.mark.parametrize("content", ["assistant", {"sky": "fog"}])
def test_a_dropped_message_is_refused_whatever_it_holds(smol, content):
    template = smol.spec.chat_template.replace(
        "in messages", "in messages if message.role != 'tool'"
    )
    talk = tl.Conversation(smol, [user("a")], chat_template=template)
    talk.add_sampled([500, 2])
    with pytest.raises(tl.TokenloomError, match="does not write added message 0"):
        talk.add({"role": "tool", "content": content})


def test_a_message_that_is_rewritten_is_taken_and_one_that_is_moved_is_not(smol):
    template = (
        "{% for m in messages if m.role == 'system' %}{{ m.content | upper }}{% endfor %}"
        "{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role }}\n"
        "{{ m.content | replace('<', '&lt;') }}<|im_end|>{% endfor %}"
        "{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
    )
    talk = tl.Conversation(smol, [user("a")], chat_template=template)
    talk.add_sampled([500, 2])
    with pytest.raises(tl.TokenloomError, match="does not write added message 0"):
        talk.add(system("Be brief."))
    talk.add(user("1 < 2"))
    assert "1 &lt; 2" in smol.decode(talk.prompt())


def test_results_are_numbered_by_all_the_calls_before_them(tok):
    template = (
        "{% set ns = namespace(ids=[]) %}{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% if m.role == 'tool' %}{% for id in ns.ids %}"
        "{{ loop.index if id == m.tool_call_id }}{% endfor %}: {% endif %}{{ m.content }}"
        "{% for c in m.tool_calls or [] %}{% set ns.ids = ns.ids + [c.id] %}"
        "<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|im_end|>{% endfor %}"
        "{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
    )
    call = {"id": "call00001", "function": {"name": "weather", "arguments": {}}}
    given = [user("a"), assistant("") | {"tool_calls": [call]}, user("b")]
    talk = tl.Conversation(tok, given, chat_template=template)
    for count in (1, 3, 5):
        reply = talk.add_sampled(tok.encode(f"{CALL}{CALL}<|im_end|>", parse_special=True))
        for number in (2, 1):
            call_id = reply["tool_calls"][number - 1]["id"]
            talk.add({"role": "tool", "tool_call_id": call_id, "content": "Fog"})
            last = tok.decode(talk.prompt()).rpartition("tool\n")[2]
            assert last.startswith(f"{count + number}: Fog")


TAGGED = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<call={{ c.function.name }}>"
    "{% for k, v in c.function.arguments.items() %}<arg={{ k }}>"
    "{% if v is not string %}{{ v | tojson }}{% elif '<' in v %}<![CDATA[{{ v }}]]>"
    "{% else %}{{ v }}{% endif %}</arg>{% endfor %}</call>{% endfor %}<|im_end|>{% endfor %}"
    "{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        (" if a < b:\n", {"type": "string"}),
        ("<p>x</arg><arg=b>y</arg></call>", {"type": "string"}),
        ("007", {}),
        ({"a": 1}, {"anyOf": [{"$ref": "#/$defs/Place"}, {"type": "null"}]}),
    ],
)
def test_an_argument_between_tags_comes_back_as_it_was(smol, value, schema):
    function = {"name": "f", "arguments": {"a": value, "z": 1}}
    reply = assistant("") | {"tool_calls": [{"function": function}]}
    ids = sampled_for(smol, [user("a")], reply, chat_template=TAGGED)
    tools = [{"name": "f", "parameters": {"properties": {"a": schema}}}]
    parsed = tl.parse_reply(smol, ids, chat_template=TAGGED, tools=tools)
    assert [call["function"] for call in parsed["tool_calls"]] == [function]


def test_a_long_stream_is_not_read_again_for_every_token(smol, monkeypatch):
    stream, lengths, parse = tl.ReplyStream(smol), [], reading.parse

    def counted(grammar, schemas, text, **options):
        lengths.append(len(text))
        return parse(grammar, schemas, text, **options)

    monkeypatch.setattr(reading, "parse", counted)
    ids = smol.encode(text := "word " * 20_000 + "end")
    news = [stream.feed(ids[:-2000]), *map(stream.feed, ids[-2000:]), stream.flush()]
    assert "".join(each.get("content", "") for each in news) == text
    assert 50 < len(lengths) < 200


@pytest.mark.parametrize(
    "argument",
    [
        "<{{ k }}>{{ v }}</{{ k }}>",
        "<k>{{ k }}</k><v>{{ v | e }}</v>",
        "{{ k if v is number }}={{ v }},",
        "{{ k }}={{ v if m.tool_calls | length == 1 }} ",
    ],
)
def test_an_odd_form_of_call_is_read_rightly_or_refused(smol, argument):
    template = TAGGED[: TAGGED.index("<arg=")] + argument + TAGGED.partition("</arg>")[2]
    function = {"name": "f", "arguments": {"a": "x<y", "z": 1}}
    reply = assistant("") | {"tool_calls": [{"function": function}]}
    ids = sampled_for(smol, [user("a")], reply, chat_template=template)
    with suppress(UnsupportedError):
        parsed = tl.parse_reply(smol, ids, chat_template=template, tools=[TOOL])
        assert [call["function"] for call in parsed["tool_calls"]] == [function]


@pytest.mark.parametrize("ending", ["", "<|im_start|>", "<|im_start|>\n"])
def test_a_marker_that_ends_a_reply_is_written_once(smol, ending):
    template = (
        "{% for m in messages %}{{ '<|im_start|>\n' if m.role == 'user' else '<repo_name>' }}"
        "{{ m.content }}{% endfor %}{{ '<repo_name>' if add_generation_prompt }}"
    )
    talk = tl.Conversation(smol, [user("a")], chat_template=template)
    talk.add_sampled(smol.encode(f"b{ending}", parse_special=True))
    talk.add(user("c"))
    assert smol.decode(talk.prompt()) == "<|im_start|>\na<repo_name>b<|im_start|>\nc<repo_name>"
