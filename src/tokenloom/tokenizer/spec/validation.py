"""The checks that a Spec passes before the kernel sees it."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from tokenloom.errors import InputError
from tokenloom.tokenizer.spec import (
    PostProcessor,
    Spec,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
)
from tokenloom.tokenizer.spec.vocabulary import tokens_by_id

# Every id is below this, so that the kernel can pack three of them into 64 bits.
ID_LIMIT = 2**21 - 1
_COUNT_LIMIT = 2**31
# Copying a value takes two of Python's 1,000 frames for each level.
_DEEPEST = 256
SURROGATE = re.compile(r"[\ud800-\udfff]")


def invalid(field: str, problem: str) -> InputError:
    return InputError(f"{field}: {problem}. Correct this, or get a fresh copy of the file.")


def validate(spec: Spec) -> None:
    """Raise an InputError that names the first field that is out of range or inconsistent."""
    # First, since a rank file's special tokens are the model's too.
    for number, token in enumerate(spec.added_tokens):
        _check_text(token.content, f"added_tokens[{number}].content")
    _check_model(spec.model)
    _check_added_tokens(spec)
    tokens = tokens_by_id(spec)
    if all(token is None for token in tokens):
        raise invalid("model.tokens", "the vocabulary is empty")
    _check_post_processor(spec.framing, tokens)
    for stage in ("normalizers", "splitters", "decoders"):
        for number, step in enumerate(getattr(spec, stage) or ()):
            check_step(step, f"{stage}[{number}]")
    if spec.context_length is not None and spec.context_length < 1:
        raise invalid("context_length", f"{spec.context_length} is not a positive number")
    check_settings(spec)


def check_settings(spec: Spec) -> None:
    _check_text(spec.chat_template or "", "chat_template")
    for field in ("named_templates", "named_tokens"):
        _check_text("".join(chain.from_iterable(getattr(spec, field))), field)
    try:
        settings = spec.settings
    except (ValueError, TypeError, RecursionError):
        raise invalid("settings_json", "it does not hold a JSON object") from None
    for key, value in settings.items():
        check_depth([value], f"{key:.80}")
    _check_text(json.dumps(settings, ensure_ascii=False), "settings_json")


def check_depth(value: dict[str, Any] | list[Any], field: str) -> None:
    level: list[Any] = [value]
    for _ in range(_DEEPEST):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        level = [inner for each in members for inner in each if isinstance(inner, dict | list)]
        if not level:
            return
    raise invalid(field, f"it is nested more than {_DEEPEST} deep")


def check_id(token_id: int, field: str) -> None:
    if not 0 <= token_id < ID_LIMIT:
        raise invalid(field, f"the id {token_id} is not between 0 and {ID_LIMIT - 1}")


def _check_model(model: models.Model) -> None:
    check_id(max(len(model.tokens) - 1, 0), "model.tokens")
    if model.unk_id is not None:
        _check_used(model.unk_id, model.tokens, "model.unk_id")
    if isinstance(model, models.Unigram | models.SentencePiece):
        _check_scores(model)
        return
    distinct = set(model.tokens)
    repeats = len(model.tokens) - len(distinct)
    if repeats and repeats != max(model.tokens.count(None) - 1, 0):
        repeated = _most_repeated(token for token in model.tokens if token is not None)
        raise invalid("model.tokens", f"{repeated!r:.80} has more than one id")
    if isinstance(model, models.BPE):
        _check_merges(model)
    if isinstance(model, models.WordPiece):
        _check_count(model.max_word_chars, 0, "model.max_word_chars")


def _check_scores(model: models.Unigram | models.SentencePiece) -> None:
    if not (size := len(model.tokens)):
        raise invalid("model.tokens", "the vocabulary is empty")
    if len(model.scores) != size:
        raise invalid("model.scores", f"there are {len(model.scores)} for {size} tokens")
    if isinstance(model, models.SentencePiece) and len(model.kinds) != size:
        raise invalid("model.kinds", f"there are {len(model.kinds)} for {size} tokens")
    if not all(finite := list(map(math.isfinite, model.scores))):
        number = finite.index(False)
        raise invalid(f"model.scores[{number}]", f"{model.scores[number]} is not a finite number")
    if isinstance(model, models.Marian):
        _check_marian(model)


def _check_marian(model: models.Marian) -> None:
    if model.algorithm != "unigram" or model.byte_fallback or model.unk_id is None:
        raise invalid("model", "Marian's is Unigram, with an unknown token and no byte fallback")
    if not all(math.isfinite(score) for _, score, _ in model.unnumbered):
        raise invalid("model.unnumbered", "a score is not a finite number")
    if not all(name in models.MARIAN_TARGET_NAMES for name, _ in model.target_files):
        raise invalid("model.target_files", "a name is not one of Marian's")


def _check_merges(model: models.BPE) -> None:
    rows, has_repeats = model.merge_rows
    if (number := len(rows) // 16) < len(model.merges):
        field = f"model.merges[{number}]"
        for token_id in model.merges[number]:
            _check_used(token_id, model.tokens, field)
        left, right = (model.tokens[token_id] or "" for token_id in model.merges[number])
        cut = len(model.continuing_prefix.encode())
        product = left + right.encode()[cut:].decode(errors="surrogateescape")
        raise invalid(
            field,
            f"{left!r:.80} and {right!r:.80} make {product!r:.80}, which is not in the vocabulary",
        )
    if has_repeats:
        raise invalid("model.merges", f"the pair {_most_repeated(model.merges)} is listed twice")


def _check_added_tokens(spec: Spec) -> None:
    ids, contents = set(), set()
    for number, token in enumerate(spec.added_tokens):
        field = f"added_tokens[{number}]"
        check_id(token.id, f"{field}.id")
        if token.id in ids:
            raise invalid(f"{field}.id", f"another added token has the id {token.id}")
        if not token.content or token.content in contents:
            raise invalid(f"{field}.content", f"{token.content!r:.80} is empty or listed twice")
        ids.add(token.id)
        contents.add(token.content)


def _check_post_processor(processor: PostProcessor, tokens: Sequence[str | None]) -> None:
    for name, slots, texts in (("single", processor.single, 1), ("pair", processor.pair, 2)):
        for number, slot in enumerate(slots):
            field = f"framing.{name}[{number}]"
            if slot.text is not None and (slot.ids or not 0 <= slot.text < texts):
                raise invalid(field, "a slot holds either fixed ids or one of the given texts")
            _check_count(slot.type_id, 0, f"{field}.type_id")
            for token_id in slot.ids:
                _check_used(token_id, tokens, field)
    if sum(slot.text is not None for slot in processor.single) != 1:
        raise invalid("framing.single", "the template must hold the text exactly once")


def check_step(step: object, field: str) -> None:
    match step:
        case pre_tokenizers.Split():
            _check_text(step.pattern.source, f"{field}.pattern")
        case pre_tokenizers.Metaspace() | decoders.Metaspace():
            _check_character(step.replacement, f"{field}.replacement")
        case pre_tokenizers.CharDelimiter():
            _check_character(step.delimiter, f"{field}.delimiter")
        case pre_tokenizers.FixedLength():
            _check_count(step.length, 1, f"{field}.length")
        case decoders.Strip():
            _check_character(step.content, f"{field}.content")
            _check_count(step.start, 0, f"{field}.start")
            _check_count(step.stop, 0, f"{field}.stop")
        case normalizers.Precompiled() | normalizers.SentencePiece() | decoders.Denormalize() if (
            step.charsmap
        ):
            # The map is its trie's size in bytes, the trie in 32-bit units, then the replacements.
            trie_size = int.from_bytes(step.charsmap[:4], "little")
            if trie_size % 4 or not 0 < trie_size <= len(step.charsmap) - 4:
                raise invalid(f"{field}.charsmap", "the character map is cut short or damaged")


def _check_used(token_id: int, tokens: Sequence[str | None], field: str) -> None:
    if not 0 <= token_id < len(tokens) or tokens[token_id] is None:
        raise invalid(field, f"no token has the id {token_id}")


def _check_text(text: str, field: str) -> None:
    """For what a caller can pass as an argument. No reader of files lets a surrogate through."""
    if found := SURROGATE.search(text):
        raise InputError(f"{field}: {found[0]!r} is a surrogate, which is not text. Remove it.")


def _check_character(value: str, field: str) -> None:
    if len(value) != 1:
        raise invalid(field, f"{value!r:.80} is not exactly one character")


def _check_count(value: int, least: int, field: str) -> None:
    if not least <= value < _COUNT_LIMIT:
        raise invalid(field, f"{value} is not between {least} and {_COUNT_LIMIT - 1}")


def _most_repeated(values: Iterable[object]) -> object:
    return Counter(values).most_common(1)[0][0]
