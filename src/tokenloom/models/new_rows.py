"""What a resized model says of its new rows.

It stands in the safetensors metadata, which `save_pretrained` writes afresh. So it goes when the
model is trained, as a key of config.json would not.
"""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Annotated

import msgspec

from tokenloom.errors import InputError
from tokenloom.models.checkpoints import Checkpoint

_KEY = "tokenloom.new_rows"
_Id = Annotated[int, msgspec.Meta(ge=0)]
_Bits = Annotated[float, msgspec.Meta(gt=0)]
OTHER_LANGUAGES = (
    "Until then it is worse on any text that has the new tokens, which includes other languages "
    "of the same script."
)


class NewRows(msgspec.Struct, frozen=True):
    # Runs of ids, each as its first and the one after its last.
    untrained: list[tuple[_Id, _Id]] = []
    # After a fit, the held-out bits per byte of the source and of this model.
    bits_per_byte: tuple[_Bits, _Bits] | None = None
    format_version: int = 1

    def untrained_ids(self, rows: int) -> set[int]:
        return {i for start, stop in self.untrained for i in range(start, min(stop, rows))}


def new_rows_of(checkpoint: Checkpoint) -> NewRows:
    for file, header in checkpoint.headers.items():
        if text := (header.metadata or {}).get(_KEY):
            try:
                return msgspec.json.decode(text, type=NewRows)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(
                    f"{checkpoint.name}: {_KEY} in {file} is damaged ({error}). Resize it again."
                ) from None
    return NewRows()


def with_new_rows(
    metadata: Mapping[str, str] | None,
    untrained: Iterable[int],
    bits_per_byte: tuple[float, float] | None,
) -> Mapping[str, str] | None:
    others = {key: value for key, value in (metadata or {}).items() if key != _KEY}
    runs = ([i for _, i in run] for _, run in groupby(enumerate(sorted(untrained)), _gap))
    record = NewRows([(run[0], run[-1] + 1) for run in runs], bits_per_byte)
    if record == NewRows():
        return metadata and others
    # transformers refuses metadata that names no format.
    return {"format": "pt", **others, _KEY: msgspec.json.encode(record).decode()}


def _gap(pair: tuple[int, int]) -> int:
    return pair[1] - pair[0]
