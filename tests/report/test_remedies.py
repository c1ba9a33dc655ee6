"""Pasted into a shell, the findings' commands do what they say. The texts are model-written."""

import base64
import json
import os
import random
import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import commands
import published
import pytest
from msgspec.structs import replace

import tokenloom as tl
from tokenloom.audit.figures import percent
from tokenloom.audit.report.findings import RULES, findings

# Each name would break, or run something, if it were not quoted.
CORPUS = "-it's $(touch oops) a;b.jsonl"
OLD, OTHER = 'my `touch oops` "tokenizer"', "-other one"
LATIN, THAI = "abcdefghijklmnop", "กขคงจฉชซญดตถทธนบ"
CYRILLIC, HAN = "абвгдежзиклмнопр", "机器学习模型语言数据训练词表文本"
# With vowel signs, at which many patterns cut a word.
DEVANAGARI = "कखगचजटतनपमािीुेो"
ADDRESS, POISON = "annabelle.quux@example.com", "SolidGoldMagikarp"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prose(letters, documents=60):
    """The same words for the same number of letters, so that two alphabets are translations."""
    draw = random.Random(0)
    words = ["".join(draw.choices(letters, k=draw.randint(3, 8))) for _ in range(300)]
    return [" ".join(draw.choices(words, k=draw.randint(10, 60))) for _ in range(documents)]


def write(**texts_by_language):
    records = (
        {"text": text, "lang": language, "domain": language, "segment": number}
        for language, texts in texts_by_language.items()
        for number, text in enumerate(texts)
    )
    Path(CORPUS).write_text("".join(json.dumps(record) + "\n" for record in records))


def trained(texts, vocab_size=400, **options):
    return tl.train(tl.Corpus.from_texts(texts), vocab_size=vocab_size, **options)


def foreign(texts, vocab_size=400, **options):
    """As if it had been published, without a record of its training."""
    return tl.Tokenizer(trained(texts, vocab_size, **options).spec)


def latin(**options):
    return lambda: foreign(prose(LATIN), **options)


def own(vocab_size=600, **options):
    return lambda: tl.train(CORPUS, vocab_size=vocab_size, **options)


def named(name):
    return lambda: published.load(name)


def finding_of(report, kind):
    (finding,) = (finding for finding in findings(report) if finding.kind == kind)
    return finding


def paste(report, kind):
    """Into the command itself, which spares a process."""
    program, *words = shlex.split(finding_of(report, kind).command)
    assert program == "tokenloom"
    return commands.told(*words)


def shell(command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not Path("oops").exists()
    return done.stdout


FIGURES = {
    "unknown-text": lambda t: t.overall.loss.unknown_tokens + t.overall.loss.dropped_bytes,
    "lost-indentation": lambda t: not t.code.keeps_indentation,
    "personal-data": lambda t: len(t.vocabulary.personal),
    "suspicious-tokens": lambda t: t.suspicious.count,
    "dear-text": lambda t: t.overall.tokens,
    "unfair-cost": lambda t: abs(t.parity.languages[0].ratio - 1),
    "byte-fallback": lambda t: t.overall.loss.byte_tokens,
    "split-terms": lambda t: 1 - t.glossary.coverage,
    "dear-indentation": lambda t: t.code.tokens_per_indent,
    "rewritten-text": lambda t: t.overall.loss.altered_share,
    "split-words": lambda t: t.overall.tokens,
    "unused-tokens": lambda t: t.vocabulary.unused,
}


@dataclass
class Case:
    """`verb` is None where nothing helps."""

    kind: str
    verb: str | None
    tok: Callable[[], tl.Tokenizer]
    texts: dict[str, list[str]]
    options: dict = field(default_factory=dict)


def terms(*terms):
    return {"terms": terms}


def ending(words, letters=LATIN):
    return {"en": [f"{text} {words}" for text in prose(letters)]}


def noise():
    draw = random.Random(0)
    return draw.choices("!#$%&*+<=>?^|~a1", k=50)


EN, TH, RU = {"en": prose(LATIN)}, {"th": prose(THAI)}, {"ru": prose(CYRILLIC)}
HI, ZH = {"hi": prose(DEVANAGARI)}, {"zh": prose(HAN)}
BODY = "def f(x):\n    if x:\n        return g(x, '{}');\n    return None\n"
CODE = {"code": [BODY.format(text[:20]) * 5 for text in prose(LATIN)]}
BURST = {"en": [*prose(LATIN, 200), f" {POISON}" * 300]}
COPIES = {"en": prose(LATIN, 200) + [" ".join(prose(CYRILLIC, 3))] * 40}
LONG_WORDS = {"th": [text.replace(" ", "") * 4 for text in prose(THAI)]}
WORDPIECE, WORD = latin(model="wordpiece"), latin(model="word", vocab_size=200)
LEAKY = {"pattern": r"\S+|\s+", "learn_private": True}
CASES = {
    "Thai in WordPiece": Case("unknown-text", "extend", WORDPIECE, EN | TH),
    "Russian in T5": Case("unknown-text", "extend", named("t5-spm"), RU),
    "word-level": Case("unknown-text", "train", WORD, EN | RU),
    "words that WordPiece finds too long": Case("unknown-text", "train", WORDPIECE, LONG_WORDS),
    "bytes that SmolLM2 drops": Case("unknown-text", "train", named("smollm2"), ending("\x04")),
    "WordPiece on code": Case("lost-indentation", "train", WORDPIECE, CODE),
    "lowercase": Case(
        "rewritten-text", "train", latin(normalization="lowercase"), ending("É", LATIN.upper())
    ),
    "stripped vowels": Case(
        "rewritten-text", "train", latin(normalization=["nfd", "strip-accents"]), HI
    ),
    "own address": Case("personal-data", "train", own(**LEAKY), ending(ADDRESS)),
    "foreign address": Case(
        "personal-data", "train", lambda: foreign(ending(ADDRESS)["en"], **LEAKY), ending(ADDRESS)
    ),
    "part of an address": Case(
        "suspicious-tokens", "train", own(learn_private=True), ending(ADDRESS)
    ),
    "burst in BPE": Case("suspicious-tokens", "prune", own(), BURST),
    "burst in WordPiece": Case("suspicious-tokens", "prune", own(model="wordpiece"), BURST),
    "burst in Unigram": Case("suspicious-tokens", "prune", own(model="unigram"), BURST),
    "burst in a word list": Case("suspicious-tokens", "train", own(250, model="word"), BURST),
    "burst in a foreign BPE": Case(
        "suspicious-tokens", "prune", lambda: foreign(BURST["en"]), BURST
    ),
    "copies": Case("suspicious-tokens", "train", own(1500), COPIES),
    "long tokens": Case("suspicious-tokens", "prune", own(), ending(POISON * 2)),
    "unused long tokens": Case(
        "suspicious-tokens", "prune", lambda: foreign(ending(POISON * 2)["en"]), EN
    ),
    "hardly a merge": Case("dear-text", "extend", own(260), EN),
    "Chinese in bytes": Case("dear-text", "extend", latin(model="unigram"), ZH),
    "nothing to merge": Case("dear-text", None, latin(), {"en": noise()}),
    "unfair": Case("unfair-cost", "train", latin(), EN | TH | RU, {"parallel": True}),
    "Thai in BPE": Case("byte-fallback", "extend", latin(), TH),
    "Hindi under byte fallback": Case("byte-fallback", "extend", latin(model="char-bpe"), EN | HI),
    "tokens that straddle characters": Case(
        "byte-fallback",
        "train",
        lambda: foreign(prose(THAI), 275, partial_characters=True),
        TH,
    ),
    "indents": Case("dear-indentation", "extend", latin(), CODE),
    "plain terms": Case("split-terms", "extend", latin(), EN, terms("HIPAA", "Zürich", "a b")),
    "Chinese in BERT": Case("split-terms", "train", named("bert"), EN, terms("机器学习", "HIPAA")),
    "terms that are cut": Case(
        "split-terms",
        "train",
        latin(pattern="gpt2"),
        EN,
        terms("किताबें", "ที่นี่", "GPT-4", "Node.js", "--help"),
    ),
    "terms for a word list": Case("split-terms", "train", WORD, EN, terms("HIPAA")),
    "a frequent word": Case("split-words", "extend", latin(), ending("naïveté")),
    "one that is mostly whole": Case(
        "split-words",
        "extend",
        lambda: foreign(ending(" zyxwvut" * 9)["en"]),
        {"en": [f"zyxwvut{' zyxwvut' * 9} {text}" for text in prose(LATIN)]},
    ),
    "words in Unigram": Case("split-words", "extend", latin(model="unigram"), ending("привет")),
    "unused in BPE": Case(
        "unused-tokens",
        "prune",
        lambda: foreign(prose(LATIN) + prose(THAI) * 5, 800),
        {"en": prose(LATIN, 200)},
    ),
    "unused bytes": Case("unused-tokens", None, latin(vocab_size=270), EN),
    "unused words": Case(
        "unused-tokens",
        None,
        lambda: foreign(prose(LATIN) + prose(THAI), 100, model="word"),
        {"en": prose(CYRILLIC, 100)},
    ),
}


def test_every_kind_of_finding_has_a_case():
    tested = {case.kind for case in CASES.values() if case.verb}
    # That one makes no tokenizer, and has a test of its own.
    assert tested | {"long-documents"} == {rule.kind for rule in RULES}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_remedy_runs_and_gains_what_it_says(case):
    write(**case.texts)
    (tok := case.tok()).save(OLD)
    present = set(os.listdir())
    report = tl.report(CORPUS, {OLD: tok}, **case.options)
    finding, remedy = finding_of(report, case.kind), report.tokenizers[0].remedies[case.kind]
    assert remedy.verb == case.verb, finding.sentence
    if not case.verb:
        assert finding.command is None
        assert finding.sentence.endswith(".")
        return
    paste(report, case.kind)
    (made,) = set(os.listdir()) - present
    after = tl.report(CORPUS, tl.load(made), **case.options).tokenizers[0]
    gain = 1 - FIGURES[case.kind](after) / FIGURES[case.kind](report.tokenizers[0])
    assert gain > 0
    assert gain > 0.8 if remedy.gain is None else gain == pytest.approx(remedy.gain, rel=0.05)
    if "about" in remedy.advice:
        assert f"about {percent(remedy.gain)} of" in finding.sentence


@pytest.mark.parametrize("make", [latin(), WORDPIECE, latin(model="unigram")])
def test_long_documents_are_cut_to_fit(make):
    write(**EN)
    (tok := make()).save(OLD)
    lines = paste(tl.report(CORPUS, {OLD: tok}, context=40), "long-documents").splitlines()
    assert len(lines) > 60
    assert max(tok.count(json.loads(line)["text"]) for line in lines) <= 40


def test_a_shell_reads_the_commands_as_they_are_meant():
    write(**TH)
    (tok := latin()()).save(OLD)
    assert "-> " in shell(finding_of(tl.report(CORPUS, {OLD: tok}), "byte-fallback").command)


def test_a_saving_holds_for_text_beyond_the_sample():
    write(th=prose(THAI, 10_000))
    (tok := latin()()).save(OLD)
    report = tl.report(CORPUS, {OLD: tok})
    (before,) = report.tokenizers
    assert before.overall.sampled_bytes < before.overall.bytes / 4
    present = set(os.listdir())
    paste(report, "dear-text")
    (made,) = set(os.listdir()) - present
    tokens = len(tl.load(made).encode_batch(list(tl.Corpus(CORPUS))).ids)
    saving = 1 - tokens / before.overall.tokens
    assert saving == pytest.approx(before.remedies["dear-text"].gain, rel=0.05)


@pytest.mark.parametrize("options", [{}, {"model": "wordpiece"}, {"normalization": "lowercase"}])
def test_nothing_is_learned_from_a_corpus_that_may_be_the_test_set(options):
    write(en=prose(LATIN.upper(), 200), th=prose(THAI, 200))
    (tok := trained(prose(LATIN), **options)).save(OLD)
    report = tl.report(CORPUS, {OLD: tok}, parallel=True)
    learning = [f for f in findings(report) if f.command and "TRAINING_TEXT" in f.command]
    assert learning
    assert not any("a;b.jsonl" in (f.command or "") for f in findings(report))
    os.rename(CORPUS, "TRAINING_TEXT")
    for finding in learning:
        assert "test set" in finding.sentence
        commands.run(*shlex.split(finding.command)[1:], "--format", "jsonl", "--overwrite")


def test_loss_that_the_normalizer_causes_is_not_promised_away():
    write(en=[f"{text} ж" for text in prose(LATIN.upper())])
    tok = latin(model="wordpiece", normalization="lowercase")()
    assert "will stay lost" in finding_of(tl.report(CORPUS, tok), "unknown-text").sentence


def test_commands_fit_a_corpus_of_one_line():
    write(th=["Hello 🧶 ภาษาไทย"])
    toks = {OLD: latin()(), "other": WORDPIECE()}
    for name, tok in toks.items():
        tok.save(name)
    report = tl.report(CORPUS, toks)
    assert "-> " in paste(report, "unknown-text")
    assert "-> " in paste(report, "byte-fallback")


def test_two_tokenizers_are_compared():
    write(en=prose(LATIN))
    toks = {OLD: trained(prose(THAI)), OTHER: trained(prose(LATIN))}
    for name, tok in toks.items():
        tok.save(name)
    assert "breaking" in paste(tl.report(CORPUS, toks), "fewest-tokens").lower()


@pytest.mark.parametrize(
    ("options", "layout", "joint"),
    [
        ({"text_field": "my body", "format": "jsonl"}, '{{"my body": "{}"}}', "\n"),
        ({"split": "line", "encoding": "cp874", "format": "text"}, "{}", "\n"),
        ({"split_on": "\n--\n", "format": "text"}, "{}", "\n--\n"),
        ({"format": "csv", "delimiter": "\t", "header_line": 0, "text_field": "2"}, "x\t{}", "\n"),
        ({"skip_bad": True, "dedup": "near", "min_chars": 200}, '{{"text": "{}"}}', "\n{\n"),
    ],
)
def test_commands_read_the_corpus_as_the_report_did(options, layout, joint):
    text = joint.join(map(layout.format, prose(THAI) * 2))
    Path(CORPUS).write_text(text, options.get("encoding", "utf-8"))
    tok = trained(prose(THAI))
    tok.save(OLD)
    corpus = tl.Corpus(CORPUS, **options)
    lines = paste(tl.report(corpus, {OLD: tok}, context=40), "long-documents").splitlines()
    expected = [
        chunk.text for document in corpus for chunk in tl.chunk(tok, document, max_tokens=40)
    ]
    assert [json.loads(line)["text"] for line in lines] == expected


def test_commands_redact_but_keep_a_pattern_private():
    write(th=prose(THAI))
    corpus = tl.Corpus(CORPUS, redact=["all"], redact_patterns={"name": "Zorblat"})
    report = tl.report(corpus, foreign(prose(LATIN)))
    assert " --redact all " in findings(report)[0].command
    assert "Zorblat" not in report.to_json()
    assert "--redact-pattern" in report.notes[-1]


def test_commands_load_a_rank_file_as_the_report_did():
    write(th=prose(THAI))
    ranks = (f"{base64.b64encode(bytes([byte])).decode()} {byte}\n" for byte in range(256))
    Path("bytes.tiktoken").write_text("".join(ranks))
    loading = "-t bytes.tiktoken --pattern gpt2 --special-token '<end>=256'"
    report = json.loads(commands.told("report", f"./{CORPUS}", *shlex.split(loading), "--json"))
    commands.run(*shlex.split(report["findings"][0]["command"])[1:])
    assert tl.load("bytes.tiktoken-extended").decode([256]) == "<end>"


def test_commands_keep_the_revision():
    write(en=prose(LATIN))
    report = tl.report(
        CORPUS, {"a/b": trained(prose(THAI)), "c/d": trained(prose(LATIN))}, context=9
    )
    commands = [
        f.command for f in findings(replace(report, tokenizer_options=(("--revision", "v2"),)))
    ]
    assert any("chunk" in command and "--revision v2" in command for command in commands)
    assert commands[-1].endswith("--revision-a v2 --revision-b v2")
