"""Published tokenizers, against each other and against what editing makes of them."""

import published
import pytest
from diff.material import breaking_parts, made
from editing.material import ODD_TEXTS, corpus, invented, parent

import tokenloom as tl

TEXTS = [*invented("aeioukqxzjvw", "seen")[:10], *ODD_TEXTS]


@pytest.mark.parametrize("old, new", [("gpt2", "roberta"), ("bert-cased", "bert")])
def test_moves_and_prompts_are_counted_as_the_reference_has_them(old, new):
    found = tl.diff(parent(old), parent(new), corpus(TEXTS[:-1]))
    oracles = published.reference(old), published.reference(new)
    a, b = (oracle.get_vocab() for oracle in oracles)
    moved = sum(a[token] != b[token] for token in a.keys() & b.keys())
    assert (found.verdict, found.ids.moved.count) == ("breaking", moved)
    assert found.ids.kept == len(a.items() & b.items())
    assert found.ids.removed.count == len(a.keys() - b.keys())
    assert found.ids.added.count == len(b.keys() - a.keys())
    before, after = ([oracle.encode(text).ids for text in TEXTS[:-1]] for oracle in oracles)
    assert found.corpus.total.changed == sum(x != y for x, y in zip(before, after, strict=True))
    assert found.corpus.total.new_tokens == sum(map(len, after))


def test_two_files_of_one_tokenizer_are_identical():
    assert published.path("bert").read_bytes() != published.path("minilm").read_bytes()
    assert tl.diff(parent("bert"), parent("minilm")).verdict == "identical"


@pytest.mark.parametrize("name", ["small", "bert-cased", "t5", "mistral-spm"])
def test_extending_is_compatible_and_going_back_is_not(name):
    old = parent(name)
    terms = [] if name == "mistral-spm" else ["zorbing"]
    new = tl.extend(old, corpus(TEXTS), new_tokens=30, terms=terms)
    found = tl.diff(old, new, corpus(TEXTS))
    assert (found.verdict, found.ids.kept, found.ids.added.count) == (
        "compatible",
        old.vocab_size,
        30,
    )
    assert found.corpus.total.new_tokens < found.corpus.total.old_tokens
    assert tl.diff(new, old).ids.removed.count == 30


@pytest.mark.parametrize("name", ["small", "bert-cased", "t5", "mistral-spm"])
def test_pruning_breaks_just_as_its_own_record_says(name):
    old = parent(name)
    new = tl.prune(old, corpus(TEXTS), vocab_size=old.vocab_size - 50)
    new_ids = new.provenance["pruned"]["new_ids"]
    found = tl.diff(old, new)
    assert (found.verdict, found.ids.removed.count) == ("breaking", 50)
    assert found.ids.moved.count == sum(to not in (i, None) for i, to in enumerate(new_ids))


@pytest.mark.parametrize(
    "name, token",
    [
        ("gpt2", "<|endoftext|>"),
        ("bert", "[MASK]"),
        ("t5", "<extra_id_0>"),
        ("mistral-spm", "[INST]"),
    ],
)
def test_renaming_is_breaking_and_is_shown_as_that(name, token):
    found = tl.diff(parent(name), tl.rename(parent(name), token, "<renamed>"))
    (renamed,) = found.ids.renamed.examples
    assert (renamed.old_token, renamed.new_token) == (token, "<renamed>")
    assert breaking_parts(found) == {"ids", "special_tokens"}


@pytest.mark.parametrize("name", ["small", "bert", "t5", "t5-spm"])
def test_saving_changes_nothing(name, tmp_path):
    parent(name).save(tmp_path)
    assert tl.diff(parent(name), tl.load(tmp_path)).verdict == "identical"


def test_added_tokens_beyond_the_model_may_join_it():
    old = parent("modernbert")
    assert tl.diff(old, tl.extend(old, terms=["zorbing"])).verdict == "compatible"


def test_a_converted_model_file_differs_only_in_format(tmp_path):
    old = parent("mistral-spm")
    tl.convert(old, tmp_path / "tokenizer.json")
    new = tl.load(tmp_path / "tokenizer.json")
    found = tl.diff(old, new, corpus(TEXTS))
    assert (found.verdict, found.corpus.total.changed) == ("compatible", 0)
    assert [change.part for change in found.changes] == ["format"]
    assert tl.diff(made(old.spec, decoders=None), new).verdict == "breaking"
