"""`Sink`: the one shape of a job over a corpus."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from tokenloom.pipeline import documents
from tokenloom.pipeline.documents import Batch, utf8_size
from tokenloom.pipeline.log import Log
from tokenloom.tokenizer import Tokenizer

Result = TypeVar("Result")
_Item = TypeVar("_Item")


class Sink(ABC, Generic[Result]):
    """`map` makes a result of each batch, and `reduce` joins two.

    Results are joined in corpus order: those of a section where it is read, and those of the
    sections in the process that started the job. Sections and batches depend only on the corpus,
    so the total is the same for any number of threads or workers. A sink and its results can be
    pickled.
    """

    # What `batch.labels` holds: "source", or a field of the records.
    label: str | None = None
    # Whether it reads `batch.fields`, which is slower to fill and otherwise empty.
    needs_fields = False
    # Whether it reads `batch.position`.
    needs_position = False
    # Only a sink that says so gets mixed records, so that none overlooks their media.
    takes_mixed = False
    # Whether texts may come as UTF-8 bytes, which spares decoding them.
    takes_bytes = False
    # Whether `corpus.inputs` is to list the hashes of what was read.
    hashes_inputs = False
    # Whether large files may be cut into sections, to be read apart.
    cuts_files = True

    @property
    def is_large(self) -> bool:
        """Whether a result may be so large that a process should hold only one section's."""
        return False

    @abstractmethod
    def empty(self) -> Result:
        """The result for no documents."""

    @abstractmethod
    def map(self, batch: Batch, log: Log) -> Result:
        """Called from many threads at once. `log.reject` takes the records that it cannot use."""

    @abstractmethod
    def reduce(self, total: Result, later: Result) -> Result:
        """It may change and return `total`."""

    def map_long(
        self, batch: Batch, chunks: Iterator[str], log: Log
    ) -> Iterator[Callable[[], Result]]:
        """Tasks for one long document. A sink that can stream it overrides this."""
        yield partial(self.map, batch.whole(), log)

    def shift_lines(self, result: Result, lines: int) -> Result:
        """For a result that holds line numbers, which a section counts from its own start."""
        return result


def side_by_side(
    chunks: Iterable[str], readers: Sequence[Callable[[Iterator[str]], Iterator[_Item]]]
) -> Iterator[_Item]:
    """The items of several readers of one long document, each of which gets all its chunks."""
    source, queues = iter(chunks), [deque[str]() for _ in readers]

    def taken(queue: deque[str]) -> Iterator[str]:
        while True:
            if not queue:
                if (chunk := next(source, None)) is None:
                    return
                for each in queues:
                    each.append(chunk)
            yield queue.popleft()

    going = {number: read(taken(queues[number])) for number, read in enumerate(readers)}
    while going:
        # The one that lags goes next, so that few chunks wait.
        number = max(going, key=lambda number: len(queues[number]))
        try:
            yield next(going[number])
        except StopIteration:
            del going[number]


@dataclass(frozen=True)
class Stretch:
    """About a batch's worth of a long document. The ids of its `parts` join into the document's."""

    parts: list[str]
    # In UTF-8. A part may lack a space that the tokenizer adds back, so only their sum is exact.
    size: int
    first: bool
    last: bool


def stretches(
    batch: Batch, chunks: Iterator[str], tok: Tokenizer, longest_part: int | None = None
) -> Iterator[Stretch]:
    """A part without a seam for about `longest_part` characters is cut anyway, changing ids."""
    size = 0

    def measured() -> Iterator[str]:
        nonlocal size
        for chunk in chunks:
            size += utf8_size(chunk)
            yield chunk

    held: list[str] = []
    first = True
    for part in tok.engine.parts(measured(), longest_part, batch.origins.files[0]):
        # Handed on only once another part follows, so that the last stretch is never empty.
        if held and size >= documents.BATCH_BYTES:
            yield Stretch(held, size, first, last=False)
            held, size, first = [], 0, False
        held.append(part)
    yield Stretch(held, size, first, last=True)
