import pytest
from training.helpers import SAMPLE, train
from transformers import AutoTokenizer

import tokenloom as tl

TOOLS = [{"type": "function", "function": {"name": "size"}}]
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "Größe?"}]},
    {"role": "assistant", "tool_calls": [{"function": {"name": "size", "arguments": {"n": 1}}}]},
    {"role": "tool", "content": "5"},
    {"role": "assistant", "content": "It is 5."},
]
RENDERED = (
    '<|im_start|>tools\n{"type": "function", "function": {"name": "size"}}<|im_end|>\n'
    "<|im_start|>user\nGröße?<|im_end|>\n"
    '<|im_start|>assistant\n<tool_call>{"name": "size", "arguments": {"n": 1}}</tool_call>'
    "<|im_end|>\n<|im_start|>tool\n5<|im_end|>\n<|im_start|>assistant\nIt is 5.<|im_end|>\n"
)


@pytest.mark.parametrize("bos", ["", "<s>"])
def test_a_saved_tokenizer_chats_alike_here_and_in_transformers(tmp_path, bos):
    roles = {"bos": bos} if bos else None
    train([SAMPLE] * 3, vocab_size=280, chat_template="chatml", roles=roles).save(tmp_path)
    chat = tl.encode_chat(tl.load(tmp_path), MESSAGES, tools=TOOLS)
    theirs = AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(
        MESSAGES, tools=TOOLS, return_assistant_tokens_mask=True
    )
    assert chat.text == bos + RENDERED
    assert list(chat.ids) == theirs["input_ids"]
    assert list(chat.assistant_mask) == theirs["assistant_masks"]


def test_an_unknown_template_is_refused():
    with pytest.raises(tl.TokenloomError, match="Give 'chatml'"):
        train([SAMPLE], chat_template="llama")
