"""What the configs add to a .model file: roles, a post-processor, tokens and the prefix space."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from msgspec import structs

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats import classes, configuring
from tokenloom.tokenizer.formats.locating import Sources
from tokenloom.tokenizer.formats.sentencepiece import model_file, numbering
from tokenloom.tokenizer.formats.sentencepiece.translation import as_plain_bpe
from tokenloom.tokenizer.formats.settings import UNNUMBERED, Settings
from tokenloom.tokenizer.spec import AddedToken, PostProcessor, Spec, normalizers, pre_tokenizers
from tokenloom.tokenizer.spec.models import Marian, PieceKind, SentencePiece
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER, ids_around_text

# The post-processors that a config can ask for, by their names in transformers.
_POST_PROCESSORS: dict[str, Callable[[Spec], PostProcessor]] = {
    "none": partial(configuring.bos_eos_post_processor, bos=False, eos=False),
    "bos": partial(configuring.bos_eos_post_processor, bos=True, eos=False),
    "eos": partial(configuring.bos_eos_post_processor, bos=False, eos=True),
    "bos_eos": partial(configuring.bos_eos_post_processor, bos=True, eos=True),
    "cls_sep": configuring.bert_post_processor,
    "cls_double_sep": configuring.roberta_post_processor,
}
# The classes that are followed, each with its post-processor.
_CLASSES = {
    **dict.fromkeys(("LlamaTokenizer", "CodeLlamaTokenizer", "GemmaTokenizer"), "bos"),
    **dict.fromkeys(("T5Tokenizer", "MT5Tokenizer"), "eos"),
    **dict.fromkeys(("DebertaV2Tokenizer", "BigBirdTokenizer"), "cls_sep"),
    **dict.fromkeys(("XLMRobertaTokenizer", "CamembertTokenizer"), "cls_double_sep"),
    **dict.fromkeys(("MBartTokenizer", "MBart50Tokenizer", "NllbTokenizer"), "language"),
    "MarianTokenizer": "eos",
}
_RENUMBERING = (*numbering.FAIRSEQ, "MarianTokenizer")
# Those that obey add_prefix_space, and those that put the space in whatever `legacy` says.
_WITH_OPTIONAL_PREFIX = ("LlamaTokenizer", "CodeLlamaTokenizer", "BigBirdTokenizer")
_WITHOUT_LEGACY = [name for name, usual in _CLASSES.items() if usual != "bos"]
_OPTIONS = ("enable_sampling", "add_bos", "add_eos", "reverse")
# T5 has 100. Each becomes a token, so one number could ask for any amount of work.
_MOST_SENTINELS = 10_000


def apply(spec: Spec, settings: Settings, sources: Sources) -> Spec:
    # Only Marian's .spm files have this among their sources.
    if sources.find("vocab.json") and settings.class_name is None:
        settings = settings._replace(class_name="MarianTokenizer", configured=True)
    if not settings.configured:
        return spec
    if settings.class_name is None:
        settings = settings._replace(class_name=classes.MADE_FOR.get(settings.model_type))
    configuring.require_class(settings, _CLASSES)
    for key in ("do_lower_case", "split_by_punct"):
        if settings.option(key, bool, False):
            raise configuring.not_stated(f"{key} in {settings.path} asks for a further step")
    if any(settings.option("sp_model_kwargs", dict[str, Any], {}).get(key) for key in _OPTIONS):
        raise configuring.not_stated(f"sp_model_kwargs in {settings.path} changes the ids")
    spec, own_tokens = _renumbered(spec, settings, sources)
    roles = settings.roles_of_bare(set(spec.model.tokens))
    numbered = [token for token in settings.tokens if token.id != UNNUMBERED]
    listed = [*numbered, *own_tokens, *configuring.listed_tokens(settings, roles)]
    spec = configuring.with_tokens(structs.replace(spec, roles=roles), listed)
    spec = _with_prefix_space(
        structs.replace(spec, framing=_post_processor(spec, settings)), settings
    )
    # Only transformers defines the renumbered ones, and it reads and writes <unk> and <s> as text.
    if settings.class_name in _RENUMBERING:
        return spec
    kept = {t.id for t in numbered} if settings.option("keeps_added_pieces", bool, False) else ()
    further = tuple(t for t in spec.added_tokens if t.id in kept or not _is_implied(t, spec))
    return structs.replace(spec, added_tokens=further)


def write(spec: Spec) -> tuple[dict[str, bytes], dict[str, Any]]:
    """The files of a saved folder, and the keys that its config needs."""
    if not isinstance(spec.model, Marian):
        return {"tokenizer.model": model_file.serialize(spec)}, _keys(spec)
    eos = configuring.marker(spec, "eos").ids
    if spec.framing != configuring.prefix_suffix_post_processor((), eos):
        raise UnsupportedError("Marian's class can only end a text with EOS. Use that framing.")
    return numbering.marian_files(spec, spec.model), {"tokenizer_class": "MarianTokenizer"}


def _require_special_roles(spec: Spec) -> None:
    added, pieces = {token.content for token in spec.added_tokens}, spec.model.tokens
    for text in structs.astuple(spec.roles):
        if text is None or text in added or text not in pieces:
            continue
        if not _is_implied(AddedToken(pieces.index(text), text, special=True), spec):
            raise UnsupportedError(
                f"{text!r:.80} has a role, such as BOS, but is an ordinary piece. A saved config "
                "would make it a special token, and change ids. Keep the file that you loaded."
            )


def _keys(spec: Spec) -> dict[str, Any]:
    """Those from which `apply` restores the Spec's post-processor and added tokens."""
    _require_special_roles(spec)
    framings = {}
    for name, make in _POST_PROCESSORS.items():
        with suppress(InputError):  # The Spec lacks a role that this one needs.
            framings[name] = make(spec)
    keys: dict[str, Any] = {}
    if not (names := [name for name in framings if framings[name] == spec.framing]):
        prefix, suffix = ids_around_text(spec)
        if configuring.prefix_suffix_post_processor(prefix, suffix) != spec.framing:
            raise UnsupportedError(
                "Beside a .model file, a config can frame text only with BOS and EOS, with CLS "
                "and SEP, or with a prefix and a suffix. Use one of those framings."
            )
        # transformers does not read these, so it gets a name that is right for a single text.
        keys = {"prefix_tokens": prefix, "suffix_tokens": suffix}
        names = [name for name in framings if framings[name].single == spec.framing.single]
    name = names[0] if names else "prefix_suffix"
    if any(_is_implied(token, spec) for token in spec.added_tokens):
        keys["keeps_added_pieces"] = True
    return keys | {
        # The one class that runs sentencepiece itself. The others convert, and change some ids.
        "tokenizer_class": "SentencePieceBackend",
        "special_tokens_pattern": name,
        "add_bos_token": "bos" in name,
        "add_eos_token": "eos" in name,
    }


def _renumbered(spec: Spec, settings: Settings, sources: Sources) -> tuple[Spec, list[AddedToken]]:
    """With the class's ids for the pieces. Also gives the tokens that the class adds unasked."""
    model, name = spec.model, settings.class_name or ""
    assert isinstance(model, SentencePiece)
    if name in numbering.FAIRSEQ:
        model, tokens = numbering.as_fairseq(model, settings)
    elif name == "MarianTokenizer":
        model, tokens = numbering.as_marian(model, settings, sources)
    else:
        tokens = _t5_sentinels(settings) if "T5" in name else []
    return structs.replace(spec, model=model), tokens


def _with_prefix_space(spec: Spec, settings: Settings) -> Spec:
    model, (rules,) = spec.model, spec.normalizers
    assert isinstance(model, SentencePiece) and isinstance(rules, normalizers.SentencePiece)
    prefix = settings.option("add_prefix_space", bool, rules.add_dummy_prefix)
    if prefix != rules.add_dummy_prefix:
        is_aside = classes.sets_class_aside(settings.model_type)
        if is_aside or settings.class_name not in _WITH_OPTIONAL_PREFIX:
            raise configuring.not_stated(
                f"add_prefix_space in {settings.path} contradicts the model. Only some classes "
                "obey it, by rules of their own"
            )
        spec = structs.replace(spec, normalizers=(structs.replace(rules, add_dummy_prefix=prefix),))
    is_legacy = settings.class_name in _WITHOUT_LEGACY or settings.option("legacy", bool, True)
    if is_legacy or not prefix:
        return spec
    # Only the start of the text gets a space, and not what follows a special token.
    unsupported = configuring.not_stated(
        f"legacy in {settings.path} is false, and moves the spaces"
    )
    if settings.class_name == "SentencePieceBackend":
        raise unsupported
    try:
        plain = as_plain_bpe(spec, model)
    except UnsupportedError:
        raise unsupported from None
    return structs.replace(
        plain,
        normalizers=tuple(s for s in plain.normalizers if not isinstance(s, normalizers.Prepend)),
        splitters=(pre_tokenizers.Metaspace(SPACE_MARKER, "first", split=False), *plain.splitters),
    )


def _post_processor(spec: Spec, settings: Settings) -> PostProcessor:
    usual = _CLASSES.get(settings.class_name or "", "none")
    if usual == "language" or settings.class_name == "MarianTokenizer":
        return configuring.prefix_suffix_post_processor(*_ends_for_translation(spec, settings))
    if settings.class_name == "SentencePieceBackend" and settings.config.has("suffix_tokens"):
        ends = (settings.option(f"{end}_tokens", list[int], []) for end in ("prefix", "suffix"))
        return configuring.prefix_suffix_post_processor(*ends)
    name = settings.option("special_tokens_pattern", Literal[tuple(_POST_PROCESSORS)], usual)
    if name.startswith("cls"):
        return _POST_PROCESSORS[name](spec)
    is_stated = settings.config.has("tokenizer_class") or settings.config.has("add_bos_token")
    if usual == "bos" and not is_stated:
        raise InputError(
            f"{settings.class_name} starts a text with BOS in transformers 4, and not in 5. "
            "Set add_bos_token in a tokenizer_config.json beside this file."
        )
    bos = settings.option("add_bos_token", bool, "bos" in name)
    eos = settings.option("add_eos_token", bool, "eos" in name)
    return configuring.bos_eos_post_processor(spec, bos=bos, eos=eos)


def _ends_for_translation(spec: Spec, settings: Settings) -> tuple[list[int], list[int]]:
    """The ids before a text in the source language, and those after it."""
    eos, name = list(configuring.marker(spec, "eos").ids), settings.class_name
    if name == "MarianTokenizer":
        return [], eos
    code = settings.option("src_lang", str, "eng_Latn" if name == "NllbTokenizer" else "en_XX")
    language = [token.id for token in spec.added_tokens if token.content == code]
    if not language:
        raise InputError(
            f"the source language {code!r:.40} has no token. Set src_lang in tokenizer_config.json "
            "to one of the model's codes, which NLLB lists in special_tokens_map.json."
        )
    is_last = name == "NllbTokenizer" and settings.option("legacy_behaviour", bool, False)
    return ([], eos + language) if is_last or name == "MBartTokenizer" else (language, eos)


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
