"""tokenizer.json, to and from a Spec, as tokenizers 0.23 reads it."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import chain
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct, structs

from tokenloom import _kernel
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats.fields import REQUIRED, Fields, as_sequence, flattened
from tokenloom.tokenizer.formats.token_table import merge_table, regular_merges, token_table
from tokenloom.tokenizer.spec import (
    AddedToken,
    PostProcessor,
    Slot,
    Spec,
    Trim,
    decoders,
    normalizers,
    pre_tokenizers,
)
from tokenloom.tokenizer.spec.byte_level import ALPHABET, BYTE_TOKENS, TEXT_BYTES
from tokenloom.tokenizer.spec.models import BPE, Model, Unigram, WordLevel, WordPiece
from tokenloom.tokenizer.spec.normalizers import SentencePiece as SentencePieceRules
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.validation import ID_LIMIT, check_id, invalid
from tokenloom.tokenizer.spec.vocabulary import ids_among, tokens_by_id

_ADDED_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")

# What one post-processor hands to the next: it starts as one part for each text.
_Parts = list[list[Slot]]
_PROCESSOR_TYPES = (
    "BertProcessing",
    "ByteLevel",
    "RobertaProcessing",
    "Sequence",
    "TemplateProcessing",
)
# Each one copies all that those before it made.
_MOST_PROCESSORS = 32


def parse(file: Fields) -> Spec:
    """The file's pipeline, not yet validated. Its padding and truncation are no part of that."""
    if (version := file.get("version", str, "1.0")) != "1.0":
        raise UnsupportedError(
            f"version: tokenloom reads version '1.0', not {version!r:.40}. "
            "Upgrade tokenloom, or export the file with tokenizers 0.23."
        )
    pre_tokenizer_steps = _read_steps(file, _PRE_TOKENIZERS)
    model = _read_model(
        Fields(file.get("model", dict[str, msgspec.Raw]), "model"),
        byte_level=any(isinstance(step, pre_tokenizers.ByteLevel) for step in pre_tokenizer_steps),
    )
    has_decoder = file.get("decoder", dict, None) is not None
    return Spec(
        model=model,
        normalizers=_read_steps(file, _NORMALIZERS),
        splitters=pre_tokenizer_steps,
        added_tokens=_read_added_tokens(file, model),
        framing=read_post_processor(file),
        decoders=_read_steps(file, _DECODERS) if has_decoder else None,
    )


def serialize(spec: Spec) -> bytes:
    if isinstance(spec.model, Unigram) and SentencePieceRules in map(type, spec.normalizers):
        raise UnsupportedError(
            "Only GGUF can express this Unigram tokenizer, which normalizes as sentencepiece does. "
            "Convert it to a .gguf file, or load the model's own tokenizer.json."
        )
    normalizers = _write_steps(spec.normalizers, _NORMALIZERS)
    pre_tokenizers = _write_steps(spec.splitters, _PRE_TOKENIZERS)
    decoders = _write_steps(spec.decoders or (), _DECODERS)
    document = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": _write_added_tokens(spec),
        "normalizer": as_sequence(normalizers, "normalizers") if normalizers else None,
        "pre_tokenizer": as_sequence(pre_tokenizers, "pretokenizers") if pre_tokenizers else None,
        "post_processor": _write_post_processor(spec),
        "decoder": None if spec.decoders is None else as_sequence(decoders, "decoders"),
        "model": _write_model(spec.model),
    }
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def _read_added_tokens(file: Fields, model: Model) -> tuple[AddedToken, ...]:
    """tokenizers does not use the ids that are written there."""
    listed = []
    for row in file.children("added_tokens", ()):
        flags = {flag: row.get(flag, bool) for flag in _ADDED_TOKEN_FLAGS}
        listed.append(AddedToken(row.get("id", int), row.get("content", str), **flags))
        check_id(listed[-1].id, row.name("id"))
    return _numbered(listed, model)


def _write_added_tokens(spec: Spec) -> list[dict[str, Any]]:
    tokens = sorted(spec.added_tokens, key=lambda token: token.id)
    if moved := set(tokens) - set(_numbered(tokens, spec.model)):
        token = min(moved, key=lambda token: token.id)
        raise UnsupportedError(
            f"tokenizer.json cannot give the added token {token.content!r} the id {token.id}. "
            "Number added tokens straight after the model's, or make them tokens of the model."
        )
    keys = ("id", "content", *_ADDED_TOKEN_FLAGS)
    return [{key: getattr(token, key) for key in keys} for token in tokens]


def _numbered(listed: list[AddedToken], model: Model) -> tuple[AddedToken, ...]:
    """A token takes the model's id for its text, or else the next after the model's token count."""
    # The written id is usually right, and only in Unigram can a later one have the same text.
    written = [] if isinstance(model, Unigram) else listed
    ids = {t.content: t.id for t in written if model.tokens[t.id : t.id + 1] == (t.content,)}
    ids |= ids_among(model.tokens, (t.content for t in listed if t.content not in ids))
    next_id = len(model.tokens) - model.tokens.count(None)
    by_id: dict[int, AddedToken] = {}
    specials = set()
    for token in listed:
        if not token.content:
            continue
        if token.content not in ids:
            ids[token.content] = next_id
            next_id += 1
        # A repeated token takes the later flags, but never stops being special.
        if token.special:
            specials.add(token.content)
        number = ids[token.content]
        by_id[number] = structs.replace(token, id=number, special=token.content in specials)
    return tuple(by_id[number] for number in sorted(by_id))


class _Form(NamedTuple):
    """How one kind of step is written. The same table serves for reading and writing."""

    step: type[Struct]
    # The file's key for each attribute that it calls something else.
    keys: Mapping[str, str] = {}
    defaults: Mapping[str, object] = {}
    # Keys that tokenizers insists on, although they have no effect at this stage.
    filler: Mapping[str, object] = {}


class _Stage(NamedTuple):
    key: str
    members: str
    forms: Mapping[str, _Form]
    # Types that old files leave unnamed, in the order tried, with the keys that give them away.
    untagged: Mapping[str, tuple[str, ...]] = {}


_NORMALIZERS = _Stage(
    "normalizer",
    "normalizers",
    {
        **dict.fromkeys(
            ("NFC", "NFD", "NFKC", "NFKD"), _Form(normalizers.UnicodeForm, {"form": "type"})
        ),
        **dict.fromkeys(("BertNormalizer", "Bert"), _Form(normalizers.Bert)),
        "Lowercase": _Form(normalizers.Lowercase),
        "StripAccents": _Form(normalizers.StripAccents),
        "Nmt": _Form(normalizers.Nmt),
        "ByteLevel": _Form(normalizers.ByteLevel),
        "Strip": _Form(normalizers.Strip, {"left": "strip_left", "right": "strip_right"}),
        "Prepend": _Form(normalizers.Prepend, {"prefix": "prepend"}),
        "Replace": _Form(normalizers.Replace),
        "Precompiled": _Form(normalizers.Precompiled, {"charsmap": "precompiled_charsmap"}),
    },
    {
        "BertNormalizer": ("clean_text", "handle_chinese_chars", "lowercase"),
        "Strip": ("strip_left", "strip_right"),
        "Precompiled": ("precompiled_charsmap",),
        "Replace": ("pattern", "content"),
        "Prepend": ("prepend",),
    },
)
_PRE_TOKENIZERS = _Stage(
    "pre_tokenizer",
    "pretokenizers",
    {
        "Split": _Form(pre_tokenizers.Split),
        "ByteLevel": _Form(
            pre_tokenizers.ByteLevel, defaults={"use_regex": True}, filler={"trim_offsets": True}
        ),
        "Metaspace": _Form(pre_tokenizers.Metaspace, defaults={"split": True}),
        "BertPreTokenizer": _Form(pre_tokenizers.Bert),
        "Whitespace": _Form(pre_tokenizers.Whitespace),
        "WhitespaceSplit": _Form(pre_tokenizers.WhitespaceSplit),
        "Punctuation": _Form(pre_tokenizers.Punctuation, defaults={"behavior": "Isolated"}),
        "Digits": _Form(pre_tokenizers.Digits, {"individual": "individual_digits"}),
        "CharDelimiterSplit": _Form(pre_tokenizers.CharDelimiter),
        "UnicodeScripts": _Form(pre_tokenizers.UnicodeScripts),
        "FixedLength": _Form(pre_tokenizers.FixedLength, defaults={"length": 5}),
    },
)
_DECODERS = _Stage(
    "decoder",
    "decoders",
    {
        "ByteLevel": _Form(
            decoders.ByteLevel,
            filler={"add_prefix_space": True, "trim_offsets": True, "use_regex": True},
        ),
        "ByteFallback": _Form(decoders.ByteFallback),
        "Fuse": _Form(decoders.Fuse),
        "Metaspace": _Form(decoders.Metaspace),
        "WordPiece": _Form(decoders.WordPiece),
        "BPEDecoder": _Form(decoders.EndOfWord),
        "CTC": _Form(decoders.CTC, {"word_delimiter": "word_delimiter_token"}),
        "Replace": _Form(decoders.Replace),
        "Strip": _Form(decoders.Strip),
    },
    {
        "BPEDecoder": ("suffix",),
        "WordPiece": ("prefix", "cleanup"),
        "CTC": ("pad_token", "word_delimiter_token", "cleanup"),
        "Replace": ("pattern", "content"),
        "Strip": ("content", "start", "stop"),
    },
)


def _read_steps(file: Fields, stage: _Stage) -> tuple[Any, ...]:
    return tuple(_read_step(step, stage) for step in flattened(file, stage.key, stage.members))


def _write_steps(steps: Iterable[Struct], stage: _Stage) -> list[dict[str, Any]]:
    return [_write_step(step, stage) for step in steps]


def _read_step(step: Fields, stage: _Stage) -> Struct:
    by_shape = (name for name, keys in stage.untagged.items() if step.has(*keys))
    form = stage.forms.get(step.get("type", str, next(by_shape, REQUIRED)))
    if form is None:
        raise step.unknown_type([*stage.forms, "Sequence"])
    values: dict[str, object] = {}
    for field in structs.fields(form.step):
        key = form.keys.get(field.name, field.name)
        if field.type is Pattern:
            values[field.name] = _read_pattern(step.child(key))
        elif key == "prepend_scheme":
            values[field.name] = _read_prepend_scheme(step)
        elif key == "strip_accents":
            values[field.name] = step.get(key, bool, step.get("lowercase", bool))
        else:
            values[field.name] = step.get(key, field.type, form.defaults.get(key, REQUIRED))
    return form.step(**values)


def _read_pattern(pattern: Fields) -> Pattern:
    if list(pattern.values) not in (["String"], ["Regex"]):
        raise invalid(pattern.place, 'it must hold either "String" or "Regex"')
    (key,) = pattern.values
    return Pattern(pattern.get(key, str), literal=key == "String")


def _read_prepend_scheme(step: Fields) -> object:
    prepends = step.get("add_prefix_space", bool, True)
    scheme = step.get(
        "prepend_scheme", pre_tokenizers.PrependScheme, "always" if prepends else "never"
    )
    if not prepends and scheme != "never":
        raise invalid(step.name("add_prefix_space"), f"false contradicts prepend_scheme {scheme!r}")
    return scheme


def _write_step(step: Struct, stage: _Stage) -> dict[str, Any]:
    for name, form in stage.forms.items():
        if form.step is type(step):
            written = {"type": name, **form.filler}
            for attribute, value in structs.asdict(step).items():
                if isinstance(value, Pattern):
                    value = {"String" if value.literal else "Regex": value.source}
                written[form.keys.get(attribute, attribute)] = value
            return written
    raise UnsupportedError(
        f"tokenizer.json cannot express a {type(step).__name__} {stage.key} exactly. "
        "Keep this tokenizer in the format that it came in."
    )


def _read_model(model: Fields, *, byte_level: bool) -> Model:
    match model.get("type", str, None) or _type_by_shape(model):
        case "BPE":
            return _read_bpe(model, byte_level)
        case "WordPiece":
            tokens = _read_vocab(model)
            return WordPiece(
                tokens,
                _id_of(model.get("unk_token", str), tokens),
                model.get("continuing_subword_prefix", str),
                model.get("max_input_chars_per_word", int),
            )
        case "WordLevel":
            tokens = _read_vocab(model)
            return WordLevel(tokens, _id_of(model.get("unk_token", str), tokens))
        case "Unigram":
            pieces = model.get("vocab", list[tuple[str, float]])
            return Unigram(
                tuple([token for token, _ in pieces]),
                tuple([score for _, score in pieces]),
                model.get("unk_id", int, None),
                model.get("byte_fallback", bool, False),
            )
    raise model.unknown_type(("BPE", "Unigram", "WordLevel", "WordPiece"))


def _read_vocab(model: Fields) -> tuple[str | None, ...]:
    # Most files list their tokens in the order of their ids.
    tokens = _kernel.counted_keys(memoryview(model.values.get("vocab", b"")))
    if tokens is not None and len(tokens) <= ID_LIMIT:
        return tokens
    return token_table(model.get("vocab", dict[str, int]), "model.vocab")


def _id_of(token: str | None, tokens: tuple[str | None, ...]) -> int | None:
    return tokens.index(token) if token is not None and token in tokens else None


def _write_model(model: Model) -> dict[str, Any]:
    match model:
        case BPE():
            tokens = model.tokens
            return {
                "type": "BPE",
                "dropout": model.dropout or None,
                "unk_token": None if model.unk_id is None else tokens[model.unk_id],
                "continuing_subword_prefix": model.continuing_prefix or None,
                "end_of_word_suffix": model.end_suffix or None,
                "fuse_unk": model.fuse_unk,
                "byte_fallback": model.byte_fallback,
                "ignore_merges": model.ignore_merges,
                "vocab": _vocab(model),
                "merges": [(tokens[left], tokens[right]) for left, right in model.merges],
            }
        case WordPiece():
            return {
                "type": "WordPiece",
                "unk_token": _required_unknown_token(model),
                "continuing_subword_prefix": model.continuing_prefix,
                "max_input_chars_per_word": model.max_word_chars,
                "vocab": _vocab(model),
            }
        case WordLevel():
            unknown = _required_unknown_token(model)
            return {"type": "WordLevel", "unk_token": unknown, "vocab": _vocab(model)}
        case Unigram():
            return {
                "type": "Unigram",
                "unk_id": model.unk_id,
                "byte_fallback": model.byte_fallback,
                "vocab": list(zip(model.tokens, map(_robust_number, model.scores), strict=True)),
            }
    raise UnsupportedError(
        "tokenizer.json cannot express a SentencePiece model exactly. Keep its .model file."
    )


def _type_by_shape(model: Fields) -> str:
    if model.has("merges"):
        return "BPE"
    if model.has("continuing_subword_prefix", "max_input_chars_per_word"):
        return "WordPiece"
    if model.has("fuse_unk") or model.has("dropout"):
        return "BPE"  # With its merges lost, which must not pass for a word-level model.
    return "WordLevel" if model.has("unk_token") else "Unigram"


def _read_bpe(model: Fields, byte_level: bool) -> BPE:
    dropout = model.get("dropout", float, None)
    if dropout and not 0 < dropout <= 1:
        raise InputError(f"model.dropout: {dropout} is not from 0 to 1. Set it to null.")
    tokens = _read_vocab(model)
    unknown = model.get("unk_token", str, None)
    if (merges := regular_merges(model.values.get("merges", b""), tokens)) is None:
        rows = model.get("merges", list[tuple[str, str] | str])
        merges = merge_table(rows, tokens, "model.merges[{}]".format)
    bpe = BPE(
        tokens=tokens,
        merges=merges,
        unk_id=_id_of(unknown, tokens),
        fuse_unk=model.get("fuse_unk", bool, False),
        byte_fallback=model.get("byte_fallback", bool, False),
        ignore_merges=model.get("ignore_merges", bool, False),
        continuing_prefix=model.get("continuing_subword_prefix", str, ""),
        end_suffix=model.get("end_of_word_suffix", str, ""),
        dropout=dropout or msgspec.UNSET,
    )
    # tokenizers fails on the first unknown character. Without an id we would drop it in silence.
    if unknown is not None and bpe.unk_id is None and not _spells_any_text(bpe, byte_level):
        raise InputError(
            f"model.unk_token: {unknown!r:.80} is not in the vocabulary. "
            "Add it, or set the field to null to drop unknown characters."
        )
    return bpe


def _spells_any_text(bpe: BPE, byte_level: bool) -> bool:
    ids = set(bpe.tokens)
    if bpe.byte_fallback and all(BYTE_TOKENS[byte] in ids for byte in TEXT_BYTES):
        return True
    return byte_level and all(
        prefix + ALPHABET[byte] + suffix in ids
        for byte in TEXT_BYTES
        for prefix in ("", bpe.continuing_prefix)
        for suffix in ("", bpe.end_suffix)
    )


def _robust_number(score: float) -> float | msgspec.Raw:
    """A spelling that tokenizers reads as this very float, where there is one.

    It rounds the digits to a float and then divides by a power of ten. Rounding twice can cost
    the last bit, which flips ties; digits that are a float already are rounded only once.
    """
    if 0 < abs(score) < 2**53:
        for places in range(1, 23):
            scale = float(10**places)
            digits = round(score * scale)
            if digits / scale == score and abs(digits) < 2**63:
                return msgspec.Raw(f"{Decimal(f'{digits}e-{places}'):f}")
    return score


def _vocab(model: Model) -> dict[str, int]:
    return {token: number for number, token in enumerate(model.tokens) if token is not None}


def _required_unknown_token(model: WordPiece | WordLevel) -> str | None:
    """These models say that they have no unknown token by naming one that they lack."""
    if model.unk_id is not None:
        return model.tokens[model.unk_id]
    absent = "[UNK]"
    while absent in model.tokens:
        absent = f"[{absent}]"
    return absent


def read_post_processor(file: Fields) -> PostProcessor:
    """Any chain of them is reduced to one, by running it on placeholders for the texts."""
    templates = [
        [[slot] for slot in slots] for slots in (PostProcessor().single, PostProcessor().pair)
    ]
    trims = []
    processors = list(flattened(file, "post_processor", "processors"))
    if len(processors) > _MOST_PROCESSORS:
        raise UnsupportedError(
            f"post_processor: there are over {_MOST_PROCESSORS} steps. Use fewer."
        )
    for processor in processors:
        kind = _processor_type(processor)
        if kind in ("ByteLevel", "RobertaProcessing") and processor.get("trim_offsets", bool):
            trims.append(Trim(keep_prefix_space=processor.get("add_prefix_space", bool)))
        if kind != "ByteLevel":
            templates = [_PROCESSORS[kind](processor, parts) for parts in templates]
    single, pair = (tuple(chain.from_iterable(parts)) for parts in templates)
    return PostProcessor(single, pair, tuple(trims))


def _write_post_processor(spec: Spec) -> dict[str, Any] | None:
    processors = [
        {
            "type": "ByteLevel",
            "add_prefix_space": trim.keep_prefix_space,
            "trim_offsets": True,
            "use_regex": True,
        }
        for trim in spec.framing.trims
    ]
    if structs.replace(spec.framing, trims=()) != PostProcessor():
        processors.append(_write_template(spec))
    return as_sequence(processors, "processors") if processors else None


def _processor_type(processor: Fields) -> str:
    """tokenizers goes by the fields, whichever of its types the processor claims to be."""
    claimed = processor.get("type", str, None)
    if claimed is not None and claimed not in _PROCESSOR_TYPES:
        raise processor.unknown_type(_PROCESSOR_TYPES)
    if processor.has("sep", "cls", "trim_offsets", "add_prefix_space"):
        return "RobertaProcessing"
    if processor.has("sep", "cls"):
        return "BertProcessing"
    if processor.has("single", "pair", "special_tokens"):
        return "TemplateProcessing"
    return str(processor.get("type", str))


def _marker(processor: Fields, key: str, type_id: int = 0) -> Slot:
    _, token_id = processor.get(key, tuple[str, int])
    return Slot(ids=(token_id,), type_id=type_id)


def _typed(part: list[Slot], type_id: int) -> list[Slot]:
    return [structs.replace(slot, type_id=type_id) for slot in part]


def _bert(processor: Fields, parts: _Parts) -> _Parts:
    cls, sep = _marker(processor, "cls"), _marker(processor, "sep")
    later_sep = _marker(processor, "sep", type_id=1)
    return [[*part, later_sep] if n else [cls, *part, sep] for n, part in enumerate(parts)]


def _roberta(processor: Fields, parts: _Parts) -> _Parts:
    cls, sep = _marker(processor, "cls"), _marker(processor, "sep")
    return [[sep if n else cls, *_typed(part, 0), sep] for n, part in enumerate(parts)]


def _template(processor: Fields, parts: _Parts) -> _Parts:
    if len(parts) not in (1, 2):
        raise UnsupportedError(
            f"{processor.place}: a template cannot follow one that adds tokens. "
            "Combine the two into one TemplateProcessing."
        )
    filled = []
    for piece in processor.children("single" if len(parts) == 1 else "pair"):
        if piece.has("Sequence"):
            text = piece.child("Sequence")
            number = "AB".index(text.get("id", Literal["A", "B"]))
            if number >= len(parts):
                raise invalid(text.name("id"), "a single text has no sequence B")
            filled.append(_typed(parts[number], text.get("type_id", int)))
        else:
            token = piece.child("SpecialToken")
            entry = processor.child("special_tokens").child(token.get("id", str))
            ids = entry.get("ids", tuple[int, ...])
            filled.append([Slot(ids=ids, type_id=token.get("type_id", int))])
    return filled


_PROCESSORS = {
    "BertProcessing": _bert,
    "RobertaProcessing": _roberta,
    "TemplateProcessing": _template,
}


def _write_template(spec: Spec) -> dict[str, Any]:
    tokens = tokens_by_id(spec)
    entries: dict[str, dict[str, Any]] = {}

    def piece(slot: Slot) -> dict[str, Any]:
        if slot.text is not None:
            return {"Sequence": {"id": "AB"[slot.text], "type_id": slot.type_id}}
        spellings = [tokens[token_id] or "" for token_id in slot.ids]
        name = "".join(spellings)
        while name in entries and entries[name]["ids"] != slot.ids:
            name += "'"
        entries[name] = {"id": name, "ids": slot.ids, "tokens": spellings}
        return {"SpecialToken": {"id": name, "type_id": slot.type_id}}

    return {
        "type": "TemplateProcessing",
        "single": [piece(slot) for slot in spec.framing.single],
        "pair": [piece(slot) for slot in spec.framing.pair],
        "special_tokens": entries,
    }
