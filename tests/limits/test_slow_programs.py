"""Patterns and templates that would run for hours."""

import json

import pytest


@pytest.mark.parametrize(
    ("pattern", "code", "reason"),
    [
        (r"(a|aa)+\1b|.", 1, "backtracks too much"),
        (r"a*b|a", 2, "takes quadratic time"),
        (r"((a{1000}){1000}){1000}", 2, "is too large"),
        ("(" * 5000 + "a" + ")" * 5000, 2, "nesting more than 32 deep"),
    ],
    ids=["exponential", "quadratic", "counts", "nested"],
)
def test_a_slow_split_pattern_is_refused(pattern, code, reason, built, tmp_path, refusal):
    file = json.loads((built / "tokenizer/tokenizer.json").read_bytes())
    file["pre_tokenizer"] = {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": "Isolated",
        "invert": False,
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    text = "a" * (100_000 if "quadratic" in reason else 100)
    assert reason in refusal("encode", text, "-t", "tokenizer.json", code=code)


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [(r"(a|aa)+\1[bc]", "ran away"), (r"((a{1000}){1000}){1000}", "repeats too much")],
)
def test_a_slow_redaction_pattern_is_refused(pattern, reason, tmp_path, refusal, count):
    (tmp_path / "a.txt").write_text("a" * 100)
    error = refusal(*count, "a.txt", "--redact-pattern", f"SLOW={pattern}")
    assert f"SLOW (--redact-pattern) {reason}" in error


def test_spaces_in_word_counts_do_not_make_the_reader_backtrack(tmp_path, refusal):
    (tmp_path / "a.txt").write_text("1" + " " * 100_000 + "a" + " " * 100_000 + "\tb\n")
    assert "a.txt, line 1" in refusal("train", "a.txt", "--word-counts", "-o", "out")


LOOP = "{% for i in range(99999) %}"
TEMPLATES = {
    LOOP * 3 + "{% endfor %}" * 3: "over its budget",
    LOOP * 2 + "a" * 1000 + "{% endfor %}" * 2: "over its budget",
    "{% set n = namespace(s='a') %}" + LOOP + "{% set n.s = n.s ~ n.s %}{% endfor %}": "budget",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}": "template",
    "{{ 'a' * 10 ** 12 }}": "over its budget",
    "{{ 9 ** (9 ** 9) }}": "4096 bits",
    "{{ " + "(" * 50_000 + "1" + ")" * 50_000 + " }}": "cannot be compiled",
    "{{ 1 }}" + "a" * 2**18: "over 262,144 characters",
}


def test_templates_that_loop_or_swell_are_refused(built, tmp_path, output):
    (tmp_path / "templates.json").write_text(json.dumps(list(TEMPLATES)))
    code = """
        import json, tokenloom as tl
        tok = tl.load(sys.argv[1])
        for template in json.load(open("templates.json")):
            try:
                tl.encode_chat(tok, [{"role": "user", "content": "hi"}], chat_template=template)
            except tl.TokenloomError as error:
                print(error)
    """
    errors = output(code, built / "tokenizer").splitlines()
    for error, reason in zip(errors, TEMPLATES.values(), strict=True):
        assert reason in error
