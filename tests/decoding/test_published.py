"""Published tokenizer.json files, against tokenizers."""

import random

import numpy as np
import published
import pytest

TEXTS = ["", " red  kite, don't fly .", "señal ÿ", "it’s 猫が好き", "ok 🦉\n\tdone", "bad \ufffd"]


@pytest.mark.parametrize("name", ["gpt2", "modernbert", "bert", "t5", "mistral"])
def test_ids_decode_and_stream_to_the_reference_text(name):
    tok, reference = published.load(name), published.reference(name)
    rng = random.Random(0)
    # Random byte tokens would be stray bytes, where tokenizers destroys text and we do not.
    pool = sorted(i for token, i in reference.get_vocab().items() if not token.startswith("<0x"))
    added = sorted(reference.get_added_tokens_decoder())
    rows = [reference.encode(text).ids for text in TEXTS] + [pool]
    rows += [[rng.choice(rng.choice([pool, added])) for _ in range(6)] for _ in range(300)]
    for ids in rows:
        for skip in (False, True):
            expected = reference.decode(ids, skip_special_tokens=skip)
            assert tok.decode(ids, skip_special_tokens=skip) == expected
            stream = tok.decode_stream(skip_special_tokens=skip)
            assert "".join(map(stream.push, ids)) + stream.finish() == expected


def test_byte_level_decoding_cleans_nothing_up(gpt2):
    assert gpt2.decode(gpt2.encode("cd . ; ls , ok")) == "cd . ; ls , ok"


def test_a_literal_space_mark_comes_back_as_a_space():
    ids = published.reference("t5").encode("lo▁hi", add_special_tokens=False).ids
    assert published.load("t5").decode(ids) == "lo hi"


def test_any_bytes_decode_exactly_and_are_replaced_as_python_does(gpt2):
    byte_ids = {gpt2.token_bytes(i)[0]: i for i in range(256)}
    valid = [c.encode() for c in "\0\x7f\x80ÿĀ\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff"]
    invalid = [b"\x80", b"\xc1\xbf", b"\xc3", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xe2\x82"]
    invalid += [b"\xf0\x8f\xbf\xbf", b"\xf4\x90\x80\x80", b"\xf8\x90\x80\x80", b"\xf0\x9f\xa6"]
    rng = random.Random(0)
    for _ in range(3000):
        parts = [*rng.sample(valid, 2), *rng.sample(invalid, rng.random() < 0.3)]
        parts += [b"a" * rng.randint(0, 40), b" "]
        data = b"".join(rng.choices(parts, k=rng.choice([1, 3, 10, 60])))
        ids = [byte_ids[byte] for byte in data]
        assert gpt2.decode_bytes(ids) == data
        assert gpt2.decode(ids) == data.decode(errors="replace")


def test_decoding_leaves_the_processors_floating_point_state_alone():
    tok = published.load("gpt2")
    for text in TEXTS:
        tok.decode(tok.encode(text * 20))
        assert np.array([16.0]) // 8 == 2
