"""The step that keeps the documents of some languages, and says which each is in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tokenloom.arguments import one_or_many
from tokenloom.errors import InputError
from tokenloom.pipeline.documents import LANG_TO_BE_FOUND, Batch, judged_by_start
from tokenloom.pipeline.log import Log
from tokenloom.pipeline.readers.fields import plain_name
from tokenloom.pipeline.step import Step, option


@dataclass(frozen=True)
class Languages(Step):
    """A record's own `lang` is never changed. It must be wanted, and the text must not belie it."""

    order = 30

    languages: Sequence[str] = option(
        (), "TAG", "Keep only this language, such as en or zh-Hans; zxx is code. Repeat for more."
    )

    def __post_init__(self) -> None:
        tags = (tag for name in one_or_many(self.languages) for tag in str(name).split(","))
        self.set_options(languages=tuple(sorted({each for tag in tags for each in _wanted(tag)})))

    def recorded(self) -> dict[str, Any]:
        return {"languages": [*self.languages]} if self.languages else {}

    def apply(self, batch: Batch, log: Log) -> Batch:
        from tokenloom.pipeline.code import code_rows

        own = batch.origins.langs
        found = list(map(self._language, batch.texts, own, code_rows(batch)))
        langs = [lang or language for lang, language in zip(own, found, strict=True)]
        labels = zip(batch.labels, langs, strict=False)
        batch = replace(
            batch,
            origins=replace(batch.origins, langs=[*langs]),
            labels=[lang if label == LANG_TO_BE_FOUND else label for label, lang in labels],
            fields=list(map(_with_lang, batch.fields, langs)),
        )
        reasons = {
            row: "unknown_language" if language == "und" else "other_language"
            for row, language in enumerate(found)
            if language not in self.languages
        }
        return log.drop(batch, reasons)

    def apply_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Batch:
        from tokenloom.pipeline.detector import DETECTED_CHARACTERS

        return judged_by_start(batch, chunks, DETECTED_CHARACTERS, lambda s: self.apply(s, log))

    def _language(self, text: str, lang: str | None, is_code: bool) -> str:
        from tokenloom.pipeline.detector import detect
        from tokenloom.pipeline.language_tags import languages_of

        stated = languages_of(lang) if lang else ()
        expected = next((each for each in stated if each in self.languages), None)
        if expected and expected != "zxx":
            return expected if (found := detect(text, expected=expected)) == "und" else found
        if is_code:
            return "zxx"
        return stated[0] if stated else detect(text)


def _wanted(tag: str) -> tuple[str, ...]:
    import langcodes

    from tokenloom.pipeline.detector import known_languages
    from tokenloom.pipeline.language_tags import languages_of

    known, tag = ("zxx", "und", *sorted(known_languages())), tag.strip()
    languages = ("und",) if tag == "und" else languages_of(tag)
    if not languages or not set(languages) <= set(known):
        raise InputError(
            f"languages (--languages) names {tag!r:.80}, which the detector does not know. "
            f"Give tags from these: {' '.join(known)}."
        )
    parsed = langcodes.Language.get(tag, normalize=False)
    usual = langcodes.Language.get(languages[0]).maximize().script
    # As in cmn_Hani and kor_Hang, these are other names for the usual script.
    if parsed.script not in (None, usual, "Hani", "Hang"):
        raise InputError(
            f"languages (--languages) names {tag!r:.80}, but the detector tells only Chinese by "
            f"its script. Give {languages[0]!r}."
        )
    return languages


def _with_lang(fields: Mapping[str, Any], lang: str) -> Mapping[str, Any]:
    """Under the record's own name for it, if it has one."""
    keys = {plain_name(key): key for key in fields}
    key = keys.get("lang") or keys.get("language") or "lang"
    return fields if fields.get(key) not in (None, "") else {**fields, key: lang}
