import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from redaction import planted

import tokenloom as tl
from tokenloom.errors import InputError
from tokenloom.pipeline.redaction import Redactor, patterns
from tokenloom.pipeline.redaction.redactor import MARGIN, WINDOW


def test_own_patterns_are_named_and_counted():
    redactor = Redactor("email", {"ticket": r"T-\d+"})
    texts, counts = redactor.redact_many(["T-1, T-22", "", "a@example.com"])
    assert texts == ["<TICKET>, <TICKET>", "", "<EMAIL>"]
    assert counts == {"ticket": 2, "email": 1}


def test_findings_that_overlap_leave_nothing_behind():
    redactor = Redactor("email", {"tail": r"com/\w+"})
    assert redactor.redact_many(["a@example.com/private!"]) == (["<EMAIL>!"], {"email": 1})


@pytest.mark.parametrize("lead", [0, 1, 5, 9, 21, 30])
@pytest.mark.parametrize("tail", [0, MARGIN * 2])
def test_a_finding_across_windows(lead, tail):
    redactor = Redactor("all", {"pair": "QQQQ"})
    before, after = " " * (WINDOW - lead), " " * tail
    text = before + "someone@example.com QQQQQQQQQ" + after
    texts, counts = redactor.redact_many([text])
    assert texts[0].strip() == "<EMAIL> <PAIR><PAIR>Q"
    assert texts[0].startswith(before + "<") and texts[0].endswith("Q" + after)
    assert counts == {"email": 1, "pair": 2}


def test_chunks_give_what_their_parts_give():
    chance, redactor = random.Random(1), Redactor("all")
    parts = [text + "\n" * 6000 for group in planted.GROUPS for text, _ in planted.cases(group, 40)]
    text = "".join(parts)
    cuts = sorted(chance.choices(range(len(text)), k=5000))
    chunks = (text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True))
    counter = Counter()
    expected, counts = redactor.redact_many(parts)
    same = "".join(redactor.redact_chunks(chunks, counter)) == "".join(expected)
    assert len(text) > 2 * WINDOW and same
    assert counter == counts
    assert Counter(kind for _, _, kind in redactor.find(text)) == counts


def test_any_text_changes_only_where_something_is_found():
    chance, redactor = random.Random(2), Redactor("all")
    pieces = [*"@.:=+-( )/\n\\\"'０＠：İ語🙂\ud800x", "://", "::", "2001", "192.", "tel", "ab12"]
    pieces += ["password", "token", "4111 ", "202", "5550143", "a.com", "sk-", "eyJ", "ssn"]
    texts = ["".join(chance.choices(pieces, k=chance.randrange(40))) for _ in range(3000)]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(redactor.find, texts))
    assert sum(map(len, found)) > 50
    for text, findings, result in zip(texts, found, redactor.redact_many(texts)[0], strict=True):
        for start, end, kind in reversed(findings):
            assert 0 <= start < end <= len(text)
            text = f"{text[:start]}<{kind.upper()}>{text[end:]}"
        assert result == text


def test_a_key_is_found_at_any_place_in_any_width():
    redactor = Redactor("secret")
    for prefix in ("sk-", "hf_", "ghp_", "AIza"):
        key = prefix + planted.drawn(random.Random(3), 35 if prefix == "AIza" else 40)
        for lead in (unit * count for unit in " 語🙂" for count in range(9)):
            assert redactor.find(lead + key) == [(len(lead), len(lead + key), "secret")]


@pytest.mark.parametrize("date", ["2024-01-31", "31.1.2024", "1/31/1999 12:30"])
def test_a_date_hides_no_number_beside_it(date):
    texts = [f"tel {date}", f"{date} +1 202 555 0143", f"{date} 4111111111111111"]
    assert Redactor("all").redact_many(texts)[0] == [texts[0], f"{date} <PHONE>", f"{date} <CARD>"]


@pytest.mark.parametrize("unit", ["7", "@", ".", "1.", ":", "sk-", "eyJ-", "-----BEGIN "])
def test_long_runs_hold_nothing(unit):
    assert Redactor("all").find(unit * (200_000 // len(unit))) == []


@pytest.mark.parametrize(
    ("kinds", "own", "message"),
    [
        (["names"], None, "Choose all, or from secret"),
        (True, None, "names True"),
        ((), ["x"], "Give a dict"),
        ((), {"a b": "x"}, "has no proper name"),
        ((), {"id": "("}, "id .* is not a regular expression"),
        ((), {"id": 5}, "as a string"),
        ((), {"id": "x*"}, "matches the empty text"),
        ((), {"id": "(?r)x"}, "backwards"),
        ((), {"id": "(?:a{1000}){1000}"}, "repeats too much"),
    ],
)
def test_bad_options(kinds, own, message):
    with pytest.raises(InputError, match=message):
        Redactor(kinds, own)


def test_a_pattern_that_runs_away_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS", 0.05)
    with pytest.raises(InputError, match=r"slow .* ran away"):
        Redactor((), {"slow": "(a|aa)+$"}).redact_many(["a" * 80 + "!"])


def test_a_match_too_long_for_a_window_is_not_missed_in_silence():
    text = " " * (WINDOW - 5) + "BEGIN" + " " * (2 * MARGIN) + "END"
    with pytest.raises(InputError, match=r"block .* runs on"):
        Redactor((), {"block": "BEGIN.*?END"}).find(text)


def test_the_libraries_load_on_first_use():
    code = (
        "import sys; from tokenloom.pipeline.redaction import Redactor;"
        "Redactor('all').find('a@example.com');"
        "print({'phonenumbers', 'stdnum'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("allowed", "stays", "goes"),
    [
        ("Help@example.com", "help@EXAMPLE.com", "selfhelp@example.com"),
        ("example.com", "ann@mail.example.com", "ann@notexample.com"),
        ("example.com", "ann@example.com", "ann@example.com.au"),
        ("10.0.0.0/8", "host 10.20.30.40", "host 110.20.30.40"),
        ("+12025550143", "+1 (202) 555-0143", "+1 (202) 555-0144"),
    ],
)
def test_only_what_is_allowed_stays(allowed, stays, goes):
    corpus = tl.Corpus.from_texts([stays, goes], redact="all", redact_allow=allowed)
    first, second = corpus
    assert (first, "<" in second) == (stays, True)
    assert allowed not in str(corpus.recorded_options())
