"""Reading records that need not have a text field, such as the items of an evaluation set."""

from collections.abc import Iterator
from contextlib import closing
from typing import ClassVar

from tokenloom.pipeline.documents import Batch
from tokenloom.pipeline.listing import Listing
from tokenloom.pipeline.log import Skips
from tokenloom.pipeline.readers.options import Options
from tokenloom.pipeline.sections import Request, SectionReader, plan_sections


class _AllFields(Options):
    needs_text: ClassVar[bool] = False


def records_of(listing: Listing, options: Options, skips: Skips) -> Iterator[Batch]:
    """A record has its `fields` and an empty text. Plain text, and a string in JSON, has no fields.

    A table's header cannot be told from a row, so it is given as one, unless `header_line` names
    it. Columns are called 1, 2 and so on. An object that wraps records is one record.
    """
    for skip in listing.skips():
        skips.add(skip)
    request = Request(_AllFields(**vars(options)), fields=True)
    for section in plan_sections(listing.files(), request, cut=False):
        with closing(iter(SectionReader(section, request, skips))) as batches:
            yield from (batch.whole() for batch in batches)
