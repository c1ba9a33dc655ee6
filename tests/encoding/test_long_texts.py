"""Long texts are cut at seams, which must never show in the ids."""

import random

import published
import pytest
from encoding import cases, oracle, pipelines, references, texts, vocabularies
from encoding.shapes import SHAPES

from tokenloom.tokenizer.engine import seams
from tokenloom.tokenizer.patterns.published import LLAMA3

FAMILIES = ["roberta", "deepseek", "bert", "xlmr", "mistral", "mistral-spm", "t5-spm", "o200k"]


@pytest.fixture(scope="module")
def long_text():
    return texts.prose(random.Random(0), 2**19 + 20_000)


@pytest.fixture
def short_parts(monkeypatch):
    monkeypatch.setattr(seams, "PART_SIZE", 128)
    monkeypatch.setattr("tokenloom._kernel.LONG_TEXT", 256)


def assert_seams_do_not_show(tok, text):
    for parse_special in (False, True):
        # Encoding with offsets never cuts the text.
        framed = tok.encode_with_offsets(text, parse_special=parse_special).ids.tolist()
        batch = tok.encode_batch([text, text.encode()], parse_special=parse_special)
        assert [ids.tolist() for ids in batch] == [framed, framed]
        options = {"add_special_tokens": False, "parse_special": parse_special}
        chunks = (text[i : i + 300] for i in range(0, len(text), 300))
        streamed = tok.encode_batch(tok.engine.parts(chunks), **options).ids.tolist()
        assert streamed == tok.encode_with_offsets(text, **options).ids.tolist()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_long_text_has_the_references_ids(long_text, name):
    tok, expected = published.load(name), references.encoder(name)(long_text)
    assert tok.encode(long_text, add_special_tokens=False) == expected
    framed = tok.encode(long_text)
    assert tok.count(long_text) == len(framed) == len(expected) + tok.count("")
    batch = tok.encode_batch(["a", long_text.encode(), "", long_text], threads=3)
    assert [ids.tolist() for ids in batch] == [tok.encode("a"), framed, tok.encode(""), framed]
    parts = list(tok.engine.parts([long_text[:1000], long_text[1000:]]))
    # This model's rounding carries on through the whole text, so it has no seams.
    assert len(parts) == (1 if name == "t5-spm" else 2)
    assert tok.encode_batch(parts, add_special_tokens=False).ids.tolist() == expected


@pytest.mark.parametrize("seed", texts.seeds(42))
def test_seams_do_not_show_in_random_pipelines(load_written, short_parts, seed):
    shape = list(SHAPES)[seed // 3 % len(SHAPES)] if seed % 3 == 0 else None
    file, samples = cases.random_case(seed, shape)
    rng = random.Random(seed)
    words = [*samples[:30], *(rng.choice(["1", "a", "\x01", "\u0301"]) * 90 for _ in range(4))]
    text = "".join(
        word + rng.choice(["a a", " ", "\n", "1 1"]) for word in rng.choices(words, k=400)
    )
    assert_seams_do_not_show(load_written(file), text)


@pytest.mark.parametrize("pattern", [{"String": " "}, {"Regex": r"\s+"}])
@pytest.mark.parametrize("content", ["", "1"])
def test_a_space_that_normalizing_closes_up_is_no_seam(load_written, short_parts, pattern, content):
    model = {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "111": 1}}
    steps = pipelines.chain(
        [pipelines.replace(pattern, content)], [pipelines.split({"Regex": LLAMA3})]
    )
    file = vocabularies.tokenizer_file(model, **steps)
    rng = random.Random(0)
    text = " ".join("1" * rng.randint(1, 9) for _ in range(2000))
    assert load_written(file).encode(text) == oracle.open_reference(file).encode(text).ids


@pytest.mark.parametrize("name", ["gpt2", "bert", "xlmr", "mistral-spm"])
def test_one_enormous_word_has_the_references_ids(name):
    word = "z" * 200_000
    ids = published.load(name).encode(word, add_special_tokens=False)
    assert ids == references.encoder(name)(word)


@pytest.mark.parametrize("name", ["gpt2", "mistral", "mistral-spm"])
def test_slices_and_repeats_do_not_show_in_a_long_word(name):
    rng = random.Random(0)
    runs = "".join(rng.choice(["a", "ab", "z", "é"]) * rng.randint(1, 9000) for _ in range(40))
    mixed = "".join(rng.choices("etaoinжя猫が好ᚠ", k=120_000))
    for word in (runs, mixed, " " * 150_001, "-=" * 70_000):
        ids = published.load(name).encode(word, add_special_tokens=False)
        assert ids == references.encoder(name)(word)


def test_a_million_spaces_need_no_stack():
    tok, text = published.load("cl100k"), " " * 1_000_000 + "x"
    ids = tok.encode(text)
    assert tok.decode(ids) == text
    assert ids[-1:] == tok.encode(" x")
