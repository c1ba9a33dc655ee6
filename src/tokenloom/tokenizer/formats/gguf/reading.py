"""From a GGUF file's metadata to the Spec that gives llama.cpp's ids."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats import configuring
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.gguf import splitting
from tokenloom.tokenizer.formats.gguf.container import Metadata
from tokenloom.tokenizer.formats.token_table import merge_table
from tokenloom.tokenizer.spec import (
    AddedToken,
    Roles,
    Spec,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
)
from tokenloom.tokenizer.spec.byte_level import BYTE_TOKENS
from tokenloom.tokenizer.spec.models import PieceKind
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.validation import check_id, invalid, validate
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER

PREFIX = "tokenizer.ggml"
TEMPLATE = "tokenizer.chat_template"
ROLE_KEYS = {
    "bos": "bos_token_id",
    "eos": "eos_token_id",
    "unk": "unknown_token_id",
    "pad": "padding_token_id",
    "sep": "seperator_token_id",
    "mask": "mask_token_id",
}
NAMED_TOKENS = ("eot_token", "eom_token")
# The kinds of vocabulary, each with the ids that llama.cpp assumes where the file states none.
_USUAL_IDS: dict[str, dict[str, int]] = {
    "gpt2": {},
    "gemma4": {},
    "llama": {"unk": 0, "bos": 1, "eos": 2},
    "t5": {"pad": 0, "eos": 1, "unk": 2},
    "bert": {"pad": 0, "unk": 100, "bos": 101, "sep": 102, "mask": 103},
}
# llama.cpp takes an added token of these spellings for a control token, whatever its type.
CONTROL_SPELLINGS = re.compile(
    r"<\|(eot(_id)?|eom_id|im_end|end|endoftext|end_of_text|return|calls?|flush|file_sep|repo_name"
    r"|(fim_|code_)?(prefix|suffix|middle)|fim_(pad|repo))\|>|<fim[-_](prefix|suffix|middle|pad)>"
    r"|<(/s|eos|end_of_turn|end_of_utterance|turn\||\|tool_response|EOT|PRE|SUF|MID|PAD|reponame)>"
    r"|\[(EOT|EOS|PAD)\]|<｜(end▁of▁sentence|fim▁(begin|hole|end))｜>"
)
_WITH_SWALLOWING_MASK = {
    "jina-v2-de",
    "jina-v2-es",
    "jina-v2-code",
    "jina-bert-v3",
    "nomic-bert-moe",
}
_SPACE = Pattern(" ", literal=True)
_KINDS = {kind.value: kind for kind in PieceKind}
_ADDED_KINDS = (PieceKind.UNKNOWN, PieceKind.CONTROL, PieceKind.USER_DEFINED)


def parse(metadata: Metadata) -> Spec:
    whole = Fields(metadata.values(("general.architecture", "general.name", TEMPLATE)))
    stated = metadata.values((f"{PREFIX}.",))
    file = Fields({key.removeprefix(f"{PREFIX}."): value for key, value in stated.items()}, PREFIX)
    if not file.has("tokens"):
        raise InputError(
            "this GGUF file has no vocabulary, as with an adapter, a vision projector or a later "
            "part of a split model. Give the model's own file, or its first part."
        )
    if (kind := file.get("model", str)) not in _USUAL_IDS:
        raise UnsupportedError(
            f"{file.name('model')}: {kind!r:.80} is none of the kinds that tokenloom reads "
            f"({', '.join(_USUAL_IDS)}). Load the model's tokenizer.json instead."
        )
    tokens = [text or f"[EMPTY_{i}]" for i, text in enumerate(file.get("tokens", list[str]))]
    check_id(len(tokens) - 1, file.name("tokens"))
    if len(set(tokens)) < len(tokens):
        raise invalid(file.name("tokens"), "a token is listed twice, which llama.cpp refuses too")
    types = _column(file, "token_type", list[int], PieceKind.NORMAL, tokens)
    kinds = [_KINDS.get(number, PieceKind.UNUSED) for number in types]
    name = "gemma4" if kind == "gemma4" else file.get("pre", str, "") or "default"
    ids = _role_ids(file, kind, len(tokens))
    added = _added_tokens(whole, name, tokens, kinds)
    if kind == "llama":
        spec = _sentencepiece_bpe(file, tokens, kinds, added)
    elif kind == "t5":
        spec = _unigram(file, tokens, kinds, added, ids.get("unk"))
    elif kind == "bert":
        spec = _wordpiece(file, tokens, added, ids.get("unk"))
    else:
        spec = _bpe(file, name, tokens, added)
    spec = _with_framing(spec, file, kind, name, {r: spec.model.tokens[i] for r, i in ids.items()})
    context = f"{whole.get('general.architecture', str, '')}.context_length"
    templates = {
        key[len(TEMPLATE) + 1 :] or "default": whole.get(key, str)
        for key in whole.values
        if key == TEMPLATE or key.startswith(f"{TEMPLATE}.")
    }
    named = {key: file.get(f"{key}_id", int, -1) for key in sorted(NAMED_TOKENS)}
    spec = structs.replace(
        configuring.with_templates(spec, templates),
        context_length=Fields(metadata.values((context,))).get(context, int, 0) or None,
        named_tokens=tuple((key, tokens[i]) for key, i in named.items() if 0 <= i < len(tokens)),
    )
    validate(spec)
    return spec


def _column(file: Fields, key: str, kind: Any, usual: float, tokens: Sequence[str]) -> list[Any]:
    values = file.get(key, kind, [usual] * len(tokens))
    if len(values) < len(tokens):
        raise invalid(file.name(key), f"there are {len(values)} for {len(tokens)} tokens")
    return list(values[: len(tokens)])


def _role_ids(file: Fields, kind: str, size: int) -> dict[str, int]:
    stated = {role: file.get(key, int, -1) for role, key in ROLE_KEYS.items()}
    both = (*_USUAL_IDS[kind].items(), *stated.items())
    return {role: token_id for role, token_id in both if 0 <= token_id < size}


def _added_tokens(
    whole: Fields, name: str, tokens: Sequence[str], kinds: Sequence[PieceKind]
) -> tuple[AddedToken, ...]:
    """The file cannot say which tokens swallow spaces, so llama.cpp goes by the model's names."""
    model = whole.get("general.name", str, "").lower()
    is_phi3 = "phi-3" in model or "phi3" in model
    swallowing = "[MASK]" if "modern-bert" in model else None
    if {name, whole.get("general.architecture", str, "")} & _WITH_SWALLOWING_MASK:
        swallowing = "<mask>"
    return tuple(
        AddedToken(
            i,
            text,
            special=kind is not PieceKind.USER_DEFINED or bool(CONTROL_SPELLINGS.fullmatch(text)),
            lstrip=text == swallowing,
            rstrip=is_phi3 and text not in ("<unk>", "<s>", "<|endoftext|>"),
        )
        for i, (text, kind) in enumerate(zip(tokens, kinds, strict=True))
        if kind in _ADDED_KINDS
    )


def _bpe(file: Fields, name: str, tokens: list[str], added: tuple[AddedToken, ...]) -> Spec:
    # Of a merge that is listed twice, llama.cpp keeps the first.
    rows = list(dict.fromkeys(file.get("merges", list[str])))
    merges = merge_table(rows, tokens, lambda index: f"{file.name('merges')}[{index}]")
    if (scheme := file.get("metaspace.prepend_scheme", str, "never")) != "never":
        raise UnsupportedError(
            f"{file.name('metaspace.prepend_scheme')}: tokenloom does not follow {scheme!r:.80}. "
            "Load the model's tokenizer.json instead."
        )
    if name not in splitting.OVER_CHARACTERS:
        steps, ignore_merges = splitting.steps_of(name)
        return Spec(
            models.BPE(tuple(tokens), merges, ignore_merges=ignore_merges),
            splitters=steps,
            added_tokens=added,
            decoders=(decoders.ByteLevel(),),
        )
    # llama.cpp cuts around line breaks, which matters only if a token could lie across.
    crosses = any("\n" in token and token.strip("\n") for token in tokens)
    return Spec(
        models.BPE(tuple(tokens), merges, byte_fallback=True),
        normalizers=(normalizers.Replace(_SPACE, SPACE_MARKER),),
        splitters=(pre_tokenizers.Split(Pattern(r"\n+")),) if crosses else (),
        added_tokens=added,
        decoders=(
            decoders.Replace(Pattern(SPACE_MARKER, literal=True), " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
        ),
    )


def _sentencepiece_bpe(
    file: Fields, tokens: list[str], kinds: list[PieceKind], added: tuple[AddedToken, ...]
) -> Spec:
    of_bytes = {token for token, kind in zip(tokens, kinds, strict=True) if kind is PieceKind.BYTE}
    if of_bytes != set(BYTE_TOKENS):
        raise invalid(file.name("token_type"), "there is not one byte token for each byte")
    unk_id = file.get(ROLE_KEYS["unk"], int, 0)
    if not any(token.id == unk_id and token.special for token in added):
        unk_id = None
    # A control piece is matched by itself. The others are matched ahead of the normalizer, so
    # that the text after each gets a space of its own.
    further = [t for t in added if t.id != unk_id and (t.rstrip or t.lstrip or not t.special)]
    for token in added:
        kinds[token.id] = PieceKind.UNKNOWN if token.id == unk_id else PieceKind.CONTROL
    for token in further:
        kinds[token.id] = PieceKind.NORMAL
    # Adding zero makes the two zeros one, as they are to llama.cpp.
    scores = tuple(score + 0.0 for score in _column(file, "scores", list[float], 0.0, tokens))
    prefix = file.get("add_space_prefix", bool, True)
    return Spec(
        models.SentencePiece("bpe", tuple(tokens), scores, tuple(kinds), unk_id, True),
        normalizers=(normalizers.SentencePiece(b"", prefix, False, True, False),),
        added_tokens=tuple(further),
        decoders=(decoders.SentencePiece(" \u2047 "),),
    )


def _unigram(
    file: Fields,
    tokens: list[str],
    kinds: list[PieceKind],
    added: tuple[AddedToken, ...],
    unk_id: int | None,
) -> Spec:
    """llama.cpp normalizes as sentencepiece does, but adds up scores as tokenizers does."""
    scores = _column(file, "scores", list[float], 0.0, tokens)
    is_normal = [kind is PieceKind.NORMAL for kind in kinds]
    # An unknown character costs a little more than the rarest normal token.
    lowest = min((s for s, normal in zip(scores, is_normal, strict=True) if normal), default=0.0)
    scores = [score if normal else lowest for score, normal in zip(scores, is_normal, strict=True)]
    squeezes = file.get("remove_extra_whitespaces", bool, False)
    prefix = squeezes or file.get("add_space_prefix", bool, False)
    charsmap = file.get("precompiled_charsmap", bytes, b"")
    composing = (normalizers.UnicodeForm("NFC"),) * file.get("normalizer.nfc", bool, False)
    in_words = SPACE_MARKER in tokens and not any(SPACE_MARKER in token[1:] for token in tokens)
    return Spec(
        models.Unigram(tuple(tokens), tuple(scores), unk_id),
        normalizers=(
            *composing,
            normalizers.SentencePiece(charsmap, prefix, squeezes, False, False),
        ),
        splitters=(pre_tokenizers.Metaspace(SPACE_MARKER, "never", split=in_words),),
        added_tokens=added,
        decoders=(decoders.Metaspace(SPACE_MARKER, "always" if prefix else "never"),),
    )


def _wordpiece(
    file: Fields, tokens: list[str], added: tuple[AddedToken, ...], unk_id: int | None
) -> Spec:
    """The file marks the starts of words, where BERT marks what continues one."""
    whole = {token.content for token in added} | {t for t in tokens if t[0] + t[-1] == "[]"}
    respelled = tuple(
        token if token in whole else token[1:] if token[0] == SPACE_MARKER else f"##{token}"
        for token in tokens
    )
    lowercase = file.get("normalizer.lowercase", bool, True)
    strips = file.get("normalizer.strip_accents", bool, lowercase)
    return Spec(
        models.WordPiece(respelled, unk_id, max_word_chars=2**31 - 1),
        normalizers=(normalizers.Bert(True, True, strips, lowercase),),
        splitters=(pre_tokenizers.Bert(),),
        added_tokens=added,
        decoders=(decoders.WordPiece("##", cleanup=True),),
    )


def _with_framing(
    spec: Spec, file: Fields, kind: str, name: str, roles: dict[str, str | None]
) -> Spec:
    if kind == "bert":
        roles["cls"] = roles.pop("bos", None)
        spec = structs.replace(spec, roles=Roles(**roles))
        return structs.replace(spec, framing=configuring.bert_post_processor(spec))
    spec = structs.replace(spec, roles=Roles(**roles))
    usual = kind == "llama" or (kind == "gpt2" and name in splitting.WITH_BOS and "bos" in roles)
    bos = file.get("add_bos_token", bool, usual) or name in splitting.OVER_CHARACTERS[:2]
    eos = file.get("add_eos_token", bool, kind == "t5")
    framing = configuring.bos_eos_post_processor(spec, bos=bos, eos=eos)
    return structs.replace(spec, framing=framing)
