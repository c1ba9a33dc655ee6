"""What a model's files say about embedding: pooling, normalisation, prompts and limits."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from tokenloom.encoder.positions import unusable_positions
from tokenloom.errors import InputError, UnsupportedError
from tokenloom.formats.fields import Fields
from tokenloom.formats.files import blaming, read_json, read_json_object
from tokenloom.formats.locating import MODEL_CONFIG

_MODULES = "modules.json"
_TRANSFORMER = "sentence_bert_config.json"
_PROMPTS = "config_sentence_transformers.json"
RECIPE_NAMES = (MODEL_CONFIG, _MODULES, _TRANSFORMER, _PROMPTS, "1_Pooling/config.json")

# How sentence-transformers wrote a pooling before it had `pooling_mode`.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class Recipe:
    """None is what the files leave open."""

    rows: int | None = None
    positions: int | None = None
    max_tokens: int | None = None
    pooling: str | None = None
    normalize: bool | None = None
    lowercase: bool = False
    prompts: Mapping[str, str] = field(default_factory=dict)
    default_prompt: str = ""
    # Modules that only the graph itself could apply, such as Dense.
    other_modules: tuple[str, ...] = ()


def read_recipe(folder: str) -> Recipe:
    with _settings(folder, MODEL_CONFIG) as config:
        positions = config.get("max_position_embeddings", int, None)
        if positions:
            positions -= unusable_positions(config)
        recipe = Recipe(config.get("vocab_size", int, None), positions)
    with _settings(folder, _TRANSFORMER) as config:
        max_tokens = config.get("max_seq_length", int, None)
        lowercase = config.get("do_lower_case", bool, False)
    with _settings(folder, _PROMPTS) as config:
        named = config.get("prompts", dict[str, str | None], {})
        prompts = {name: prompt for name, prompt in named.items() if prompt}
        default = prompts.get(config.get("default_prompt_name", str, ""), "")
    recipe = replace(
        recipe, max_tokens=max_tokens, lowercase=lowercase, prompts=prompts, default_prompt=default
    )
    return _with_modules(recipe, folder)


def _with_modules(recipe: Recipe, folder: str) -> Recipe:
    path = os.path.join(folder, _MODULES)
    if not os.path.exists(path):
        return replace(recipe, pooling=_pooling(folder, "1_Pooling"))
    with blaming(path):
        modules = Fields({"modules": read_json(path)}).children("modules")
        places = {m.get("type", str).rpartition(".")[2]: _place(m) for m in modules}
    return replace(
        recipe,
        pooling=_pooling(folder, places["Pooling"]) if "Pooling" in places else None,
        normalize="Normalize" in places,
        other_modules=tuple(sorted(set(places) - {"Transformer", "Pooling", "Normalize"})),
    )


def _place(module: Fields) -> str:
    place = module.get("path", str, "")
    if PurePath(place).anchor or os.pardir in PurePath(place).parts:
        raise InputError(
            f"{module.name('path')} is {place!r:.80}, which leads out of the model's folder. "
            "Move the module's files into it, and give their place from there."
        )
    return str(place)


def _pooling(folder: str, place: str) -> str | None:
    with _settings(folder, os.path.join(place, "config.json")) as config:
        if not config.get("include_prompt", bool, True):
            raise UnsupportedError(
                "it leaves the prompt out of the pooling, which tokenloom cannot. "
                "Choose another model."
            )
        flagged = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag, bool, False)]
        modes: Any = config.get("pooling_mode", str | list[str], flagged)
    return modes if isinstance(modes, str) else "+".join(modes) or None


@contextmanager
def _settings(folder: str, name: str) -> Iterator[Fields]:
    """Empty if there is no such file."""
    path = os.path.join(folder, name)
    with blaming(path):
        yield Fields(read_json_object(path) if os.path.exists(path) else {})
