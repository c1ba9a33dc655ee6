"""`Step`: the one shape of all that filters or changes documents."""

import dataclasses
import io
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, ClassVar

from tokenloom.io.temporary import temporary_file
from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.log import Log

_CHUNK_CHARACTERS = 1 << 20


def option(default: Any, metavar: str | None, help: str, *, flag: str | None = None) -> Any:
    """A field of a step, which becomes an option of `Corpus` and a flag of its commands.

    `metavar` names the flag's value in the help. The flag is the field's name, unless one is given.
    """
    return dataclasses.field(
        default=default, metadata={"metavar": metavar, "help": help, "flag": flag}
    )


@dataclasses.dataclass(frozen=True)
class Step(ABC):
    """A frozen dataclass in a module of `steps`. It runs if any option differs from its default.

    It may be applied to many batches at once, on any machine, so it keeps nothing between them.
    """

    # Lower numbers run first.
    order: ClassVar[int] = 50
    # Held-out and parallel text must stay whole, and so skip the steps that may drop some.
    drops: ClassVar[bool] = True
    # Whether it reads `batch.fields`, which is slower to fill and otherwise empty.
    needs_fields: ClassVar[bool] = False

    @abstractmethod
    def apply(self, batch: Batch, log: Log) -> Batch:
        """What is left of the batch. `log.drop` removes documents."""

    def apply_long(self, batch: Batch, chunks: Iterator[str], log: Log) -> Batch:
        """The same for one long document. A step that can stream it overrides this."""
        return self.apply(batch.whole(), log)

    def recorded(self) -> dict[str, Any]:
        """The options that have an effect, for a manifest or a tokenizer's record."""
        fields = dataclasses.fields(self)
        return {f.name: value for f in fields if (value := getattr(self, f.name)) != f.default}

    @property
    def learned(self) -> str:
        """Stands for what it has learned of the whole corpus, on which its results depend."""
        return ""

    def set_options(self, **options: Any) -> None:
        """For `__post_init__`, so that options which mean the same are stored the same."""
        vars(self).update(options)


def apply_steps(steps: Sequence[Step], batch: Batch) -> tuple[Batch, Log]:
    log = Log()
    for step in steps:
        if batch.chunks is not None:
            batch = step.apply_long(batch, batch.chunks, log)
        else:
            batch = step.apply(batch, log)
    return batch, log


def spooled(chunks: Iterable[str]) -> Iterator[str]:
    """Reads a long document to its end now, to be judged whole, and gives it again from disk."""
    spool = io.TextIOWrapper(temporary_file(), encoding="utf-8", newline="")
    again = _read_back(spool)
    weakref.finalize(again, spool.buffer.close)
    spool.writelines(chunks)
    return again


def _read_back(spool: IO[str]) -> Iterator[str]:
    with spool:
        spool.seek(0)
        while chunk := spool.read(_CHUNK_CHARACTERS):
            yield chunk
