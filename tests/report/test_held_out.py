"""Which text a report measures, and its bits per byte."""

import json
import math
import random
import string

import pytest

import tokenloom as tl

RANDOM = random.Random(0)
COMMON = ["".join(RANDOM.choices(string.ascii_lowercase, k=5)) for _ in range(200)]


def document(seed):
    """Half of it is a name that no other has, which training learns and new text lacks."""
    rng = random.Random(seed)
    name = "".join(rng.choices(string.ascii_lowercase, k=8))
    return "".join(
        f"{word} {name}{rng.choice(' ' * 4 + chr(10))}" for word in rng.choices(COMMON, k=40)
    )


TEXTS = [document(n) for n in range(500)]
NEW = [document(-n) for n in range(1000, 1100)]


def ran(corpus, out, **options):
    tok = tl.run(corpus, out, **{"vocab_size": 3100} | options).tokenizer
    report = json.loads((out / "report.json").read_text())
    return tok, report, report["tokenizers"][0]


def cost(tok, texts):
    return len("".join(texts)) / sum(map(tok.count, texts))


@pytest.mark.parametrize("copies", [1, 3])
def test_a_run_reports_what_new_text_costs_and_counts_the_whole_corpus(jsonl, tmp_path, copies):
    records = [{"text": text, "lang": ("en", "de")[n % 2]} for n, text in enumerate(TEXTS)] * copies
    rare = {"text": "Ein seltener Satz. " * 80, "lang": "lb"}
    corpus = jsonl([*records, rare])
    tok, report, own = ran(corpus, tmp_path / "out")
    overall, whole = own["overall"], tl.report(corpus, tok).tokenizers[0]
    assert own["measured_on"] == "held-out"
    assert report["basis"][0] in (tmp_path / "out/report.html").read_text().replace("&#39;", "'")
    assert overall["bytes_per_token"] == pytest.approx(cost(tok, NEW), rel=0.1)
    assert cost(tok, TEXTS) > 1.3 * overall["bytes_per_token"]
    held = {group["name"]: bool(group["held_out"]) for group in own["languages"]}
    assert held == {"en": True, "de": True, "lb": False}
    assert len(tl.open_dataset(tmp_path / "out/tokens")) == len(records) + 1
    assert overall["tokens"] == whole.overall.tokens
    assert overall["lengths"]["longest"] == whole.overall.lengths.longest
    assert own["vocabulary"]["unused"] == whole.vocabulary.unused
    assert tok.provenance["trained"]["corpus"]["bytes"] == report["bytes"]


@pytest.mark.parametrize("batch_bytes", [8 << 20, 200_000])
@pytest.mark.parametrize("line_end", ["\n", " "])
def test_passages_of_one_long_file_are_held(tmp_path, monkeypatch, batch_bytes, line_end):
    monkeypatch.setattr("tokenloom.pipeline.documents.BATCH_BYTES", batch_bytes)
    text = "".join(map(document, range(900))).replace("\n", line_end)
    (tmp_path / "long.txt").write_text(text * (2 if line_end == "\n" else 1))
    tok, _, own = ran(tmp_path / "long.txt", tmp_path / "out", vocab_size=4400)
    assert own["overall"]["documents"] == 1
    assert own["overall"]["bytes_per_token"] < 0.85 * cost(tok, [text])


def test_threads_resuming_and_the_report_change_nothing(jsonl, tmp_path, monkeypatch):
    monkeypatch.setattr("tokenloom.pipeline.documents.BATCH_BYTES", 40_000)
    monkeypatch.setattr("tokenloom.training.holding._MOST_CHARACTERS", 12_000)
    corpus, stages = jsonl({"text": text} for text in TEXTS), set()

    def interrupt(stage, done, total):
        if stage == "encoding":
            raise KeyboardInterrupt

    tok, _, first = ran(corpus, tmp_path / "a", threads=1)
    with pytest.raises(KeyboardInterrupt):
        ran(corpus, tmp_path / "b", threads=3, progress=interrupt)
    _, _, second = ran(corpus, tmp_path / "b", progress=lambda stage, *_: stages.add(stage))
    assert "counting" not in stages
    assert 5000 <= first["overall"]["held_out"]["bytes"] <= 12_000
    assert first | {"name": ""} == second | {"name": ""}
    assert tl.run(corpus, tmp_path / "c", vocab_size=3100, report=False).tokenizer.spec == tok.spec


def test_a_corpus_that_is_needed_whole_is_learned_whole(tmp_path):
    corpus = tl.Corpus.from_texts(TEXTS)
    options = {"model": "word", "vocab_size": 700, "special_tokens": ["<unk>", "<end>"]}
    tok, report, own = ran(corpus, tmp_path, separator="<end>", **options)
    assert tok.spec == tl.train(corpus, **options).spec
    assert own["measured_on"] == "training"
    assert "Nothing could be held back" in report["basis"][0]


def test_held_text_keeps_its_characters(tmp_path):
    texts = [f"{text} {chr(0x4E00 + n)}" for n, text in enumerate(TEXTS)]
    _, _, own = ran(tl.Corpus.from_texts(texts), tmp_path, model="wordpiece", separator="[SEP]")
    assert own["measured_on"] == "held-out"
    assert own["overall"]["loss"]["unknown_tokens"] == 0


def test_a_report_knows_the_training_text_by_its_content(jsonl, gpt2):
    seen, other = (jsonl([{"text": t}], f"{t[:3]}.jsonl") for t in (TEXTS[0], TEXTS[0][::-1]))
    tok = tl.train(seen, vocab_size=280)
    seen = seen.rename(seen.with_name("moved.jsonl"))
    for corpus, expected in [
        (seen, "training"),
        (other, "corpus"),
        ([other, seen], "partly training"),
    ]:
        result = tl.report(corpus, [tok, gpt2])
        assert [each.measured_on for each in result.tokenizers] == [expected, "corpus"]
        assert len(result.basis) == (expected != "corpus")
        assert [each.held_out for each in result.tokenizers] == [expected != "training", False]
    many = [jsonl([{"text": f"{n} {TEXTS[0][:n]}"}], f"{n}.jsonl") for n in range(105)]
    tok = tl.train(many, vocab_size=280)
    assert tl.report(many, tok).tokenizers[0].measured_on == "training"
    tok = tl.train(tl.Corpus.from_texts(TEXTS[:2]), vocab_size=280)
    for texts, expected in [(TEXTS[:2], "training"), (TEXTS[2:4], "corpus")]:
        assert (
            tl.report(tl.Corpus.from_texts(iter(texts)), tok).tokenizers[0].measured_on == expected
        )


def test_bits_per_byte_find_the_entropy_of_random_letters(jsonl):
    rng, alphabets = random.Random(1), {"aa": "abcd", "bb": "efghijklmnopqrst"}
    records = [
        {"text": "".join(rng.choices(letters, k=900)), "lang": lang}
        for lang, letters in alphabets.items()
        for _ in range(60)
    ]
    by_byte = tl.train(tl.Corpus.from_texts(["a"]), vocab_size=257)
    result = tl.report(jsonl(records), [by_byte, by_byte])
    for group in result.tokenizers[0].languages:
        bits = group.bits_per_byte
        assert bits.low <= bits.value <= bits.high
        assert bits.value == pytest.approx(math.log2(len(alphabets[group.name])), abs=0.03)
    overall = result.tokenizers[0].overall.bits_per_byte
    assert overall.low < 3 < overall.high
    assert result.bits_differences[0].value == 0
    assert "do not tell" in result.to_html() and "screens" in result.notes[-1]


def test_losing_text_does_not_lower_the_bits(gpt2, bert):
    rng = random.Random(2)
    texts = ["".join(rng.choices("ሀለሐመሠረሰቀበተ", k=60)) for _ in range(30)]
    result = tl.report(tl.Corpus.from_texts(texts), [gpt2, bert])
    whole, lossy = (tok.overall for tok in result.tokenizers)
    assert lossy.tokens < whole.tokens / 10
    assert (whole.bits_per_byte.for_loss, lossy.bits_per_byte.for_loss) == (0, 16)
    assert result.bits_differences[0].low > 0
