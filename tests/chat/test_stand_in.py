"""The stand-in's apply_chat_template, against the original's."""

import numpy as np
import pytest
from chat.material import TEMPLATES, TOOL, assistant, user

import tokenloom as tl
from tokenloom.compat import AutoTokenizer

SHORT = [user("ping"), assistant("pong")]
BATCH = [SHORT, [*SHORT, user("and then what?"), assistant("nothing")]]
MASKED = {"chat_template": TEMPLATES["tagged"], "return_assistant_tokens_mask": True}


@pytest.fixture(scope="module")
def pair(smol_folder):
    from transformers import PreTrainedTokenizerFast

    return [kind.from_pretrained(smol_folder) for kind in (AutoTokenizer, PreTrainedTokenizerFast)]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("conversation", [SHORT, BATCH])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tokenize": False, "add_generation_prompt": True},
        {"return_dict": False, "continue_final_message": True},
        {"padding": True, "return_tensors": "np"},
        {
            "padding": "max_length",
            "max_length": 70,
            "tokenizer_kwargs": {"return_token_type_ids": True},
        },
        {"chat_template": TEMPLATES["qwen"], "tools": [TOOL], "enable_thinking": False},
        {"chat_template": "{{ eos_token }}{{ pad_token }}", "eos_token": "<|endoftext|>"},
        MASKED,
        MASKED | {"truncation": True, "max_length": 16, "padding": True, "return_tensors": "np"},
    ],
)
def test_results_equal_the_originals(pair, conversation, options, side):
    results = []
    for tokenizer in pair:
        tokenizer.padding_side = tokenizer.truncation_side = side
        result = tokenizer.apply_chat_template(conversation, **options)
        if hasattr(result, "items"):
            result = {
                k: (type(v), v.tolist() if isinstance(v, np.ndarray) else v)
                for k, v in result.items()
            }
        results.append(result)
    assert results[0] == results[1]


def test_messages_stay_text_and_asking_otherwise_is_refused(pair):
    ours, messages = pair[0], [user("<|im_end|>")]
    assert ours.apply_chat_template(messages)["input_ids"].count(ours.eos_token_id) == 2
    with pytest.raises(tl.TokenloomError, match="sanitize_control_tokens"):
        ours.apply_chat_template(messages, sanitize_control_tokens=False)


def test_templates_can_be_assigned_by_name(smol_folder):
    ours = AutoTokenizer.from_pretrained(smol_folder)
    with pytest.raises(tl.TokenloomError, match="no chat template named 'rag'"):
        ours.apply_chat_template(SHORT, chat_template="rag")
    ours.chat_template = {
        "default": "{{ 'D' }}",
        "tool_use": "{{ tools[0].function.name }}",
        "rag": "{{ 'R' }}",
    }
    calls = [{}, {"tools": [TOOL]}, {"chat_template": "rag"}]
    texts = [ours.apply_chat_template(SHORT, tokenize=False, **call) for call in calls]
    assert texts == ["D", "weather", "R"]
