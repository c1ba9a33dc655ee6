"""The names that a GGUF file has in place of split patterns, and what llama.cpp does for each."""

from typing import NamedTuple

from tokenloom.errors import UnsupportedError
from tokenloom.tokenizer.patterns import published, term_lists
from tokenloom.tokenizer.patterns.automaton import compile_automaton
from tokenloom.tokenizer.patterns.backtracking import compile_finder
from tokenloom.tokenizer.patterns.published import GPT2, LLAMA3, QWEN2, SUPERBPE
from tokenloom.tokenizer.spec import pre_tokenizers
from tokenloom.tokenizer.spec.pattern import Pattern
from tokenloom.tokenizer.spec.pre_tokenizers import ByteLevel, Digits, PreTokenizer, Split

_DIGIT, _DIGITS = r"\p{N}", r"\p{N}+"


class Family(NamedTuple):
    """Names that split alike. The first of a kind is the one that most builds know."""

    # Each cuts the pieces that the one before it left.
    patterns: tuple[str, ...]
    names: str
    # Those under which a word is looked up whole before it is merged.
    ignoring_merges: str = ""
    # The published patterns, where llama.cpp's are only close to them.
    original: tuple[str, ...] | None = None


def _ascii_cased(pattern: str) -> str:
    """llama.cpp takes each letter outside ASCII for both a capital and a small one."""
    pattern = pattern.replace(published.UPPER, r"[\p{L}\p{M}&&[^a-z]]")
    return pattern.replace(published.LOWER, r"[\p{L}\p{M}&&[^A-Z]]")


def _cased(pattern: str, names: str, ignoring_merges: str = "") -> Family:
    return Family((_ascii_cased(pattern),), names, ignoring_merges, (pattern,))


_IDEOGRAPHS = "[\u0800-\u9fa5\uac00-\ud7ff&&\\S]+"
# The cased letters that DeepSeek listed, which are those of an early Unicode.
_LATER_LETTERS = (
    "\u0560-\u0588\u10c7-\u10ff\u1c80-\u1c8a\u2d00-\u2d2d\ua790-\uab68\U00010570-\U000105bc"
    "\U00010d50-\U00010d85\U00016e40-\U0001df2a"
)
_LISTED_LETTERS = rf"[\p{{Lu}}\p{{Ll}}\p{{Lt}}&&[^{_LATER_LETTERS}]]"
# For Kimi, llama.cpp has code of its own, which knows neither capitals nor combining marks.
_HAN = (
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ebef"
    "\U0002f800-\U0002fa1f"
)
_KIMI = "|".join(
    (
        f"[{_HAN}]+",
        rf"[^\r\n\p{{L}}\p{{N}}]?[\p{{L}}&&[^{_HAN}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
        published.KIMI[published.KIMI.index(r"\p{N}{1,3}") :],
    )
)
_BLOOM = r" ?[^(\s|.,!?…。，、।۔،)]+"
_FALCON_SYMBOLS = r"\p{P}$+<=>^~|"

FAMILIES = (
    Family(
        (GPT2,),
        "gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat a.x-4.0 mellum "
        "modern-bert roberta-bpe jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code",
    ),
    Family((_DIGIT, GPT2), "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2"),
    Family(
        (LLAMA3,),
        "dbrx smaug-bpe chatglm-bpe",
        "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2 glm4 glm5",
    ),
    Family(
        (QWEN2,),
        "qwen2 deepseek-r1-qwen stablelm2 hunyuan megrez grok-2 solar-open kormo f2llmv2 "
        "domyn-edge bailingmoe bailingmoe2 llada-moe",
    ),
    Family((published.QWEN35,), "qwen35"),
    _cased(
        published.O200K,
        "gpt-4o llama4 minimax-m2 kanana2 talkie",
        "inkling2 granite-embed-multi-97m",
    ),
    _cased(published.TEKKEN, "", "tekken pixtral"),
    Family((_KIMI,), "kimi-k2", original=(published.KIMI,)),
    Family(published.DEEPSEEK, "deepseek-v3 hunyuan-dense hy_v4 joyai-llm"),
    Family((QWEN2.replace(r"\p{N}]+[\r\n]*", r"\p{N}]+"),), "seed-coder"),
    Family((r"\p{N}{1,3}", LLAMA3.replace("{1,3}", "+")), "", "minicpm5"),
    Family((r"[^\n]+|\n+", QWEN2), "laguna"),
    Family((SUPERBPE,), "zonos3"),
    Family((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _IDEOGRAPHS, _DIGIT), "deepseek-coder"),
    Family(
        (
            *(r"[\r\n]", rf"\s?{_LISTED_LETTERS}+", r"\s?[!-/:-~！-／：-～‘-‟、。]+"),
            *(r"\s+\z", _IDEOGRAPHS, _DIGITS),
        ),
        "deepseek-llm",
    ),
    Family((f"[{_FALCON_SYMBOLS}`]+", GPT2, "[0-9]{3}"), "falcon"),
    Family((_BLOOM,), "bloom poro-chat gpt3-finnish"),
    Family((_BLOOM, _DIGIT), "viking"),
    Family((f"[{_FALCON_SYMBOLS}]+", GPT2, _DIGITS, "[0-9]{3}"), "default"),
)
# BPE over characters, with a marker for spaces, where the others are over bytes.
OVER_CHARACTERS = ("gemma4", "granite-embed-multi-311m", "sarvam-moe", "domyn-small")
# These start a text with BOS unless the file says otherwise.
WITH_BOS = (
    *("llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "jina-v5-nano"),
    *("lfm2", "tekken", "pixtral"),
)
# Never written, since few builds know them.
_RARE = ("inkling2", "granite-embed-multi-97m")
# The patterns of `train` that llama.cpp follows exactly.
_TRAINABLE = ("qwen3.5", "llama3", "qwen2", "gpt2")
# Model-written.
_PROBE = "It's 12345 o'clock: utf8_path = (x1 + 20);\n\n    return नमस्ते दुनिया, OK?  \n"


def steps_of(name: str) -> tuple[tuple[PreTokenizer, ...], bool]:
    """The pre-tokenizers, and whether whole words are looked up first."""
    for family in FAMILIES:
        if name in f"{family.names} {family.ignoring_merges}".split():
            *first, last = family.patterns
            ending = [ByteLevel(use_regex=True)] if last == GPT2 else [_step(last), ByteLevel()]
            return (*map(_step, first), *ending), name in family.ignoring_merges.split()
    raise UnsupportedError(
        f"tokenizer.ggml.pre: tokenloom does not know how {name!r:.80} splits text, and a guess "
        "would give wrong ids. Load the model's tokenizer.json instead."
    )


def name_of(steps: tuple[PreTokenizer, ...], ignore_merges: bool) -> tuple[str, tuple[str, ...]]:
    """The name that splits as these byte-level steps do, and the patterns that it stands for."""
    patterns = _patterns_of(steps)
    if patterns and (terms := term_lists.isolated_by(patterns[0])):
        raise UnsupportedError(
            f"llama.cpp has no split pattern that keeps the term {terms[0]!r:.80} whole. Train "
            "without the terms that the pattern cuts."
        )
    if Split(Pattern(published.LEADING_DIGITS), "MergedWithPrevious") in steps:
        raise UnsupportedError(
            "llama.cpp has no split pattern that groups digits from the right as this tokenizer "
            'does. Train with digits="single".'
        )
    for family in FAMILIES:
        is_llama3 = family.patterns == (LLAMA3,)
        for known in (family.patterns, family.original, (published.CL100K,) * is_llama3):
            if known and len(known) == len(patterns) and all(map(_are_alike, known, patterns)):
                plain, whole = family.names.split(), family.ignoring_merges.split()
                names = [*whole, *plain] if ignore_merges else [*plain, *whole]
                return next(name for name in names if name not in _RARE), known
    raise UnsupportedError(
        "GGUF holds only the name of a split pattern, and llama.cpp has no name for this "
        f'tokenizer\'s. Train with the nearest that it knows, pattern="{_nearest(patterns)}".'
    )


def _step(pattern: str) -> PreTokenizer:
    return Digits(individual=True) if pattern == _DIGIT else Split(Pattern(pattern))


def _patterns_of(steps: tuple[PreTokenizer, ...]) -> tuple[str, ...]:
    """Empty if the steps do anything but cut by patterns and then spell bytes."""
    patterns = []
    for number, step in enumerate(steps, 1):
        match step:
            case Split(Pattern(source, literal=False), behavior, invert) if (
                behavior == "Isolated" or (behavior == "Removed" and invert)
            ):
                patterns.append(source)
            case Digits(individual):
                patterns.append(_DIGIT if individual else _DIGITS)
            case pre_tokenizers.ByteLevel(False, use_regex) if number == len(steps):
                patterns += [GPT2] * use_regex
            case _:
                return ()
    return tuple(patterns)


def _are_alike(known: str, pattern: str) -> bool:
    if known == pattern:
        return True
    automaton = compile_automaton(pattern)
    return automaton is not None and automaton == compile_automaton(known)


def _nearest(patterns: tuple[str, ...]) -> str:
    def cuts(*sources: str) -> set[int]:
        return {at for source in sources for span in compile_finder(source)(_PROBE) for at in span}

    own = cuts(*patterns)
    return min(_TRAINABLE, key=lambda name: len(own ^ cuts(published.NAMED[name])))
