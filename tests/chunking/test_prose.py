"""Where prose is cut. The texts are model-written."""

import random
from itertools import pairwise

import pytest
from chunking.laws import checked, texts_of
from encoding.texts import seeds

SENTENCES = {
    "english": ["Dr. Lee saw a kite, e.g. a red one. ", 'She said "It flies." ', "Is it 3.5 m? "],
    "lower case": ["the kite flies high. ", "it lands in a field. ", "we walk back home. "],
    "chinese": ["风筝飞得很高，很远。", "他说：“真好看！”", "我们回家吧？"],
    "japanese": ["凧が高く上がった。", "「きれいだね。」", "もう帰りましょう。"],
    "hindi": ["पतंग ऊँची उड़ती है। ", "वह खेत में उतरती है। ", "हम घर जाते हैं। "],
    "arabic": ["هل تطير الطائرة عاليا؟ ", "نعم هي تطير بعيدا. ", "هل نعود إلى البيت؟ "],
    "amharic": ["ወፉ ከፍ ብሎ ይበራል። ", "በሜዳ ላይ ያርፋል። ", "ወደ ቤት እንሄዳለን። "],
    "thai": ["ว่าวบิน 20 เมตร ", "มันตกลงในทุ่งนา ", "เรากลับบ้านกัน "],
}
WORDS = ["red", "kite", "flies", "over", "the", "hill", "and", "lands"]


def assert_whole(parts, chunks):
    ends, position = {0}, 0
    for part in parts:
        ends |= set(range(position + len(part.rstrip()), position + len(part) + 1))
        position += len(part)
    assert len(chunks) > 1
    assert {chunk.end for chunk in chunks} <= ends


@pytest.mark.parametrize("script", SENTENCES)
@pytest.mark.parametrize("name", ["gpt2", "xlmr"])
def test_sentences_in_any_script(load, name, script):
    tok, parts = load(name), SENTENCES[script] * 5
    least = max(map(tok.count, parts)) + 2
    for limit in range(least, 2 * least):
        assert_whole(parts, checked(tok, "".join(parts), limit))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_what_fits_is_not_cut(tok, line_end):
    """Sections, paragraphs and sentences, at random limits."""
    for seed in seeds(12):
        rng = random.Random(seed)
        text, spans = "", []
        for _ in range(4):
            section = len(text)
            text += f"# The kite{line_end * 2}"
            for _ in range(rng.randint(1, 3)):
                paragraph = len(text)
                for left in reversed(range(rng.randint(1, 4))):
                    sentence = len(text)
                    for word in rng.choices(WORDS, k=rng.randint(2, 9)):
                        text += word + rng.choice((" ", " ", " ", line_end))
                    text += "high." + (" " if left else line_end * 2)
                    spans.append((sentence, len(text)))
                spans.append((paragraph, len(text)))
            spans.append((section, len(text)))
        limit = rng.randint(15, 120)
        ends = [chunk.end for chunk in checked(tok, text, limit)]
        for start, end in spans:
            # With room for the white space before it.
            if tok.count(text[start:end]) + 4 <= limit:
                bare = start + len(text[start:end].rstrip())
                assert not [cut for cut in ends if start < cut < bare], seed


@pytest.mark.parametrize("titles", [("# One", "## Two", "# Three"), ("A\n===", "B\n---", "C\n===")])
def test_the_highest_heading_wins(gpt2, titles):
    one, two, three = (f"{title}\n\nA kite.\n\nA hill.\n\n" for title in titles)
    text = one + two + three + two
    assert texts_of(gpt2, text, gpt2.count(text) - 2) == [one + two, three + two]


def test_a_heading_stays_with_a_paragraph_that_is_cut_anyway(gpt2):
    first, *_ = texts_of(gpt2, "# Kites\n\n## Red\n\n" + "It flies high. " * 20, 20)
    assert first.startswith("# Kites\n\n## Red\n\nIt flies high.")


def test_fenced_code_holds_no_headings_or_paragraphs(gpt2):
    before = "Run this to fly the kite over the hill:\n"
    code = "````sh\nfly\n\n# a comment\n```\nland\n\nrest\n````\n"
    assert texts_of(gpt2, before + code + "Then go home.", gpt2.count(code) + 1) == [
        *(before, code),
        "Then go home.",
    ]


def test_long_fenced_code_is_cut_at_lines(gpt2):
    text = "```\n" + "print('It flies. It lands. Home')\n" * 20 + "```\n"
    assert all(part.endswith("\n") for part in texts_of(gpt2, text, 30))


def test_list_items_outrank_their_sentences(gpt2):
    parts = ["- It flies. Over the hill\n", "2. It lands. In the field\n"] * 6
    assert_whole(parts, checked(gpt2, "".join(parts), 24))


@pytest.mark.parametrize("text", ["ab   cd   ef", "ab " + "qzx" * 200 + " ef"])
@pytest.mark.parametrize("overlap", [0, 1, 2])
def test_separators_and_unbroken_runs_stay_within_the_limit(gpt2, text, overlap):
    assert len(checked(gpt2, text, 3, overlap=overlap)) > 1


def test_joined_text_is_counted_and_not_its_pieces(gpt2):
    assert sum(map(gpt2.count, ["red", " ", "kite", " ", "flies"])) > 4
    assert texts_of(gpt2, "red kite flies", 4) == ["red kite flies"]
    assert texts_of(gpt2, "red kite flies red kite flies", 4) == [
        "red kite flies",
        " red kite flies",
    ]


def test_no_window_cuts_through_a_character(gpt2):
    assert texts_of(gpt2, "が好き", 2) == ["が", "好", "き"]
    assert texts_of(gpt2, "猫が好き", 3) == ["猫", "が好", "き"]


def test_repeated_text_keeps_its_places_and_its_overlap(gpt2):
    text = "go on " * 20
    chunks = checked(gpt2, text, 8, overlap=3)
    for before, after in pairwise(chunks):
        assert gpt2.count(text[after.start : before.end]) in (2, 3)
        assert text[after.start - 1] == " "


def test_text_without_spaces_overlaps_too(load):
    tok, text = load("bert"), "山川日月" * 30
    for before, after in pairwise(checked(tok, text, 22, overlap=5)):
        assert (before.count, before.end - after.start) == (22, 5)
