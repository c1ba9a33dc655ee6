"""A SentencePiece .model file and the settings beside it, against sentencepiece."""

import math
from contextlib import suppress

from formats.examples import marian_files, sentencepiece_model, settings_files, small_charsmap
from fuzz import laws
from google.protobuf.message import DecodeError
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import tokenloom as tl

OPTIONS = [
    {"model_type": "unigram", "user_defined_symbols": "<sep>,ki", "control_symbols": "[MASK]"},
    {"model_type": "unigram", "byte_fallback": True, "treat_whitespace_as_suffix": True},
    {"model_type": "bpe", "byte_fallback": True, "remove_extra_whitespaces": False},
    {"model_type": "bpe", "user_defined_symbols": "<sep>,ki", "add_dummy_prefix": False},
    {"model_type": "word", "unk_id": 3, "pad_id": 0, "unk_surface": "?"},
    {"model_type": "char"},
]
CLASSES = [
    {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "add_eos_token": False},
    {"tokenizer_class": "T5Tokenizer", "extra_ids": 3, "do_lower_case": False},
    {"added_tokens_decoder": {"1": {"content": "<b>"}}, "bos_token": "<b>", "add_bos_token": True},
    {"special_tokens_pattern": "cls_sep", "cls_token": "<s>", "sep_token": "</s>"},
    {"tokenizer_class": "CamembertTokenizer"},
    {"tokenizer_class": "MBartTokenizer", "src_lang": "ro_RO"},
    {"tokenizer_class": "NllbTokenizer", "additional_special_tokens": ["ace_Arab", "eng_Latn"]},
]
FLAGS = {
    "trainer_spec": ["byte_fallback", "treat_whitespace_as_suffix"],
    "normalizer_spec": ["add_dummy_prefix", "remove_extra_whitespaces", "escape_whitespaces"],
}
SCRAPS = ["", " ", "▁", "\0", "a", "e\u0301", "猫", "🦉", "\ufffd", "<0x41>", "<s>", "<unk>"]
SCORES = [0, -0.0, 1, -1, 1e-45, 1e6, -1e6, 3e38, -3e38, math.inf, -math.inf, math.nan]


def folders():
    plain = [sentencepiece_model(normalization_rule_name="identity", **each) for each in OPTIONS]
    folders = [{"tokenizer.model": model} for model in (*plain, *map(_with_charsmap, plain))]
    besides = [*settings_files(60), *({"tokenizer_config.json": config} for config in CLASSES)]
    folders += [{"tokenizer.model": plain[0], **beside} for beside in besides]
    folders.append(marian_files())
    return [*folders, laws.saved("tokenizer.model", plain[0])]


def _with_charsmap(content):
    model = ModelProto.FromString(content)
    model.normalizer_spec.precompiled_charsmap = small_charsmap()
    model.denormalizer_spec.precompiled_charsmap = small_charsmap()
    return model.SerializeToString()


def mutate(content, random):
    if random.random() < 0.2:
        return None
    with suppress(DecodeError):
        model = ModelProto.FromString(content)
        if model.pieces and all(isinstance(piece.piece, str) for piece in model.pieces):
            random.choice([_change_piece, _change_piece, _change_settings])(model, random)
            return model.SerializeToString()
    return None


def _change_piece(model, random):
    pieces = [piece for piece in model.pieces if piece.type != piece.BYTE] or model.pieces
    piece, other = random.choices(pieces, k=2)
    more = random.choice([other.piece, random.choice(SCRAPS)])
    match random.randrange(6):
        case 0:
            model.pieces.remove(piece)
        case 1:
            model.pieces.add(piece=piece.piece + more, score=other.score, type=other.type)
        case 2:
            piece.piece = random.choice([more, more + piece.piece, piece.piece[:1] * 40])
        case 3:
            piece.score = random.choice([other.score, random.choice(SCORES)])
        case _:
            piece.type = random.randint(1, 6)


def _change_settings(model, random):
    rules = random.choice([model.normalizer_spec, model.denormalizer_spec])
    charsmap = bytearray(rules.precompiled_charsmap)
    if charsmap and random.random() < 0.6:
        # Several bits, since the trie's units that are in use lie among hundreds that are not.
        for _ in range(random.choice([1, 4, 32])):
            charsmap[random.randrange(len(charsmap))] ^= 1 << random.randrange(8)
        rules.precompiled_charsmap = bytes(charsmap)
    elif random.random() < 0.3:
        model.trainer_spec.model_type = random.randint(1, 4)
    else:
        part = getattr(model, name := random.choice(list(FLAGS)))
        flag = random.choice(FLAGS[name])
        setattr(part, flag, not getattr(part, flag))


def check_loaded(tok, texts, files, folder):
    laws.assert_works_and_survives_saving(tok, texts, folder)
    if not tok.spec.normalizers[0].charsmap:
        laws.unless_refused(tl.convert, tok, folder / "converted.json")
    if "tokenizer.model" in files and not tok.spec.added_tokens:
        _assert_ids_of_the_reference(tok, texts, files["tokenizer.model"])


def _assert_ids_of_the_reference(tok, texts, content):
    try:
        reference = SentencePieceProcessor(model_proto=content)
    except (RuntimeError, ValueError):
        return
    for text in texts:
        try:
            expected = list(reference.encode(text))
        except (RuntimeError, ValueError):
            continue
        assert tok.encode(text, add_special_tokens=False) == expected, ascii(text)
