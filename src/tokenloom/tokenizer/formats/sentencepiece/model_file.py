"""A .model file, to and from a Spec, as sentencepiece 0.2 reads it."""

from collections import Counter
from typing import Any, Literal

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.spec import Spec, decoders, normalizers
from tokenloom.tokenizer.spec.byte_level import BYTE_TOKENS
from tokenloom.tokenizer.spec.models import PieceKind, SentencePiece
from tokenloom.tokenizer.spec.validation import check_step, invalid

_ALGORITHMS: tuple[Literal["unigram", "bpe", "word", "char"], ...]
_ALGORITHMS = ("unigram", "bpe", "word", "char")
_KINDS = {kind.value: kind for kind in PieceKind}
_NORMALIZER_FLAGS = ("add_dummy_prefix", "remove_extra_whitespaces", "escape_whitespaces")

# Name, number, type and default. Text is declared as bytes, so that we report bad UTF-8 ourselves,
# and enumerations as integers, so that an unknown value is not read as the default.
_MESSAGES: dict[str, list[tuple[str, int, str, str | None]]] = {
    "Piece": [("piece", 1, "bytes", None), ("score", 2, "float", None), ("type", 3, "int32", "1")],
    "Trainer": [
        ("model_type", 3, "int32", "1"),
        ("vocab_size", 4, "int32", None),
        ("treat_whitespace_as_suffix", 24, "bool", None),
        ("byte_fallback", 35, "bool", None),
        ("unk_id", 40, "int32", None),
        ("bos_id", 41, "int32", "1"),
        ("eos_id", 42, "int32", "2"),
        ("pad_id", 43, "int32", "-1"),
        ("unk_surface", 44, "bytes", r" \342\201\207 "),
        ("unk_piece", 45, "bytes", "<unk>"),
        ("bos_piece", 46, "bytes", "<s>"),
        ("eos_piece", 47, "bytes", "</s>"),
        ("pad_piece", 48, "bytes", "<pad>"),
    ],
    "Normalizer": [
        ("precompiled_charsmap", 2, "bytes", None),
        ("add_dummy_prefix", 3, "bool", "true"),
        ("remove_extra_whitespaces", 4, "bool", "true"),
        ("escape_whitespaces", 5, "bool", "true"),
    ],
    "Model": [
        ("pieces", 1, "Piece", None),
        ("trainer_spec", 2, "Trainer", None),
        ("normalizer_spec", 3, "Normalizer", None),
        ("denormalizer_spec", 5, "Normalizer", None),
    ],
}


def parse(data: bytes) -> Spec:
    try:
        message = ModelMessage.FromString(data)
    except DecodeError:
        message = ModelMessage()
    # The settings follow the pieces, so a file that is cut between two pieces lacks them.
    if not (message.HasField("trainer_spec") and message.HasField("normalizer_spec")):
        raise InputError("this SentencePiece model is cut short or damaged. Download it again.")
    trainer = message.trainer_spec
    normalizer = normalizers.SentencePiece(
        **_read_rules(message.normalizer_spec),
        whitespace_as_suffix=trainer.treat_whitespace_as_suffix,
    )
    steps: list[decoders.Decoder]
    steps = [decoders.SentencePiece(trainer.unk_surface.decode(errors="replace"))]
    # Without a map, sentencepiece ignores the denormalizer's flags too.
    if message.denormalizer_spec.precompiled_charsmap:
        steps.append(decoders.Denormalize(**_read_rules(message.denormalizer_spec)))
        check_step(steps[-1], "denormalizer_spec")
    return Spec(model=_read_model(message), normalizers=(normalizer,), decoders=tuple(steps))


def serialize(spec: Spec) -> bytes:
    match spec:
        case Spec(
            model=SentencePiece() as model,
            normalizers=(normalizers.SentencePiece() as normalizer,),
            splitters=(),
            decoders=(decoders.SentencePiece() as decoder,)
            | (decoders.SentencePiece() as decoder, decoders.Denormalize()),
        ):
            message = ModelMessage()
        case _:
            raise UnsupportedError(
                "A .model file holds SentencePiece's own model, normalizer and decoder, and no "
                "other step. Remove the others."
            )
    for token, score, kind in zip(model.tokens, model.scores, model.kinds, strict=True):
        stated = None if kind is PieceKind.NORMAL else kind
        message.pieces.add(piece=token.encode(), score=score, type=stated)
    trainer = message.trainer_spec
    trainer.model_type = _ALGORITHMS.index(model.algorithm) + 1
    trainer.vocab_size = len(model.tokens)
    trainer.treat_whitespace_as_suffix = normalizer.whitespace_as_suffix
    trainer.byte_fallback = model.byte_fallback
    trainer.unk_surface = decoder.unk_surface.encode()
    _write_roles(spec, model, trainer)
    _write_rules(normalizer, message.normalizer_spec)
    for step in spec.decoders or ():
        if isinstance(step, decoders.Denormalize):
            _write_rules(step, message.denormalizer_spec)
    return bytes(message.SerializeToString(deterministic=True))


def _read_rules(message: Any) -> dict[str, Any]:
    flags = {flag: getattr(message, flag) for flag in _NORMALIZER_FLAGS}
    return {"charsmap": message.precompiled_charsmap, **flags}


def _write_rules(rules: normalizers.SentencePiece | decoders.Denormalize, message: Any) -> None:
    message.precompiled_charsmap = rules.charsmap
    for flag in _NORMALIZER_FLAGS:
        setattr(message, flag, getattr(rules, flag))


def _write_roles(spec: Spec, model: SentencePiece, trainer: Any) -> None:
    unknown = None if model.unk_id is None else model.tokens[model.unk_id]
    roles = {"unk": unknown, "bos": spec.roles.bos, "eos": spec.roles.eos, "pad": spec.roles.pad}
    for role, token in roles.items():
        piece = token or getattr(trainer, f"{role}_piece").decode()
        setattr(trainer, f"{role}_piece", piece.encode())
        setattr(trainer, f"{role}_id", model.tokens.index(piece) if piece in model.tokens else -1)


def _read_model(message: Any) -> SentencePiece:
    algorithm, byte_fallback = message.trainer_spec.model_type, message.trainer_spec.byte_fallback
    if not 1 <= algorithm <= len(_ALGORITHMS):
        raise UnsupportedError(
            f"trainer_spec.model_type: {algorithm} is none of {', '.join(_ALGORITHMS)}. "
            "Upgrade tokenloom, or get a fresh copy of the file."
        )
    tokens: list[str] = []
    scores, kinds = [], []
    for piece in message.pieces:
        try:
            token, kind = piece.piece.decode(), _KINDS[piece.type]
        except (UnicodeDecodeError, KeyError):
            problem = f"{piece.piece!r:.80} is not UTF-8, or its type {piece.type} is unknown"
            raise invalid(f"pieces[{len(tokens)}]", problem) from None
        # Some converters add a NUL beside <0x00>. sentencepiece sets it aside.
        if token == "\0" and byte_fallback:
            kind = PieceKind.UNUSED
        tokens.append(token)
        scores.append(piece.score)
        kinds.append(kind)
    _check_pieces(tokens, kinds, byte_fallback)
    unk_id = kinds.index(PieceKind.UNKNOWN) if PieceKind.UNKNOWN in kinds else None
    name = _ALGORITHMS[algorithm - 1]
    return SentencePiece(name, tuple(tokens), tuple(scores), tuple(kinds), unk_id, byte_fallback)


def _check_pieces(tokens: list[str], kinds: list[PieceKind], byte_fallback: bool) -> None:
    if "" in tokens:
        raise invalid(f"pieces[{tokens.index('')}]", "the piece is empty")
    if len(set(tokens)) != len(tokens):
        # A control piece may share its spelling with a piece that text can yield.
        reserved = (PieceKind.CONTROL, PieceKind.UNKNOWN, PieceKind.BYTE)
        counts = Counter(zip(tokens, (kind in reserved for kind in kinds), strict=True))
        (token, _), count = counts.most_common(1)[0]
        if count > 1:
            raise invalid("pieces", f"{token!r:.80} is listed twice")
    unknowns = kinds.count(PieceKind.UNKNOWN)
    if unknowns > 1 or not (unknowns or byte_fallback):
        raise invalid("pieces", f"there are {unknowns} unknown pieces instead of one")
    found = {token for token, kind in zip(tokens, kinds, strict=True) if kind is PieceKind.BYTE}
    if found != set(BYTE_TOKENS if byte_fallback else ()):
        problem = f"it is {str(byte_fallback).lower()}, but there are {len(found)} byte pieces"
        raise invalid("trainer_spec.byte_fallback", problem)


def _model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="model.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind, default in fields:
            message.field.add(
                name=name,
                number=number,
                label="LABEL_REPEATED" if name == "pieces" else "LABEL_OPTIONAL",
                type="TYPE_MESSAGE" if kind in _MESSAGES else f"TYPE_{kind.upper()}",
                type_name=f".{kind}" if kind in _MESSAGES else None,
                default_value=default,
            )
    # A pool of our own cannot clash with the copies that other libraries register.
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))


ModelMessage = _model_class()
