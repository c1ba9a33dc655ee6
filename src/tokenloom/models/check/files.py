"""What a tokenizer's files say that tokenloom leaves out, and other loaders act on."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from tokenloom.audit.diff.describing import described
from tokenloom.models.check.results import Finding, Outcome, Unchecked, error, quoted, warning
from tokenloom.tokenizer import Tokenizer
from tokenloom.tokenizer.formats import settings
from tokenloom.tokenizer.formats.classes import CLASS_OF_TYPE, GENERIC_CLASSES, OVERRULING_TYPES
from tokenloom.tokenizer.formats.files import blaming, read_content, read_json_object
from tokenloom.tokenizer.formats.locating import MODEL_CONFIG, Sources
from tokenloom.tokenizer.formats.settings import Settings
from tokenloom.tokenizer.spec import Spec, normalizers, pre_tokenizers
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.vocabulary import SPACE_MARKER

_GENERIC = "TokenizersBackend"
_QWEN2_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_Steps = tuple[object, ...]


class Files(NamedTuple):
    settings: Settings
    # The config.json beside the vocabulary, if there is one.
    model_config: dict[str, Any] | None
    is_tokenizer_json: bool
    padding: Any
    truncation: Any


class _Top(msgspec.Struct):
    model: dict[str, msgspec.Raw]
    padding: Any = None
    truncation: Any = None


def read_files(sources: Sources) -> Files:
    config = None
    if path := next((p for p in sources.beside if os.path.basename(p) == MODEL_CONFIG), None):
        with blaming(path):
            config = read_json_object(path)
    try:
        top = msgspec.json.decode(read_content(sources.main), type=_Top)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # It loaded, so it is in some other format.
        return Files(settings.read(sources), config, False, None, None)
    return Files(settings.read(sources), config, True, top.padding, top.truncation)


def leftover_findings(files: Files) -> Iterator[Finding]:
    if isinstance(files.truncation, dict):
        length = files.truncation.get("max_length")
        yield _leftover("truncation", f"cuts every text to {length!r:.20} tokens")
    if isinstance(files.padding, dict):
        strategy = files.padding.get("strategy")
        fixed = strategy.get("Fixed") if isinstance(strategy, dict) else None
        effect = f"every text to {fixed!r:.20} tokens" if fixed else "every batch to its longest"
        yield _leftover("padding", f"pads {effect}")


def _leftover(key: str, effect: str) -> Finding:
    return warning(
        "padding_truncation",
        f"tokenizer.json has {key} switched on. tokenloom ignores it, but the tokenizers library "
        f"{effect}.",
        f'Set "{key}" to null in the file.',
    )


def absent_token_findings(tok: Tokenizer, files: Files) -> Iterator[Finding]:
    named = dict.fromkeys(token.content for token in files.settings.tokens)
    if absent := [token for token in named if token and tok.token_to_id(token) is None]:
        in_use = any(files.settings.roles.get(role) in absent for role in ("bos", "eos", "pad"))
        yield (error if in_use else warning)(
            "special_tokens",
            f"The tokenizer's config names {quoted(absent)}, which the vocabulary lacks. "
            "transformers appends such tokens, under ids that the model has not learned.",
            "Name tokens of the vocabulary in tokenizer_config.json, or remove the entries.",
        )


def rebuilding_findings(spec: Spec, files: Files, config: Mapping[str, Any]) -> Iterator[Outcome]:
    """`config` is the config.json that AutoTokenizer will find beside the files."""
    kind = str(config.get("model_type") or "")
    named = files.settings.class_name or str(config.get("tokenizer_class") or "")
    name = _chosen_class(named.removesuffix("Fast"), kind)
    if name in GENERIC_CLASSES:
        return
    own = (*spec.normalizers, *spec.splitters)
    if (rebuilt := _steps_of(name, spec, files.settings)) is None:
        subject = name or f"the model type {kind!r}"
        yield Unchecked("rebuild", f"What transformers builds for {subject:.80} is not known.")
    elif rebuilt != own:
        lost = [described(step) for step in own if step not in rebuilt]
        gained = [described(step) for step in rebuilt if step not in own]
        changes = [
            f"{verb} {', '.join(steps):.200}"
            for verb, steps in (("drops", lost), ("adds", gained))
            if steps
        ]
        remedy = 'Set "tokenizer_class" to "PreTrainedTokenizerFast" in tokenizer_config.json.'
        if kind in OVERRULING_TYPES:
            remedy = "Load it with PreTrainedTokenizerFast.from_pretrained, not AutoTokenizer."
        yield warning(
            "rebuild",
            f"transformers' AutoTokenizer rebuilds the pipeline as {name}, which "
            f"{' and '.join(changes) or 'reorders its steps'}. Some texts may get other ids.",
            remedy,
        )


def _chosen_class(named: str, kind: str) -> str | None:
    registered = CLASS_OF_TYPE.get(kind)
    if kind in OVERRULING_TYPES or registered == _GENERIC:
        return registered
    # The type "llama" has no class registered.
    return named or registered or (_GENERIC if kind in ("", "llama") else None)


def _steps_of(name: str | None, spec: Spec, settings: Settings) -> _Steps | None:
    """The normalizers and pre-tokenizers that the class builds."""
    nfc = normalizers.UnicodeForm("NFC")
    charsmaps = [step for step in spec.normalizers if isinstance(step, normalizers.Precompiled)]
    space_by_default = name in ("XLMRobertaTokenizer", "LlamaTokenizer")
    space = settings.option("add_prefix_space", bool, space_by_default)
    match name:
        case "GPT2Tokenizer" | "RobertaTokenizer" | "BartTokenizer" | "WhisperTokenizer":
            return (pre_tokenizers.ByteLevel(space, True),)
        case "GPTNeoXTokenizer":
            return nfc, pre_tokenizers.ByteLevel(space, True)
        case "Qwen2Tokenizer":
            return (
                nfc,
                pre_tokenizers.Split(Pattern(_QWEN2_PATTERN)),
                pre_tokenizers.ByteLevel(space, False),
            )
        case "BertTokenizer" | "DistilBertTokenizer" | "MPNetTokenizer":
            lower = settings.option("do_lower_case", bool, True)
            chinese = settings.option("tokenize_chinese_chars", bool, True)
            accents = settings.option("strip_accents", bool, lower)
            return normalizers.Bert(True, chinese, accents, lower), pre_tokenizers.Bert()
        case "T5Tokenizer" | "XLMRobertaTokenizer":
            always = space or name == "T5Tokenizer"
            marking = pre_tokenizers.Metaspace(SPACE_MARKER, "always" if always else "never", True)
            return *charsmaps[:1], pre_tokenizers.WhitespaceSplit(), marking
        case "LlamaTokenizer":
            # transformers sees that this class does not suit a byte-level file, and keeps the file.
            if any(isinstance(step, pre_tokenizers.ByteLevel) for step in spec.splitters):
                return *spec.normalizers, *spec.splitters
            legacy = settings.option("legacy", bool, False)
            scheme: pre_tokenizers.PrependScheme = "always" if legacy else "first"
            return (pre_tokenizers.Metaspace(SPACE_MARKER, scheme if space else "never", False),)
    return None
