"""The step that drops documents which hold a passage of an evaluation set."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tokenloom.arguments import one_or_many
from tokenloom.errors import InputError
from tokenloom.io.naming import PublicNames
from tokenloom.io.text import without_surrogates
from tokenloom.pipeline.chats import strings_of
from tokenloom.pipeline.documents import TEXTS_IN_MEMORY, Batch
from tokenloom.pipeline.log import Dropped, Log, place_of
from tokenloom.pipeline.step import Step, option, spooled

if TYPE_CHECKING:
    from tokenloom.pipeline.evaluation_sets import EvaluationSets


@dataclass(frozen=True)
class Decontaminate(Step):
    """The sets are read once, as it is made. Its option then holds their names, as given."""

    order = 14

    decontaminate: Sequence[str] = option(
        (), "CORPUS", "Drop documents that hold a passage of this evaluation set. Repeat for more."
    )

    def __post_init__(self) -> None:
        value = self.decontaminate
        given = list(map(_checked, [value] if _is_corpus(value) else one_or_many(value)))
        names = (
            [each] if isinstance(each, str) else each.listing.names or [TEXTS_IN_MEMORY]
            for each in given
        )
        self.set_options(decontaminate=tuple(name for some in names for name in some))
        if given:
            from tokenloom.pipeline.evaluation_sets import read_sets

            valid = list(map(without_surrogates, self.decontaminate))
            record = {"decontaminate": list(map(PublicNames(valid), valid))}
            sets = read_sets(given)
            self.set_options(_read=sets, _record=record | {"decontaminate_sha256": sets.sha256})

    @property
    def _sets(self) -> "EvaluationSets":
        sets: EvaluationSets = vars(self)["_read"]
        return sets

    def recorded(self) -> dict[str, Any]:
        return dict(vars(self).get("_record", {}))

    def apply(self, batch: Batch, log: Log) -> Batch:
        texts = ["\n".join(strings_of(chat)) for chat in batch.chats] or batch.texts
        return self._without(batch, self._sets.search().sets_met(tuple(texts), False), log)

    def apply_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Batch:
        search = self._sets.search()

        def searched() -> Iterator[str]:
            for chunk in chunks:
                search.sets_met((chunk,), True)
                yield chunk

        batch = replace(batch, chunks=spooled(searched()))
        return self._without(batch, search.sets_met(("",), False), log)

    def _without(self, batch: Batch, met: dict[int, list[int]], log: Log) -> Batch:
        names = self._sets.names
        log.dropped += [
            Dropped("contaminated", place_of(batch, row), sets=tuple(names[n] for n in numbers))
            for row, numbers in met.items()
        ]
        return batch.without(met)


def _is_corpus(value: object) -> bool:
    """`Corpus` imports the steps, so its class is not to be had here."""
    return hasattr(value, "listing")


def _checked(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if not _is_corpus(value):
        raise InputError(
            f"decontaminate (--decontaminate) holds a {type(value).__name__}. Give it evaluation "
            "sets, each a path, a glob, a URL or a Corpus, such as Corpus.from_texts(questions)."
        )
    return value
