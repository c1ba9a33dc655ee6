"""Where Markdown is cut. The texts are model-written."""

import random
import sys
from itertools import accumulate

import pytest
from chunking.laws import texts_of
from encoding.texts import seeds
from markdown_it import MarkdownIt

from tokenloom.chunking.markdown import outline

OPENINGS = {
    "fence on an item's line": "# Fly\n\n1. ```sh\n   fly\n   ```\n\n",
    "fence on a nested item's line": "# Fly\n\n- - ~~~\n    # no\n    ~~~\n\n",
    "fence that its item closes": "# Fly\n\n- Run:\n  ```\n  fly\n\n",
    "fence in a quote": "# Fly\n\n> ```\n> # no\n\n",
    "backticks in indented code": "# Fly\n\n    ```\n\n",
    "backticks in a comment": "# Fly\n\n<!--\n```\n# no\n-->\n\n",
    "front matter": "---\n# no\nkite: |\n  ```\n---\n\n",
    "front matter in TOML": "+++\nkite = 1\n# no\n+++\n\n",
    "byte-order mark": "\ufeff```\nfly\n\n# no\n```\n\n",
    "deep list": "# Fly\n\n" + "- " * 40 + "up\n\n",
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("opening", OPENINGS)
def test_the_sections_after_a_block_are_found(gpt2, opening, line_end):
    long = "A kite" + " and a hill" * 12 + ".\n\n"
    parts = [OPENINGS[opening], *(f"## {name}\n\nIt flies.\n\n{long}" for name in "AB")]
    parts = [part.replace("\n", line_end) for part in parts]
    *start, one, two = texts_of(gpt2, "".join(parts), gpt2.count(parts[1]) + 6)
    assert ["".join(start), one, two] == parts


def test_a_fence_on_an_items_line_is_kept_whole(gpt2):
    before = "Fly the kite over the hill:\n"
    code = "1. ```sh\n   fly\n\n   # then\n   land\n   ```\n"
    assert texts_of(gpt2, before + code, gpt2.count(code)) == [before, code]


@pytest.mark.parametrize("window", [1, 1 << 18])
def test_the_outline_is_that_of_the_parser_as_it_comes(monkeypatch, window):
    monkeypatch.setattr("tokenloom.chunking.markdown._WINDOW", window)
    parser = MarkdownIt("commonmark")
    blocks = [
        "```\n# a\n\nb\n```",
        "~~~\na",
        "# a",
        "a\nb\n===",
        "a\n---",
        "<pre>\n\n# a\n</pre>",
        "<div>\n# a",
        " ````\n\n# a\n```\n````",
        "a\n# b\n ## c",
        "a",
    ]
    for seed in seeds(200):
        rng, text = random.Random(seed), ""
        for block in rng.choices(blocks, k=8):
            for mark in rng.choices(["> ", "- ", "1. "], k=rng.randrange(3)):
                indent = mark if mark == "> " else " " * len(mark)
                block = mark + block.replace("\n", "\n" + indent)
            text += block + "\n\n"
        starts = [0, *accumulate(map(len, text.splitlines(keepends=True)))]
        tokens = parser.parse(text)
        headings = {
            starts[token.map[0]]: (int(token.tag[1]), starts[token.map[1]])
            for token in tokens
            if token.type == "heading_open" and not token.level
        }
        edges = [starts[line] for token in tokens if token.type == "fence" for line in token.map]
        assert outline(text) == (headings, edges), seed


@pytest.mark.parametrize("unit", ["> # a\nb\n", "> > ```\nb\n", "- ", ">", "- a\n", '[a]: b "\n'])
def test_work_follows_the_length(unit):
    def calls(repeats):
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            outline("# a\n" + unit * repeats + "a")
        finally:
            sys.setprofile(None)
        return len(events)

    calls(1)
    assert calls(400) < 5 * calls(100)
