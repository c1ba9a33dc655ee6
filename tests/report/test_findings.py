"""Which findings a report gives, and what they say."""

import pytest
import reports
from reports import code, group, lengths, loss, parity, tokenizer, vocabulary, words

from tokenloom.audit.report import results
from tokenloom.audit.report.findings import findings


def found(*tokenizers, **changes):
    return findings(reports.report(*tokenizers, **changes))


def losing(**changes):
    return {"overall": group(loss=loss(**changes))}


def spelled(share):
    return {"languages": (group("en"), group("th", loss=loss(byte_tokens=9, byte_share=share)))}


def too_long(share):
    return {"context": 512, "overall": group(lengths=lengths(over_context_share=share))}


def splitting(count, extendable=True, sampled_bytes=80_000):
    word = results.Word("naïve", count, 3, ("na", "ï", "ve"), extendable, 2 * count)
    return {"overall": group(words=words(word), sampled_bytes=sampled_bytes)}


def glossary(coverage, *terms):
    terms = tuple(results.Term(text, tokens, (text,), True) for text, tokens in terms)
    return {"glossary": results.Glossary(coverage, 2.0, terms)}


FAULTS = {
    "unknown": (
        losing(unknown_tokens=20, unknown_share=0.001),
        ("problem", "20 unknown tokens (0.1% of all)"),
    ),
    "seldom unknown": (
        losing(unknown_tokens=1, unknown_share=0.00005),
        ("warning", "1 unknown token (<0.1% of all)"),
    ),
    "dropped": (losing(dropped_bytes=300), ("problem", "drops 300 bytes")),
    "rewritten": (
        losing(altered_share=0.9, lost_share=0.04),
        ("warning", "4.0% of their characters"),
    ),
    "respaced": (losing(altered_share=0.5), ("note", "spacing")),
    "personal": (
        {"vocabulary": vocabulary(personal=(results.Entry(5, "a@example.com", 3, "email"),))},
        ("warning", "flags 1 token (email)"),
    ),
    "dear": ({"overall": group(bytes_per_token=1.99)}, ("warning", "holds 1.99 bytes")),
    "bytes alone": ({"overall": group(bytes_per_token=1.05)}, ("problem", "holds 1.05 bytes")),
    "unfair": (
        {"parity": parity({"de": 1.2, "fr": 1.4, "my": 2.0})},
        (
            "warning",
            "1.4× as many tokens in the median language as in English (en), "
            "and 2.0× in Burmese (my)",
        ),
    ),
    "bytes": (spelled(0.25), ("warning", "0% hold only part of a character, and 25% in Thai (th)")),
    "long": (too_long(0.01), ("warning", "1.0% of the documents are too long")),
    "indents lost": ({"code": code(keeps_indentation=False)}, ("problem", "indentation")),
    "indents dear": (
        {"code": code(tokens_per_indent=2.0)},
        ("warning", "indent takes 2.0"),
    ),
    "glossary": (
        glossary(0.5, ("HIPAA", 3), ("the", 1)),
        ("warning", "50% of the glossary. The dearest term, “HIPAA”, takes 3"),
    ),
    "words": (splitting(40), ("note", "“naïve” takes 3 tokens")),
    "unused": (
        {"vocabulary": vocabulary(unused=500)},
        ("note", "never uses 50% of the 1,000 tokens"),
    ),
}
HARMLESS = {
    "healthy": {},
    "cheap enough": {"overall": group(bytes_per_token=2.0)},
    "fair": {"parity": parity({"my": 1.99})},
    "bytes": spelled(0.24),
    "long": too_long(0.009),
    "indents": {"code": code(tokens_per_indent=1.99)},
    "glossary": glossary(1.0, ("the", 1)),
    "rare word": splitting(4, sampled_bytes=400),
    "small saving": splitting(29),
    "word that extend refuses": splitting(500, extendable=False),
    "unused": {"vocabulary": vocabulary(unused=499)},
    "unused by chance": {"vocabulary": vocabulary(unused=900), "overall": group(tokens=19_999)},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_gives_one_finding(fault):
    changes, (severity, phrase) = FAULTS[fault]
    (finding,) = found(tokenizer(**changes))
    assert finding.severity == severity
    assert phrase in finding.sentence
    assert "base" in finding.sentence


@pytest.mark.parametrize("case", HARMLESS)
def test_below_its_threshold_nothing_is_found(case):
    (finding,) = found(tokenizer(**HARMLESS[case]))
    assert finding.sentence.startswith("Nothing here calls for a change")
    assert finding.command is None


def test_a_small_language_that_is_lost_is_a_problem_and_is_named():
    lost = group("chr", tokens=10, loss=loss(unknown_tokens=5, lost_share=0.9))
    tok = tokenizer(**losing(unknown_tokens=5, unknown_share=0.00025), languages=(group(), lost))
    (finding,) = found(tok)
    assert finding.severity == "problem"
    assert "Cherokee (chr), 90% of the characters" in finding.sentence


def test_rewriting_is_told_apart_from_unknown_tokens():
    def kinds(altered):
        tok = tokenizer(**losing(unknown_tokens=5, altered_share=altered, lost_share=0.01))
        return [finding.kind for finding in found(tok)]

    assert kinds(0.05) == ["unknown-text"]
    assert kinds(0.9) == ["unknown-text", "rewritten-text"]


def test_rewriting_shows_in_a_language_without_unknown_tokens():
    lowered = group("de", loss=loss(altered_share=1.0, lost_share=0.05))
    tok = tokenizer(**losing(unknown_tokens=900, altered_share=1.0), languages=(group(), lowered))
    assert (
        "passages. In German (de) it changes 100%, and 5.0% of their characters"
        in found(tok)[1].sentence
    )


@pytest.mark.parametrize(
    ("names", "shown"),
    [(["org/old", "out/new/tokenizer.json"], "old and new"), (["a/v", "b/v"], "a/v and b/v")],
)
def test_names_are_as_short_as_tells_them_apart(names, shown):
    assert found(*map(tokenizer, names))[-1].sentence.startswith(shown)


def test_personal_data_stays_out_of_the_sentence():
    (finding,) = found(tokenizer(**FAULTS["personal"][0]))
    assert "example.com" not in finding.sentence + finding.command


def test_the_worst_tokenizer_is_acted_on_and_the_others_are_named():
    toks = [tokenizer(name, **too_long(share)) for name, share in [("a1", 0.1), ("b2", 0.3)]]
    finding = found(*toks, tokenizer("c3"))[0]
    assert "-t b2" in finding.command
    assert "a1 (10%)" in finding.sentence
    assert "c3" not in finding.sentence


def test_the_gravest_come_first_and_the_comparison_is_never_cut():
    toks = [tokenizer(fault, **changes) for fault, (changes, _) in FAULTS.items()]
    shown = found(*toks)
    assert [finding.severity for finding in shown] == [*["problem"] * 3, *["warning"] * 2, "note"]
    assert shown[-1].command.startswith("tokenloom diff")


def test_fewer_tokens_are_not_praised_without_the_loss_behind_them():
    lossy = tokenizer("lossy", overall=group(tokens=15_000, loss=loss(altered_share=0.2)))
    finding = found(tokenizer(), lossy)[-1]
    assert finding.sentence.startswith("lossy takes the fewest tokens, but keeps less of the text.")
    assert "25% fewer than base, and alters 20%" in finding.sentence
    assert finding.command == "tokenloom diff base lossy corpus.jsonl"


def test_a_command_that_would_wait_for_standard_input_says_so():
    remedy = results.Remedy("Train", "train", (), "new", "learned")
    tok = tokenizer(overall=group(bytes_per_token=1.0), remedies={"dear-text": remedy})
    for corpus in ("-", "a.jsonl"):
        assert ("Pipe the same" in found(tok, corpus=(corpus,))[0].sentence) == (corpus == "-")
