"""One spelling for each language, however people write its tag."""

import functools

import langcodes

# Tags that stand for several which a text can tell apart.
_FAMILIES = {"zh": ("zh-Hans", "zh-Hant"), "no": ("nb", "nn"), "sh": ("bs", "hr", "sr")}
_LONGEST_TAG = 40


@functools.lru_cache(maxsize=4096)
def languages_of(tag: str) -> tuple[str, ...]:
    """("en",) for en, eng, en-US or eng_Latn. Empty if the tag names no one language."""
    # Common Crawl lists a page's languages, the main one first.
    tag = tag[:_LONGEST_TAG].partition(",")[0].strip()
    if tag.lower() in _FAMILIES:
        return _FAMILIES[tag.lower()]
    try:
        parsed = langcodes.Language.get(tag).prefer_macrolanguage()
    except ValueError:
        return ()
    language = parsed.language
    if not language or language in ("mul", "mis") or not langcodes.tag_is_valid(language):
        return ()
    if language == "zh" and parsed.script != "Hani" and (parsed.script or parsed.territory):
        return ("zh-Hant" if parsed.maximize().script == "Hant" else "zh-Hans",)
    return _FAMILIES.get(language, (language,))
