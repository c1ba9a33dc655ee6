"""A whole file, or each member of an archive, handed to the reader of its format."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.readers.formats import Format
from tokenloom.pipeline.readers.members import recognised
from tokenloom.pipeline.readers.reading import LeftOutError, Reading
from tokenloom.pipeline.readers.streams import stored_blocks
from tokenloom.pipeline.readers.survey import DataFiles, require_applicable
from tokenloom.pipeline.sources import Source

_RECORDS = {"chat": "chats", "mixed": "lists of parts"}


class FileDigest:
    """Counts the stored bytes that pass, and may hash them."""

    def __init__(self, *, hashes: bool) -> None:
        self.hashes, self.size = hashes, 0
        self._hash = hashlib.sha256()

    def passing(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in blocks:
            if self.hashes:
                self._hash.update(block)
            self.size += len(block)
            yield block

    def hexdigest(self) -> str:
        return self._hash.hexdigest()


def read_file(
    reading: Reading, digest: FileDigest, left_to_pipes: tuple[str, ...]
) -> Iterator[Batch]:
    """`left_to_pipes` names the options that apply to no file, and so must apply to a pipe."""
    source, options = reading.source, reading.options
    # An option need apply to only one of an archive's members.
    unused, first = left_to_pipes if source.piped else (), None
    data, read_as_text = DataFiles(), set[Source]()
    with closing(stored_blocks(source)) as stored:
        blocks = digest.passing(stored)
        with closing(recognised(reading, blocks)) as files:
            for each, found in files:
                if unused and each.head:
                    first = first or (each.source, found)
                    unused = tuple(name for name in unused if name not in found.options)
                    if each is reading:
                        require_applicable(unused, source, found)
                if each is not reading and options.format is None:
                    data.add(each.source)
                    if found.name == "text" and each.source in data.largest:
                        read_as_text = {each.source, *read_as_text.intersection(data.largest)}
                with suppress(LeftOutError):
                    _require_records(each, found)
                    yield from found.read(each)
        if first:
            require_applicable(unused, *first)
        data.refuse_text(source.name, read_as_text.__contains__)
        if digest.hashes and not reading.is_left_out:
            # Parquet, Arrow and zip files are read by seeking, which leaves these blocks untouched.
            deque(blocks, maxlen=0)


def _require_records(reading: Reading, found: Format) -> None:
    for option, records in _RECORDS.items():
        if getattr(reading.options, option) and option not in found.options:
            reading.leave_out(
                f"{found.title}, which holds no {records}",
                "Write it as JSON Lines; name its format with format= (--format)",
                expected=reading.source.in_folder,
            )
