"""Generated and trained .model files, against sentencepiece."""

import io
import random

import pytest
from encoding import pipelines, texts, vocabularies
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from tokenloom.errors import UnsupportedError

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


def assert_model_encodes_alike(load_written, content, samples):
    tok = load_written(content, "tokenizer.model")
    expected = [list(ids) for ids in SentencePieceProcessor(model_proto=content).encode(samples)]
    for text, ids in zip(samples, expected, strict=True):
        assert tok.encode(text) == ids, ascii(text)
        placed = tok.encode_with_offsets(text)
        assert placed.ids.tolist() == ids, ascii(text)
        assert all(0 <= start <= end <= len(text) for start, end in placed.offsets), ascii(text)
    assert [ids.tolist() for ids in tok.encode_batch(samples)] == expected


@pytest.mark.parametrize("seed", texts.seeds(20))
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_generated_models_match_the_reference(load_written, algorithm, seed):
    rng = random.Random(seed)
    fragments = [*texts.palette(rng), "▁"]
    samples = [texts.text(rng, fragments) for _ in range(40)]
    content = random_model(rng, algorithm, samples[:20])
    samples += ["", " ", "a<s>b", texts.text(rng, fragments, 400), *texts.mixed(rng, 10)]
    assert_model_encodes_alike(load_written, content, samples)


@pytest.mark.parametrize("seed", texts.seeds(2))
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_trained_models_match_the_reference(load_written, algorithm, seed):
    rng = random.Random(seed)
    written = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(texts.prose(rng, 8000).replace("\0", "").splitlines()),
        model_writer=written,
        model_type=algorithm,
        vocab_size=600,
        hard_vocab_limit=False,
        user_defined_symbols=["<user>", "ﬁ", "\n"],
        control_symbols=["<control>"],
        normalization_rule_name=rng.choice(["nmt_nfkc", "identity"]),
        byte_fallback=seed % 2 == 1,
        num_threads=1,
        minloglevel=2,
        **pipelines.coins(rng, "split_by_whitespace", "split_digits", "remove_extra_whitespaces"),
    )
    samples = [*texts.HARD, *texts.mixed(rng, 100), "a<user> <user>b<control>"]
    assert_model_encodes_alike(load_written, written.getvalue(), samples)


def test_an_unused_piece_that_merging_can_make_is_refused(load_written):
    model = bare_model("bpe")
    model.pieces.add(piece="a")
    model.pieces.add(piece="aa", type=Piece.UNUSED)
    with pytest.raises(UnsupportedError, match="'aa' is UNUSED"):
        load_written(model.SerializeToString(), "tokenizer.model")
