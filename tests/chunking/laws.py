"""What must hold of any chunks."""

from itertools import pairwise

import regex

import tokenloom as tl


def checked(tok, text, limit, **options):
    chunks = tl.chunk(tok, text, limit, **options)
    second, overlap = options.get("second_tokenizer", tok), options.get("overlap", 0)
    for chunk in chunks:
        assert chunk.text == text[chunk.start : chunk.end] != ""
        assert chunk.count == len(tok.encode(chunk.text)) <= limit
        assert len(second.encode(chunk.text)) <= limit
    assert (chunks[0].start, chunks[-1].end) == (0, len(text))
    for before, after in pairwise(chunks):
        assert before.start < after.start <= before.end < after.end
        assert tok.count(text[after.start : before.end], add_special_tokens=False) <= overlap
    if not overlap:
        assert "".join(chunk.text for chunk in chunks) == text
    return chunks


def texts_of(tok, text, limit, **options):
    return [chunk.text for chunk in checked(tok, text, limit, **options)]


def clusters(text):
    return [found.span() for found in regex.finditer(r"\X", text)]
