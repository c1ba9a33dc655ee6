"""Steps may lengthen a text, but not multiply it until memory is full."""

import pytest
from encoding import oracle, pipelines, vocabularies

from tokenloom import TokenloomError

WORDLESS = {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0}}
MULTIPLYING = {
    "characters": ([pipelines.replace({"String": "é"}, "é" * 10)] * 12, []),
    "matches": ([pipelines.replace({"Regex": "é"}, "é" * 100_000)] * 2, []),
    "stand-ins": ([pipelines.step("ByteLevel")] * 32, []),
    "splitters": ([], [pipelines.byte_level(use_regex=False)] * 32),
    "each segment": ([pipelines.step("Prepend", prepend="a" * 100_000)], []),
}


@pytest.mark.parametrize("name", MULTIPLYING)
def test_steps_that_multiply_a_text_are_refused(load_written, name):
    file = vocabularies.tokenizer_file(WORDLESS, **pipelines.chain(*MULTIPLYING[name]))
    tok = load_written(file | {"added_tokens": [pipelines.added("|")]})
    for call in (tok.encode, tok.encode_with_offsets):
        with pytest.raises(TokenloomError, match="over 64 times as long"):
            call("é|" * 100)
    assert tok.encode("|") == [1]


def test_the_character_that_grows_most_is_within_the_limit(load_written):
    steps = pipelines.chain(
        [pipelines.step("NFKD")], [pipelines.metaspace(), pipelines.byte_level()]
    )
    file, text = vocabularies.tokenizer_file(WORDLESS, **steps), "ﷺ" * 20_000
    assert load_written(file).encode(text) == oracle.open_reference(file).encode(text).ids
