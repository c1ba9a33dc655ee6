"""The kernel's models against their twins, and the twins against tokenizers."""

import random

import pytest
from encoding import oracle, pipelines, texts, twins, vocabularies
from tokenizers.pre_tokenizers import ByteLevel

# Characters that share bytes let a merge take part of one before it is whole.
ALPHABETS = ["ab", "a", "abc ", "aéè©ж", "猫狗犬献a", "🦉🦊🙉é ", "ab1▁.\n", "กขà¸\x81", "éĩ£㩀"]
# Merging goes by one scan, by windows beyond 96 symbols, and by a heap where they outgrow 496.
LONG_SIZES = (95, 97, 150, 520)


def random_words(rng):
    alphabet = rng.choice(ALPHABETS)
    short = [texts.text(rng, alphabet, 12) for _ in range(40)]
    long = [(texts.text(rng, short, 200) * size)[:size] for size in LONG_SIZES]
    repeats = [texts.text(rng, alphabet, 3) * rng.randint(30, 110) for _ in range(2)]
    strangers = [texts.text(rng, [*short, "?", "語"], 4) for _ in range(10)]
    return [*short[:25], repeats[0][:40]], [*short, *long, *repeats, *strangers]


def assert_follows_twin(load_written, model, words, spell=str, **steps):
    file = vocabularies.tokenizer_file(model, **steps)
    tok, reference = load_written(file), oracle.open_reference(file)
    for word in words:
        expected = twins.encode(model, spell(word))
        assert reference.encode(word).ids == expected, ascii(word)
        assert tok.encode(word) == expected, ascii(word)
        assert tok.encode_with_offsets(word).ids.tolist() == expected, ascii(word)


@pytest.mark.parametrize("seed", texts.seeds(15))
@pytest.mark.parametrize("kind", ["bpe", "wordpiece", "unigram", "word_level"])
def test_a_model_follows_its_twin(load_written, kind, seed):
    rng = random.Random(seed)
    known, words = random_words(rng)
    assert_follows_twin(load_written, getattr(vocabularies, kind)(rng, known), words)


@pytest.mark.parametrize("seed", texts.seeds(25))
def test_byte_level_bpe_follows_its_twin(load_written, seed):
    def spell(word):
        return ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(word)[0][0]

    rng = random.Random(seed)
    known, words = random_words(rng)
    model = pipelines.byte_bpe(rng, list(map(spell, known)))
    unsplit = pipelines.byte_level(use_regex=False)
    assert_follows_twin(load_written, model, words, spell, pre_tokenizer=unsplit)


@pytest.mark.parametrize("size", [97, 499, 700, 701])
def test_a_words_last_character_can_decide_its_first_token(load_written, size):
    """Each pair merges before the one to its left, so no window's result can be trusted."""
    word = "".join(map(chr, range(0x4E00, 0x4E00 + size)))
    merges = [(word[i], word[i + 1]) for i in reversed(range(size - 1))]
    model = vocabularies.bpe(random.Random(0), ["a"], continuing_subword_prefix="") | {
        "vocab": vocabularies.numbered([vocabularies.UNKNOWN, *word, *map("".join, merges)]),
        "merges": merges,
        "end_of_word_suffix": "",
    }
    assert_follows_twin(load_written, model, [word, word[:-1]])
