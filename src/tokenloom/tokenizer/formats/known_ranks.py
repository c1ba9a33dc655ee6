"""Published rank files, by SHA-256 or by class, with what their publishers keep in code."""

from collections.abc import Iterable
from typing import NamedTuple

from tokenloom.tokenizer.formats.openai_encodings import DIGESTS
from tokenloom.tokenizer.formats.settings import Settings
from tokenloom.tokenizer.patterns import published
from tokenloom.tokenizer.spec import Roles


class Known(NamedTuple):
    pattern: str
    special_tokens: dict[str, int]
    roles: Roles


_END = "<|endoftext|>"
_KIMI_DIGEST = "b6c497a7469b33ced9c38afb1ad6e47f03f5e5dc05f15930799210ec050c5103"
_WHISPER_LANGUAGES = (
    "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th "
    "ur hr bg lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr "
    "pa si km sn yo so af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt "
    "haw ln ha ba jw su"
)


def recognise(digest: str, size: int, settings: Settings) -> Known | None:
    """None also for a published file under code that may split or number it otherwise."""
    code = str(settings.config.values.get("auto_map", ""))
    if settings.class_name == "Phi3SmallTokenizer" or "Phi3SmallTokenizer" in code:
        return _phi3_small()
    # Other publishers have a TikTokenTokenizer too, so the module tells.
    is_moonshots = "tokenization_kimi." in code or "tokenization_moonshot." in code
    if is_moonshots or (digest == _KIMI_DIGEST and not code):
        return _kimi(size)
    describe = None if code else _BY_DIGEST.get(digest)
    return describe() if describe else None


def _numbered(first: int, names: Iterable[str]) -> dict[str, int]:
    return {f"<|{name}|>": number for number, name in enumerate(names, first)}


def _reserved(start: int, stop: int, group: str = "") -> list[str]:
    return [f"{group}reserved_special_token_{number}" for number in range(start, stop)]


def _gpt2() -> Known:
    return Known(published.GPT2, {_END: 50256}, Roles(eos=_END))


def _cl100k() -> Known:
    tokens = _numbered(100257, ["endoftext", "fim_prefix", "fim_middle", "fim_suffix"])
    return Known(published.CL100K, tokens | {"<|endofprompt|>": 100276}, Roles(eos=_END))


def _phi3_small() -> Known:
    dummies = [f"dummy_id_{number}" for number in range(87)]
    names = [
        *(dummies[2], "endoftext", "fim_prefix", "fim_middle", "fim_suffix", "system", "user"),
        *("assistant", *dummies[:2], "end", *dummies[3:12], "endofprompt", *dummies[12:]),
    ]
    return Known(published.CL100K, _numbered(100256, names), Roles(bos=_END, eos=_END))


def _kimi(size: int) -> Known:
    """Each model's config names those of the 256 that it uses."""
    names = (f"reserved_token_{number}" for number in range(size, size + 256))
    return Known(published.KIMI, _numbered(size, names), Roles(bos="[BOS]", eos="[EOS]"))


def _o200k() -> Known:
    return Known(published.O200K, {_END: 199999, "<|endofprompt|>": 200018}, Roles(eos=_END))


def _whisper() -> Known:
    """As for the models before large-v3, which has one more language."""
    names = [
        *("endoftext", "startoftranscript", *_WHISPER_LANGUAGES.split()),
        *("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps"),
        *(f"{step / 50:.2f}" for step in range(1501)),
    ]
    return Known(published.GPT2, _numbered(50257, names), Roles(eos=_END))


def _llama3() -> Known:
    names = [
        *("begin_of_text", "end_of_text", *_reserved(0, 2), "finetune_right_pad_id", "step_id"),
        *("start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", "image"),
        *_reserved(2, 246),
    ]
    roles = Roles(bos="<|begin_of_text|>", eos="<|end_of_text|>", pad="<|finetune_right_pad_id|>")
    return Known(published.LLAMA3, _numbered(128000, names), roles)


def _llama4() -> Known:
    names = [
        *("begin_of_text", "end_of_text", "fim_prefix", "fim_middle", "fim_suffix"),
        *("header_start", "header_end", "eom", "eot", "step", *_reserved(0, 6, "text_post_train_")),
        *("python_start", "python_end", "finetune_right_pad"),
        *_reserved(8, 69, "text_post_train_"),
        *("image_start", "image_end", *_reserved(0, 2, "vision_")),
        *("tile_x_separator", "tile_y_separator", *_reserved(2, 6, "vision_")),
        *("image", *_reserved(6, 7, "vision_"), "patch", *_reserved(7, 1048, "vision_")),
        *(*_reserved(0, 8, "reasoning_"), "reasoning_thinking_start", "reasoning_thinking_end"),
        *_reserved(0, 904),
    ]
    roles = Roles(bos="<|begin_of_text|>", eos="<|end_of_text|>", pad="<|finetune_right_pad|>")
    return Known(published.O200K, _numbered(200000, names), roles)


_BY_DIGEST = {
    DIGESTS["r50k_base"]: _gpt2,
    DIGESTS["p50k_base"]: _gpt2,
    DIGESTS["cl100k_base"]: _cl100k,
    DIGESTS["o200k_base"]: _o200k,
    "b34b360dbb493e781e479794586d661700670d65564001f23024971d1f2fa126": _whisper,
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": _llama3,
    "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed": _llama4,
}
