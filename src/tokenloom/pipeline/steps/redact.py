"""The step that puts placeholders in the place of personal data and secrets."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from msgspec import structs

from tokenloom.arguments import one_or_many
from tokenloom.errors import InputError
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.chats import redact_chats, redact_fields
from tokenloom.pipeline.documents import Batch, Mixed
from tokenloom.pipeline.log import Log
from tokenloom.pipeline.step import Step, option
from tokenloom.sealing import sealed

if TYPE_CHECKING:
    from tokenloom.pipeline.redaction import Redactor


@dataclass(frozen=True, repr=False)
class Redact(Step):
    order = 80
    drops = False

    redact: Sequence[str] = option((), "KIND|all", "Such as email or card. Repeat for more.")
    redact_patterns: Mapping[str, str] | None = option(
        None, "NAME=REGEX", "Your own kind. Repeat for more.", flag="--redact-pattern"
    )
    redact_allow: Sequence[str] = option(
        (), "VALUE", "A value, mail domain or IP network to leave as it is. Repeat for more."
    )

    def __post_init__(self) -> None:
        kinds: tuple[str, ...] = ()
        # Its patterns take 50 ms to compile, which a job that redacts nothing is spared.
        if self.redact or self.redact_patterns:
            from tokenloom.pipeline.redaction import Redactor

            kinds = Redactor(self.redact or (), self.redact_patterns or None).kinds
        self.set_options(redact=kinds, redact_patterns=dict(self.redact_patterns or {}))
        values = one_or_many(self.redact_allow or ())
        if not all(isinstance(value, str) and value.strip() for value in values):
            raise InputError(
                "redact_allow (--redact-allow) holds something that is empty or no string. "
                "Give values such as help@example.com, example.com or 10.0.0.0/8."
            )
        if values and not (kinds or self.redact_patterns):
            raise InputError("redact_allow (--redact-allow) needs redact (--redact) or a pattern.")
        self.set_options(redact_allow=tuple(sorted({value.strip() for value in values})))

    def recorded(self) -> dict[str, Any]:
        """A pattern or an allowed value may be private, so only its hash is kept."""
        options: dict[str, Any] = {
            "redact": [*self.redact],
            "redact_patterns": sealed(self.redact_patterns or {}),
        }
        if self.redact_allow:
            options |= sealed({"redact_allow": ascii(self.redact_allow)})
        return {name: value for name, value in options.items() if value}

    def apply(self, batch: Batch, log: Log) -> Batch:
        counts: Counter[str] = Counter()
        redactor = self._redactor()

        def redacted(texts: list[str]) -> list[str]:
            fresh, found = redactor.redact_many(texts)
            counts.update(found)
            return fresh

        def cells(column: list[str | None]) -> list[str | None]:
            filled = [*filter(None, column)]
            valid = filled if "".join(filled).isascii() else [*map(without_surrogates, filled)]
            if (changed := redacted(valid)) == filled:
                return column
            fresh = iter(changed)
            return [cell and next(fresh) for cell in column]

        if batch.chats:
            chats, counts = redact_chats(batch.chats, redactor)
            batch = replace(batch, chats=chats, texts=[chat.text for chat in chats])
        elif batch.mixed:
            texts = iter(redacted([text for record in batch.mixed for text in record.texts]))
            records = [
                Mixed(tuple(next(texts) if isinstance(part, str) else part for part in each.parts))
                for each in batch.mixed
            ]
            batch = replace(batch, mixed=records, texts=[record.text for record in records])
        else:
            batch = replace(batch, texts=redacted(batch.texts))
        # A dataset keeps these beside its ids, and in its list of what was dropped.
        origins = batch.origins
        ids, langs, domains = map(cells, (origins.ids, origins.langs, origins.domains))
        log.dropped = [
            structs.replace(row, document=structs.replace(row.document, id=name))
            for row, name in zip(
                log.dropped, cells([r.document.id for r in log.dropped]), strict=True
            )
        ]
        log.redacted = counts
        return replace(batch, origins=replace(origins, ids=ids, langs=langs, domains=domains))

    def apply_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Batch:
        counts: Counter[str] = Counter()
        log.redacted = counts
        return replace(batch, chunks=self._redactor().redact_chunks(chunks, counts))

    def apply_to_fields(self, batch: Batch) -> Batch:
        """Apart from `apply`, since few jobs keep the fields."""
        return replace(batch, fields=redact_fields(batch.fields, self._redactor()))

    def _redactor(self) -> "Redactor":
        patterns = tuple((self.redact_patterns or {}).items())
        return _redactor(self.redact, patterns, self.redact_allow)


@functools.lru_cache(maxsize=8)
def _redactor(
    kinds: tuple[str, ...], patterns: tuple[tuple[str, str], ...], allowed: tuple[str, ...]
) -> "Redactor":
    from tokenloom.pipeline.redaction import Redactor

    return Redactor(kinds, dict(patterns), allowed)
