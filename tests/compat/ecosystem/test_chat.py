"""A real chat model answers alike through the stand-in and through transformers' tokenizer."""

import pytest
import transformers

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What colour is grass?"}]
PREFILLED = [*QUESTION, {"role": "assistant", "content": "The colour of grass is"}]


@pytest.mark.parametrize("messages", [QUESTION, PREFILLED])
def test_the_text_generation_pipeline_takes_a_chat(model, both, messages):
    answers = []
    for tokenizer in both(SMOLLM2):
        generate = transformers.pipeline(
            "text-generation", model=model("ForCausalLM", SMOLLM2), tokenizer=tokenizer
        )
        answers.append(generate(messages, max_new_tokens=4, do_sample=False))
    assert answers[0] == answers[1]
    reply = answers[0][0]["generated_text"][-1]
    assert reply["role"] == "assistant" and reply not in messages
