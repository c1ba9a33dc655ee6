"""The English names of languages, from the IANA registry that langcodes carries."""

import functools
import re
from importlib.util import find_spec
from pathlib import Path

_TAG = re.compile(r"([A-Za-z]{2,3})(?:[-_][A-Za-z0-9]{1,8})*")
_ENTRY = re.compile(r"Type: language\nSubtag: (\w+)\nDescription: ([^(\n]+)")
# What is no language: several, none, and not determined.
_NAMELESS = ("mis", "mul", "und", "zxx")


@functools.lru_cache(maxsize=4096)
def language_name(label: str) -> str | None:
    """Of a code such as de, deu, pt-BR or zho_Hans. None for any other label."""
    if not (tag := _TAG.fullmatch(label)) or (code := tag[1].lower()) in _NAMELESS:
        return None
    if code not in _names():
        import langcodes

        # The registry has no three-letter code for a language that has a shorter one.
        code = langcodes.Language.get(code).language or ""
    return _names().get(code)


@functools.cache
def _names() -> dict[str, str]:
    """Read from the file, since importing langcodes and using its parser take ten times as long."""
    package = find_spec("langcodes")
    assert package and package.origin
    file = Path(package.origin).with_name("data") / "language-subtag-registry.txt"
    return {code: name.strip() for code, name in _ENTRY.findall(file.read_text(encoding="utf-8"))}
