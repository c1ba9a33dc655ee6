"""From a tokenizer's files to a validated Spec. Formats are told apart by content alone.

Imports are much of a first `load`, so the other formats' readers wait until a file needs them.
"""

import re
from collections.abc import Mapping

import msgspec

from tokenloom.errors import InputError
from tokenloom.tokenizer.formats import configuring, mistakes, settings, tokenizer_json
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.files import blaming, not_json, read_content, read_json_object
from tokenloom.tokenizer.formats.locating import MERGES_ENDINGS, Sources, is_gguf
from tokenloom.tokenizer.spec import Spec
from tokenloom.tokenizer.spec.validation import invalid, validate

# A .model file opens with its first piece's tag, a newline, and soon has a byte that no text has.
_SENTENCEPIECE = re.compile(rb"\n.{0,300}?[\x00-\x08\x0e-\x1f]", re.DOTALL)
_JSON_OBJECT = re.compile(rb'\s*\{\s*(?:["}]|\Z)')
_RANKS = re.compile(rb"\s*[A-Za-z0-9+/=]+[ \t]+\d+[ \t]*(?:[\r\n]|\Z)")


def read(
    sources: Sources,
    *,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Spec:
    """`pattern` and `special_tokens` supply what a rank file or a vocab.json does not record."""
    if is_gguf(sources.main):
        from tokenloom.tokenizer.formats.gguf import container
        from tokenloom.tokenizer.formats.gguf import reading as gguf

        with blaming(sources.main), container.mapped(sources.main) as whole:
            if pattern is not None or special_tokens is not None:
                raise InputError(
                    "a GGUF file names its pattern and special tokens. Leave them out."
                )
            return gguf.parse(container.Metadata(whole))
    beside = settings.read(sources)
    with blaming(sources.main):
        data = read_content(sources.main)
        if not data or data.isspace():
            raise InputError("the file is empty. Download or export it again.")
        if _JSON_OBJECT.match(data) and not _SENTENCEPIECE.match(data):
            try:
                _refuse_option("special_tokens", special_tokens)
                spec = _read_json(data, sources, beside, pattern)
            except (InputError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                # No JSON that we read looks like those, and looking is slow.
                mistakes.refuse_other_text(data)
                if isinstance(error, InputError):
                    raise
                raise not_json(error) from None
        else:
            mistakes.refuse_other_text(data)
            if _RANKS.match(data):
                spec = _read_ranks(data, sources, beside, pattern, special_tokens)
            else:
                _refuse_option("special_tokens", special_tokens)
                spec = _read_other(data, sources, beside, pattern)
        validate(spec)
    return configuring.with_settings(spec, beside)


def _refuse_option(name: str, value: object) -> None:
    if value is not None:
        also = " and for vocab.json with merges.txt" if name == "pattern" else ""
        raise InputError(f"{name} is only for tiktoken rank files{also}. Leave it out.")


def _read_ranks(
    data: bytes,
    sources: Sources,
    beside: settings.Settings,
    pattern: str | None,
    special_tokens: Mapping[str, int] | None,
) -> Spec:
    from tokenloom.tokenizer.formats import openai_encodings, ranks

    path = sources.find_ending(openai_encodings.ADDITIONS_ENDING)
    additions = Fields(read_json_object(path)) if path else None
    spec = ranks.parse(
        data, beside, pattern=pattern, special_tokens=special_tokens, additions=additions
    )
    return configuring.with_roles(spec, beside)


def _read_other(
    data: bytes, sources: Sources, beside: settings.Settings, pattern: str | None
) -> Spec:
    _refuse_option("pattern", pattern)
    if _SENTENCEPIECE.match(data):
        from tokenloom.tokenizer.formats.sentencepiece import config, model_file

        return config.apply(model_file.parse(data), beside, sources)
    from tokenloom.tokenizer.formats import bert_vocab

    return bert_vocab.parse(data, beside)


def _read_json(
    data: bytes, sources: Sources, beside: settings.Settings, pattern: str | None
) -> Spec:
    file = Fields(msgspec.json.decode(data, type=dict[str, msgspec.Raw]))
    # A vocab.json may well have a token "model" or "config", but with a number for its value.
    if _holds_object(file, "model"):
        _refuse_option("pattern", pattern)
        spec = configuring.with_roles(tokenizer_json.parse(file), beside)
        return configuring.with_saved_calls(spec, file, beside)
    if _holds_object(file, "config") and file.has("vocab"):
        from tokenloom.tokenizer.formats import tekken

        _refuse_option("pattern", pattern)
        return configuring.with_roles(tekken.parse(file), beside)
    not_ids = [key for key, value in file.values.items() if not bytes(value).isdigit()]
    mistakes.refuse_settings(not_ids)
    if len(not_ids) * 4 >= len(file.values):
        raise InputError(
            'this JSON is not a tokenizer.json (it has no "model" object), a tekken.json or a '
            "vocab.json. Give one of those, or the folder that holds it."
        )
    if not_ids:
        raise invalid(f"the token {not_ids[0]!r:.80}", "its id is not a whole number")

    from tokenloom.tokenizer.formats import vocab_and_merges

    ids = msgspec.json.decode(data, type=dict[str, int])
    return vocab_and_merges.parse(ids, sources.find_ending(MERGES_ENDINGS), beside, pattern)


def _holds_object(file: Fields, key: str) -> bool:
    return file.has(key) and memoryview(file.values[key])[0] == ord("{")
