"""The language of a text, by CLD2."""

import functools
import re
from typing import Any

from tokenloom.errors import InputError
from tokenloom.pipeline.language_tags import languages_of

# Enough to outweigh the menu at the top of a page.
DETECTED_CHARACTERS = 20_000
_FEW_CHARACTERS = 200
# CLD2 refuses a text that holds a control character or a noncharacter.
_REFUSED = re.compile(
    "[\0-\x08\x0b\x0e-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff\U0001fffe\U0001ffff\U0002fffe-\U0010ffff]"
)
# CLD2's own tags that mean less than they say.
_NARROWER = {"zh": "zh-Hans", "no": "nb"}


def detect(text: str, *, expected: str | None = None) -> str:
    """One of `known_languages`, or "und". `expected` settles it between close relatives."""
    # English has none, and many a page claims it wrongly.
    hint = {} if expected in (None, "en") else {"hintLanguage": known_languages()[expected]}
    text = _REFUSED.sub(" ", text[:DETECTED_CHARACTERS])
    # A guess at a few words is better than nothing, but not better than a label.
    guess = expected is None and len(text) < _FEW_CHARACTERS
    _, _, (best, *_) = _library().detect(text, isPlainText=True, bestEffort=guess, **hint)
    return _tags().get(best[1], "und")


@functools.cache
def known_languages() -> dict[str, str]:
    """Each with CLD2's tag for it."""
    return {tag: code for code, tag in _tags().items()}


@functools.cache
def _tags() -> dict[str, str]:
    library = _library()
    codes = (code for name, code in library.LANGUAGES if name in library.DETECTED_LANGUAGES)
    return {code: tags[0] for code in codes if (tags := languages_of(_NARROWER.get(code, code)))}


@functools.cache
def _library() -> Any:
    try:
        import pycld2
    except ImportError as error:
        raise InputError(
            "languages (--languages) needs pycld2. Install it: pip install 'tokenloom[languages]'."
        ) from error
    return pycld2
