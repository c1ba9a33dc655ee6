"""What a caller asks of a trainer, checked before any text is read."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from tokenloom.arguments import whole_number
from tokenloom.errors import InputError
from tokenloom.io import shown
from tokenloom.pipeline import CorpusLike
from tokenloom.tokenizer.spec.validation import ID_LIMIT

MODELS = ("bpe", "char-bpe", "wordpiece", "unigram", "word")
LEAST_MEMORY_MB = 350
# The models that each option applies to, where that is not all of them.
_ONLY_FOR = {
    "end_of_word": ("char-bpe",),
    "terms": MODELS[:2],
    "parallel": MODELS[:2],
    "superwords": ("bpe",),
}


@dataclass(frozen=True)
class TrainingOptions:
    """The options of `train` that shape the tokenizer."""

    model: str = "bpe"
    pattern: str | None = None
    normalization: str | Sequence[str] = ()
    special_tokens: Sequence[str] | None = None
    roles: Mapping[str, str] | None = None
    reserved: int = 0
    max_token_length: int | None = None
    end_of_word: str | None = None
    terms: Sequence[str] = ()
    weights: Mapping[str, float] | None = None
    temperature: float | None = None
    by: str | None = None
    parallel: CorpusLike | None = None
    memory_mb: int | None = None
    chat_template: str | None = None
    learn_private: bool = False
    superwords: float = 0
    min_documents: int = 1
    digits: str | None = None
    partial_characters: bool = False

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise InputError(f"model is {self.model!r:.80}. Give one of {', '.join(MODELS)}.")
        template = self.chat_template
        if template not in (None, "chatml") and not (
            isinstance(template, str) and ("{{" in template or "{%" in template)
        ):
            raise InputError(
                f"chat_template (--chat-template) is {template!r:.80}. Give 'chatml', or the text "
                "of a Jinja template."
            )
        object.__setattr__(self, "terms", checked_texts("terms", self.terms))
        object.__setattr__(self, "superwords", checked_superwords(self.superwords))
        for name, models in _ONLY_FOR.items():
            if getattr(self, name) not in (None, (), 0) and self.model not in models:
                raise InputError(
                    f"{name} is for the model {' or '.join(models)}, not {self.model}. "
                    "Leave it out, or choose that model."
                )
        for name, least in (
            ("reserved", 0),
            ("min_documents", 1),
            ("max_token_length", 1),
            ("memory_mb", LEAST_MEMORY_MB),
        ):
            if name in ("reserved", "min_documents") or getattr(self, name) is not None:
                value = whole_number(name, getattr(self, name), least, ID_LIMIT)
                object.__setattr__(self, name, value)
        if self.end_of_word is not None:
            checked_texts("end_of_word", [self.end_of_word])
            if self.terms:
                raise InputError(
                    "A term cannot carry the end-of-word marker, so it would not survive decoding. "
                    "Leave out terms or end_of_word."
                )
        checked_switch("learn_private", self.learn_private)
        checked_switch("partial_characters", self.partial_characters)
        if self.partial_characters and self.model != "bpe":
            raise InputError(
                f"partial_characters is for the model bpe, not {self.model}. Leave it out."
            )
        self._check_mix()
        if self.weights and self.label == "source":
            # A source is known by its URL without the login or the signature.
            weights: dict[str, float] = {}
            for name, weight in self.weights.items():
                weights[shown(name)] = weights.get(shown(name), 0) + weight
            object.__setattr__(self, "weights", weights)
        if self.superwords and self.parallel is not None:
            raise InputError(
                "parallel shares merges out among words, and cannot steer superwords. Leave out "
                "one of them, or even the languages out with temperature."
            )

    @property
    def label(self) -> str | None:
        """The field by which documents are counted apart, or "source"."""
        if self.parallel is not None:
            return self.by or "lang"
        return None if self.weights is None and self.temperature is None else self.by or "source"

    def recorded(self) -> dict[str, Any]:
        """The model, and the options that were given, as JSON holds them."""
        given = {
            field.name: _plain(value)
            for field in fields(self)
            if field.name != "parallel" and (value := getattr(self, field.name)) != field.default
        }
        return {"model": self.model} | given

    def _check_mix(self) -> None:
        given = [
            name
            for name in ("weights", "temperature", "parallel")
            if getattr(self, name) is not None
        ]
        if len(given) > 1:
            raise InputError(f"{given[0]} and {given[1]} each decide the mix. Give only one.")
        if self.by is not None and not (given and isinstance(self.by, str) and self.by):
            raise InputError(
                "by names the field that weights, temperature or parallel goes by. "
                "Give one of those too."
            )
        if self.temperature is not None and not (
            _is_amount(self.temperature) and self.temperature > 0
        ):
            raise InputError(
                f"temperature is {self.temperature!r}. Give a number above 0, such as 3."
            )
        if self.weights is not None and not (
            isinstance(self.weights, Mapping)
            and all(isinstance(name, str) and _is_amount(n) for name, n in self.weights.items())
            and any(self.weights.values())
        ):
            raise InputError(
                f"weights is {self.weights!r:.80}. Give names with numbers from 0 up, not all 0, "
                "such as {'en': 3, 'th': 1}."
            )


def training_options(options: Mapping[str, Any]) -> TrainingOptions:
    if unknown := options.keys() - {field.name for field in fields(TrainingOptions)}:
        raise InputError(f"Training has no option {min(unknown)!r}. See help(tokenloom.train).")
    return TrainingOptions(**options)


def checked_texts(name: str, texts: Iterable[str]) -> tuple[str, ...]:
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise InputError(f"{name} is not a list. Put a single text in a list.")
    listed = tuple(texts)
    for text in listed:
        if not isinstance(text, str) or not text or any("\ud800" <= c <= "\udfff" for c in text):
            raise InputError(f"{name} holds {text!r:.80}, which is empty or not text. Remove it.")
    return listed


def checked_superwords(share: Any) -> float:
    if isinstance(share, bool) or not (_is_amount(share) and share <= 1):
        raise InputError(
            f"superwords is {share!r:.80}. Give a share of the tokens from 0 to 1, such as 0.2."
        )
    return float(share)


def checked_switch(name: str, value: object) -> None:
    """The text "no" would otherwise switch it on."""
    if not isinstance(value, bool):
        raise InputError(f"{name} is {value!r:.80}. Give True or False.")


def _is_amount(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, str | int):
        return value
    return float(value) if isinstance(value, Real) else list(value)
