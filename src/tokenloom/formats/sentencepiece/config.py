"""What a tokenizer_config.json adds to a .model file: roles, framing and further tokens."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from msgspec import structs

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.formats import configuring
from tokenloom.formats.settings import UNNUMBERED, Settings
from tokenloom.spec import AddedToken, Framing, Spec
from tokenloom.spec.models import PieceKind, SentencePiece

# The framings that a config can ask for, by their names in transformers.
_FRAMINGS: dict[str, Callable[[Spec], Framing]] = {
    "none": partial(configuring.bos_eos_framing, bos=False, eos=False),
    "bos": partial(configuring.bos_eos_framing, bos=True, eos=False),
    "eos": partial(configuring.bos_eos_framing, bos=False, eos=True),
    "bos_eos": partial(configuring.bos_eos_framing, bos=True, eos=True),
    "cls_sep": configuring.bert_framing,
}
# The classes that keep sentencepiece's ids, with their framing. Others, such as XLM-R's, renumber.
_CLASSES = {
    **dict.fromkeys(("LlamaTokenizer", "CodeLlamaTokenizer", "GemmaTokenizer"), "bos"),
    **dict.fromkeys(("T5Tokenizer", "MT5Tokenizer"), "eos"),
    **dict.fromkeys(("DebertaV2Tokenizer", "BigBirdTokenizer"), "cls_sep"),
}
# T5 has 100. Each becomes a token, so one number could ask for any amount of work.
_MOST_SENTINELS = 10_000


def apply(spec: Spec, settings: Settings) -> Spec:
    if settings.path is None:
        return spec
    configuring.require_class(settings, _CLASSES)
    if settings.option("do_lower_case", bool, False):
        raise UnsupportedError(
            f"do_lower_case in {settings.path}: sentencepiece has no such step. "
            "Save the tokenizer with transformers to get a tokenizer.json."
        )
    roles = settings.roles_among(set(spec.model.tokens))
    numbered = [token for token in settings.tokens if token.id != UNNUMBERED]
    sentinels = _t5_sentinels(settings) if "T5" in (settings.class_name or "") else []
    listed = [*numbered, *sentinels, *settings.tokens, *configuring.role_tokens(roles)]
    spec = configuring.with_tokens(structs.replace(spec, roles=roles), listed)
    further = tuple(token for token in spec.added_tokens if not _is_implied(token, spec))
    return structs.replace(spec, added_tokens=further, framing=_framing(spec, settings))


def write(spec: Spec) -> dict[str, Any]:
    """The keys from which `apply` restores the Spec's framing."""
    name = _framing_name(spec)
    return {
        # The one class that runs sentencepiece itself. The others convert, and change some ids.
        "tokenizer_class": "SentencePieceBackend",
        "special_tokens_pattern": name,
        "add_bos_token": "bos" in name,
        "add_eos_token": "eos" in name,
    }


def _framing(spec: Spec, settings: Settings) -> Framing:
    usual = _CLASSES.get(settings.class_name or "", "none")
    name = settings.option("special_tokens_pattern", Literal[tuple(_FRAMINGS)], usual)
    if name == "cls_sep":
        return configuring.bert_framing(spec)
    bos = settings.option("add_bos_token", bool, "bos" in name)
    eos = settings.option("add_eos_token", bool, "eos" in name)
    return configuring.bos_eos_framing(spec, bos=bos, eos=eos)


def _framing_name(spec: Spec) -> str:
    for name, frame in _FRAMINGS.items():
        with suppress(InputError):  # The Spec lacks a role that this framing needs.
            if frame(spec) == spec.framing:
                return name
    raise UnsupportedError(
        "Beside a .model file, a config can frame text only with BOS and EOS, or with CLS and SEP. "
        "Use one of those framings."
    )


def _t5_sentinels(settings: Settings) -> list[AddedToken]:
    if (count := settings.option("extra_ids", int, 100)) > _MOST_SENTINELS:
        raise UnsupportedError(
            f"extra_ids in {settings.path}: {count!r:.40} is over {_MOST_SENTINELS:,}. Lower it, "
            "or save the tokenizer with transformers to get a tokenizer.json."
        )
    return [AddedToken(UNNUMBERED, f"<extra_id_{n}>", special=True) for n in range(count)][::-1]


def _is_implied(token: AddedToken, spec: Spec) -> bool:
    """Whether the model's own piece already behaves as this token."""
    model = spec.model
    if not isinstance(model, SentencePiece) or model.tokens[token.id : token.id + 1] != (
        token.content,
    ):
        return False
    kind = model.kinds[token.id]
    if kind is PieceKind.USER_DEFINED:
        return not token.special
    return kind in (PieceKind.CONTROL, PieceKind.UNKNOWN)
