"""A Spec as GGUF metadata, with the ways in which llama.cpp is known to depart from it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import structs

from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.formats.departures import Departure, any_of
from tokenloom.tokenizer.formats.gguf import splitting
from tokenloom.tokenizer.formats.gguf.reading import (
    CONTROL_SPELLINGS,
    NAMED_TOKENS,
    PREFIX,
    ROLE_KEYS,
    TEMPLATE,
)
from tokenloom.tokenizer.formats.sentencepiece import translation
from tokenloom.tokenizer.formats.sentencepiece.writing import as_sentencepiece
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec import Spec, models, normalizers, pre_tokenizers
from tokenloom.tokenizer.spec.byte_level import ALPHABET, BYTE_TOKENS, TEXT_BYTES
from tokenloom.tokenizer.spec.merges import product_ids
from tokenloom.tokenizer.spec.models import PieceKind
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.vocabulary import (
    SPACE_MARKER,
    Vocabulary,
    byte_fallback_ids,
    ids_around_text,
)

Values = dict[str, Any]
Written = tuple[Values, list[Departure]]

_BY_CASE = Departure(
    "It tells capitals from small letters only in ASCII, so it cuts words such as примерСлова "
    "differently. Older builds, such as b9222, also cut at combining marks, as in Hindi and Thai.",
    r"(?s)\A(?=.*[^\x00-\x7f]).*[\p{L}\p{M}][\p{Lu}\p{Lt}]|\p{M}",
)
_BY_PATTERN = {
    published.O200K: _BY_CASE,
    published.TEKKEN: _BY_CASE,
    published.KIMI: Departure(
        "It cuts no word at a capital, as in camelCase, cuts at combining marks, as in Hindi and "
        "Thai, and takes a few characters, such as 々, for no ideographs.",
        r"\p{L}[\p{Lu}\p{Lt}]|\p{M}|(?![\u3400-\u4dbf\u4e00-\u9fff])\p{Han}",
    ),
    published.DEEPSEEK[-1]: Departure("Older builds, such as b9222, take ~ for no symbol.", "~"),
    # No text is excused by this one.
    published.SUPERBPE: Departure(
        "Older builds, such as b9222, do not know this split's name, zonos3, and refuse the file.",
        "(?!)",
    ),
    published.CL100K: Departure(
        "It cuts the white space that ends a text after its last line break.", r"[\r\n][^\S\r\n]"
    ),
}
_UNCOMPOSED = Departure(
    "It does not apply NFC, so decomposed text gets other ids.",
    r"\p{M}|\p{NFC_QC=No}|\p{NFC_QC=Maybe}",
)
_BY_LONGEST_MATCH = Departure(
    "It applies the character map as sentencepiece does, which changes the ids of combining marks "
    "and of rare white space.",
    r"[\p{M}\p{GCB=Extend}\p{GCB=V}\p{GCB=T}\u3131-\u318e\uffa0-\uffdc\u200d\x85▁]",
)
_WIDER_SUMS = Departure(
    "It adds up scores in wider floats, so two cuts of equal score, as in a run of one character, "
    "may swap.",
    r"(.)\1\1|(..)\2",
)
_OWN_BERT = Departure(
    "It has its own rules for accents, which lose most of each Korean syllable and change Indic "
    "vowels, and it cuts up words of any length.",
    r"\S{100}|[\p{M}\p{Hangul}\v\f\x85▁]",
)
_CASED_BERT = Departure(
    "Older builds, such as b9222, lowercase all text and strip its accents.", r"[A-Z\P{ASCII}]"
)
_NO_BYTES = "llama.cpp has byte fallback in BPE, where it needs all 256 bytes, and never in Unigram"


def metadata_of(spec: Spec, size: int = 0) -> Written:
    """`size` is a model's number of rows, which unused tokens fill up."""
    spec = _with_user_defined_pieces(spec)
    vocabulary = Vocabulary(spec)
    spelled = [*vocabulary.tokens, *[None] * (size - len(vocabulary.tokens))]
    tokens = [token or f"[PAD{i}]" for i, token in enumerate(spelled)]
    kinds = _kinds(spec, spelled)
    match model := spec.model:
        case models.BPE(continuing_prefix="", end_suffix="") if spec.is_byte_level:
            fields, departures = _byte_bpe(spec, model)
        case models.BPE(continuing_prefix="", end_suffix=""):
            fields, departures = _character_bpe(spec, model)
        case models.SentencePiece("bpe" | "unigram"):
            fields, departures = _sentencepiece(spec, model)
        case models.Unigram():
            fields, departures = _unigram(spec, model)
        case models.WordPiece():
            fields, departures = _wordpiece(spec, model, tokens, kinds)
        case _:
            raise _unsupported("llama.cpp has no model of whole words, characters or word endings")
    if scores := fields.get("scores"):
        scores += [-1e4] * (len(tokens) - len(scores))
    if isinstance(model, models.SentencePiece):
        # llama.cpp finds these pieces before it writes spaces as markers.
        own = (i for i, kind in enumerate(model.kinds) if kind is PieceKind.USER_DEFINED)
        for i in own:
            tokens[i] = tokens[i].replace(SPACE_MARKER, " ")
    if len(set(tokens)) < len(tokens):
        raise _unsupported("two tokens would have one spelling, which llama.cpp refuses")
    fields |= {"tokens": tokens, "token_type": list(map(int, kinds)), "clean_spaces": False}
    fields |= _special_ids(spec, vocabulary, kinds, str(fields["model"]))
    templates = spec.chat_templates.items()
    whole: Values = {f"{PREFIX}.{key}": value for key, value in fields.items()}
    whole |= {TEMPLATE if name == "default" else f"{TEMPLATE}.{name}": t for name, t in templates}
    if spec.named_templates:
        whole[f"{TEMPLATE}s"] = [name for name, _ in spec.named_templates]
    return whole, [*departures, *_added_token_departures(spec, tokens, kinds)]


def keeps_framing(spec: Spec) -> bool:
    """llama.cpp puts at most one token on either side of a text."""
    return all(len(ids) < 2 for ids in ids_around_text(spec))


def _with_user_defined_pieces(spec: Spec) -> Spec:
    """An edited .model has split patterns in their place, which llama.cpp cannot follow."""
    if translation.without_user_defined(spec)[0]:
        with suppress(UnsupportedError):
            own = as_sentencepiece(spec)
            return structs.replace(spec, model=own.model, normalizers=own.normalizers, splitters=())
    return spec


def _kinds(spec: Spec, tokens: list[str | None]) -> list[PieceKind]:
    kinds = [PieceKind.NORMAL if token else PieceKind.UNUSED for token in tokens]
    if isinstance(spec.model, models.SentencePiece):
        kinds[: len(spec.model.kinds)] = spec.model.kinds
    for token_id in byte_fallback_ids(spec.model):
        if token_id is not None:
            kinds[token_id] = PieceKind.BYTE
    for token in spec.added_tokens:
        kinds[token.id] = PieceKind.CONTROL if token.special else PieceKind.USER_DEFINED
    return kinds


def _special_ids(spec: Spec, vocabulary: Vocabulary, kinds: list[PieceKind], kind: str) -> Values:
    # Where a file names none, llama.cpp goes by fixed ids, and would stop at some other token.
    usual = {"bos": "<s>", "eos": "</s>", "pad": "<pad>"}
    controls = {
        vocabulary.tokens[i]: i for i, each in enumerate(kinds) if each is PieceKind.CONTROL
    }
    ids = {role: controls[token] for role, token in usual.items() if token in controls}
    if {"bos", "eos"} & vocabulary.role_ids.keys() or kind == "bert":
        ids.clear()
    ids |= vocabulary.role_ids
    if spec.model.unk_id is not None:
        ids["unk"] = spec.model.unk_id
    opening, closing = ids_around_text(spec) if keeps_framing(spec) else ([], [])
    ids |= zip(["bos"], opening, strict=False)
    ids |= zip(["sep" if kind == "bert" else "eos"], closing, strict=False)
    fields: Values = {key: ids[role] for role, key in ROLE_KEYS.items() if role in ids}
    for name, token in spec.named_tokens:
        if name in NAMED_TOKENS and token in vocabulary.ids:
            fields[f"{name}_id"] = vocabulary.ids[token]
    return fields | {"add_bos_token": bool(opening), "add_eos_token": bool(closing)}


def _byte_bpe(spec: Spec, model: models.BPE) -> Written:
    if spec.normalizers not in ((), (normalizers.UnicodeForm("NFC"),)):
        raise _unsupported("llama.cpp's BPE has no normalizers", "Train without normalization.")
    name, patterns = splitting.name_of(spec.splitters, model.ignore_merges)
    departures = [_BY_PATTERN[pattern] for pattern in patterns if pattern in _BY_PATTERN]
    departures += [_UNCOMPOSED] * len(spec.normalizers)
    known = set(model.tokens)
    if lacking := [byte for byte in TEXT_BYTES if ALPHABET[byte] not in known]:
        description = "It drops a byte that has no token after merging, and not before."
        # The bytes from 0xF1 start the characters of the fourth plane and beyond.
        characters = (
            rf"\x{b:02x}" if b < 0x80 else r"\U00040000-\U0010ffff" if b > 0xF0 else r"\P{ASCII}"
            for b in lacking
        )
        departures.append(Departure(description, f"[{''.join(characters)}]"))
    return {"model": "gpt2", "pre": name, "merges": _merges(model)}, departures


def _merges(model: models.BPE) -> list[str]:
    return [f"{model.tokens[left]} {model.tokens[right]}" for left, right in model.merges]


def _character_bpe(spec: Spec, model: models.BPE) -> Written:
    if SPACE_MARKER not in model.tokens or any(row.count(" ") > 1 for row in _merges(model)):
        raise _unsupported(
            "llama.cpp's BPE over characters needs U+2581 for spaces, and knows no split pattern",
            'Train with model="bpe" and pattern="qwen3.5".',
        )
    if not set(BYTE_TOKENS) <= set(model.tokens) or not model.byte_fallback:
        raise _unsupported(_NO_BYTES)
    schemes = [s.prepend_scheme for s in spec.splitters if isinstance(s, pre_tokenizers.Metaspace)]
    by_metaspace = schemes not in ([], ["never"])
    if not by_metaspace and normalizers.Prepend(SPACE_MARKER) not in spec.normalizers:
        # Under Gemma's name, llama.cpp adds BOS whatever the file says.
        kind, name = ("gemma4", "gemma4") if ids_around_text(spec)[0] else ("gpt2", "sarvam-moe")
        return {"model": kind, "pre": name, "merges": _merges(model)}, []
    # Only the kind that goes by scores puts a space before a text.
    scores = [0.0] * len(model.tokens)
    for rank, product in reversed(list(enumerate(product_ids(model), 1))):
        scores[product] = -float(rank)
    fields: Values = {"model": "llama", "pre": "default", "scores": scores}
    spaced = Departure(
        "It puts a space before the text after every added token, and before a text that starts "
        "with one already.",
        any_of([token.content for token in spec.added_tokens]) + rf"|\A[ {SPACE_MARKER}]",
    )
    return fields | {"add_space_prefix": True}, [spaced] * by_metaspace


def _sentencepiece(spec: Spec, model: models.SentencePiece) -> Written:
    (rules,) = spec.normalizers
    assert isinstance(rules, normalizers.SentencePiece)
    is_bpe = model.algorithm == "bpe"
    if rules.whitespace_as_suffix or not rules.escape_whitespaces:
        raise _unsupported("llama.cpp marks each space with a leading U+2581")
    if model.byte_fallback != is_bpe:
        raise _unsupported(_NO_BYTES)
    if is_bpe and (rules.charsmap or rules.remove_extra_whitespaces):
        raise _unsupported("llama.cpp's BPE has no character map, and keeps every space")
    fields: Values = {"model": "llama" if is_bpe else "t5", "scores": list(model.scores)}
    departures = [] if is_bpe else [_WIDER_SUMS]
    pieces = zip(model.tokens, model.kinds, strict=True)
    own = [piece.replace(SPACE_MARKER, " ") for piece, k in pieces if k is PieceKind.USER_DEFINED]
    if own and rules.add_dummy_prefix:
        description = f"It starts a new word after user-defined pieces such as {own[0]!r:.60}."
        departures.append(Departure(description, any_of(own)))
    if any(" " in piece for piece in own):
        description = "It takes no U+2581 in a text for a space of a user-defined piece."
        departures.append(Departure(description, SPACE_MARKER))
    return fields | _rule_fields(rules), departures


def _rule_fields(rules: normalizers.SentencePiece) -> Values:
    return {
        "pre": "default",
        "add_space_prefix": rules.add_dummy_prefix,
        "remove_extra_whitespaces": rules.remove_extra_whitespaces,
        **({"precompiled_charsmap": rules.charsmap} if rules.charsmap else {}),
    }


def _unigram(spec: Spec, model: models.Unigram) -> Written:
    if model.byte_fallback or model.unk_id is None or SPACE_MARKER not in model.tokens:
        raise _unsupported(
            "llama.cpp's Unigram needs U+2581 for spaces and an unknown token, and has no bytes",
            'Train with model="bpe" and pattern="qwen3.5".',
        )
    fields: Values = {"model": "t5", "scores": list(model.scores)}
    charsmap, prefix, squeezes = b"", False, False
    for step in (*spec.normalizers, *spec.splitters):
        match step:
            case normalizers.SentencePiece():
                return fields | _rule_fields(step), []
            case normalizers.UnicodeForm("NFC"):
                fields["normalizer.nfc"] = True
            case normalizers.Precompiled():
                charsmap = step.charsmap
            case pre_tokenizers.Metaspace():
                prefix = step.prepend_scheme != "never"
            case pre_tokenizers.WhitespaceSplit() | normalizers.Replace(Pattern(" {2,}")):
                squeezes = True
    rules = normalizers.SentencePiece(charsmap, prefix, squeezes, True, False)
    departures = [_BY_LONGEST_MATCH] * bool(charsmap)
    if pre_tokenizers.WhitespaceSplit() not in spec.splitters:
        outer = "It follows sentencepiece on white space at either end of a text."
        ends = any_of([token.content for token in spec.added_tokens]) + r"|\A[\s\p{C}]|[\s\p{C}]\Z"
        departures.append(Departure(outer, ends))
    return fields | _rule_fields(rules), departures


def _wordpiece(
    spec: Spec, model: models.WordPiece, tokens: list[str], kinds: list[PieceKind]
) -> Written:
    """Respells `tokens`, since the file marks the starts of words."""
    match spec:
        case Spec(
            normalizers=(normalizers.Bert(True, True, strip_accents, lowercase),),
            splitters=(pre_tokenizers.Bert(),),
        ) if model.continuing_prefix and all(ids_around_text(spec)):
            pass
        case _:
            raise _unsupported(
                "llama.cpp's WordPiece always normalizes, splits and frames text as BERT does",
                'Train with normalization="bert-uncased", no pattern, and CLS and SEP.',
            )
    for i, (token, kind) in enumerate(zip(tokens, kinds, strict=True)):
        if kind is PieceKind.NORMAL:
            rest = token.removeprefix(model.continuing_prefix)
            tokens[i] = rest if rest and rest != token else SPACE_MARKER + token
            if rest != token and rest.startswith(SPACE_MARKER):
                # It would pass for the start of a word.
                tokens[i], kinds[i] = f"[PAD{i}]", PieceKind.UNUSED
    fields: Values = {"model": "bert", "pre": "default", "token_type_count": 2}
    fields |= {"normalizer.lowercase": lowercase, "normalizer.strip_accents": strip_accents}
    return fields, [_OWN_BERT, *([] if lowercase and strip_accents else [_CASED_BERT])]


def _added_token_departures(
    spec: Spec, tokens: list[str], kinds: list[PieceKind]
) -> Iterator[Departure]:
    flagged = [t.content for t in spec.added_tokens if t.lstrip or t.rstrip or t.single_word]
    if flagged:
        description = f"It ignores what is around added tokens such as {flagged[0]!r:.60}."
        yield Departure(description, any_of(flagged))
    if spec.normalizers and (normalized := [t.content for t in spec.added_tokens if t.normalized]):
        description = f"It finds added tokens such as {normalized[0]!r:.60} before normalizing."
        yield Departure(description, f"(?i){any_of(normalized)}")
    own = (t for t, kind in zip(tokens, kinds, strict=True) if kind is PieceKind.USER_DEFINED)
    if control := list(filter(CONTROL_SPELLINGS.fullmatch, own)):
        description = f"It takes tokens such as {control[0]!r:.60} for control tokens."
        yield Departure(description, any_of(control))


def _unsupported(reason: str, remedy: str = "Keep it in its own format.") -> UnsupportedError:
    return UnsupportedError(f"GGUF cannot express this tokenizer: {reason}. {remedy}")
