"""What holds of every tokenizer that loads, however odd its files are."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import tokenloom as tl
from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.spec.vocabulary import tokens_by_id

# Model-written.
TEXT = "The red kite's  1234 abc,\n\tBär cafe\u0301 ﬁ 猫が 🦉 <s>[MASK] lo▁hi"


def as_parts(files):
    """A seed for the fuzzer: files given as bytes, text or JSON's values."""
    return {name: _as_bytes(content) for name, content in files.items()}


def _as_bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def saved(name, content):
    """The files of the folder that we save for this one file."""
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, name)).write_bytes(_as_bytes(content))
        tl.load(path).save(folder := Path(scratch, "saved"))
        return {path.name: path.read_bytes() for path in folder.iterdir()}


def unless_refused(call, *arguments, **options):
    with suppress(tl.TokenloomError):
        return call(*arguments, **options)
    return None


def used_ids(tok):
    """The lowest and the highest, which are all of a small vocabulary's."""
    ids = range(tok.vocab_size)
    return [i for i in sorted({*ids[:300], *ids[-100:]}) if unless_refused(tok.id_to_token, i)]


def texts_for(tok):
    """A hard text, and texts of the vocabulary's own tokens, which mutations have changed."""
    ids = used_ids(tok)
    spellings = [tok.id_to_token(i) for i in ids[:8] + ids[-40:]]
    decoded = unless_refused(tok.decode, ids[::-1]) or ""
    return [TEXT, "", " ".join(spellings)[:1000], decoded[:1000]]


def encoded(tok, text, **options):
    """None for a text that a vocabulary without an unknown token cannot spell."""
    return unless_refused(tok.encode, text, **options)


def assert_works_and_survives_saving(tok, texts, folder):
    try:
        tok.save(folder / "saved")
    except UnsupportedError as error:
        # After a gap in the ids, tokenizer.json may have no way to number an added token.
        assert "cannot give the added token" in str(error)
        assert None in tok.spec.model.tokens or None in tokens_by_id(tok.spec)
        return
    copy = tl.load(folder / "saved")
    assert copy.fingerprint == tok.fingerprint
    for field in ("roles", "context_length", "chat_template"):
        assert getattr(copy.spec, field) == getattr(tok.spec, field)
    for number, text in enumerate(texts):
        options = {"parse_special": number % 2 == 0}
        ids = encoded(tok, text, **options)
        assert encoded(copy, text, **options) == ids, ascii(text)
        if ids is not None:
            assert tok.encode_with_offsets(text, **options).ids.tolist() == ids, ascii(text)
            assert copy.decode(ids) == tok.decode(ids), ids
    pair = {"truncation": True, "max_length": 16, "return_token_type_ids": True}
    assert unless_refused(copy, *texts[:2], **pair) == unless_refused(tok, *texts[:2], **pair)
