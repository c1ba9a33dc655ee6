import json
import random
from collections import defaultdict

import pytest
from cleaning.samples import CODE, PROSE
from cleaning.test_duplicates import kept, words

import tokenloom as tl
from tokenloom.pipeline import documents, repeated_lines

BANNER = "We use cookies to improve your visit. Accept them all, or manage your choices."


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(words(rng, 10)).capitalize() + "." for _ in range(count)]


@pytest.mark.parametrize("least", [2, 7])
def test_a_line_of_enough_documents_stays_only_in_the_first(monkeypatch, least):
    monkeypatch.setattr(documents, "BATCH_BYTES", 5000)
    monkeypatch.setattr(repeated_lines, "_RUN_LINES", 100)
    rng, common = random.Random(1), sentences(300, seed=1)
    pages = [[own, *rng.choices(common, k=rng.randrange(8))] for own in sentences(500)]
    holders = defaultdict(set)
    for number, page in enumerate(pages):
        for line in page:
            holders[line].add(number)
    expected = [
        [line for line in page if len(holders[line]) < least or min(holders[line]) == number]
        for number, page in enumerate(pages)
    ]
    corpus = tl.Corpus.from_texts(map("\n".join, pages), dedup_lines=True, line_documents=least)
    assert list(corpus) == list(map("\n".join, expected))
    assert corpus.cleaned.removed_lines == sum(map(len, pages)) - sum(map(len, expected)) > 0


def test_menus_go_but_a_heading_amid_the_text_stays():
    bodies = [f"{a}\n\nSee also\n\n{b}" for a, b in zip(sentences(9), sentences(9, 1), strict=True)]
    pages = [f"Home\r\n  About us\n\n{body}\n\n{BANNER}\n" for body in bodies]
    assert kept(pages, dedup_lines=True) == [pages[0], *bodies[1:]]


@pytest.mark.parametrize("code", CODE)
def test_code_stays_alone_and_in_a_page(code):
    files = [
        f"# Licensed to all who fly kites, and to their friends\n{code}x = {n}\n" for n in range(9)
    ]
    pages = [f"{own}\n```\n{code}\n{BANNER}\n```\n{own * 9}" for own in sentences(9)]
    assert kept(files + pages, dedup_lines=True) == files + pages


def test_statements_stay_in_a_file_that_is_mostly_comment():
    code = '#  pragma once\n#if defined(KITE)\n\t"os"\n"x = y;",\nrequire_relative "kite"'
    files = [f"{own * 9}\n{code}" for own in sentences(9)]
    assert kept(files, dedup_lines=True) == files


def test_copies_of_a_page_do_not_make_its_lines_boilerplate():
    pages = [PROSE["en"]] * 9 + [f"{PROSE['en']}\n{PROSE['de']}"]
    assert kept(pages, dedup_lines=True) == pages


def test_a_page_of_nothing_else_is_dropped():
    corpus = tl.Corpus.from_texts(
        [*(f"{BANNER}\n{s}" for s in sentences(9)), BANNER], dedup_lines=True
    )
    assert (len(list(corpus)), corpus.cleaned.dropped) == (9, {"repeated_lines": 1})


def test_chats_are_refused(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(
        json.dumps({"messages": [{"role": "user", "content": "Hi"}]})
    )
    with pytest.raises(tl.TokenloomError, match="would cut into chats"):
        list(tl.Corpus(path, chat=True, dedup_lines=True))
