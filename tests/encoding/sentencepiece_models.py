"""Small random .model files."""

from encoding import pipelines, vocabularies
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

Piece = ModelProto.SentencePiece
ALGORITHMS = ["unigram", "bpe", "word", "char"]


def bare_model(algorithm, byte_fallback=False):
    model = ModelProto()
    model.trainer_spec.model_type = TrainerSpec.ModelType.Value(algorithm.upper())
    model.trainer_spec.byte_fallback = byte_fallback
    model.normalizer_spec.name = "generated"
    model.pieces.add(piece="<unk>", type=Piece.UNKNOWN)
    model.pieces.add(piece="<s>", type=Piece.CONTROL)
    for token in vocabularies.BYTE_TOKENS if byte_fallback else []:
        model.pieces.add(piece=token, type=Piece.BYTE)
    return model


def random_model(rng, algorithm, samples):
    model = bare_model(algorithm, pipelines.coin(rng))
    model.trainer_spec.treat_whitespace_as_suffix = rng.random() < 0.25
    rules = model.normalizer_spec
    rules.add_dummy_prefix = pipelines.coin(rng)
    rules.remove_extra_whitespaces = pipelines.coin(rng)
    rules.escape_whitespaces = rng.random() < 0.8
    if rule := rng.choice([None, "nmt_nfkc", "nfkc_cf"]):
        rules.precompiled_charsmap = pipelines.charsmap(rule)
    model.pieces.add(piece="filler", score=-1)
    normalize = SentencePieceProcessor(model_proto=model.SerializeToString()).normalize
    lines = [line for text in samples if (line := normalize(text))] or ["a"]
    words = [form for line in lines for w in line.split("▁") for form in (w, f"▁{w}", f"{w}▁")]
    pieces = [*"".join(lines), *vocabularies.substrings(rng, lines, 150, 4)]
    pieces += words if algorithm == "word" else []
    odd_share, scale = rng.choice([0, 0.03, 0.2]), rng.choice([10, 10, 0.003])
    for piece in vocabularies.most_of(rng, set(pieces) - {"", "<s>", "<unk>"}):
        # An unused piece that merging can make is refused.
        odd_kinds = [Piece.USER_DEFINED, *[Piece.UNUSED] * (algorithm != "bpe" or len(piece) == 1)]
        kind = rng.choice(odd_kinds) if rng.random() < odd_share else Piece.NORMAL
        if "\0" not in piece:
            model.pieces.add(piece=piece, type=kind, score=-rng.randint(-2, 30) / scale)
    return model.SerializeToString()
