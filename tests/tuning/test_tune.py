import itertools
import json
import sys
import time
import tomllib
from collections import Counter

import commands
import pytest
from training.helpers import invented_language, write_records

import tokenloom as tl
from tokenloom.audit.bigrams import held_out_bits
from tokenloom.pipeline import documents, sections

LATIN, GREEK = invented_language("abcdefghijkl", 1), invented_language("αβγδεζηθικλμ", 2)
TEXTS = [LATIN(60, topic) for topic in range(300)]
UNSEEN = [LATIN(60, topic) for topic in range(1000, 1060)]
ONE = {
    "vocab_size": 500,
    "model": "bpe",
    "pattern": "default",
    "digits": "pattern",
    "superwords": 0,
}
FLAGS = [word for name, value in ONE.items() for word in (f"--{name.replace('_', '-')}", value)]


def tune(corpus=TEXTS, held_out=None, **options):
    given = [tl.Corpus.from_texts(c) if isinstance(c, list) else c for c in (corpus, held_out)]
    return tl.tune(*given, **ONE | options, threads=1)


@pytest.fixture
def web(tmp_path):
    rows = [("en", text) for text in TEXTS] + [("el", GREEK(60, topic)) for topic in range(100)]
    return write_records(tmp_path / "web.jsonl", rows)


@pytest.fixture
def clock(monkeypatch):
    """Moves only when a test moves it."""
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def test_each_figure_is_that_of_the_candidates_own_training():
    result = tune(held_out=UNSEEN, vocab_size=[400, 900], model=["bpe", "unigram"], width=64)
    size = len("".join(UNSEEN).encode())
    assert len(result.candidates) == 4
    for candidate in result.candidates:
        tok = tl.train(tl.Corpus.from_texts(TEXTS), **candidate.options)
        seen, unseen = tok.encode_batch(TEXTS), tok.encode_batch(UNSEEN)
        assert candidate.tokenizer.fingerprint == tok.fingerprint
        assert candidate.tokens == len(unseen.ids)
        assert candidate.embedding_parameters == 64 * tok.vocab_size
        value, low, high = candidate.bits_per_byte
        assert value == pytest.approx(held_out_bits(seen, unseen, tok.vocab_size).sum() / size)
        assert low < value < high


def test_a_poor_pattern_loses_and_the_reason_says_by_how_much():
    result = tune(pattern=[r"[\s\S]{1,3}", "default"], vocab_size=900)
    assert result.recommended.options == {"vocab_size": 900, "model": "bpe"}
    assert [candidate.tied for candidate in result.candidates] == [True, False]
    assert "% fewer than the next" in result.reason


def test_candidates_that_do_not_differ_tie_and_the_plainest_is_taken():
    result = tune(digits=["single", "pattern"])
    assert "2 candidates cannot be told apart" in result.reason
    assert "digits" not in result.recommended.options


def test_the_default_search_varies_every_option_and_passes_over_what_does_not_apply():
    result = tl.tune(tl.Corpus.from_texts(TEXTS), terms=["HIPAA"], special_tokens=["<s>", "</s>"])
    varied = {name for candidate in result.candidates for name in candidate.options}
    assert varied == set(ONE)
    assert {candidate.options["model"] for candidate in result.candidates} == {"bpe"}
    assert {candidate.options["vocab_size"] for candidate in result.candidates} == {500, 1000}
    assert result.best.count("HIPAA") == 1
    assert result.best.encode("</s>", parse_special=True) == [1]


def test_a_size_that_the_sample_cannot_fill_is_named():
    result = tune(vocab_size=[500, 30_000])
    assert "can fill only" in result.left_out["bpe 30,000"]
    assert result.best.vocab_size == 500


def test_fairness_is_measured_on_translations(web, tmp_path):
    texts = {"en": LATIN(200, 5000), "el": GREEK(200, 5000), "absent": "text"}
    same = write_records(tmp_path / "same.jsonl", texts.items())
    result = tune(web, translations=same)
    ratio = result.best.count(texts["el"]) / result.best.count(texts["en"])
    assert result.recommended.languages == pytest.approx({"en": 1, "el": ratio})
    assert set(tune(web).recommended.languages) == {"en", "el"}


def shares_by_kind(result):
    return {k: v["corpus_share"] for k, v in result.best.provenance["trained"]["mix"].items()}


@pytest.fixture
def ordered(tmp_path):
    """The first half has many short documents, and the second has few long ones."""
    rows = [("short", LATIN(30, topic)) for topic in range(3000)]
    rows += [("long", LATIN(3000, topic)) for topic in range(30)]
    return write_records(tmp_path / "ordered.jsonl", rows)


def test_the_sample_is_even_in_bytes_and_the_same_on_every_run(ordered):
    first, second = (tune(ordered, sample_mb=0.5, by="lang", temperature=1) for _ in range(2))
    assert 480_000 < first.sample_bytes + first.held_out_bytes <= 500_000
    assert shares_by_kind(first)["long"] == pytest.approx(0.5, abs=0.12)
    assert first.best.fingerprint == second.best.fingerprint


def test_a_file_too_large_for_the_time_is_read_from_all_over(ordered, clock, monkeypatch):
    monkeypatch.setattr(sections, "SECTION_BYTES", 30_000)

    def slow(stage, done, total):
        clock[0] += stage == "sampling"

    result = tune(ordered, seconds=45, by="lang", temperature=1, progress=slow)
    assert any("time to read only" in note for note in result.notes)
    assert shares_by_kind(result)["long"] == pytest.approx(0.5, abs=0.25)


def test_an_endless_corpus_and_a_slow_search_end_in_time(clock, monkeypatch):
    monkeypatch.setattr(documents, "BATCH_BYTES", 1 << 16)
    calls = Counter()

    def slow(stage, done, total):
        calls[stage] += 1
        clock[0] += 20 if stage == "sampling" else 1

    endless = tl.Corpus.from_texts(itertools.cycle(TEXTS))
    result = tune(endless, seconds=60, sample_mb=0.1, vocab_size=range(300, 600, 10), progress=slow)
    assert result.seconds <= 60
    assert len(result.candidates) + len(result.left_out) == 30
    assert set(result.left_out.values()) == {"The time ran out."}


def test_one_long_document_is_enough():
    result = tune(["\n".join(TEXTS)])
    assert result.sample_bytes + result.held_out_bytes == len("\n".join(TEXTS))
    assert any("not to be trusted" in note for note in result.notes)


def test_held_out_text_is_never_trained_on():
    result = tune(TEXTS + UNSEEN, UNSEEN)
    assert result.best.fingerprint == tune(TEXTS, UNSEEN).best.fingerprint
    assert any("60 excerpts" in note for note in result.notes)


def test_held_out_lines_are_found_wherever_the_corpus_is_cut():
    result = tune(["\n".join(TEXTS + UNSEEN)], ["\n".join(UNSEEN)])
    assert result.sample_bytes == pytest.approx(len("\n".join(TEXTS)), abs=4000)
    assert any("holds some of the held-out text" in note for note in result.notes)


def test_a_footer_that_all_documents_share_leaves_none_out():
    footer = "\nThis page may be copied, with this line at its end."
    corpus, held_out = ([text + footer for text in texts] for texts in (TEXTS, UNSEEN))
    assert tune(corpus, held_out).sample_bytes == len("".join(corpus))


@pytest.mark.parametrize("count", [1, len(UNSEEN)])
def test_one_held_out_document_does_not_make_everything_tie(count):
    result = tune(held_out=["\n".join(UNSEEN[:count])], vocab_size=[260, 900])
    assert [candidate.tied for candidate in result.candidates] == [True, False]
    assert (result.recommended.bits_per_byte.low is None) == (count == 1)


def test_a_weight_for_text_that_the_sample_missed_is_kept_for_the_recipe(tmp_path):
    rows = [*(("en", text) for text in TEXTS), ("el", GREEK(9, 0))]
    web, mix = write_records(tmp_path / "web.jsonl", rows), {"by": "lang", "sample_mb": 0.03}
    result = tune(web, weights={"en": 9, "el": 1}, **mix)
    assert any("no text of el" in note for note in result.notes)
    result.save(tmp_path / "tuned")
    assert '"el" = 1' in (tmp_path / "tuned/recipe.toml").read_text()
    with pytest.raises(tl.TokenloomError, match="names the lang 'le'"):
        tune(web, weights={"*": 9, "le": 1}, **mix)


def test_a_weight_never_shows_the_signature_of_its_url(web):
    with pytest.raises(tl.TokenloomError, match=r"'http://127\.0\.0\.1/a\.jsonl', but"):
        tune(web, weights={"http://127.0.0.1/a.jsonl?sig=secret": 1, "*": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": ["bpe", "wordpiece"]}, "wordpiece loses text"),
        ({"model": "unigram", "superwords": 0.2}, "superwords is for the model bpe"),
        ({"digits": ["single", "four"]}, "digits is 'four'"),
        ({"vocab_size": []}, "empty list"),
        ({"vocab_size": 30_000}, "On a sample of .* can fill only"),
        ({"seconds": 0}, "seconds .* above 0"),
        ({"seconds": 1e-9}, "No candidate could be trained"),
        ({"colour": "red"}, "no option 'colour'"),
        ({"held_out": TEXTS}, "the corpus's own text"),
        ({"corpus": [""]}, "holds no text"),
        ({"corpus": ["one line"]}, "too little distinct text"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tune(**options)


def test_the_recipe_trains_what_the_same_flags_would(tmp_path, monkeypatch):
    for name, texts in (("a b", TEXTS[:200] * 2), ("c", [*TEXTS[200:], "T-123 " * 99, "short"])):
        (tmp_path / name).mkdir()
        rows = "".join(f'{n};"{text} é"\n' for n, text in enumerate(texts))
        (tmp_path / name / "part.csv").write_bytes(f"n;body\n{rows}".encode("cp1252"))
    (tmp_path / "tuned_steps.py").write_text("def loud(document): return document.text.upper()")
    (tmp_path / "own.jinja").write_text("{{ messages[0].content }}")
    flags = [
        *("a b/", "c/*.csv", "--text-field", "body", "--encoding", "cp1252", "--delimiter", ";"),
        *("--step", "tuned_steps:loud", "--dedup", "near", "--similarity", 0.9, "--min-chars", 20),
        *("--redact", "email", "--redact-pattern", r"ticket=T-\d+", "--skip-bad"),
        *("--weight", "a b/=1", "--weight", "*=3", "--term", "e-mail", "--min-documents", 2),
        *("--special-token", '<"\\\x7f🦉>', "--role", "bos=<s>", "--chat-template", "own.jinja"),
        *("--vocab-size", 500, "--pattern", r" ?\w{1,9}|\W", "--digits", "single", "--reserved", 2),
        *("--model", "bpe", "--superwords", 0, "--normalization", "nfc"),
    ]
    assert "Do not publish" in commands.told("tune", *flags, "-o", "deep/tuned", cwd=tmp_path)
    commands.run("run", *flags, "-o", "direct", "--no-report", cwd=tmp_path)
    monkeypatch.delitem(sys.modules, "tuned_steps")
    commands.run("run", "--config", tmp_path / "deep/tuned/recipe.toml", "--no-report")
    full, direct = (tl.load(tmp_path / out / "tokenizer") for out in ("deep/tuned/full", "direct"))
    assert full.spec == direct.spec
    cleaning = [tok.provenance["trained"]["corpus"]["cleaning"] for tok in (full, direct)]
    assert cleaning[0] == cleaning[1]


def test_fair_bpe_reaches_the_candidates_and_the_recipe(web, tmp_path):
    same = write_records(tmp_path / "same.jsonl", [("en", LATIN(200, 7)), ("el", GREEK(200, 7))])
    result = tune(web, parallel=same)
    assert set(result.best.provenance["trained"]["fairness"]["languages"]) == {"en", "el"}
    result.save(tmp_path / "tuned")
    commands.run("run", "--config", tmp_path / "tuned/recipe.toml", "--no-report")
    flags = ["--vocab-size", 500, "--parallel", same, "--no-report"]
    commands.run("run", web, *flags, "-o", tmp_path / "direct")
    expected = tl.load(tmp_path / "direct/tokenizer")
    assert "fairness" in expected.provenance["trained"]
    assert tl.load(tmp_path / "tuned/full/tokenizer").fingerprint == expected.fingerprint


def test_standard_input_json_and_overwriting(web, tmp_path):
    out, piped = tmp_path / "tuned", {"stdin": web.read_text()}
    line = ["tune", "--format", "jsonl", *FLAGS, "--vocab-size", "600,700", "-o", out]
    facts = json.loads(commands.told(*line, "--json", **piped))
    assert {each["options"]["vocab_size"] for each in facts["candidates"]} == {500, 600, 700}
    assert facts["fingerprint"] == tl.load(out).fingerprint
    recipe = tomllib.loads((out / "recipe.toml").read_text())
    assert (recipe["corpus"], recipe["vocab-size"]) == (["-"], facts["vocab_size"])
    assert "--overwrite" in commands.told(*line, exits=2, **piped)
    assert "Pipe it in again" in commands.told(*line, "--overwrite", **piped)
    with (out / "recipe.toml").open("a") as file:
        file.write("no-report = true\n")
    assert "recipe.toml" in commands.told(*line, "--overwrite", exits=2, **piped)
    commands.run("run", "--config", out / "recipe.toml", **piped)
    assert len(tl.open_dataset(out / "full/tokens")) == 400
