"""Applying the settings beside a vocabulary to its Spec, and writing them back."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import structs

from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.formats import classes, notices
from tokenloom.tokenizer.formats.classes import GENERIC_CLASSES
from tokenloom.tokenizer.formats.fields import Fields
from tokenloom.tokenizer.formats.files import blaming
from tokenloom.tokenizer.formats.locating import CONFIG
from tokenloom.tokenizer.formats.settings import ROLE_KEYS, UNNUMBERED, Settings
from tokenloom.tokenizer.spec import (
    AddedToken,
    PostProcessor,
    Roles,
    Slot,
    Spec,
    models,
    normalizers,
)
from tokenloom.tokenizer.spec.models import PieceKind, SentencePiece
from tokenloom.tokenizer.spec.validation import check_depth, check_settings, invalid
from tokenloom.tokenizer.spec.vocabulary import gives_type_ids, tokens_by_id

_PLACEHOLDER_KINDS = (PieceKind.CONTROL, PieceKind.USER_DEFINED, PieceKind.UNUSED)

# These define the pipeline, which the saved vocabulary's file does alone.
_PIPELINE = (
    *("tokenizer_class", "slow_tokenizer_class", "auto_map", "backend", "init_inputs"),
    *("fast_tokenizer_files", "vocab", "merges", "vocab_size", "post_processor"),
)
# The class that a .model is saved for would act on these, and give other ids than sentencepiece.
_SENTENCEPIECE_PIPELINE = (
    *("legacy", "sp_model_kwargs", "special_tokens_pattern", "add_bos_token", "add_eos_token"),
    *("prefix_tokens", "suffix_tokens", "keeps_added_pieces"),
)


def with_roles(spec: Spec, settings: Settings) -> Spec:
    """For a file that defines its own pipeline: the settings name roles, and change no id."""
    if not settings.configured:
        return spec
    tokens = set(tokens_by_id(spec))
    if spec.roles == Roles():
        roles = settings.roles_among({token.content for token in spec.added_tokens})
    else:
        roles = structs.replace(spec.roles, **settings.roles)
    for difference in _differences(spec, settings, tokens):
        notices.warn(f"{settings.path} {difference}. tokenloom follows the vocabulary's file.")
    kept = {role: token for role, token in structs.asdict(roles).items() if token in tokens}
    return structs.replace(spec, roles=Roles(**kept))


def with_tokens(spec: Spec, listed: Iterable[AddedToken]) -> Spec:
    """For a bare vocabulary: add the listed tokens, numbering new ones as transformers does."""
    model = spec.model
    ids = {token: number for number, token in enumerate(model.tokens)}
    next_id = len(model.tokens)
    added: dict[str, AddedToken] = {}
    owners: dict[int, str] = {}
    for token in listed:
        if not token.content or token.content in added:
            continue
        number = ids.get(token.content, next_id if token.id == UNNUMBERED else token.id)
        place = f"the added token {token.content!r:.80}"
        if token.id not in (UNNUMBERED, number):
            raise invalid(place, f"its id is {token.id}, but the vocabulary gives it {number}")
        if token.content not in ids and number < len(model.tokens):
            renames = isinstance(model, SentencePiece) and model.kinds[number] in _PLACEHOLDER_KINDS
            if model.tokens[number] is not None and not renames:
                raise invalid(place, f"its id {number} belongs to {model.tokens[number]!r:.80}")
        if (owner := owners.setdefault(number, token.content)) != token.content:
            raise invalid(place, f"its id {number} belongs to the added token {owner!r:.80}")
        added[token.content] = structs.replace(token, id=number)
        next_id = max(next_id, number + 1)
    return structs.replace(spec, added_tokens=tuple(sorted(added.values(), key=lambda t: t.id)))


def listed_tokens(settings: Settings, roles: Roles) -> list[AddedToken]:
    """All that a bare vocabulary gets, in the order in which transformers numbers them."""
    numbered = [token for token in settings.tokens if token.id != UNNUMBERED]
    # A token that plays several parts has the flags of the last.
    stated = {token.content: token for token in settings.tokens}
    names = (getattr(roles, key.removesuffix("_token")) for key in ROLE_KEYS)
    of_roles = [stated.get(n, AddedToken(UNNUMBERED, n, special=True)) for n in names if n]
    return [*numbered, *of_roles, *settings.tokens]


def marker(spec: Spec, role: str, type_id: int = 0) -> Slot:
    """The slot that holds the token of this role."""
    if (token := getattr(spec.roles, role)) is None:
        raise invalid(f"{role}_token", "the post-processor needs this token, but none is named")
    if token not in (tokens := tokens_by_id(spec)):
        raise invalid(f"{role}_token", f"{token!r:.80} is not in the vocabulary")
    return Slot(ids=(tokens.index(token),), type_id=type_id)


def bos_eos_post_processor(spec: Spec, *, bos: bool, eos: bool) -> PostProcessor:
    def slots(text: int) -> tuple[Slot, ...]:
        before = [marker(spec, "bos", text)] if bos else []
        after = [marker(spec, "eos", text)] if eos else []
        return (*before, Slot(text, type_id=text), *after)

    return PostProcessor(slots(0), slots(0) + slots(1))


def bert_post_processor(spec: Spec) -> PostProcessor:
    single = (marker(spec, "cls"), Slot(0), marker(spec, "sep"))
    return PostProcessor(single, (*single, Slot(1, type_id=1), marker(spec, "sep", type_id=1)))


def roberta_post_processor(spec: Spec) -> PostProcessor:
    sep = marker(spec, "sep")
    single = (marker(spec, "cls"), Slot(0), sep)
    return PostProcessor(single, (*single, sep, Slot(1), sep))


def prefix_suffix_post_processor(prefix: Iterable[int], suffix: Iterable[int]) -> PostProcessor:
    """As translation models have it: nothing parts the texts of a pair."""
    before, after = ([Slot(ids=(number,)) for number in ids] for ids in (prefix, suffix))
    return PostProcessor((*before, Slot(0), *after), (*before, Slot(0), Slot(1), *after))


def require_class(settings: Settings, known: Iterable[str]) -> None:
    """A bare vocabulary's pipeline lives in its class's code, so the class must be a known one."""
    if settings.class_name not in (None, *GENERIC_CLASSES, *known):
        raise not_stated(f"the tokenizer's class {settings.class_name:.80} has rules of its own")
    if settings.class_name is None and settings.config.has("auto_map"):
        raise not_stated(f"auto_map in {settings.path} names code with rules of its own")


def not_stated(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"{reason}, which tokenloom cannot follow from these files. Load the tokenizer.json "
        "that is published with them, or save the tokenizer with transformers to get one."
    )


def _differences(spec: Spec, settings: Settings, tokens: set[str | None]) -> Iterator[str]:
    if absent := list(dict.fromkeys(t.content for t in settings.tokens if t.content not in tokens)):
        more = f" and {len(absent) - 1} more" if absent[1:] else ""
        yield f"names {absent[0]!r:.80}{more}, which the vocabulary lacks"
    for step in spec.normalizers:
        if isinstance(step, normalizers.Bert) and step.lowercase != settings.option(
            "do_lower_case", bool, step.lowercase
        ):
            yield "sets do_lower_case against the normalizer"


def with_settings(spec: Spec, settings: Settings) -> Spec:
    extras = settings.extra_special_tokens or _sentinels(spec, settings)
    tokens = set(tokens_by_id(spec)) if settings.tokens or extras else set()
    # transformers would append a token that the vocabulary lacks, and not under its listed id.
    misplaced = {token.content for token in settings.tokens if token.id != UNNUMBERED} - tokens
    named = {name: t for name, t in settings.named_tokens.items() if t not in misplaced}
    spec = structs.replace(
        with_templates(spec, settings.chat_templates),
        context_length=settings.context_length,
        named_tokens=tuple(sorted(named.items())),
        extra_special_tokens=tuple(t for t in extras if t in tokens),
    )
    # transformers sees that Llama's class does not suit a byte-level file, and sets it aside.
    is_aside = spec.is_byte_level and settings.class_name == "LlamaTokenizer"
    with blaming(settings.path or CONFIG):
        check_depth(settings.others, "a setting")
        implied = {} if is_aside else classes.defaults(settings.class_name, settings.model_type)
        if settings.class_name and "model_input_names" in _written_anyway(spec):
            implied.setdefault("model_input_names", ["input_ids", "attention_mask"])
        for key, side in spec.settings.items():
            if side == "left" or key in implied:
                implied[key] = side
        spec = with_others(spec, implied | settings.others)
        check_settings(spec)
    return spec


def with_saved_calls(spec: Spec, file: Fields, settings: Settings) -> Spec:
    """What transformers takes from tokenizer.json's padding and truncation, if no config says."""
    saved = {name: file.get(name, dict[str, Any], {}) for name in ("padding", "truncation")}
    sides = {
        f"{name}_side": "left" if call.get("direction") == "Left" else "right"
        for name, call in saved.items()
        if call
    }
    pad = saved["padding"].get("pad_token")
    if pad and settings.configured and "pad" not in settings.roles and pad in tokens_by_id(spec):
        spec = structs.replace(spec, roles=structs.replace(spec.roles, pad=spec.roles.pad or pad))
    return with_others(spec, sides)


def with_templates(spec: Spec, templates: Mapping[str, str]) -> Spec:
    named = dict(templates)
    default = named.pop("default", None)
    return structs.replace(
        spec, chat_template=default, named_templates=tuple(sorted(named.items()))
    )


def with_others(spec: Spec, others: Mapping[str, Any]) -> Spec:
    """What goes without saying is left out, so that saving and loading gives an equal Spec."""
    is_sentencepiece = isinstance(spec.model, models.SentencePiece)
    dropped = _PIPELINE + (_SENTENCEPIECE_PIPELINE if is_sentencepiece else ())
    unsaid = _written_anyway(spec)
    kept = {
        key: value
        for key, value in sorted(others.items())
        if key not in dropped and (key, value) not in unsaid.items()
    }
    return structs.replace(spec, settings_json=json.dumps(kept))


def config_of(spec: Spec) -> dict[str, Any]:
    """The keys of a tokenizer_config.json that every format shares."""
    config = _written_anyway(spec) | spec.settings
    config |= {f"{role}_token": token for role, token in structs.asdict(spec.roles).items()}
    # These spellings mean the same to transformers 4 and 5.
    config |= {name: token for name, token in spec.named_tokens if name.endswith("_token")}
    if spec.named_tokens:
        config["extra_special_tokens"] = dict(spec.named_tokens)
    if spec.extra_special_tokens:
        config["additional_special_tokens"] = spec.extra_special_tokens
    if spec.context_length is not None:
        config["model_max_length"] = spec.context_length
    rows = {str(token.id): structs.asdict(token) for token in spec.added_tokens}
    for row in rows.values():
        del row["id"]
    return config | {"added_tokens_decoder": rows}


def _sentinels(spec: Spec, settings: Settings) -> tuple[str, ...]:
    """T5's class counts these as extra special tokens without being told."""
    if settings.class_name != "T5Tokenizer":
        return ()
    added = {token.content for token in spec.added_tokens}
    return tuple(name for n in range(len(added)) if (name := f"<extra_id_{n}>") in added)


def _written_anyway(spec: Spec) -> dict[str, Any]:
    config: dict[str, Any] = {"clean_up_tokenization_spaces": False}
    if gives_type_ids(spec) and spec.roles.sep:
        config["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    return config
