"""The forms that ids may take, and the errors for the rest."""

import array
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tokenloom.errors import InputError

IDS = [64, 65, 66]
TABLES = [{"type": "Fuse"}]
STEP_BY_STEP = [{"type": "Replace", "pattern": {"Regex": "q+"}, "content": ""}]


@pytest.mark.parametrize("dtype", [*"bBhHiIlLqQ", ">i4", ">u2", object])
def test_arrays_of_any_integer_type_and_stride(gpt2, dtype):
    ids = np.array(IDS, dtype)
    assert gpt2.decode(ids) == "abc"
    assert gpt2.decode(ids[::-2]) == "ca"
    assert gpt2.decode_bytes(np.stack([ids, ids], axis=1)[:, 1]) == b"abc"
    assert gpt2.decode(list(ids)) == "abc"
    assert gpt2.decode(ids[:0]) == ""


@pytest.mark.parametrize("form", [tuple, iter, lambda ids: array.array("H", ids), dict.fromkeys])
def test_any_iterable(gpt2, form):
    assert gpt2.decode(form(IDS)) == "abc"


@pytest.mark.parametrize("unknown", [60000, 50257, -100, -1, 2**32 + 64, 2**63 - 1])
@pytest.mark.parametrize("form", [list, iter, np.array])
def test_an_unknown_id_is_named_with_its_position_or_skipped_on_request(gpt2, form, unknown):
    for decode in (gpt2.decode, gpt2.decode_bytes):
        with pytest.raises(InputError, match=f"id {unknown} at position 1 "):
            decode(form([64, unknown, 65]))
    assert gpt2.decode(form([64, unknown, 65]), skip_unknown=True) == "ab"


@pytest.mark.parametrize("chain", [TABLES, STEP_BY_STEP])
def test_a_gap_in_the_vocabulary_is_unknown(load_both, chain):
    tok, _ = load_both(["a", None, "b"], chain)
    for call in (lambda: tok.decode([0, 1]), lambda: tok.token_bytes(1)):
        with pytest.raises(InputError, match=r"id 1 .*unused"):
            call()
    assert tok.decode([1, 0, 1, 2, 10**5000], skip_unknown=True) == "ab"


def test_skipped_ids_neither_open_nor_close_a_text(load_both):
    word_piece = {"type": "WordPiece", "prefix": "##", "cleanup": False}
    for chain, text in ([word_piece], "a_ a_"), ([{"type": "BPEDecoder", "suffix": "_"}], "a a"):
        tok, _ = load_both(["a_"], chain)
        assert tok.decode([-100, 0, -100, 0, -100], skip_unknown=True) == text
        for ids in ([-100, 0], [0, -100]):
            with pytest.raises(InputError, match="-100"):
                tok.decode(ids)


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([64, 65.0], "position 1 is 65.0, a float"),
        (np.array([64.0]), "position 0 is 64.0, a float"),
        (["64"], "position 0 is '64', a str"),
        ([64, None], "position 1 is None"),
        (np.array([True]), "position 0 is True, a bool"),
        ([[64, 65]], "decode_batch"),
        (np.array([[64, 65]]), "decode_batch"),
        ([np.array([64])], "decode_batch"),
        (np.array([64], "datetime64[D]"), "a date"),
        ([10**5000], "unknown"),
        ("abc", "sequence of integers"),
        (b"abc", "sequence of integers"),
        (64, "sequence of integers"),
        (np.int64(64), "sequence of integers"),
        (None, "sequence of integers"),
    ],
)
def test_what_is_not_ids_gets_a_clear_error(gpt2, ids, message):
    with pytest.raises(InputError, match=re.escape(message)):
        gpt2.decode(ids, skip_unknown=message != "unknown")


def test_threads_decode_long_inputs_together(gpt2):
    words = ["plain ", "señal ", "it’s ", "🦉 "] * 2
    rows = [gpt2.encode(word) * 100_000 for word in words]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gpt2.decode, rows)) == [word * 100_000 for word in words]
