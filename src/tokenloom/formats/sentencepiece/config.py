"""What a tokenizer_config.json adds to a .model file: roles, framing and further tokens."""

from typing import Any

from msgspec import structs

from tokenloom.errors import UnsupportedError
from tokenloom.formats import configuring
from tokenloom.formats.settings import UNNUMBERED, Settings
from tokenloom.spec import AddedToken, Slot, Spec
from tokenloom.spec.models import PieceKind, SentencePiece

# These give the ids that sentencepiece gives. Others, such as XLM-R's, renumber the pieces.
_BOS_CLASSES = ("LlamaTokenizer", "CodeLlamaTokenizer", "GemmaTokenizer")
_EOS_CLASSES = ("T5Tokenizer", "MT5Tokenizer")
_CLS_SEP_CLASSES = ("DebertaV2Tokenizer", "BigBirdTokenizer")


def apply(spec: Spec, settings: Settings) -> Spec:
    if settings.path is None:
        return spec
    name = settings.class_name
    configuring.require_class(settings, (*_BOS_CLASSES, *_EOS_CLASSES, *_CLS_SEP_CLASSES))
    if settings.option("do_lower_case", bool, False):
        raise UnsupportedError(
            f"do_lower_case in {settings.path}: sentencepiece has no such step. "
            "Save the tokenizer with transformers to get a tokenizer.json."
        )
    roles = settings.roles_among(set(spec.model.tokens))
    numbered = [token for token in settings.tokens if token.id != UNNUMBERED]
    sentinels = _t5_sentinels(settings) if name in _EOS_CLASSES else []
    listed = [*numbered, *sentinels, *settings.tokens, *configuring.role_tokens(roles)]
    spec = configuring.with_tokens(structs.replace(spec, roles=roles), listed)
    further = tuple(token for token in spec.added_tokens if not _is_implied(token, spec))
    if name in _CLS_SEP_CLASSES:
        framing = configuring.bert_framing(spec)
    else:
        bos = settings.option("add_bos_token", bool, name in _BOS_CLASSES)
        eos = settings.option("add_eos_token", bool, name in _EOS_CLASSES)
        framing = configuring.bos_eos_framing(spec, bos=bos, eos=eos)
    return structs.replace(spec, added_tokens=further, framing=framing)


def write(spec: Spec) -> dict[str, Any]:
    """The keys from which `apply` restores the Spec's framing and added tokens."""
    rows = {str(token.id): structs.asdict(token) for token in spec.added_tokens}
    for row in rows.values():
        del row["id"]
    single = spec.framing.single
    bos, eos = single[0] != Slot(0), single[-1] != Slot(0)
    if spec.roles.cls and spec.roles.sep and spec.framing == configuring.bert_framing(spec):
        return {"tokenizer_class": _CLS_SEP_CLASSES[0], "added_tokens_decoder": rows}
    has_roles = (spec.roles.bos or not bos) and (spec.roles.eos or not eos)
    if not has_roles or spec.framing != configuring.bos_eos_framing(spec, bos=bos, eos=eos):
        raise UnsupportedError(
            "Beside a .model file, a config can frame text only with BOS and EOS, or with CLS "
            "and SEP. Use one of those framings."
        )
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "added_tokens_decoder": rows,
        "add_bos_token": bos,
        "add_eos_token": eos,
    }


def _t5_sentinels(settings: Settings) -> list[AddedToken]:
    count = min(settings.option("extra_ids", int, 100), 2**16)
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
