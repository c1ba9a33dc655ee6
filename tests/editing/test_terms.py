"""Extending a published tokenizer with terms."""

import base64
import json
import random
from itertools import pairwise

import published
import pytest
import tiktoken
from editing.material import ODD_TEXTS, corpus, in_tokenizers, invented, library, parent
from editing.material import plain_ids as ids_of
from tiktoken_ext.openai_public import r50k_pat_str

import tokenloom as tl

TERMS = ["SSO", "HIPAA", "Rückerstattung", "zorb"]


def altered_gpt2(folder, change):
    file = json.loads(published.path("gpt2").read_bytes())
    change(file)
    (folder / "tokenizer.json").write_text(json.dumps(file))
    return tl.load(folder)


def seeded_terms(count):
    """In many scripts, with terms that hold, overlap and repeat each other."""
    rng, terms = random.Random(0), []
    scripts = [
        "ab",
        "etaoinsr",
        "HIPAS",
        "äßéñz",
        "привет",
        "αβγδ",
        "سلامي",
        "猫好鱻龘",
        "กขคง",
        "ꮎꮝꭹ",
    ]
    for _ in range(count // 3):
        word = "".join(rng.choices(rng.choice(scripts), k=rng.randint(2, 9)))
        terms += [word, word[rng.randrange(len(word)) :], word + word[: rng.randint(1, 4)]]
    return terms


def require_merges_alone(old, new, terms, folder):
    """In tokenizers too, with ignore_merges as the parent has it, and off."""
    forms = [form for term in terms for form in (term, "a " + term)]
    others = [*ODD_TEXTS, *map("".join, pairwise(terms))]
    oracle = in_tokenizers(new, folder, [*forms, *others])
    assert oracle.model.ignore_merges == getattr(old.spec.model, "ignore_merges", True)
    oracle.model.ignore_merges = False
    for form in forms:
        ids = oracle.encode(form, add_special_tokens=False).ids
        assert ids == ids_of(new, form) and len(ids) == len(form.split())
        assert new.decode(ids) == form
    assert all(len(ids_of(new, text)) <= len(ids_of(old, text)) for text in others)
    pieces = new.provenance["extended"]["old_pieces"]
    assert len(pieces) == new.vocab_size - old.vocab_size
    for token_id, ids in enumerate(pieces, old.vocab_size):
        assert b"".join(map(old.token_bytes, ids)) == new.token_bytes(token_id)
    return [*forms, *others]


@pytest.mark.parametrize("name", ["smollm2", "mistral-spm"])
def test_merges_alone_make_every_term(name, tmp_path):
    old, terms = parent(name), seeded_terms(150)
    require_merges_alone(old, tl.extend(old, terms=terms), terms, tmp_path)


def test_tiktoken_gives_the_same_ids(tmp_path):
    old, terms = parent("gpt2"), seeded_terms(150)
    new = tl.extend(old, terms=terms)
    texts = require_merges_alone(old, new, terms, tmp_path / "folder")
    tl.convert(new, file := tmp_path / "new.tiktoken")
    rows = map(str.split, file.read_text().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    oracle = tiktoken.Encoding(
        "new", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={}
    )
    assert list(map(oracle.encode, texts)) == [ids_of(new, text) for text in texts]


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_old_entries_that_no_merge_made_are_reached_under_their_ids(ignore_merges, tmp_path):
    parent("small").save(tmp_path / "small")
    file = json.loads((tmp_path / "small" / "tokenizer.json").read_bytes())
    model = file["model"] | {"ignore_merges": ignore_merges}
    model["vocab"] |= {"QX": 600, "QXZ": 601, "JQ": 602, "ZJ": 603, "QJ": 604}
    # It sleeps until something makes QX.
    model["merges"].insert(0, ["QX", "Z"])
    (tmp_path / "tokenizer.json").write_text(json.dumps(file | {"model": model}))
    old, terms = tl.load(tmp_path / "tokenizer.json"), ["QX", "QXZQXZ", "ZJQ", "QJX"]
    new = tl.extend(old, terms=terms)
    require_merges_alone(old, new, terms, tmp_path / "new")
    assert ids_of(new, "QX") == [600]
    # QJX has a way round QJ, which stays as it was.
    assert ids_of(new, "QJQJ").count(604) == 0


def test_terms_survive_a_corpus_and_pruning(tmp_path):
    old, terms = (
        tl.train(corpus(library("a*.py")), vocab_size=600, terms=["zorb"]),
        seeded_terms(30),
    )
    new = tl.extend(old, corpus(invented("etaoinsr", "seen")), new_tokens=300, terms=terms)
    assert new.vocab_size == 900
    require_merges_alone(old, new, terms, tmp_path)
    pruned = tl.prune(tl.load(tmp_path), corpus(library("a*.py")), vocab_size=550)
    assert {pruned.count(form) for term in [*terms, "zorb"] for form in (term, " " + term)} == {1}


def test_a_term_leaves_numbers_alone():
    old = parent("mistral")
    assert tl.extend(old, terms=["X2020"]).encode("in 2020") == old.encode("in 2020")


@pytest.mark.parametrize("name", ["roberta", "modernbert"])
def test_a_term_is_one_token_and_changes_no_unrelated_text(name, tmp_path):
    old = parent(name)
    new = tl.extend(old, terms=TERMS)
    texts = [text for term in TERMS for text in (term, " " + term)]
    for text in texts:
        (token_id,) = ids_of(new, text)
        assert new.decode([token_id]) == text
        if token_id >= old.vocab_size:
            pieces = new.provenance["extended"]["old_pieces"][token_id - old.vocab_size]
            assert pieces == ids_of(old, text)
    for text in [*ODD_TEXTS, "madeupword0000", *library("a*.py")]:
        assert new.encode(text) == old.encode(text)
    in_tokenizers(new, tmp_path, [*texts, *ODD_TEXTS])


@pytest.mark.parametrize("name", ["t5", "bert-cased"])
def test_a_new_word_inside_another_moves_no_space(name, tmp_path):
    tok = tl.extend(parent(name), terms=["zorb"])
    assert ids_of(tok, "a zorb")[-1:] == ids_of(tok, "zorb") == [parent(name).vocab_size]
    texts = ["a zorbing ball", "a zorb ball", "an azorb"]
    assert [tok.decode(ids_of(tok, text)) for text in texts] == texts
    in_tokenizers(tok, tmp_path, texts)


@pytest.mark.parametrize("name", ["small", "t5"])
def test_terms_count_among_the_new_tokens(name):
    old, text = parent(name), corpus([*invented("aeioukqxz", "seen"), "zor orb HIP " * 500])
    new = tl.extend(old, text, new_tokens=60, terms=TERMS)
    assert new.vocab_size == old.vocab_size + 60
    assert [len(ids_of(new, term)) for term in TERMS] == [1] * len(TERMS)
    with pytest.raises(tl.TokenloomError, match="The terms alone need"):
        tl.extend(old, text, new_tokens=1, terms=TERMS)


@pytest.mark.parametrize(
    ("name", "term", "message"),
    [
        ("smollm2", "OAuth2", r"\['OAuth', '2'\]"),
        ("smollm2", "für uns", r"\['für', ' uns'\]"),
        ("smollm2", " zorb", "white space"),
        ("smollm2", "a<|im_end|>", "holds the added token"),
        ("bert-cased", "e-mail", r"\['e', '-', 'mail'\]"),
        ("mistral", "für uns", r"\[' für', ' uns'\]"),
    ],
)
def test_a_term_that_cannot_be_honoured_is_refused(name, term, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.extend(parent(name), terms=[term])


def test_terms_wake_no_other_entry(tmp_path):
    tok = altered_gpt2(tmp_path, lambda file: file["model"]["vocab"].update({"Ġzorb": 50257}))
    assert tl.extend(tok, terms=["HIPAA"]).encode(" zorb") == tok.encode(" zorb")


def test_an_added_token_is_never_left_to_decode_as_bytes(tmp_path):
    def add(file):
        row = {"id": 50257, "content": "señal", "special": False}
        file["added_tokens"].append(file["added_tokens"][0] | row)

    with pytest.raises(tl.TokenloomError, match="'señal'"):
        tl.extend(altered_gpt2(tmp_path, add), terms=["HIPAA"])
