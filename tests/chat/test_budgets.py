"""Fitting a chat into max_tokens."""

import random
import re

import pytest
from chat.material import (
    TEMPLATES,
    assistant,
    chat_tokenizer,
    masked_runs,
    random_chat,
    system,
    tool_round,
    user,
)

import tokenloom as tl

LONG = "word " * 50


@pytest.mark.parametrize("family", ["gpt2", "mistral-spm", "t5", "bert"])
def test_the_fewest_oldest_turns_go_or_the_error_says_by_how_much(family):
    tok = chat_tokenizer(family)
    for seed in range(90):
        rng = random.Random(seed)
        name = sorted(TEMPLATES)[seed % len(TEMPLATES)]
        options = {"chat_template": TEMPLATES[name], "add_generation_prompt": True}
        more = [m for _ in range(2) for m in random_chat(rng, name) if m["role"] != "system"]
        messages = [*random_chat(rng, name), *more, user("last")]
        starts = [i for i, message in enumerate(messages) if message["role"] == "user"]
        choices = [
            tl.encode_chat(tok, messages[: starts[0]] + messages[i:], **options) for i in starts
        ]
        reserve = rng.randrange(10)
        limit = rng.randint(1, len(choices[0].ids) + 20)
        options |= {"max_tokens": limit, "reserve": reserve}
        if (excess := len(choices[-1].ids) + reserve - limit) > 0:
            with pytest.raises(tl.TokenloomError, match=f"by {excess} token"):
                tl.encode_chat(tok, messages, **options)
            continue
        chat = tl.encode_chat(tok, messages, **options)
        best = next(i for i, choice in enumerate(choices) if len(choice.ids) + reserve <= limit)
        assert (chat.ids, chat.text) == (choices[best].ids, choices[best].text)
        assert chat.dropped == tuple(range(starts[0], starts[best]))


def test_the_framing_is_never_cut(smol):
    messages = [system("Be brief."), user("ping"), assistant("pong"), user("and now?")]
    chat = tl.encode_chat(smol, messages, add_generation_prompt=True, max_tokens=26)
    assert chat.dropped == (1, 2) and len(chat.ids) <= 26
    assert chat.text.endswith(
        "Be brief.<|im_end|>\n<|im_start|>user\nand now?<|im_end|>\n<|im_start|>assistant\n"
    )


def test_a_pinned_message_keeps_its_turn(smol):
    messages = [system("s"), user(LONG), assistant("a"), user("b"), assistant("c")]
    messages += [user(LONG), assistant("d"), user("e")]
    chat = tl.encode_chat(smol, messages, max_tokens=50, pinned=[4])
    assert chat.dropped == (1, 2, 5, 6)
    assert masked_runs(smol, chat) == ["c<|im_end|>"]
    with pytest.raises(tl.TokenloomError, match="over its budget"):
        tl.encode_chat(smol, messages, max_tokens=50, pinned=[-3])


def test_a_call_stays_or_goes_with_its_result(tok):
    options = {"chat_template": TEMPLATES["qwen"], "max_tokens": 140}
    rounds = [m for n in range(3) for m in tool_round(LONG, f"call{n}")]
    assert tl.encode_chat(tok, [user("q"), *rounds], **options).dropped == (1, 2, 3, 4)
    call, result = tool_round("rain")
    interrupted = [user(LONG * 2), call, user("hurry"), result, assistant("wet"), user("q")]
    assert tl.encode_chat(tok, interrupted, **options).dropped == (0, 1, 2, 3, 4)


@pytest.mark.parametrize("name", sorted(TEMPLATES))
def test_a_summary_stands_in_for_what_went_and_counts(tok, name):
    messages = [system("s"), user(LONG), assistant("a"), user("b"), assistant("c"), user("d")]
    options = {"chat_template": TEMPLATES[name], "summary": "Earlier: words."}
    assert "Earlier" not in tl.encode_chat(tok, messages, max_tokens=999, **options).text
    chat = tl.encode_chat(tok, messages, max_tokens=62, **options)
    assert chat.dropped == (1, 2) and "Earlier: words.\n\nb" in chat.text
    tighter = tl.encode_chat(tok, messages, max_tokens=len(chat.ids) - 1, **options)
    assert tighter.dropped == (1, 2, 3, 4) and "Earlier: words.\n\nd" in tighter.text
    with pytest.raises(tl.TokenloomError, match="by 1 token: what must stay, with the summary"):
        tl.encode_chat(tok, messages, max_tokens=len(tighter.ids) - 1, **options)


def test_a_summary_longer_than_what_it_replaces_is_blamed(smol):
    messages = [system("s"), user(LONG), assistant("a"), user("b")]
    whole = len(tl.encode_chat(smol, messages).ids)
    assert tl.encode_chat(smol, messages, max_tokens=30).dropped == (1, 2)
    message = f"by {whole - 30} tokens: the summary is longer .* takes {whole},.*Shorten the summ"
    with pytest.raises(tl.TokenloomError, match=message):
        tl.encode_chat(smol, messages, max_tokens=30, summary=LONG * 3)


def test_a_summary_may_be_a_message(smol):
    messages = [system("s"), user(LONG), assistant("a"), user("b")]
    chat = tl.encode_chat(smol, messages, max_tokens=30, summary=system("Earlier."))
    assert re.findall(r"\|>(\w+)\n", chat.text) == ["system", "system", "user"]


def test_a_system_message_just_before_a_question_stays_with_it(smol):
    messages = [user(LONG), assistant("a"), system("Context."), user("b")]
    assert tl.encode_chat(smol, messages, max_tokens=30).dropped == (0, 1)
