"""A SHA-256 of what decides the ids of a text.

Saved tokenizers and datasets carry fingerprints, so the bytes hashed here must never change. A
field added to a component may join its form only when it differs from the earlier behaviour.
"""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from itertools import chain

from tokenloom.tokenizer.spec import Slot, Spec, models, normalizers, pre_tokenizers
from tokenloom.tokenizer.spec.pattern import Pattern

# Each step's lasting name, then the attributes that are hashed, in order.
STEP_FORMS: dict[type, tuple[str, ...]] = {
    normalizers.UnicodeForm: ("unicode form", "form"),
    normalizers.Bert: ("bert", "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"),
    normalizers.Lowercase: ("lowercase",),
    normalizers.StripAccents: ("strip accents",),
    normalizers.Nmt: ("nmt",),
    normalizers.ByteLevel: ("byte level",),
    normalizers.Strip: ("strip", "left", "right"),
    normalizers.Prepend: ("prepend", "prefix"),
    normalizers.Replace: ("replace", "pattern", "content"),
    normalizers.Precompiled: ("precompiled", "charsmap"),
    normalizers.SentencePiece: (
        "sentencepiece",
        "charsmap",
        "add_dummy_prefix",
        "remove_extra_whitespaces",
        "escape_whitespaces",
        "whitespace_as_suffix",
    ),
    pre_tokenizers.Split: ("split", "pattern", "behavior", "invert"),
    pre_tokenizers.ByteLevel: ("byte level", "add_prefix_space", "use_regex"),
    pre_tokenizers.Metaspace: ("metaspace", "replacement", "prepend_scheme", "split"),
    pre_tokenizers.Bert: ("bert",),
    pre_tokenizers.Whitespace: ("whitespace",),
    pre_tokenizers.WhitespaceSplit: ("whitespace split",),
    pre_tokenizers.Punctuation: ("punctuation", "behavior"),
    pre_tokenizers.Digits: ("digits", "individual"),
    pre_tokenizers.CharDelimiter: ("delimiter", "delimiter"),
    pre_tokenizers.UnicodeScripts: ("scripts",),
    pre_tokenizers.FixedLength: ("fixed length", "length"),
}


def fingerprint(spec: Spec) -> str:
    """Decoders, roles, chat templates, other settings, type ids and trims play no part."""
    form = [
        "tokenloom fingerprint 1",
        _model_form(spec.model),
        [_step_form(step) for step in spec.normalizers],
        [_step_form(step) for step in spec.splitters],
        _added_tokens_form(spec),
        _slots_form(spec.framing.single),
        _slots_form(spec.framing.pair),
    ]
    return hashlib.sha256(b"".join(_serialize(form))).hexdigest()


def _model_form(model: models.Model) -> list[object]:
    common = [_tokens_form(model.tokens), model.unk_id]
    match model:
        case models.BPE():
            merges = _packed("i", list(chain.from_iterable(model.merges)))
            fuses = model.fuse_unk and model.unk_id is not None
            flags = [fuses, model.byte_fallback, model.ignore_merges]
            return ["bpe", *common, merges, *flags, model.continuing_prefix, model.end_suffix]
        case models.WordPiece():
            return ["wordpiece", *common, model.continuing_prefix, model.max_word_chars]
        case models.WordLevel():
            return ["word level", *common]
        case models.Unigram():
            return ["unigram", *common, _packed("d", model.scores), model.byte_fallback]
        case models.SentencePiece():
            pieces = [_packed("d", model.scores), bytes(model.kinds)]
            form: list[object]
            form = ["sentencepiece", *common, model.algorithm, *pieces, model.byte_fallback]
            if isinstance(model, models.Marian):
                form.append([[t, _packed("d", [score]), k] for t, score, k in model.unnumbered])
            return form


def _tokens_form(tokens: Sequence[str | None]) -> list[object]:
    lengths = [-1 if token is None else len(token) for token in tokens]
    while lengths and lengths[-1] < 0:
        lengths.pop()
    return [_packed("i", lengths), "".join(filter(None, tokens))]


def _added_tokens_form(spec: Spec) -> list[object]:
    # Without a normalizer the flag only says which tokens are matched first.
    matters = bool(spec.normalizers) or len({t.normalized for t in spec.added_tokens}) > 1
    return [
        [t.id, t.content, t.special, t.normalized and matters, t.single_word, t.lstrip, t.rstrip]
        for t in sorted(spec.added_tokens, key=lambda token: token.id)
    ]


def _step_form(step: object) -> list[object]:
    name, *attributes = STEP_FORMS[type(step)]
    return [name, *(getattr(step, attribute) for attribute in attributes)]


def _slots_form(slots: Sequence[Slot]) -> list[int]:
    """The ids in order, however they are grouped, with -1 and -2 where the texts go."""
    return [i for slot in slots for i in (slot.ids if slot.text is None else [-1 - slot.text])]


def _packed(code: str, numbers: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(numbers)}{code}", *numbers)


def _serialize(value: object) -> Iterator[bytes]:
    """Every value states its kind and its length, so that no two forms give the same bytes."""
    match value:
        case None:
            yield b"n"
        case int():
            yield b"i%d;" % value
        case str():
            yield from _serialize(value.encode(errors="surrogatepass"))
        case bytes():
            yield from (b"b%d:" % len(value), value)
        case Pattern():
            yield from _serialize([value.source, value.literal])
        case list():
            yield b"l%d:" % len(value)
            for item in value:
                yield from _serialize(item)
        case _:
            raise TypeError(f"{type(value).__name__} has no canonical form")
