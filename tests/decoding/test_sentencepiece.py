"""Decoding of .model files, against sentencepiece."""

import itertools
import random

import published
import pytest
from formats.examples import small_charsmap
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import tokenloom

Piece = ModelProto.SentencePiece
PIECES = {
    "<unk>": Piece.UNKNOWN,
    "<s>": Piece.CONTROL,
    "▁<user>": Piece.USER_DEFINED,
    "▁gone": Piece.UNUSED,
    **dict.fromkeys(["▁", "▁▁", "▁a", "b▁", "c▁d", " e", "猫", "▁" + "long" * 5], Piece.NORMAL),
}
BYTES = [0x20, 0x41, 0x80, 0x81, 0x96, 0xA9, 0xBD, 0xBF, 0xC3, 0xE2, 0xED, 0xEF, 0xF0, 0xFF]


def write_model(path, dummy_prefix=True, extra_whitespace=True, suffix=False, unk_surface=None):
    model = ModelProto()
    for piece, kind in PIECES.items():
        model.pieces.add(piece=piece, type=kind, score=-1)
    for byte in range(256):
        model.pieces.add(piece=f"<0x{byte:02X}>", type=Piece.BYTE)
    model.trainer_spec.byte_fallback = True
    model.trainer_spec.treat_whitespace_as_suffix = suffix
    if unk_surface is not None:
        model.trainer_spec.unk_surface = unk_surface
    model.normalizer_spec.add_dummy_prefix = dummy_prefix
    model.normalizer_spec.remove_extra_whitespaces = extra_whitespace
    path.write_bytes(model.SerializeToString())
    return path


def assert_decodes_alike(path, choices, rounds):
    tok, reference = tokenloom.load(path), SentencePieceProcessor(model_file=str(path))
    rng = random.Random(0)
    for _ in range(rounds):
        ids = [rng.choice(rng.choice(choices)) for _ in range(rng.randint(1, 8))]
        expected = reference.decode(ids)
        assert tok.decode(ids) == expected, ids
        stream = tok.decode_stream()
        assert "".join(map(stream.push, ids)) + stream.finish() == expected, ids


@pytest.mark.parametrize("unk_surface", [None, "", "▁?"])
@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)))
def test_every_setting_gives_the_reference_text(tmp_path, flags, unk_surface):
    path = write_model(tmp_path / "tokenizer.model", *flags, unk_surface)
    choices = [range(len(PIECES)), [0, 1, 4], [len(PIECES) + byte for byte in BYTES]]
    assert_decodes_alike(path, choices, rounds=500)


@pytest.mark.parametrize(("name", "size"), [("t5-spm", 32000), ("mistral-spm", 32768)])
def test_published_models_give_the_reference_text(name, size):
    assert_decodes_alike(published.path(name), [range(size), range(1100), range(5)], rounds=2000)


def with_rules(path, flags=(False, False, False)):
    """Among them are 123 to 0, e with an accent to é, T to t, and 猫 to nothing."""
    model = ModelProto.FromString(write_model(path).read_bytes())
    for piece in ("1", "12", "23", "3▁T", "e", "\u0301"):
        model.pieces.add(piece=piece, score=-1)
    rules = model.denormalizer_spec
    rules.precompiled_charsmap = small_charsmap()
    rules.add_dummy_prefix, rules.remove_extra_whitespaces, rules.escape_whitespaces = flags
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)))
def test_denormalization_rules_give_the_reference_text(tmp_path, flags):
    tokenloom.load(with_rules(tmp_path / "in.model", flags)).save(tmp_path / "saved")
    size = len(PIECES) + 256
    choices = [range(len(PIECES)), range(size, size + 6), range(size, size + 6)]
    choices.append([len(PIECES) + byte for byte in b"2\t\xcc\x81"])
    assert_decodes_alike(tmp_path / "in.model", choices, rounds=300)
    saved = ModelProto.FromString((tmp_path / "saved" / "tokenizer.model").read_bytes())
    original = ModelProto.FromString((tmp_path / "in.model").read_bytes())
    assert saved.denormalizer_spec == original.denormalizer_spec


def test_a_stream_holds_only_what_may_start_a_rule(tmp_path):
    tok = tokenloom.load(with_rules(tmp_path / "tokenizer.model"))
    one, rest, word, stray = map(tok.token_to_id, ("1", "23", "▁a", "<0xFF>"))
    stream = tok.decode_stream(prompt_ids=[word, one])
    steps = [(stream.push(i), stream.released_ids) for i in (word, one, rest, one, one)]
    assert steps == [(" a", 1), ("", 1), ("0", 3), ("", 3), ("1", 4)]
    assert (stream.finish(), stream.released_ids) == ("1", 5)
    assert tok.decode_bytes([one, rest, stray, one]) == b"0\xff1"


def test_a_control_piece_parts_the_bytes_of_a_character(tmp_path):
    tok = tokenloom.load(write_model(tmp_path / "tokenizer.model"))
    ids = [len(PIECES) + 0xC3, 1, len(PIECES) + 0xA9]
    assert tok.decode(ids) == "\ufffd\ufffd"
    assert tok.decode_bytes(ids) == b"\xc3\xa9"


def test_the_unknown_piece_is_skipped_as_special(tmp_path):
    tok = tokenloom.load(write_model(tmp_path / "tokenizer.model"))
    ids = [1, 0, list(PIECES).index("▁a")]
    assert tok.decode(ids) == " ⁇  a"
    assert tok.decode(ids, skip_special_tokens=True) == "a"
