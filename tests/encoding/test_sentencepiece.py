"""Generated and trained .model files, against sentencepiece."""

import io
import itertools
import random

import pytest
from encoding import pipelines, texts
from encoding.sentencepiece_models import ALGORITHMS, Piece, bare_model, random_model
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from tokenloom.errors import UnsupportedError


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


@pytest.mark.parametrize("seed", texts.seeds(4))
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
        unk_id=-1 if seed % 4 == 3 else 0,
        num_threads=1,
        minloglevel=2,
        **pipelines.coins(rng, "split_by_whitespace", "split_digits", "remove_extra_whitespaces"),
    )
    samples = [*texts.HARD, *texts.mixed(rng, 100), "a<user> <user>b<control>"]
    assert_model_encodes_alike(load_written, written.getvalue(), samples)


@pytest.mark.parametrize("scale", [1, 30, 3000])
def test_near_ties_follow_the_references_rounding_through_a_long_text(load_written, scale):
    """A word's best cut depends on the sum before it, which is moved back to zero now and then."""
    rng, model = random.Random(scale), bare_model("unigram")
    for size in (1, 2, 3):
        for piece in map("".join, itertools.product("▁ab", *["ab"] * (size - 1))):
            noise = rng.choice([0, 0.001, 0.005, 0.02, 0.5]) * rng.random()
            model.pieces.add(piece=piece, score=-scale * size * 3.3 - noise)
    words = ["".join(rng.choices("abx", [9, 9, 1], k=rng.randint(1, 7))) for _ in range(200)]
    samples = [" ".join(rng.choices(words, k=count)) for count in (10, 1000, 30_000)]
    assert_model_encodes_alike(load_written, model.SerializeToString(), samples)


@pytest.mark.parametrize("algorithm", ["unigram", "bpe", "char"])
def test_a_fallback_byte_has_the_span_that_the_reference_gives_its_character(
    load_written, algorithm
):
    model = bare_model(algorithm, byte_fallback=True)
    model.normalizer_spec.add_dummy_prefix = False
    model.normalizer_spec.remove_extra_whitespaces = False
    for piece in ("▁", "a", "▁a"):
        model.pieces.add(piece=piece, score=-1)
    content, rng = model.SerializeToString(), random.Random(0)
    tok, reference = load_written(content, "t.model"), SentencePieceProcessor(model_proto=content)
    for _ in range(100):
        text = "".join(rng.choices("a xéᚠ🦉", k=12))
        spans = reference.encode(text, return_type="offset_mapping")["offsets"]
        # There, only a character's last byte has its span, and the others have an empty one.
        expected = [[start, max(end, start + 1)] for start, end in spans]
        assert tok.encode_with_offsets(text).offsets.tolist() == expected, text


def test_an_unused_piece_that_merging_can_make_is_refused(load_written):
    model = bare_model("bpe")
    model.pieces.add(piece="a")
    model.pieces.add(piece="aa", type=Piece.UNUSED)
    with pytest.raises(UnsupportedError, match="'aa' is UNUSED"):
        load_written(model.SerializeToString(), "tokenizer.model")
