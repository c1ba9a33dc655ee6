"""vocab.json with merges.txt: byte-level BPE, run as GPT-2, RoBERTa, Qwen2 or CLIP runs it."""

import re

from msgspec import structs

from tokenloom.errors import InputError, UnsupportedError
from tokenloom.tokenizer.formats import configuring
from tokenloom.tokenizer.formats.classes import CLIP_ROLES, ROBERTA_ROLES
from tokenloom.tokenizer.formats.files import LINE_END, blaming, decode_text, read_content
from tokenloom.tokenizer.formats.ranks import check_pattern
from tokenloom.tokenizer.formats.settings import Settings
from tokenloom.tokenizer.formats.token_table import merge_table, token_table
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec import (
    PostProcessor,
    Slot,
    Spec,
    Trim,
    decoders,
    normalizers,
    pre_tokenizers,
)
from tokenloom.tokenizer.spec.byte_level import ALPHABET, TEXT_BYTES, from_byte_level, to_byte_level
from tokenloom.tokenizer.spec.models import BPE
from tokenloom.tokenizer.spec.pattern import Pattern

_ROBERTA_CLASSES = [f"{name}Tokenizer" for name in ("Roberta", "Bart", "LED", "Longformer", "Mvp")]
_CLASSES = ("GPT2Tokenizer", "CodeGenTokenizer", "Qwen2Tokenizer", *_ROBERTA_CLASSES)
# A few special tokens, such as <s>, happen to be two other tokens.
_MOST_LOOKALIKES = 8
_SPACE = to_byte_level(b" ")
_END_OF_WORD = "</w>"
_ENDS = ("", _END_OF_WORD)
_ACROSS_WORDS = re.compile(r"\S ")
# Later patterns, such as Llama 3's and Qwen2's, keep a line break with the symbol before it.
_ACROSS_GPT2 = re.compile(r"\S[ \n]")
# The same two characters as the vocabulary spells them, which spares decoding most tokens.
_SUSPECT = re.compile(".[ĠĊ]")


def parse(
    ids: dict[str, int], merges_path: str | None, settings: Settings, pattern: str | None
) -> Spec:
    if settings.class_name == "MarianTokenizer":
        raise InputError("these are only Marian's ids. Give the source.spm that goes with them.")
    if merges_path is None:
        raise InputError("a vocab.json needs its merges. Put merges.txt in the same folder.")
    configuring.require_class(settings, (*_CLASSES, "CLIPTokenizer"))
    marks_ends = _SPACE + _END_OF_WORD in ids
    if marks_ends and settings.class_name is None and CLIP_ROLES.bos in ids:
        settings = settings._replace(class_name="CLIPTokenizer")
    is_clip = settings.class_name == "CLIPTokenizer"
    if _SPACE not in ids or marks_ends != is_clip:
        raise UnsupportedError(
            f"this vocabulary is not byte-level in {'CLIP' if is_clip else 'GPT-2'}'s way, and the "
            "file does not say how text is split. Save the tokenizer with transformers to get a "
            "tokenizer.json."
        )
    tokens = token_table(ids, "vocabulary")
    with blaming(merges_path):
        text = decode_text(read_content(merges_path))
        lines = [line.strip(" \t") for line in LINE_END.split(text)]
        numbers = [number for number, line in enumerate(lines, 1) if line]
        if not numbers:
            raise InputError("the file is empty. Download or export it again.")
        merges = merge_table(
            list(filter(None, lines)), tokens, lambda index: f"line {numbers[index]}"
        )
    model = BPE(tokens, merges)
    made = {f"{model.tokens[left]}{model.tokens[right]}" for left, right in merges}
    spec = Spec(model, decoders=(decoders.ByteLevel(),), roles=settings.roles_of_bare(ids))
    spec = configuring.with_tokens(spec, configuring.listed_tokens(settings, spec.roles))
    _require_all_merges(spec, made, merges_path)
    if is_clip:
        if pattern is not None:
            raise InputError("CLIP's vocabulary has a pattern of its own. Leave pattern out.")
        return _as_clip(spec, model, ids)
    if pattern is None:
        _require_usual_pattern(made, settings)
    if settings.class_name == "Qwen2Tokenizer":
        spec = structs.replace(spec, normalizers=(normalizers.UnicodeForm("NFC"),))
        pattern = "qwen2" if pattern is None else pattern
    prefix_space = settings.option("add_prefix_space", bool, False)
    return structs.replace(
        spec,
        splitters=_splitters(pattern, prefix_space),
        framing=_post_processor(spec, settings, prefix_space),
    )


def _splitters(pattern: str | None, prefix_space: bool) -> tuple[pre_tokenizers.PreTokenizer, ...]:
    if pattern in (None, "gpt2"):
        return (pre_tokenizers.ByteLevel(prefix_space, use_regex=True),)
    source = published.NAMED.get(check_pattern(pattern), pattern)
    return (pre_tokenizers.Split(Pattern(source)), pre_tokenizers.ByteLevel(prefix_space))


def _as_clip(spec: Spec, model: BPE, ids: dict[str, int]) -> Spec:
    # Its unknown token is also its EOS, which text could yield if it were the model's unknown one.
    is_complete = all(to_byte_level(bytes([b])) + end in ids for b in TEXT_BYTES for end in _ENDS)
    unk_id = None if is_complete else ids.get(spec.roles.unk or "")
    ends = [configuring.marker(spec, role) for role in ("bos", "eos")]
    single = (ends[0], Slot(0), ends[1])
    # Stable Diffusion pads with "!". Text yields no control token, and would lose that byte.
    added = [
        structs.replace(token, special=False) if token.content in set(ALPHABET) else token
        for token in spec.added_tokens
    ]
    return structs.replace(
        spec,
        added_tokens=tuple(added),
        model=structs.replace(model, unk_id=unk_id, end_suffix=_END_OF_WORD),
        normalizers=(
            normalizers.UnicodeForm("NFC"),
            normalizers.Replace(Pattern(r"\s+"), " "),
            normalizers.Lowercase(),
        ),
        splitters=(
            pre_tokenizers.Split(Pattern(published.CLIP), "Removed", invert=True),
            pre_tokenizers.ByteLevel(use_regex=True),
        ),
        framing=PostProcessor(single, (*single, ends[1], Slot(1), ends[1])),
        # The class does the last two in Python.
        decoders=(
            decoders.ByteLevel(),
            decoders.Replace(Pattern(_END_OF_WORD, literal=True), " "),
            decoders.Replace(Pattern(r"\A\s+|\s+\z"), ""),
        ),
    )


def _require_usual_pattern(made: set[str], settings: Settings) -> None:
    """Merges across a place where the pattern always cuts were learned under another pattern."""
    # A class vouches for its pattern, but superword vocabularies name GPT-2's for want of another.
    crosses = _ACROSS_WORDS if settings.class_name in _CLASSES else _ACROSS_GPT2
    suspects = filter(_SUSPECT.search, made)
    texts = ((from_byte_level(token) or b"").decode(errors="ignore") for token in suspects)
    if found := list(filter(crosses.search, texts)):
        example = min(found, key=lambda text: (not _ACROSS_WORDS.search(text), len(text), text))
        raise InputError(
            f"{len(found):,} of its tokens, such as {example!r:.80}, "
            "span places where GPT-2's pattern cuts text, and the file does not say how text is "
            "split. Load the tokenizer.json that is published with it, or pass pattern= "
            f"(--pattern) with its regular expression or one of {', '.join(published.NAMED)}."
        )


def _post_processor(spec: Spec, settings: Settings, prefix_space: bool) -> PostProcessor:
    unnamed = settings.configured and settings.class_name is None
    if settings.class_name in _ROBERTA_CLASSES or (unnamed and spec.roles == ROBERTA_ROLES):
        trims = (Trim(prefix_space),) if settings.option("trim_offsets", bool, True) else ()
        return structs.replace(configuring.roberta_post_processor(spec), trims=trims)
    return configuring.bos_eos_post_processor(
        spec,
        bos=settings.option("add_bos_token", bool, False),
        eos=settings.option("add_eos_token", bool, False),
    )


def _require_all_merges(spec: Spec, made: set[str], path: str) -> None:
    """A list that is cut short at the end of a line shows in no other way."""
    known = {token or "" for token in spec.model.tokens}
    unmade = known - made - {token.content for token in spec.added_tokens}
    # Unlike a filler or a special token, what a merge would make is two other tokens.
    lost = [
        token
        for token in unmade
        if any(token[:at] in known and token[at:] in known for at in range(1, min(len(token), 256)))
    ]
    if len(lost) > _MOST_LOOKALIKES:
        raise InputError(
            f"{path} has no merges for {len(lost):,} tokens such as {min(lost)!r:.80}, so it is "
            "cut short or is another vocabulary's. Download it again."
        )
