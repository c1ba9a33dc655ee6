import random
from pathlib import Path

import pytest

import tokenloom as tl
from tokenloom.pipeline import documents, duplicates

# Each script's letters, how many of them make a word, and what stands between words.
SCRIPTS = {
    "latin": ("abcdefghijklmnopqrstuvwxyzé", 5, " "),
    "cyrillic": ("абвгдежзиклмнопрстуфхцчшщ", 5, ", "),
    "devanagari": ("कखगघचछजटडतदनपबमयरलवािीुे्", 5, " "),
    "han": ("".join(map(chr, range(0x4E00, 0x5600))), 1, ""),
    "rare han": ("".join(map(chr, range(0x20000, 0x20800))), 1, ""),
    "thai": ("".join(map(chr, range(0xE01, 0xE3A))), 1, ""),
}


def words(rng, count, script="latin"):
    letters, length, _ = SCRIPTS[script]
    return ["".join(rng.choices(letters, k=length)) for _ in range(count)]


def jaccard(first, second):
    a, b = ({tuple(w[i : i + 5]) for i in range(len(w) - 4)} for w in (first, second))
    return len(a & b) / len(a | b)


def edited(rng, original, edits, script="latin"):
    copy = list(original)
    for word in words(rng, edits, script):
        copy[rng.randrange(len(copy))] = word
    return copy


def kept(texts, **options):
    return list(tl.Corpus.from_texts(texts, **options))


def signatures(texts):
    (batch,) = tl.Corpus.from_texts(texts, dedup="near").batches()
    return batch.signatures


def survivors(texts):
    """For the number of each dropped text: that of the one that it repeats, and the reason."""
    list(corpus := tl.Corpus.from_texts(texts, dedup="near"))
    return {row.document.line - 1: (row.survivor.line - 1, row.reason) for row in corpus.dropped}


@pytest.mark.parametrize("similarity", [0.5, 0.8, 0.9])
@pytest.mark.parametrize("script", SCRIPTS)
def test_planted_copies_go_by_their_true_similarity(script, similarity):
    rng = random.Random(1)
    join = SCRIPTS[script][2].join
    originals = [words(rng, rng.choice([60, 150, 600]), script) for _ in range(300)]
    most = (1 - similarity) / 2
    copies = [edited(rng, w, 1 + int(len(w) * most * rng.random() ** 2), script) for w in originals]
    left = set(kept(list(map(join, originals + copies)), dedup="near", similarity=similarity))

    assert left >= set(map(join, originals))
    # Two and a half standard errors of an estimate from 256 bins of four bits.
    margin = 2.5 * ((1 - similarity) * (similarity + 1 / 15) / 256) ** 0.5
    # An edit may put back the letter that it took out.
    changed = [(a, b) for a, b in zip(originals, copies, strict=True) if a != b]
    pairs = [(jaccard(a, b), join(b) in left) for a, b in changed]
    above = [stayed for true, stayed in pairs if true > similarity + margin]
    below = [stayed for true, stayed in pairs if true < similarity - margin]
    assert min(len(above), len(below)) >= 15
    assert sum(above) <= 0.03 * len(above)
    assert sum(below) >= 0.97 * len(below)


def test_exact_means_equal_and_the_earliest_stays():
    texts = ["b", "a", "", "b", "a ", "A", "", "é", "e\u0301", "a", "é"]
    assert kept(texts, dedup="exact") == list(dict.fromkeys(texts))


def test_short_texts_go_only_as_exact_copies():
    texts = ["", " ", "?!", "Yes.", "yes", "one two three four", "One two three four!", "你好"]
    assert kept(texts + texts, dedup="near") == texts


def test_case_spacing_and_punctuation_are_not_differences():
    texts = ["Η οδός is five words long", "η  ΟΔΌΣ,\r\nis “five” words… long!"]
    assert kept(texts, dedup="near", similarity=1) == texts[:1]
    assert kept(texts, dedup="exact") == texts


def test_symbols_and_digits_are_differences():
    texts = [f"the result for today is {end}" for end in ("😀😀😁", "😡😢😡", "1 + 2", "3 < 4")]
    assert kept(texts, dedup="near") == texts


def test_the_width_of_a_string_does_not_matter():
    text = " ".join(words(random.Random(2), 50))
    assert kept([text, text + "…", text + "\U00010100"], dedup="near", similarity=1) == [text]


def test_a_dropped_document_drops_no_other():
    line = words(random.Random(3), 2000)
    first, middle, last = (" ".join(line[at : at + 1000]) for at in (0, 70, 170))
    assert kept([middle, last], dedup="near", similarity=0.77) == [middle]
    assert kept([first, middle, last], dedup="near", similarity=0.77) == [first, last]


def test_thousands_of_copies_all_name_the_first():
    text = " ".join(words(random.Random(4), 200))
    texts = [f"{text} {number % 2500}" for number in range(5000)]
    assert survivors(texts) == {
        number: (0, "exact_duplicate" if number == 2500 else "near_duplicate")
        for number in range(1, 5000)
    }


def test_shared_boilerplate_neither_drops_pages_nor_hides_their_copies():
    rng = random.Random(5)
    frame = words(rng, 150)
    pages = [frame + words(rng, 50) for _ in range(3000)]
    texts = list(map(" ".join, pages + [edited(rng, page, 1) for page in pages[-300:]]))
    assert kept(texts, dedup="near") == texts[:3000]


def test_verdicts_do_not_depend_on_batching(monkeypatch):
    rng = random.Random(6)
    originals = [words(rng, 80) for _ in range(200)]
    texts = [" ".join(edited(rng, rng.choice(originals), rng.randrange(4))) for _ in range(1000)]
    whole = survivors(texts)
    monkeypatch.setattr(documents, "BATCH_BYTES", 1)
    monkeypatch.setattr("tokenloom.pipeline.sections.BLOCK", 3000)
    assert len(list(tl.Corpus.from_texts(texts).batches())) > 100
    assert survivors(texts) == whole
    assert 200 < len(whole) < 900
    assert not {survivor for survivor, _ in whole.values()} & whole.keys()


def test_signatures_are_the_same_on_every_machine():
    texts = ["Five words make a run", "天地玄黄宇宙洪荒 😀", " ".join(map(str, range(5000)))]
    recorded = Path(__file__).with_name("signatures.txt").read_text().split()
    assert [row.hex() for row in signatures(texts)] == recorded


@pytest.mark.parametrize("dedup", ["exact", "near"])
@pytest.mark.parametrize("block", [7, 100])
def test_blocks_on_disk_give_the_verdicts_of_one_index(monkeypatch, dedup, block):
    """Copies of copies, on a template that crowds the bands."""
    monkeypatch.setattr(documents, "BATCH_BYTES", 10_000)
    rng = random.Random(block)
    template, pages = words(rng, 100), [["short"]]
    for _ in range(700):
        fresh = template + words(rng, rng.choice([12, 25, 100]))
        pages.append(rng.choice([fresh, edited(rng, rng.choice(pages), rng.randrange(4))]))

    def dropped():
        stages = set()
        corpus = tl.Corpus.from_texts(list(map(" ".join, pages)), dedup=dedup)
        list(corpus.batches(progress=lambda stage, *_: stages.add(stage)))
        return list(corpus.dropped), "finding duplicates" in stages

    expected, spilled = dropped()
    assert (len(expected) > 50, spilled) == (True, False)
    monkeypatch.setitem(duplicates.BLOCK_DOCUMENTS, dedup, block)
    assert dropped() == (expected, True)
